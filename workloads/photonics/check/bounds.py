"""How far an output may lie from the oracle's. Every entry is judged, against the scale of its own row."""

import math

import numpy as np
from numpy.typing import DTypeLike

from workloads.base import TOLERANCE, Host, Outputs, expect_small
from workloads.photonics.check.oracle import Solution

_PIECE = 2**15  # outcomes that are compared at once, to keep temporaries small
_NOISE_MARGIN = 8
_ORACLE_EPSILON = 1e-14  # it rounds too


def expect_shapes(outputs: Outputs, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        if np.shape(outputs[name]) != shape:
            raise AssertionError(f"{name}: its shape is {np.shape(outputs[name])}, not {shape}")


def signed_root(values: Host) -> Host:
    """Roots set small probabilities further apart, and their rounding errors are those of amplitudes."""
    return np.copysign(np.sqrt(np.abs(values), dtype=float), values)


def _rounding(dtype: DTypeLike, solution: Solution) -> tuple[float, Host]:
    """How far rounding may move an amplitude: by a share of itself, and by some noise for each row.

    The photons pass `d` cells in all, each with a relative error near the precision `ε`. These may scale an amplitude
    by `d·ε`, and add noise of about `√d·ε·A`. Here `A` is the largest amplitude in Fock space, which is at least that
    of a uniform distribution.
    """
    circuit = solution.circuit
    epsilon = float(np.finfo(dtype).eps) + _ORACLE_EPSILON
    cells = solution.cells_passed()
    uniform = 1 / math.comb(circuit.modes + circuit.photons - 1, circuit.photons)
    largest = np.sqrt(np.maximum(solution.probabilities.max(axis=1, keepdims=True), uniform / solution.totals))
    return cells * epsilon, _NOISE_MARGIN * math.sqrt(cells) * epsilon * largest


def _pieces(columns: int) -> list[slice]:
    return [slice(first, first + _PIECE) for first in range(0, columns, _PIECE)]


def check_sums(name: str, actual: Host, expected: Host, solution: Solution, terms: float = 1) -> float:
    """Judges columns that are each a sum of up to `terms` probabilities.

    It returns the largest error, as a share of its row's largest value. That share alone would overlook the many
    small values, so the root of each must also be right to within the rounding of amplitudes, and of their sum.
    """
    share, noise = _rounding(actual.dtype, solution)
    share += (math.sqrt(terms) - 1) * float(np.finfo(actual.dtype).eps)
    noise *= math.sqrt(terms)
    top = np.maximum(expected.max(axis=1, keepdims=True), np.finfo(float).tiny)
    worst = 0.0
    for piece in _pieces(expected.shape[1]):
        found = actual[:, piece]
        right = expected[:, piece]
        error = np.max(np.abs(found - right) / top)
        worst = max(worst, expect_small(name, error, TOLERANCE[actual.dtype.name]))
        roots = np.sqrt(right)
        excess = np.abs(signed_root(found) - roots) / (share * roots + noise)
        expect_small(f"{name}, in units of their rounding", excess.max(), 1)
    return worst


def check_probabilities(actual: Host, solution: Solution) -> float:
    return check_sums("probabilities", actual, solution.probabilities, solution)


def check_amplitudes(actual: Host, expected: Host, solution: Solution) -> float:
    """As `check_sums`, for complex amplitudes with their phases."""
    dtype = actual.real.dtype
    share, noise = _rounding(dtype, solution)
    top = np.sqrt(np.maximum(solution.probabilities.max(axis=1, keepdims=True), np.finfo(float).tiny))
    worst = 0.0
    for piece in _pieces(expected.shape[1]):
        errors = np.abs(actual[:, piece] - expected[:, piece])
        worst = max(worst, expect_small("amplitudes", np.max(errors / top), TOLERANCE[dtype.name]))
        excess = errors / (share * np.abs(expected[:, piece]) + noise)
        expect_small("amplitudes, in units of their rounding", excess.max(), 1)
    return worst


def check_gradient(name: str, actual: Host, expected: Host, scale: Host | float) -> float:
    """Returns the largest error of a row, as a share of its gradient: by length, or by largest entry.

    Where a gradient all but vanishes, its error is judged against `scale`, the size of the loss's terms.
    """
    expected = expected.reshape(len(expected), -1)
    difference = actual.reshape(expected.shape) - expected
    errors = []
    for order in (2, np.inf):
        size = np.linalg.norm(expected, order, axis=1) + 0.01 * scale + 1e-30
        errors.append(np.linalg.norm(difference, order, axis=1) / size)
    return expect_small(name, np.max(errors), TOLERANCE[actual.dtype.name])
