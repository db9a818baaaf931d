"""The expectation-propagation loop, written once over five steps."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from backends import Array, Backend
from workloads.imaging.reference import ReferenceSteps
from workloads.imaging.state import State


class Steps(Protocol):
    def illuminate(self) -> None:
        """Fill the plan's buffer with each view's `mask · x + reference`."""

    def modulate(self, layer: int, conjugate: bool) -> None:
        """Multiply the buffer by a later mask."""

    def reduce(self) -> None:
        """Find each view's mean posterior variance `⟨q⟩` from the transformed buffer."""

    def measure(self, damping: float) -> None:
        """Update the messages `s` and their precisions `γ`, and put `s` in the buffer."""

    def combine(self) -> None:
        """Merge the views in the buffer into `x`, update `t` and `τ`, and illuminate again."""


def steps_class(kernel: str, backend: Backend) -> Callable[[State], Steps]:
    """Imports numba only when it is needed."""
    if kernel == "reference":
        return ReferenceSteps
    if backend.on_gpu:
        from workloads.imaging.cuda import CudaSteps

        return CudaSteps
    from workloads.imaging.tuned import TunedSteps

    return TunedSteps


def _propagate(state: State, steps: Steps, inverse: bool = False) -> None:
    """Carry the buffer from the object's plane to the detector's, or back."""
    layers = len(state.later_masks)
    for i in range(layers + 1):
        with state.backend.operation("fft"):
            state.plan.inverse() if inverse else state.plan.forward()
        if i < layers:
            with state.backend.operation("message update"):
                steps.modulate(layers - 1 - i if inverse else i, inverse)


def _iterate(state: State, steps: Steps, damping: float, watch: Callable[[], None] | None = None) -> None:
    operation = state.backend.operation
    _propagate(state, steps)
    if watch:
        watch()
    with operation("reductions"):
        steps.reduce()
    with operation("measurement update"):
        steps.measure(damping)
    _propagate(state, steps, inverse=True)
    with operation("message update"):
        steps.combine()


class Solver:
    def __init__(self, state: State, kernel: str) -> None:
        self.state, self.steps = state, steps_class(kernel, state.backend)(state)
        self.propagate = partial(_propagate, state, self.steps)
        later = partial(_iterate, state, self.steps, state.settings.damping)
        self._later_iteration = later if kernel == "reference" else state.backend.replayable(later)

    def solve(self, iterations: int, start: Array = None, watch: Callable[[], None] | None = None) -> Array:
        """Returns the solver's own `x`. `watch` sees each `x`, the first too, with its wave in the buffer."""
        state = self.state
        with state.backend.operation("message update"):
            state.reset(state.start if start is None else start)
            self.steps.illuminate()
        for iteration in range(iterations):
            if iteration == 0 or watch:
                _iterate(state, self.steps, state.settings.damping if iteration else 0.0, watch)
            else:
                self._later_iteration()
        if watch:
            self.propagate()
            watch()
        return state.x
