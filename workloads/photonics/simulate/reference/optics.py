"""The optics of any circuit as array code, with a whole layer in each operation.

Let `(ga, gb)` be the gradient for the light `(a, b)` just behind an element with the angle `t`.

    phase       a ← a·exp(i·t)                            ∂L/∂t = Im Σ ga·conj(a)
    splitter    a ← a·cos t + i·b·sin t, and b alike      ∂L/∂t = Im Σ ga·conj(b) + gb·conj(a)

The opposite angle then takes both the light and its gradient to where they were in front of the element.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from backends import Array, Backend
from workloads.base import Host, complex_of
from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, SPLITTER, WEIGHT, Circuit, Layer
from workloads.photonics.circuits.layers import layers_of

_LIGHT, _GRADIENT = range(2)  # on the way back, these two are stacked on a first axis


def _upload(value: Any, backend: Backend, dtype: Any = None) -> Any:
    """An array goes to the device. A slice stays as it is, and a number becomes Python's own."""
    if isinstance(value, np.ndarray):
        return backend.asarray(value, dtype)
    return value.item() if isinstance(value, np.generic) else value


def _all_equal(values: Host | float, number: float) -> bool:
    return bool((values == number).all()) if isinstance(values, np.ndarray) else values == number


class _DeviceMatrix:
    def __init__(self, modes: Any, matrix: Host, dtype: str, backend: Backend) -> None:
        self.modes = modes
        self.forward = backend.asarray(matrix, complex_of(dtype))
        # The inverse takes the light back, and the adjoint its gradient.
        back = np.array([np.linalg.inv(matrix), matrix.conj().T])
        self.back = backend.asarray(back[:, None, None], complex_of(dtype))


class _DeviceLayer:
    """The angles of a layer of phases or splitters, on the backend's device."""

    def __init__(self, layer: Layer, dtype: str, backend: Backend) -> None:
        self.is_phase = layer.kind == PHASE
        self.source = layer.source
        if layer.source == FIXED:
            offset = layer.offset[:, None] if isinstance(layer.offset, np.ndarray) else layer.offset
            self.cos = _upload(np.cos(offset), backend, dtype)
            self.sin = _upload(np.sin(offset), backend, dtype)
        else:
            # A scale of 1 and an offset of 0 are None, which spares their operations.
            self.numbers = _upload(layer.numbers, backend)
            self.scale = None if _all_equal(layer.scale, 1) else _upload(layer.scale, backend, dtype)
            self.offset = None if _all_equal(layer.offset, 0) else _upload(layer.offset, backend, dtype)


class _DeviceRun:
    """Consecutive layers on the same modes, whose light is read and written once for all of them."""

    def __init__(self, layers: list[Layer], dtype: str, backend: Backend) -> None:
        splitters = [layer for layer in layers if layer.kind == SPLITTER]
        self.upper = _upload(layers[0].upper, backend)
        self.lower = _upload(splitters[0].lower, backend) if splitters else None
        self.layers = [_DeviceLayer(layer, dtype, backend) for layer in layers]

    def read(self, light: Array) -> tuple[Array, Array]:
        a = light[..., self.upper, :]
        b = None if self.lower is None else light[..., self.lower, :]
        return a, b

    def write(self, light: Array, a: Array, b: Array) -> None:
        light[..., self.upper, :] = a
        if self.lower is not None:
            light[..., self.lower, :] = b


def _steps(circuit: Circuit, dtype: str, backend: Backend) -> Iterator[_DeviceMatrix | _DeviceRun]:
    all_modes = np.arange(circuit.modes)

    def run_key(layer: Layer) -> bytes | None:
        """A splitter's lower mode is the one behind its upper mode, so the upper modes say where a layer acts."""
        return None if layer.kind == MATRIX else all_modes[layer.upper].tobytes()

    for key, layers in groupby(layers_of(circuit), run_key):
        if key is not None:
            yield _DeviceRun(list(layers), dtype, backend)
            continue
        for layer in layers:
            assert layer.matrix is not None
            yield _DeviceMatrix(layer.upper, layer.matrix, dtype, backend)


class LayerOptics:
    """Takes light `(sets, batch, modes, photons)` through a circuit's layers, and back."""

    def __init__(self, circuit: Circuit, dtype: str, backend: Backend) -> None:
        self._circuit = circuit
        self._xp = backend.xp
        self._steps = list(_steps(circuit, dtype, backend))

    def _cos_and_sin(self, layer: _DeviceLayer) -> tuple[Array, Array]:
        if layer.source == FIXED:
            return layer.cos, layer.sin
        angle = self._values[layer.source][..., layer.numbers]
        if layer.scale is not None:
            angle = layer.scale * angle
        if layer.offset is not None:
            angle = angle + layer.offset
        angle = angle[..., None]
        return self._xp.cos(angle), self._xp.sin(angle)

    def _turn(self, a: Array, b: Array, layer: _DeviceLayer, i: complex) -> tuple[Array, Array]:
        """The light behind the layer. With `i = -1j`, the angles are the opposite ones."""
        cos, sin = self._cos_and_sin(layer)
        i_sin = i * sin
        if layer.is_phase:
            return a * (cos + i_sin), b
        return cos * a + i_sin * b, cos * b + i_sin * a

    def _slopes(self, a: Array, b: Array, layer: _DeviceLayer) -> Array:
        """The gradient for each element's weight or input."""
        xp = self._xp
        if layer.is_phase:
            terms = a[_GRADIENT] * xp.conj(a[_LIGHT])
        else:
            terms = a[_GRADIENT] * xp.conj(b[_LIGHT]) + b[_GRADIENT] * xp.conj(a[_LIGHT])
        # The sum is over the photons, and over the rows that share the value.
        slopes = xp.sum(xp.imag(terms), axis=(1, 3) if layer.source == WEIGHT else (0, 3))
        return slopes if layer.scale is None else layer.scale * slopes

    def apply(self, light: Array, angles: Array, inputs: Array) -> None:
        weights = angles.reshape(len(angles), 1, self._circuit.weight_count)
        self._values = {WEIGHT: weights, INPUT: inputs[None]}  # each broadcasts to `(sets, batch, count)`
        for step in self._steps:
            if isinstance(step, _DeviceMatrix):
                light[..., step.modes, :] = step.forward @ light[..., step.modes, :]
                continue
            a, b = step.read(light)
            for layer in step.layers:
                a, b = self._turn(a, b, layer, 1j)
            step.write(light, a, b)

    def undo(self, both: Array) -> tuple[Array, Array]:
        """The gradients for the angles and inputs. `both` is the light, stacked on its gradient."""
        grad_weights = self._xp.zeros_like(self._values[WEIGHT][:, 0])
        grad_inputs = self._xp.zeros_like(self._values[INPUT][0])
        for step in reversed(self._steps):
            if isinstance(step, _DeviceMatrix):
                both[..., step.modes, :] = step.back @ both[..., step.modes, :]
                continue
            a, b = step.read(both)
            for layer in reversed(step.layers):
                if layer.source != FIXED:
                    sums = grad_weights if layer.source == WEIGHT else grad_inputs
                    sums[:, layer.numbers] += self._slopes(a, b, layer)
                a, b = self._turn(a, b, layer, -1j)
            step.write(both, a, b)
        return grad_weights.reshape(len(grad_weights), *self._circuit.angle_shape), grad_inputs
