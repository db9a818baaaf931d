"""The energy distance between generated images `g` and real images `r`, as a loss. For batches of `B`,

    L = 2/B²·Σᵢⱼ ‖gᵢ - rⱼ‖ - 1/(B(B - 1))·Σᵢ≠ⱼ ‖gᵢ - gⱼ‖ - E‖r - r'‖,
    ∂L/∂gᵢ = 2/B²·Σⱼ (gᵢ - rⱼ) / ‖gᵢ - rⱼ‖ - 2/(B(B - 1))·Σⱼ≠ᵢ (gᵢ - gⱼ) / ‖gᵢ - gⱼ‖.

Real images attract the generated ones, which repel each other. With `x` for both kinds and weights `w` for the pairs,
the gradient is `gᵢ·Σⱼ wᵢⱼ - Σⱼ wᵢⱼ·xⱼ`: one matrix product.
"""

from typing import Any

import numpy as np

from backends import Array, Backend

SMOOTHING = 1e-12  # added to each squared distance, so that equal images have a gradient


def distances(first: Array, second: Array, xp: Any) -> Array:
    """The distance of each row of `first` from each row of `second`, from `‖x‖² + ‖y‖² - 2·x·y`.

    Those terms nearly cancel, so the rows must be float64, and are centred first.
    """
    centre = xp.mean(first, axis=0)
    x = first - centre
    y = second - centre
    squares = xp.sum(x * x, axis=1)[:, None] + (xp.sum(y * y, axis=1) + SMOOTHING) - 2 * x @ y.T
    return xp.sqrt(xp.abs(squares))


class EnergyLoss:
    """`real_spread` is the last term, `E‖r - r'‖`, which has no gradient."""

    def __init__(self, batch: int, real_spread: float, backend: Backend) -> None:
        self._xp = backend.xp
        self._real_spread = real_spread
        repulsion = (np.eye(batch) - 1) / (batch * (batch - 1))
        attraction = np.full((batch, batch), 2 / batch**2)
        self._in_loss = backend.asarray(np.hstack([repulsion, attraction]))
        self._in_gradient = backend.asarray(np.hstack([2 * repulsion, attraction]))

    def __call__(self, images: Array, real: Array) -> tuple[Array, Array]:
        """The loss, and its gradient for `images (batch, pixels)`."""
        xp = self._xp
        both = xp.asarray(xp.concatenate([images, real]), dtype=xp.float64)
        generated = both[: len(images)]
        apart = distances(generated, both, xp)
        weights = self._in_gradient / apart
        grad = generated * xp.sum(weights, axis=1, keepdims=True) - weights @ both
        return xp.sum(self._in_loss * apart) - self._real_spread, xp.asarray(grad, dtype=images.dtype)
