"""A general circuit's elements in layers that can act at once, and as array code for the reference simulator."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from backends import Array, Backend
from workloads.base import complex_of
from workloads.photonics.circuit import FIXED, INPUT, MATRIX, PHASE, Circuit, Element


def depths(circuit: Circuit) -> list[int]:
    """For each element, the most elements that light can pass before it. Those of one depth share no mode."""
    reached, found = [0] * circuit.modes, []
    for element in circuit.elements or ():
        found.append(max(reached[mode] for mode in element.modes))
        for mode in element.modes:
            reached[mode] = found[-1] + 1
    return found


def layers(circuit: Circuit) -> list[list[Element]]:
    """In order. A layer is one matrix, or elements of one kind that share no mode, weight or input."""
    found: defaultdict[tuple[int, int, int], list[Element]] = defaultdict(list)
    earlier: Counter[tuple[int, ...]] = Counter()
    for depth, element in zip(depths(circuit), circuit.elements or (), strict=True):
        alike = (depth, element.kind, element.source, element.index)
        found[depth, element.kind, earlier[alike]].append(element)
        earlier[alike] += element.kind == MATRIX or element.source != FIXED
    return [found[key] for key in sorted(found)]


class _Turns(NamedTuple):
    """A layer of phases or of splitters, with an entry for each."""

    is_phase: bool
    upper: Array
    lower: Array
    place: Array  # of its `x` among a row's values
    scale: Array
    offset: Array


class _Matrix(NamedTuple):
    modes: slice
    forward: Array
    back: Array  # `(2, 1, 1, size, size)`: the inverse for the light, and the adjoint for its gradient


class ElementOptics:
    """Takes light `(sets, batch, modes, photons)` through the elements and back.

    With `(ga, gb)` the gradient just behind an element, `dL/dt` is `Im Σ ga·conj(a)` for a phase and
    `Im Σ ga·conj(b) + gb·conj(a)` for a splitter. The opposite angle then takes both in front of it.
    """

    def __init__(self, circuit: Circuit, dtype: str, backend: Backend) -> None:
        self._circuit, self._dtype, self._backend = circuit, dtype, backend
        self._layers = [self._matrix(x[0]) if x[0].kind == MATRIX else self._turns(x) for x in layers(circuit)]

    def _matrix(self, element: Element) -> _Matrix:
        matrix, modes = np.array(element.matrix, complex), element.modes
        back = np.array([np.linalg.inv(matrix), matrix.conj().T])[:, None, None]
        forward, back = (self._backend.asarray(array, complex_of(self._dtype)) for array in (matrix, back))
        return _Matrix(slice(modes.start, modes.stop), forward, back)

    def _turns(self, layer: list[Element]) -> _Turns:
        upload, weights = self._backend.asarray, self._circuit.weights
        return _Turns(
            is_phase=layer[0].kind == PHASE,
            upper=upload([x.modes[0] for x in layer]),
            lower=upload([x.modes[-1] for x in layer]),
            place=upload([-1 if x.source == FIXED else x.index + weights * (x.source == INPUT) for x in layer]),
            scale=upload([x.scale for x in layer], self._dtype),
            offset=upload([x.offset for x in layer], self._dtype),
        )

    def _turn(self, light: Array, layer: _Turns, sign: int) -> None:
        xp, angle = self._backend.xp, (layer.offset + layer.scale * self._values[..., layer.place])[..., None]
        cos, i_sin, a = xp.cos(angle), sign * 1j * xp.sin(angle), light[..., layer.upper, :]
        if layer.is_phase:
            light[..., layer.upper, :] = a * (cos + i_sin)
        else:
            b = light[..., layer.lower, :]
            light[..., layer.upper, :], light[..., layer.lower, :] = cos * a + i_sin * b, cos * b + i_sin * a

    def apply(self, light: Array, angles: Array, inputs: Array) -> None:
        weights = self._circuit.weights
        # Each row's weights, its inputs, and a zero for fixed angles.
        self._values = self._backend.zeros((*light.shape[:2], weights + self._circuit.inputs + 1), self._dtype)
        self._values[..., :weights], self._values[..., weights:-1] = angles[:, None], inputs
        for layer in self._layers:
            if isinstance(layer, _Matrix):
                light[..., layer.modes, :] = layer.forward @ light[..., layer.modes, :]
            else:
                self._turn(light, layer, 1)

    def undo(self, both: Array) -> tuple[Array, Array]:
        """The gradients for the weights and inputs. `both[0]` is the light, and `both[1]` its gradient."""
        xp, weights = self._backend.xp, self._circuit.weights
        grads = xp.zeros_like(self._values)
        for layer in reversed(self._layers):
            if isinstance(layer, _Matrix):
                both[..., layer.modes, :] = layer.back @ both[..., layer.modes, :]
                continue
            a, b = both[..., layer.upper, :], both[..., layer.lower, :]
            slope = a[1] * xp.conj(a[0]) if layer.is_phase else a[1] * xp.conj(b[0]) + b[1] * xp.conj(a[0])
            grads[..., layer.place] += layer.scale * xp.sum(xp.imag(slope), axis=-1)
            self._turn(both, layer, -1)
        return xp.sum(grads[..., :weights], axis=1), xp.sum(grads[..., weights:-1], axis=0)
