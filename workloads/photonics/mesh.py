"""The built-in circuit as array code for the reference simulator, with a column of cells in each operation."""

from collections.abc import Iterator
from typing import NamedTuple

from backends import Array, Backend
from workloads.photonics.circuit import Circuit


class _Column(NamedTuple):
    """A column of a mesh: its cells' numbers, and their upper and lower modes."""

    cells: slice
    upper: slice
    lower: slice


class _Element(NamedTuple):
    """The beam splitters, or the phases, at one place in all cells of a column."""

    is_phase: bool
    angle: int | None  # its place among a cell's angles, if it is free
    cos: Array
    i_sin: Array


_BALANCED = _Element(False, None, 0.5**0.5, 1j * 0.5**0.5)


def _columns(modes: int) -> Iterator[_Column]:
    first = 0
    for column in range(modes):
        top = column % 2
        count = (modes - top) // 2
        end = top + 2 * count
        yield _Column(slice(first, first + count), slice(top, end, 2), slice(top + 1, end, 2))
        first += count


class MeshOptics:
    """Takes light `(sets, batch, modes, photons)` through the meshes and the inputs' phases, and back."""

    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        self._circuit, self._backend, self._columns = circuit, backend, list(_columns(circuit.modes))

    def _elements(self, mesh: int, cells: slice) -> list[_Element]:
        """θ₁, φ₁, θ₂ and φ₂."""
        xp, angles = self._backend.xp, self._angles[:, mesh, None, cells, None, :]

        def free(is_phase: bool, place: int) -> _Element:
            turn = angles[..., place] if is_phase else angles[..., place] * 0.5
            return _Element(is_phase, place, xp.cos(turn), 1j * xp.sin(turn))

        if angles.shape[-1] == 4:
            return [free(False, 0), free(True, 1), free(False, 2), free(True, 3)]
        return [_BALANCED, free(True, 0), _BALANCED, free(True, 1)]

    def _apply_mesh(self, light: Array, mesh: int) -> None:
        for cells, upper, lower in self._columns:
            a, b = light[:, :, upper], light[:, :, lower]
            for is_phase, _, cos, i_sin in self._elements(mesh, cells):
                if is_phase:
                    a = a * (cos + i_sin)
                else:
                    a, b = cos * a + i_sin * b, cos * b + i_sin * a
            light[:, :, upper], light[:, :, lower] = a, b

    def _undo_mesh(self, both: Array, mesh: int, grad_angles: Array) -> None:
        """`both[0]` is the light and `both[1]` its gradient: undoing a unitary step takes both back."""
        xp = self._backend.xp
        for cells, upper, lower in reversed(self._columns):
            a, b = both[:, :, :, upper], both[:, :, :, lower]
            for is_phase, angle, cos, i_sin in reversed(self._elements(mesh, cells)):
                if angle is not None:
                    slope = a[1] * xp.conj(a[0]) if is_phase else (a[1] * xp.conj(b[0]) + b[1] * xp.conj(a[0])) / 2
                    grad_angles[:, mesh, cells, angle] = xp.sum(xp.imag(slope), axis=(1, 3))
                if is_phase:
                    a = a * (cos - i_sin)
                else:
                    a, b = cos * a - i_sin * b, cos * b - i_sin * a
            both[:, :, :, upper], both[:, :, :, lower] = a, b

    def apply(self, light: Array, angles: Array, inputs: Array) -> None:
        self._angles, self._phases = angles, self._backend.xp.exp(1j * inputs)[:, :, None]
        for mesh in range(self._circuit.meshes):
            self._apply_mesh(light, mesh)
            if mesh == 0:
                light[:, :, : self._circuit.inputs] *= self._phases

    def undo(self, both: Array) -> tuple[Array, Array]:
        """The gradients for the angles and inputs."""
        xp = self._backend.xp
        grad_angles = xp.zeros_like(self._angles)
        for mesh in reversed(range(self._circuit.meshes)):
            if mesh == 0:
                encoded = both[:, :, :, : self._circuit.inputs]
                grad_inputs = xp.sum(xp.imag(encoded[1] * xp.conj(encoded[0])), axis=(0, 3))
                encoded *= xp.conj(self._phases)
            self._undo_mesh(both, mesh, grad_angles)
        return grad_angles, grad_inputs
