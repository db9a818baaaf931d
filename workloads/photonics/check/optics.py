"""The columns `V = U[:, sources]` of a circuit's unitary, one layer of optical elements at a time.

A phase or a splitter is `exp(i·t·H)`, where `H` is 1 for a phase and swaps the two modes for a splitter. Since
`H² = 1`, that is `cos t + i·H·sin t`. Let `G` be the gradient of a loss `L` for the light `V` just behind an element,
so that `dL = Re Σ conj(G)·dV`. Then

    ∂L/∂t = Re Σ conj(G)·i·H·V = Im Σ G·conj(H·V).

In front of an element `M`, the light was `M⁻¹·V` and its gradient is `Mᴴ·G`. Light has the shape
`(rows, modes, photons)`.
"""

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import FIXED, INPUT, PHASE, WEIGHT, Circuit, Layer
from workloads.photonics.circuits.layers import layers_of


def _exponential(light: Host, layer: Layer, angles: Host) -> None:
    """Multiply the light by `exp(i·t·H)`."""
    cos = np.cos(angles)[..., None]
    i_sin = 1j * np.sin(angles)[..., None]
    a = light[:, layer.upper]
    if layer.kind == PHASE:
        light[:, layer.upper] = (cos + i_sin) * a
        return
    b = light[:, layer.lower]
    new_a = cos * a + i_sin * b
    light[:, layer.lower] = cos * b + i_sin * a
    light[:, layer.upper] = new_a


def _slopes(light: Host, grad: Host, layer: Layer) -> Host:
    """`Im Σ G·conj(H·V)` for each row and element. A phase's lower mode is its upper one."""
    terms = grad[:, layer.upper] * light[:, layer.lower].conj()
    if layer.kind != PHASE:
        terms += grad[:, layer.lower] * light[:, layer.upper].conj()
    return terms.imag.sum(axis=-1)


class LightPath:
    """The way of the light for each row of `angles (rows, *angle_shape)` and `inputs (rows, inputs)`."""

    def __init__(self, circuit: Circuit, angles: Host, inputs: Host) -> None:
        rows = len(angles)
        self._circuit = circuit
        self._layers = layers_of(circuit)
        self._values = {WEIGHT: angles.reshape(rows, circuit.weight_count).astype(float), INPUT: inputs.astype(float)}
        self.light = np.zeros((rows, circuit.modes, circuit.photons), complex)
        self.light[:, circuit.sources, range(circuit.photons)] = 1
        for layer in self._layers:
            if layer.matrix is None:
                _exponential(self.light, layer, self._angles(layer))
            else:
                self.light[:, layer.upper] = layer.matrix @ self.light[:, layer.upper]

    def _angles(self, layer: Layer) -> Host:
        if layer.source == FIXED:
            return np.asarray(layer.offset)
        return layer.offset + layer.scale * self._values[layer.source][:, layer.numbers]

    def gradients(self, grad: Host) -> tuple[Host, Host]:
        """Each row's gradients for its angles and its inputs, from that for `V`. It uses up `grad` and the light."""
        sums = {source: np.zeros_like(values) for source, values in self._values.items()}
        light = self.light
        for layer in reversed(self._layers):
            if layer.matrix is not None:
                light[:, layer.upper] = np.linalg.inv(layer.matrix) @ light[:, layer.upper]
                grad[:, layer.upper] = layer.matrix.conj().T @ grad[:, layer.upper]
                continue
            if layer.source != FIXED:
                sums[layer.source][:, layer.numbers] += layer.scale * _slopes(light, grad, layer)
            opposite = -self._angles(layer)
            _exponential(light, layer, opposite)
            _exponential(grad, layer, opposite)
        return sums[WEIGHT].reshape(len(grad), *self._circuit.angle_shape), sums[INPUT]

    def _rounded_angles(self, layer: Layer) -> Host:
        """How large each angle of the layer gets, or 0 if it is worked out without rounding."""
        largest = 0.0 if layer.source == FIXED else np.abs(self._values[layer.source][:, layer.numbers]).max(axis=0)
        scale = layer.scale
        is_exact = (layer.offset == 0) & ((scale == 0) | (scale == 0.5) | (scale == 1))
        return np.where(is_exact, 0, np.abs(layer.offset) + np.abs(scale * largest))

    def roundings(self) -> float:
        """How often a photon is rounded on the longest way through, counted in cells of four elements."""
        circuit = self._circuit
        if circuit.is_mesh:
            return circuit.modes * circuit.meshes
        so_far = np.zeros(circuit.modes)
        for layer in self._layers:
            if layer.matrix is not None:
                so_far[layer.upper] = so_far[layer.upper].max() + len(layer.matrix) ** 0.5 / 4
                continue
            angles = self._rounded_angles(layer)
            # One large angle's error is the same for all photons, and does not average out as many small ones do.
            width = 1 if layer.kind == PHASE else 2
            own = width**0.5 + angles + circuit.photons * (angles / 8) ** 2
            total = np.maximum(so_far[layer.upper], so_far[layer.lower]) + own / 4
            so_far[layer.upper] = total
            so_far[layer.lower] = total
        return max(so_far.max(), 1.0)
