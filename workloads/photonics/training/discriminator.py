"""The discriminator: a perceptron with leaky ReLU layers of 64 and 16 units, whose one output is a logit.

Layer `k` gives `zₖ = hₖ·Wₖ + bₖ`, and `hₖ₊₁ = max(zₖ, 0.2·zₖ)`. Against a label `y`, the logit's cross-entropy is
`log(1 + eᶻ) - y·z`. With `δₖ` for the gradient of `zₖ`,

    δ_last = sigmoid(z) - y,    δₖ₋₁ = δₖ·Wₖᵀ·(1 if hₖ > 0 else 0.2),    ∂L/∂Wₖ = hₖᵀ·δₖ,    ∂L/∂bₖ = Σ δₖ.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from backends import Array, Backend
from workloads.base import Host

HIDDEN = (64, 16)
LEAK = 0.2


def _layer_shapes(pixels: int) -> list[tuple[int, int]]:
    return list(pairwise((pixels, *HIDDEN, 1)))


def count_weights(pixels: int) -> int:
    return sum((inputs + 1) * units for inputs, units in _layer_shapes(pixels))


def draw_weights(pixels: int, rng: np.random.Generator) -> Host:
    """The weights are uniform within `±1/√inputs`, as those of `torch.nn.Linear` start."""
    layers = [rng.uniform(-1, 1, (inputs + 1) * units) / np.sqrt(inputs) for inputs, units in _layer_shapes(pixels)]
    return np.concatenate(layers)


def _layers(vector: Array, pixels: int) -> Iterator[tuple[Array, Array]]:
    """Views of each layer's `W (inputs, units)` and `b`, which follow each other in the vector."""
    start = 0
    for inputs, units in _layer_shapes(pixels):
        block = vector[start : start + (inputs + 1) * units].reshape(inputs + 1, units)
        yield block[:-1], block[-1]
        start += (inputs + 1) * units


class Discriminator:
    """All its `weights` are one vector, so that Adam steps them at once. Each image's loss is weighted by `share`."""

    def __init__(self, pixels: int, dtype: str, backend: Backend) -> None:
        self._xp = backend.xp
        self._zero = backend.zeros((1,), dtype)
        self.weights = backend.zeros((count_weights(pixels),), dtype)
        self._grad = backend.zeros((count_weights(pixels),), dtype)
        self._layers = list(_layers(self.weights, pixels))
        self._grad_layers = list(_layers(self._grad, pixels))

    def _propagate(self, images: Array, labels: Array, share: float) -> tuple[Array, list[Array], list[Array]]:
        """The loss, and each layer's `h` and `δ`."""
        xp = self._xp
        inputs = [images]
        for matrix, bias in self._layers[:-1]:
            z = inputs[-1] @ matrix + bias
            inputs.append(xp.maximum(z, LEAK * z))
        matrix, bias = self._layers[-1]
        logits = inputs[-1] @ matrix + bias
        softplus = xp.logaddexp(logits, self._zero)
        deltas = [(xp.exp(logits - softplus) - labels) * share]
        for k in range(len(self._layers) - 1, 0, -1):
            matrix, _ = self._layers[k]
            delta = deltas[0] @ matrix.T
            deltas.insert(0, xp.where(inputs[k] > 0, delta, LEAK * delta))
        loss = (softplus - labels * logits).sum() * share
        return loss, inputs, deltas

    def image_gradient(self, images: Array, labels: Array, share: float) -> tuple[Array, Array]:
        """The loss for `images (count, pixels)` with `labels (count, 1)`, and its gradient for the images."""
        loss, _, deltas = self._propagate(images, labels, share)
        first_matrix, _ = self._layers[0]
        return loss, deltas[0] @ first_matrix.T

    def weight_gradient(self, images: Array, labels: Array, share: float) -> tuple[Array, Array]:
        """The same loss, and its gradient for `weights`, which the next call overwrites."""
        loss, inputs, deltas = self._propagate(images, labels, share)
        for (matrix, bias), hidden, delta in zip(self._grad_layers, inputs, deltas, strict=True):
            matrix[...] = hidden.T @ delta
            bias[...] = delta.sum(axis=0)
        return loss, self._grad
