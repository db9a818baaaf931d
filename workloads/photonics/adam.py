"""Adam, the same on every backend. Step `t`, with the gradient `g`, is

m ← m + (1 - β₁)·(g - m),    v ← v + (1 - β₂)·(g² - v),
w ← w - rate·(m / (1 - β₁ᵗ)) / (√(v / (1 - β₂ᵗ)) + ε).

This is the rule of `torch.optim.Adam`, whose manual gives the paper as arXiv:1412.6980.
"""

import numpy as np

from backends import Array, Backend
from backends.clock import kernel_loading

BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-8


class Adam:
    """Adam as array code, for any backend. It changes `weights` in place."""

    def __init__(
        self, weights: Array, learning_rate: float, backend: Backend, betas: tuple[float, float] = (BETA_1, BETA_2)
    ) -> None:
        self.weights = weights
        self.learning_rate = learning_rate
        self._betas = betas
        self._backend = backend
        self.mean = backend.xp.zeros_like(weights)
        self.square = backend.xp.zeros_like(weights)
        self.steps = 0

    def reset(self) -> None:
        self.mean[...] = 0
        self.square[...] = 0
        self.steps = 0

    def _count_step(self) -> tuple[float, float]:
        """The factors that `_move` needs for it."""
        self.steps += 1
        beta_1, beta_2 = self._betas
        return self.learning_rate / (1 - beta_1**self.steps), 1 / (1 - beta_2**self.steps)

    def step(self, grad: Array) -> None:
        self._move(grad, *self._count_step())

    def _move(self, grad: Array, length: float, unbias: float) -> None:
        """`length` is `rate / (1 - β₁ᵗ)`, and `unbias` is `1 / (1 - β₂ᵗ)`."""
        beta_1, beta_2 = self._betas
        self.mean += (1 - beta_1) * (grad - self.mean)
        self.square += (1 - beta_2) * (grad * grad - self.square)
        self.weights -= length * self.mean / (self._backend.xp.sqrt(self.square * unbias) + EPSILON)


class FusedAdam(Adam):
    """The same on a CPU, in one kernel. The weights must be contiguous."""

    def __init__(
        self, weights: Array, learning_rate: float, backend: Backend, betas: tuple[float, float] = (BETA_1, BETA_2)
    ) -> None:
        with kernel_loading:
            from workloads.photonics.adam_kernel import step  # starts numba

        super().__init__(weights, learning_rate, backend, betas)
        if not backend.native(weights).flags.c_contiguous:
            raise ValueError("FusedAdam needs contiguous weights. Copy them, or use Adam")
        self._kernel = step
        self._state = tuple(backend.native(array).ravel() for array in (weights, self.mean, self.square))

    def _move(self, grad: Array, length: float, unbias: float) -> None:
        self._kernel(self._state, self._backend.native(grad).ravel(), self._betas, length, unbias, EPSILON)


class PlannedAdam(Adam):
    """Its steps can be part of a CUDA graph, since they read their factors from the device.

    `plan` counts the next `count` steps and uploads their factors. So many calls of `step`, or one replay, take them.
    """

    def __init__(
        self, weights: Array, learning_rate: float, backend: Backend, betas: tuple[float, float], count: int
    ) -> None:
        super().__init__(weights, learning_rate, backend, betas)
        self._factors = backend.zeros((count, 2), "float64")
        self._taken = 0

    def plan(self) -> None:
        self._backend.upload(np.array([self._count_step() for _ in range(len(self._factors))]), self._factors)
        self.rewind()

    def rewind(self) -> None:
        """Go back to the first planned step. A recording that failed has called `step` without taking any."""
        self._taken = 0

    def step(self, grad: Array) -> None:
        length, unbias = self._factors[self._taken]
        self._taken += 1
        self._move(grad, length, unbias)


def adam_class(kernel: str, backend: Backend) -> type[Adam]:
    return Adam if kernel == "reference" or backend.on_gpu else FusedAdam
