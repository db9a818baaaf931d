"""SLOS as array code, with a whole level in each operation.

The equations are those at the top of cpu/slos.py and cpu/slos_adjoint.py.
"""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np

from backends import Array, Backend
from workloads.base import Host, complex_of
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.outcomes import bunching, first_of_mode, list_outcomes
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.reference.optics import LayerOptics


def _holders(outcomes: Host, modes: int) -> list[Host]:
    """For each mode, the numbers of the outcomes that occupy it."""
    numbers, places = np.nonzero(first_of_mode(outcomes))
    occupied = outcomes[numbers, places]
    by_mode = numbers[np.argsort(occupied, kind="stable")]
    ends = np.bincount(occupied, minlength=modes).cumsum()
    return np.split(by_mode, ends[:-1])


def _steps(circuit: Circuit) -> Iterator[list[tuple[Host | slice, Host]]]:
    """For each photon and mode: the outcomes that can take the photon there, and what they become.

    Adding a photon to one mode keeps outcomes in their order, so the two lists line up.
    """
    below = [np.zeros(0, np.int64)] * circuit.modes
    for k in range(1, circuit.photons + 1):
        above = _holders(list_outcomes(circuit.modes, k, circuit.space), circuit.modes)
        if circuit.space == "fock":
            yield [(slice(None), targets) for targets in above]
        else:
            everything = np.arange(circuit.level_size(k - 1))
            yield [(np.delete(everything, taken), targets) for taken, targets in zip(below, above, strict=True)]
        below = above


class ReferenceSimulator:
    """A `Simulator` on any backend."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        self._layout = layout
        self._backend = backend
        self._complex = complex_of(layout.dtype)

        def upload(numbers: Host | slice) -> Array:
            return numbers if isinstance(numbers, slice) else backend.asarray(numbers)

        self._steps = [[(upload(parents), upload(children)) for parents, children in step] for step in _steps(circuit)]
        outcomes = list_outcomes(circuit.modes, circuit.photons, circuit.space)
        factors = bunching(outcomes)[:, None]
        self._bunching = backend.asarray(np.sqrt(factors) if circuit.amplitudes else factors, layout.dtype)
        entrance = np.equal.outer(range(circuit.modes), circuit.sources) * circuit.entrance
        self._entrance = backend.asarray(entrance, self._complex)
        self._optics = LayerOptics(circuit, layout.dtype, backend)
        self._levels: list[Array] = []

    def twin(self) -> Self:
        twin = copy(self)
        twin._optics = copy(self._optics)
        return twin

    def _by_row(self, light: Array) -> Array:
        """The light as `(rows, modes, photons)`."""
        return self._backend.xp.reshape(light, (self._layout.rows, *light.shape[2:]))

    def _result(self, level: Array) -> Array:
        layout = self._layout
        backend = self._backend
        xp = self._backend.xp
        circuit = self._layout.circuit
        shape = (layout.sets, layout.batch, circuit.states)
        if circuit.amplitudes:
            weighted = (level * self._bunching).T
            pairs = backend.empty((layout.rows, circuit.states, 2), layout.dtype)
            pairs[..., 0] = xp.real(weighted)
            pairs[..., 1] = xp.imag(weighted)
            return xp.reshape(pairs, (*shape, 2))
        squares = (xp.real(level) ** 2 + xp.imag(level) ** 2) * self._bunching
        result = backend.empty(shape, layout.dtype)
        xp.reshape(result, (layout.rows, -1))[...] = squares.T
        if circuit.space == "fock":
            return result
        tiny = float(np.finfo(layout.dtype).tiny)
        self._sums = xp.sum(result, axis=-1, keepdims=True).clip(min=tiny)
        return result / self._sums

    def _seed(self, level: Array, grad: Array, probabilities: Array) -> None:
        """Replace the top level with its gradient."""
        xp = self._backend.xp
        rows = self._layout.rows
        circuit = self._layout.circuit
        if circuit.amplitudes:
            level[...] = self._bunching * xp.reshape(grad[..., 0] + 1j * grad[..., 1], (rows, -1)).T
            return
        if circuit.space == "unbunched":
            grad = (grad - xp.sum(grad * probabilities, axis=-1, keepdims=True)) / self._sums
        level *= 2 * self._bunching * xp.reshape(grad, (rows, -1)).T

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout = self._layout
        backend = self._backend
        circuit = self._layout.circuit
        with backend.operation("mesh"):
            self._light = backend.zeros((layout.sets, layout.batch, *self._entrance.shape), self._complex)
            self._light += self._entrance
            self._optics.apply(self._light, angles, inputs)
        with backend.operation("slos"):
            v = self._by_row(self._light)
            self._levels = [backend.zeros((1, layout.rows), self._complex) + 1]
            for k, step in enumerate(self._steps):
                level = backend.zeros((circuit.level_size(k + 1), layout.rows), self._complex)
                for mode, (parents, children) in enumerate(step):
                    level[children] += v[:, mode, k] * self._levels[k][parents]
                self._levels.append(level)
            return self._result(level)

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        backend = self._backend
        xp = self._backend.xp
        with backend.operation("slos adjoint"):
            above = self._levels.pop()
            self._seed(above, grad, probabilities)
            both = xp.stack([self._light, xp.zeros_like(self._light)])
            v = self._by_row(both[0])
            grad_v = self._by_row(both[1])
            for k, step in reversed(list(enumerate(self._steps))):
                level = self._levels.pop()
                below = xp.zeros_like(level)
                for mode, (parents, children) in enumerate(step):
                    child = above[children]
                    below[parents] += xp.conj(v[:, mode, k]) * child
                    grad_v[:, mode, k] = xp.sum(xp.conj(level[parents]) * child, axis=0, dtype=xp.complex128)
                above = below
        with backend.operation("mesh adjoint"):
            return self._optics.undo(both)
