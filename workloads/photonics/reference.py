"""The reference simulator: plain array code on the backend's own library, with a written-out adjoint.

It follows the equations above cpu/slos.py and cpu/slos_adjoint.py, with a whole level in each operation. The light
comes from mesh.py or elements.py.
"""

from collections.abc import Iterator

import numpy as np

from backends import Array, Backend
from workloads.base import Host, complex_of
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.circuit import Circuit
from workloads.photonics.elements import ElementOptics
from workloads.photonics.mesh import MeshOptics
from workloads.photonics.outcomes import bunching, first_of_mode, list_outcomes


def _holders(outcomes: Host, modes: int) -> list[Host]:
    """For each mode, the numbers of the outcomes that occupy it."""
    numbers, places = np.nonzero(first_of_mode(outcomes))
    occupied = outcomes[numbers, places]
    return np.split(numbers[np.argsort(occupied, kind="stable")], np.bincount(occupied, None, modes).cumsum()[:-1])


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


def _links(circuit: Circuit) -> list[int]:
    """The ways to add a photon to each level."""
    m, sizes = circuit.modes, circuit.level_sizes
    return [sizes[k] * (m if circuit.space == "fock" else m - k) for k in range(circuit.photons)]


def table_bytes(layout: Layout) -> int:
    circuit = layout.circuit
    return (8 if circuit.space == "fock" else 16) * sum(_links(circuit)) + layout.itemsize * circuit.states


def building_bytes(circuit: Circuit) -> int:
    """The host memory that it takes to work out the tables, besides the tables themselves."""
    sizes = circuit.level_sizes
    return max(28 * count + 3 * (k + 1) * sizes[k + 1] for k, count in enumerate(_links(circuit)))


def reference_bytes(layout: Layout) -> int:
    """The most that the simulator holds, while it builds its tables or while it works."""
    circuit, real = layout.circuit, layout.itemsize
    m, n, sizes, links = circuit.modes, circuit.photons, circuit.level_sizes, _links(circuit)
    amplitudes = 2 * real * layout.rows * sum(sizes)
    working = real * layout.rows * max(3 * sizes[n], 2 * max(sizes[:n]) + 6 * max(links) // m)
    if circuit.elements is None:
        angles = 8 * layout.sets * circuit.meshes * circuit.cells
    else:
        angles = 2 * layout.rows * (circuit.weights + circuit.inputs)
    optics = real * (angles + 10 * layout.rows * m * n)
    return table_bytes(layout) + max(building_bytes(circuit), amplitudes + working + optics)


class ReferenceSimulator:
    """A `Simulator` on any backend."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        self._layout, self._backend, self._complex = layout, backend, complex_of(layout.dtype)

        def upload(numbers: Host | slice) -> Array:
            return numbers if isinstance(numbers, slice) else backend.asarray(numbers)

        self._steps = [[(upload(parents), upload(children)) for parents, children in step] for step in _steps(circuit)]
        outcomes = list_outcomes(circuit.modes, circuit.photons, circuit.space)
        factors = bunching(outcomes)[:, None]
        self._bunching = backend.asarray(np.sqrt(factors) if circuit.amplitudes else factors, layout.dtype)
        entrance = np.equal.outer(range(circuit.modes), circuit.sources) * circuit.entrance
        self._entrance = backend.asarray(entrance, self._complex)
        is_mesh = circuit.elements is None
        self._optics = MeshOptics(circuit, backend) if is_mesh else ElementOptics(circuit, layout.dtype, backend)
        self._levels: list[Array] = []

    def _by_row(self, light: Array) -> Array:
        """`(rows, modes, photons)`."""
        return self._backend.xp.reshape(light, (self._layout.rows, *light.shape[2:]))

    def _result(self, level: Array) -> Array:
        layout, backend, xp, circuit = self._layout, self._backend, self._backend.xp, self._layout.circuit
        shape = (layout.sets, layout.batch, circuit.states)
        if circuit.amplitudes:
            weighted = (level * self._bunching).T
            return xp.reshape(xp.stack([xp.real(weighted), xp.imag(weighted)], axis=-1), (*shape, 2))
        squares = (xp.real(level) ** 2 + xp.imag(level) ** 2) * self._bunching
        result = backend.empty(shape, layout.dtype)
        xp.reshape(result, (layout.rows, -1))[...] = squares.T
        if circuit.space == "fock":
            return result
        self._sums = xp.clip(xp.sum(result, axis=-1, keepdims=True), float(np.finfo(layout.dtype).tiny), None)
        return result / self._sums

    def _seed(self, level: Array, grad: Array, probabilities: Array) -> None:
        """Replace the top level with its gradient."""
        xp, rows, circuit = self._backend.xp, self._layout.rows, self._layout.circuit
        if circuit.amplitudes:
            level[...] = self._bunching * xp.reshape(grad[..., 0] + 1j * grad[..., 1], (rows, -1)).T
            return
        if circuit.space == "unbunched":
            grad = (grad - xp.sum(grad * probabilities, axis=-1, keepdims=True)) / self._sums
        level *= 2 * self._bunching * xp.reshape(grad, (rows, -1)).T

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout, backend, circuit = self._layout, self._backend, self._layout.circuit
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
        backend, xp = self._backend, self._backend.xp
        with backend.operation("slos adjoint"):
            above = self._levels.pop()
            self._seed(above, grad, probabilities)
            both = xp.stack([self._light, xp.zeros_like(self._light)])
            v, grad_v = self._by_row(both[0]), self._by_row(both[1])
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
