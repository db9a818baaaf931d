"""Input states that are superpositions: the outcomes that their amplitudes are for, and reading one from Perceval."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from workloads.base import Host, some_of
from workloads.photonics.circuits.description import Space, count_outcomes
from workloads.photonics.circuits.outcomes import list_outcomes


class Superposition(NamedTuple):
    """Each term's photons in all of a circuit's modes, and its amplitude. The amplitudes have the norm 1."""

    occupations: tuple[tuple[int, ...], ...]
    amplitudes: tuple[complex, ...]

    @property
    def is_basis_state(self) -> bool:
        """Whether a list of photons says the same."""
        return self.amplitudes == (1,)

    def outcomes(self) -> Host:
        """The terms as sorted rows of modes."""
        return np.array([np.repeat(np.arange(len(counts)), counts) for counts in self.occupations])


def _percevals_name(value: object) -> str | None:
    """The name of the object's class, if that is one of Perceval's. It does not import Perceval."""
    kind = type(value)
    return kind.__name__ if kind.__module__.startswith(("perceval", "exqalibur")) else None


def superposition_of(state: Any) -> Superposition | None:
    """The terms of a `StateVector`, also of one that is alone in an `SVDistribution`. Anything else gives None."""
    if _percevals_name(state) == "SVDistribution":
        if len(state) != 1:
            raise ValueError(
                f"an SVDistribution of {len(state)} states is a mixture, which is not supported as an input state. "
                "Run its states one by one, and weigh the results"
            )
        (state,) = state.keys()
    return _read_state_vector(state) if _percevals_name(state) == "StateVector" else None


def _read_state_vector(vector: Any) -> Superposition:
    """Perceval's usual iteration would normalise the user's object."""
    terms = {}
    for state, amplitude in vector.unnormalized_iterator():
        if "{" in str(state):
            raise ValueError(f"the polarised or distinguishable photons of {state} are not supported in a StateVector")
        if amplitude:
            terms[tuple(state)] = complex(amplitude)
    if not terms:
        raise ValueError("the StateVector is empty. Give it a term whose amplitude is not zero")
    photons = sorted({sum(occupations) for occupations in terms})
    if len(photons) > 1:
        raise ValueError(
            f"the StateVector's terms have {some_of(map(str, photons))} photons, but a superposition of different "
            "numbers of photons is not supported. They do not interfere, so use a layer for each number"
        )
    occupations = sorted(terms, reverse=True)
    amplitudes = np.array([terms[counts] for counts in occupations])
    norm = math.hypot(*np.abs(amplitudes))
    return Superposition(tuple(occupations), tuple(amplitude / norm for amplitude in amplitudes.tolist()))


class InputBasis(NamedTuple):
    """The outcomes of a space, on the modes that are not heralded. `modes` and `photons` count the heralded ones."""

    modes: int
    photons: int
    space: Space
    heralds: tuple[tuple[int, int], ...] = ()  # each heralded mode, with the photons that enter it

    @property
    def _heralded_photons(self) -> list[int]:
        """The mode of each."""
        return [mode for mode, count in self.heralds for _ in range(count)]

    @property
    def _free_modes(self) -> list[int]:
        heralded = [mode for mode, _ in self.heralds]
        return [mode for mode in range(self.modes) if mode not in heralded]

    @property
    def _free_photons(self) -> int:
        return self.photons - len(self._heralded_photons)

    def size(self) -> int:
        return count_outcomes(len(self._free_modes), self._free_photons, self.space)

    def _free_outcomes(self) -> Host:
        if self.size() == 0:  # the heralds at the entrance may differ from those at the exit
            return np.zeros((0, self._free_photons), np.int16)
        if self.space == "dual_rail":
            return np.array(list(product(*((2 * pair, 2 * pair + 1) for pair in range(self._free_photons)))))
        return list_outcomes(len(self._free_modes), self._free_photons, self.space)

    def keys(self) -> list[tuple[int, ...]]:
        """The photons in each mode that is not heralded."""
        modes = len(self._free_modes)
        return [tuple(np.bincount(outcome, minlength=modes).tolist()) for outcome in self._free_outcomes()]

    def outcomes(self) -> Host:
        """The same with the heralds' photons, as sorted rows of the circuit's modes."""
        free = np.array(self._free_modes, np.int16)[self._free_outcomes()]
        heralded = np.tile(np.array(self._heralded_photons, np.int16), (len(free), 1))
        return np.sort(np.hstack([free, heralded]), axis=1)

    def amplitudes_of(self, state: Superposition) -> Host:
        """The state's amplitudes in the order of the keys."""
        if len(state.occupations[0]) != self.modes:
            raise ValueError(
                f"the StateVector has {len(state.occupations[0])} modes, but the circuit has {self.modes}, "
                "counting any heralded ones"
            )
        places = {tuple(outcome): place for place, outcome in enumerate(self.outcomes().tolist())}
        amplitudes = np.zeros(len(places), complex)
        for counts, outcome, amplitude in zip(state.occupations, state.outcomes(), state.amplitudes, strict=True):
            if tuple(outcome) not in places:
                raise ValueError(
                    f"the StateVector's term {list(counts)} is not among the layer's input_keys, with its heralds. "
                    "Build a layer with this StateVector as its input_state"
                )
            amplitudes[places[tuple(outcome)]] = amplitude
        return amplitudes
