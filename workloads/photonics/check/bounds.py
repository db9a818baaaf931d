"""How far an output may lie from the oracle's. Every entry is judged, against the scale of its own row."""

import math

import numpy as np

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


def check_probabilities(actual: Host, solution: Solution) -> float:
    """Returns the largest error, as a share of its row's largest probability.

    That share alone would overlook the many small probabilities. So each amplitude `a = √p` must also be right
    to within rounding. The photons pass `d` cells in all, each with a relative error near the precision `ε`. These
    may scale an amplitude by `d·ε`, and add noise of about `√d·ε·A`. Here `A` is the largest amplitude in Fock
    space, which is at least that of a uniform distribution.
    """
    circuit, expected = solution.circuit, solution.probabilities
    epsilon = float(np.finfo(actual.dtype).eps) + _ORACLE_EPSILON
    cells = solution.cells_passed()
    top = np.maximum(expected.max(axis=1, keepdims=True), np.finfo(float).tiny)
    uniform = 1 / math.comb(circuit.modes + circuit.photons - 1, circuit.photons)
    noise = _NOISE_MARGIN * math.sqrt(cells) * epsilon * np.sqrt(np.maximum(top, uniform / solution.totals))
    worst = 0.0
    for first in range(0, expected.shape[1], _PIECE):
        found, right = actual[:, first : first + _PIECE], expected[:, first : first + _PIECE]
        error = np.max(np.abs(found - right) / top)
        worst = max(worst, expect_small("probabilities", error, TOLERANCE[actual.dtype.name]))
        amplitudes = np.sqrt(right)
        excess = np.abs(signed_root(found) - amplitudes) / (cells * epsilon * amplitudes + noise)
        expect_small("probabilities, in units of their rounding", excess.max(), 1)
    return worst


def check_gradient(name: str, actual: Host, expected: Host, scale: Host | float) -> float:
    """Returns the largest error of a row, as a share of its gradient: by length, or by largest entry.

    Where a gradient all but vanishes, its error is judged against `scale`, the size of the loss's terms.
    """
    expected = expected.reshape(len(expected), -1)
    difference = actual.reshape(expected.shape) - expected
    errors = [
        np.linalg.norm(difference, order, axis=1) / (np.linalg.norm(expected, order, axis=1) + 0.01 * scale + 1e-30)
        for order in (2, np.inf)
    ]
    return expect_small(name, np.max(errors), TOLERANCE[actual.dtype.name])
