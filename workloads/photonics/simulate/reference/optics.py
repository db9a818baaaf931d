"""The optics of any circuit as array code, with a whole layer in each operation.

Let `(ga, gb)` be the gradient for the light `(a, b)` just behind an element with the angle `t`.

    phase       a ← a·exp(i·t)                            ∂L/∂t = Im Σ ga·conj(a)
    splitter    a ← a·cos t + i·b·sin t, and b alike      ∂L/∂t = Im Σ ga·conj(b) + gb·conj(a)

The opposite angle then takes both the light and its gradient to where they were in front of the element.
"""

from typing import Any

import numpy as np

from backends import Array, Backend
from workloads.base import complex_of
from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, WEIGHT, Circuit, Layer
from workloads.photonics.circuits.layers import layers_of

_FORWARD = 1
_BACK = -1


class _DeviceLayer:
    """A `Layer` with its arrays on the backend's device."""

    def __init__(self, layer: Layer, dtype: str, backend: Backend) -> None:
        def upload(value: Any, dtype: Any = None) -> Array:
            if isinstance(value, np.ndarray):
                return backend.asarray(value, dtype)
            return value.item() if isinstance(value, np.generic) else value

        def for_each_photon(value: Any) -> Any:
            return value[:, None] if isinstance(value, np.ndarray) else value

        self.kind = layer.kind
        self.source = layer.source
        self.upper = upload(layer.upper)
        self.lower = upload(layer.lower)
        if layer.matrix is not None:
            self.matrix = upload(layer.matrix, complex_of(dtype))
            # The inverse takes the light back, and the adjoint its gradient.
            back = np.array([np.linalg.inv(layer.matrix), layer.matrix.conj().T])
            self.back = upload(back[:, None, None], complex_of(dtype))
        elif layer.source == FIXED:
            self.cos = upload(for_each_photon(np.cos(layer.offset)), dtype)
            self.sin = upload(for_each_photon(np.sin(layer.offset)), dtype)
        else:
            self.numbers = upload(layer.numbers)
            self.scale = upload(layer.scale, dtype)
            self.offset = upload(layer.offset, dtype) if np.any(layer.offset) else None


class LayerOptics:
    """Takes light `(sets, batch, modes, photons)` through a circuit's layers, and back."""

    def __init__(self, circuit: Circuit, dtype: str, backend: Backend) -> None:
        self._circuit = circuit
        self._xp = backend.xp
        self._layers = [_DeviceLayer(layer, dtype, backend) for layer in layers_of(circuit)]

    def _cos_and_sin(self, layer: _DeviceLayer) -> tuple[Array, Array]:
        if layer.source == FIXED:
            return layer.cos, layer.sin
        angle = layer.scale * self._values[layer.source][..., layer.numbers]
        if layer.offset is not None:
            angle += layer.offset
        angle = angle[..., None]
        return self._xp.cos(angle), self._xp.sin(angle)

    def _turn(self, light: Array, layer: _DeviceLayer, direction: int) -> None:
        cos, sin = self._cos_and_sin(layer)
        i_sin = direction * 1j * sin
        if layer.kind == PHASE:
            light[..., layer.upper, :] *= cos + i_sin
            return
        a = light[..., layer.upper, :]
        b = light[..., layer.lower, :]
        new_a = cos * a + i_sin * b
        light[..., layer.lower, :] = cos * b + i_sin * a
        light[..., layer.upper, :] = new_a

    def _slopes(self, light: Array, grad: Array, layer: _DeviceLayer) -> Array:
        """`∂L/∂t` for each element, added up over the photons and over the rows that share the angle."""
        xp = self._xp
        terms = grad[..., layer.upper, :] * xp.conj(light[..., layer.lower, :])
        if layer.kind != PHASE:
            terms += grad[..., layer.lower, :] * xp.conj(light[..., layer.upper, :])
        return xp.sum(xp.imag(terms), axis=(1, 3) if layer.source == WEIGHT else (0, 3))

    def apply(self, light: Array, angles: Array, inputs: Array) -> None:
        weights = angles.reshape(len(angles), 1, self._circuit.weight_count)
        self._values = {WEIGHT: weights, INPUT: inputs[None]}  # each broadcasts to `(sets, batch, count)`
        for layer in self._layers:
            if layer.kind == MATRIX:
                light[..., layer.upper, :] = layer.matrix @ light[..., layer.upper, :]
            else:
                self._turn(light, layer, _FORWARD)

    def undo(self, both: Array) -> tuple[Array, Array]:
        """The gradients for the angles and inputs. `both[0]` is the light, and `both[1]` its gradient."""
        light = both[0]
        grad = both[1]
        grad_weights = self._xp.zeros_like(self._values[WEIGHT][:, 0])
        grad_inputs = self._xp.zeros_like(self._values[INPUT][0])
        for layer in reversed(self._layers):
            if layer.kind == MATRIX:
                both[..., layer.upper, :] = layer.back @ both[..., layer.upper, :]
                continue
            if layer.source != FIXED:
                sums = grad_weights if layer.source == WEIGHT else grad_inputs
                sums[:, layer.numbers] += layer.scale * self._slopes(light, grad, layer)
            self._turn(both, layer, _BACK)
        return grad_weights.reshape(len(grad_weights), *self._circuit.angle_shape), grad_inputs
