"""Independent answers for the checks: permanents for probabilities, finite differences for gradients."""

from collections.abc import Callable

import numpy as np

from backends import Backend
from workloads.base import TOLERANCE, Host, expect_small
from workloads.photonics.circuit import Circuit
from workloads.photonics.layout import Layout
from workloads.photonics.outcomes import bunching, list_outcomes
from workloads.photonics.simulators import simulator_class

_STEP = 1e-6
_SLOPE_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}  # in float64, that of the finite difference itself


def _cell_matrices(angles: Host) -> Host:
    if angles.shape[-1] == 2:
        angles = np.insert(angles, [0, 1], np.pi / 2, axis=-1)
    matrices = np.eye(2, dtype=complex)
    for theta, phi in (angles.T[:2], angles.T[2:]):
        c, s, phase = np.cos(theta / 2), 1j * np.sin(theta / 2), np.exp(1j * phi)
        matrices = np.moveaxis(np.array([[phase * c, phase * s], [s, c]]), -1, 0) @ matrices
    return matrices


def source_columns(circuit: Circuit, angles: Host, inputs: Host) -> Host:
    """`U[:, sources]` as a product of 2 × 2 matrices."""
    columns = np.eye(circuit.modes, dtype=complex)[:, circuit.sources]
    for mesh, mesh_angles in enumerate(angles):
        cells = _cell_matrices(mesh_angles)
        for column in range(circuit.modes):
            pairs = np.arange(column % 2, circuit.modes - 1, 2)[:, None] + np.arange(2)
            columns[pairs], cells = cells[: len(pairs)] @ columns[pairs], cells[len(pairs) :]
        if mesh == 0:
            columns[: len(inputs)] *= np.exp(1j * inputs)[:, None]
    return columns


def permanent(matrix: Host) -> complex:
    """Glynn's formula."""
    n = len(matrix)
    signs = 1.0 - 2 * (np.arange(2 ** (n - 1))[:, None] >> np.arange(n) & 1)
    return complex(np.mean(signs.prod(axis=1) * np.einsum("sk,kj->sj", signs, matrix).prod(axis=1)))


class Oracle:
    """Whole distributions in float64, one row at a time, and themselves held to permanents."""

    def __init__(self, circuit: Circuit, rng: np.random.Generator) -> None:
        self._circuit, self._rng = circuit, rng
        host = Backend(threads=1)
        self._simulator = simulator_class("tuned", host)(Layout(circuit, 1, 1, "float64"), host)

    def distribution(self, angles: Host, inputs: Host) -> Host:
        return self._simulator.forward(np.array(angles[None], float), np.array(inputs[None], float))[0, 0]

    def some(self, count: int) -> list[int]:
        """The first, the last and one other."""
        return sorted({0, count - 1, int(self._rng.integers(count))})

    def verified_distribution(self, angles: Host, inputs: Host) -> Host:
        circuit, actual = self._circuit, self.distribution(angles, inputs)
        picks = np.array([actual.argmax(), 0, len(actual) - 1, *self._rng.integers(len(actual), size=9)])
        numbers = picks + (circuit.window.start if circuit.window else 0)
        outcomes = list_outcomes(circuit.modes, circuit.photons, circuit.space, numbers)
        columns = source_columns(circuit, angles.astype(float), inputs.astype(float))
        expected = np.array([abs(permanent(columns[outcome])) ** 2 for outcome in outcomes]) / bunching(outcomes)
        if circuit.window is None:
            expect_small("sum of the probabilities", abs(actual.sum() - 1), TOLERANCE["float64"])
        if circuit.space == "unbunched":  # the sum above fixes the one factor that permanents leave open
            expected *= actual[picks[0]] / expected[0]
        error = np.abs(actual[picks] - expected).max() / max(expected.max(), 1e-20)
        expect_small("probabilities against permanents", error, TOLERANCE["float64"])
        return actual

    def check_gradient(self, loss: Callable[[Host], float], angles: Host, grad: Host, scale: float) -> float:
        """Compare slopes along a random direction, which sees an error in any entry.

        Where the gradient all but vanishes, its error is judged against `scale`, the size of the loss's terms.
        """
        direction = self._rng.standard_normal(angles.shape)
        slope = (loss(angles + _STEP * direction) - loss(angles - _STEP * direction)) / (2 * _STEP)
        error = abs(np.sum(grad * direction) - slope) / max(np.linalg.norm(grad) + 0.01 * scale, 1e-30)
        return expect_small("gradient against finite differences", error, _SLOPE_TOLERANCE[grad.dtype.name])
