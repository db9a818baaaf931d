"""The permanents of a few Fock outcomes, by the expansion of laplace.py, through just the minors that they need."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import Circuit


class _Terms(NamedTuple):
    """The terms of one step: `Pₖ[outcome] += occupation · V[mode, k] · Pₖ₋₁[minor]`."""

    outcome: Host
    occupation: Host
    mode: Host
    minor: Host


def _fock_outcome(number: int, modes: int, photons: int) -> tuple[int, ...]:
    """Place each photon by skipping the outcomes that have it in a lower mode."""
    outcome = []
    mode = 0
    for others in reversed(range(photons)):
        while True:
            with_this_mode = math.comb(modes - mode + others - 1, others)
            if number < with_this_mode:
                break
            number -= with_this_mode
            mode += 1
        outcome.append(mode)
    return tuple(outcome)


class SomeOutcomes:
    """An `Expansion` over the outcomes with the given numbers."""

    def __init__(self, circuit: Circuit, numbers: range) -> None:
        outcomes = [_fock_outcome(number, circuit.modes, circuit.photons) for number in numbers]
        occupations = (Counter(s).values() for s in outcomes)
        self.factorials = np.array([math.prod(map(math.factorial, counts)) for counts in occupations], float)
        self._terms: dict[int, _Terms] = {}
        for k in range(circuit.photons, 0, -1):
            minors: dict[tuple[int, ...], int] = {}
            terms: list[int] = []
            for number, s in enumerate(outcomes):
                for mode, occupation in Counter(s).items():
                    i = s.index(mode)
                    minor = minors.setdefault(s[:i] + s[i + 1 :], len(minors))
                    terms += [number, occupation, mode, minor]
            self._terms[k] = _Terms(*np.array(terms, np.int32).reshape(-1, 4).T)
            outcomes = list(minors)

    def expand(self, k: int, column: Host, smaller: Host) -> Host:
        outcome, occupation, mode, minor = self._terms[k]
        larger = np.zeros((len(column), outcome[-1] + 1), complex)
        for row, v in enumerate(column):
            np.add.at(larger[row], outcome, occupation * v[mode] * smaller[row, minor])
        return larger

    def expand_adjoint(self, k: int, column: Host, smaller: Host, grad: Host) -> tuple[Host, Host]:
        outcome, occupation, mode, minor = self._terms[k]
        grad_column = np.zeros_like(column)
        grad_smaller = np.zeros_like(smaller)
        for row, v in enumerate(column):
            g = occupation * grad[row, outcome]
            np.add.at(grad_column[row], mode, smaller[row, minor].conj() * g)
            np.add.at(grad_smaller[row], minor, v[mode].conj() * g)
        return grad_column, grad_smaller
