"""Expectation propagation, written once over a few steps.

The object `x` and each view's detector exchange Gaussian messages, with one precision for a whole view: the object
predicts the view's wave as `p`, with precision `τ`, and the detector answers `s`, with precision `γ`. A message is the
sender's posterior divided by the message that it received. `G` carries a wave from the object to the detector. It is
unitary, so both messages can be kept in the object's plane, and the detector is visited only once. With the amplitudes
`y`, their noise variance `v`, the damping `d`, the prior's precision `λ`, a view's `w = |mask|²`, the reference wave
`r`, and `⟨·⟩` for the mean over a view, an iteration is:

    prediction    p = (t (mask · x + r) − γ s) / τ    u = 1 / τ            g = u / (u + 2 v)
    correction    ρ = y / |G p|                       e = (ρ − 1) G p
    posterior     z = G p + g e                       q = u (1 − g + g ρ / 2)        t' = 1 / ⟨q⟩
    message       γ' = t' − 1 / u                     s' = (t' g Gᴴe + (t' − 1 / u) p) / γ'
    damping       s = (1 − d) s' + d s                γ^−½ = (1 − d) γ'^−½ + d γ^−½
    object        P = λ + Σ γ w                       x = Σ γ conj(mask) (s − r) / P
    precisions    t = 1 / ⟨w / P⟩                     τ = t − γ

At a bad pixel the posterior is the prediction: `e = 0` and `q = u`. `|G p|` and `q` are at least `TINY`, `u` is at
least `LEAST_VARIANCE`, `q` is at most `variance_cap · u`, and `γ'` and `τ` keep at least `LEAST_SHARE` of the precision
that they are taken from. The method is that of gPIE, https://github.com/sacbow/gpie-inference.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from backends import Array, Backend
from workloads.imaging.damping import STEP
from workloads.imaging.reference import ReferenceSteps
from workloads.imaging.state import State


class Steps(Protocol):
    def illuminate(self) -> None:
        """Fill the plan's buffer with each view's `mask · x + r`."""

    def predict(self) -> None:
        """Fill it with each view's `p`."""

    def modulate(self, layer: int, conjugate: bool) -> None:
        """Multiply the buffer by a later mask."""

    def measure(self) -> None:
        """Turn `G p` in the buffer into `e`, and add up `q` and, if the damping adapts, the misfit."""

    def reduce(self) -> None:
        """Update `γ`, and then the damping if it adapts."""

    def combine(self) -> None:
        """With `Gᴴe` in the buffer, update `s` and `x`, and predict again with the new `t` and `τ`."""


def steps_class(kernel: str, backend: Backend) -> Callable[[State], Steps]:
    """The implementation of the steps. numba is imported only when it is needed."""
    if kernel == "reference":
        return ReferenceSteps
    if backend.on_gpu:
        from workloads.imaging.cuda import CudaSteps

        return CudaSteps
    from workloads.imaging.tuned import TunedSteps

    return TunedSteps


def propagate(state: State, steps: Steps, inverse: bool = False) -> None:
    """`G` or `Gᴴ`: carry the buffer from the object's plane to the detector's, or back."""
    transform = state.plan.inverse if inverse else state.plan.forward
    layers = range(len(state.later_masks))
    for layer in reversed(layers) if inverse else layers:
        with state.backend.operation("fft"):
            transform()
        with state.backend.operation("message update"):
            steps.modulate(layer, conjugate=inverse)
    with state.backend.operation("fft"):
        transform()


def _stages(state: State, steps: Steps) -> Iterator[None]:
    operation = state.backend.operation
    propagate(state, steps)
    yield
    with operation("measurement update"):
        steps.measure()
    yield
    with operation("reductions"):
        steps.reduce()
    propagate(state, steps, inverse=True)
    yield
    with operation("message update"):
        steps.combine()


def _iterate(state: State, steps: Steps) -> None:
    for _ in _stages(state, steps):
        pass


class Solver:
    """Runs the iterations. Between them, the plan's buffer holds the prediction `p`."""

    def __init__(self, state: State, kernel: str) -> None:
        self.state = state
        self.steps = steps_class(kernel, state.backend)(state)
        self.iterations_done = 0
        iteration = partial(_iterate, state, self.steps)
        self._first_iteration = iteration
        self._later_iteration = iteration if kernel == "reference" else state.backend.replayable(iteration)

    def restart(self, start: Array = None) -> None:
        """Begin again from the problem's own start, unless another is given."""
        self.iterations_done = 0
        with self.state.backend.operation("message update"):
            self.state.reset(self.state.start if start is None else start)
            self.steps.predict()

    def iterate(self, watch: Callable[[], None] | None = None) -> None:
        """`watch` is called before anything is updated, with the wave `G (mask · x + r)` in the buffer."""
        if watch:
            self.steps.illuminate()
            propagate(self.state, self.steps)
            watch()
            self.steps.predict()
        if self.iterations_done:
            self._later_iteration()
        else:  # a GPU can record only what has run before
            self._first_iteration()
        self._count_iteration()

    def stages(self) -> Iterator[None]:
        """An iteration that pauses three times: with `G p` in the buffer, with `e`, and with `Gᴴe`."""
        yield from _stages(self.state, self.steps)
        self._count_iteration()

    def _count_iteration(self) -> None:
        damping = self.state.settings.damping
        if self.iterations_done == 0 and damping != "auto":
            self.state.schedule[STEP] = 1 - damping
        self.iterations_done += 1

    def solve(self, iterations: int, start: Array = None) -> Array:
        """Returns the solver's own `x`, which the next call overwrites."""
        self.restart(start)
        for _ in range(iterations):
            self.iterate()
        return self.state.x
