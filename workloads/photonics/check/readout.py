"""Each choice of `output`, worked out again from its definition."""

import math
from itertools import chain, combinations, combinations_with_replacement

import numpy as np

from workloads.base import Host
from workloads.photonics.check.bounds import check_amplitudes, check_sums
from workloads.photonics.check.detectors import counting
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
        if circuit.device is not None:
            self.terms = np.bincount(counting(circuit).columns).max()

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
        super().__init__(circuit)
        self._patterns = self._of_the_ideal(circuit) if circuit.device is None else self._of_the_device(circuit)
        self.terms *= np.bincount(self._patterns).max()

    @staticmethod
    def _of_the_device(circuit: Circuit) -> Host:
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(clicks.tobytes(), len(numbers)) for clicks in counting(circuit).keys > 0])

    @staticmethod
    def _of_the_ideal(circuit: Circuit) -> Host:
        modes = photon_modes(circuit)
        is_spare = modes[:, 1:] == modes[:, :-1]
        modes[:, 1:] = np.where(is_spare, modes[:, :1], modes[:, 1:])
        modes.sort(axis=1)
        return np.unique(modes, axis=0, return_inverse=True)[1].ravel()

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


class _ExpectedMeanCounts(ExpectedOutput):
    """The occupations on a device: the mean of what each detector shows."""

    def __init__(self, circuit: Circuit) -> None:
        self._keys = counting(circuit).keys
        self.terms = len(counting(circuit).columns)

    def values(self, solution: Solution) -> Host:
        return solution.probabilities @ self._keys

    def gradients(self, g: Host, solution: Solution) -> tuple[Host, Host]:
        return solution.gradients(g @ self._keys.T)


def expected_output(name: str, circuit: Circuit) -> ExpectedOutput:
    if name == "occupations" and circuit.device is not None:
        return _ExpectedMeanCounts(circuit)
    return EXPECTED_OUTPUTS[name](circuit)


EXPECTED_OUTPUTS: dict[str, type[ExpectedOutput]] = {
    "probabilities": ExpectedOutput,
    "amplitudes": _ExpectedAmplitudes,
    "clicks": _ExpectedClicks,
    "occupations": _ExpectedOccupations,
}
