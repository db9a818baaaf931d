"""Each choice of `output`, worked out again from its definition."""

import math
from itertools import chain, combinations, combinations_with_replacement

import numpy as np

from workloads.base import Host
from workloads.photonics.check.bounds import check_amplitudes, check_sums
from workloads.photonics.check.oracle import Solution
from workloads.photonics.circuits.description import Circuit


def photon_modes(circuit: Circuit) -> Host:
    """A row for each outcome, with the mode of each of its photons."""
    combine = combinations_with_replacement if circuit.space == "fock" else combinations
    modes = chain.from_iterable(combine(range(circuit.modes), circuit.photons))
    return np.fromiter(modes, np.int16, circuit.states * circuit.photons).reshape(-1, circuit.photons)


class ExpectedOutput:
    """An output `y`, as the oracle gives it. This class is the probabilities, and others are linear maps of them."""

    terms: float = 1  # the most probabilities that are added up in a column

    def __init__(self, circuit: Circuit) -> None:
        pass

    @staticmethod
    def peak_bytes(circuit: Circuit) -> int:
        """The memory that building one takes."""
        return 0

    def values(self, solution: Solution) -> Host:
        """`y (rows, columns)`."""
        return solution.probabilities

    def judge(self, name: str, actual: Host, expected: Host, solution: Solution) -> float:
        return check_sums(name, actual, expected, solution, self.terms)

    def gradients(self, g: Host, solution: Solution) -> tuple[Host, Host]:
        """The gradients for the angles and inputs, from that for `y`."""
        return solution.gradients(g)


class _ExpectedAmplitudes(ExpectedOutput):
    def values(self, solution: Solution) -> Host:
        return solution.amplitudes()

    def judge(self, name: str, actual: Host, expected: Host, solution: Solution) -> float:
        return check_amplitudes(actual, expected, solution)

    def gradients(self, g: Host, solution: Solution) -> tuple[Host, Host]:
        return solution.gradients_from_amplitudes(g)


class _ExpectedClicks(ExpectedOutput):
    """The first outcome to cause a pattern has all spare photons in its lowest mode. Those outcomes give the order."""

    def __init__(self, circuit: Circuit) -> None:
        modes = photon_modes(circuit)
        is_spare = modes[:, 1:] == modes[:, :-1]
        modes[:, 1:] = np.where(is_spare, modes[:, :1], modes[:, 1:])
        modes.sort(axis=1)
        _, patterns, members = np.unique(modes, axis=0, return_inverse=True, return_counts=True)
        self._patterns = patterns.ravel()
        self.terms = members.max()

    @staticmethod
    def peak_bytes(circuit: Circuit) -> int:
        return circuit.states * (9 * circuit.photons + 32)

    def values(self, solution: Solution) -> Host:
        return np.array([np.bincount(self._patterns, row) for row in solution.probabilities])

    def gradients(self, g: Host, solution: Solution) -> tuple[Host, Host]:
        return solution.gradients(g[:, self._patterns])


class _ExpectedOccupations(ExpectedOutput):
    """Each photon of an outcome adds the outcome's probability to its mode."""

    def __init__(self, circuit: Circuit) -> None:
        self._modes = circuit.modes
        self._by_photon = photon_modes(circuit).T
        self.terms = math.ceil(circuit.states * circuit.photons / circuit.modes)

    @staticmethod
    def peak_bytes(circuit: Circuit) -> int:
        return circuit.states * (2 * circuit.photons + 16)

    def values(self, solution: Solution) -> Host:
        means = np.zeros((len(solution.probabilities), self._modes))
        for row, probabilities in enumerate(solution.probabilities):
            for modes in self._by_photon:
                means[row] += np.bincount(modes, probabilities, self._modes)
        return means

    def gradients(self, g: Host, solution: Solution) -> tuple[Host, Host]:
        for_probabilities = np.zeros_like(solution.probabilities)
        for modes in self._by_photon:
            for_probabilities += g[:, modes]
        return solution.gradients(for_probabilities)


EXPECTED_OUTPUTS: dict[str, type[ExpectedOutput]] = {
    "probabilities": ExpectedOutput,
    "amplitudes": _ExpectedAmplitudes,
    "clicks": _ExpectedClicks,
    "occupations": _ExpectedOccupations,
}
