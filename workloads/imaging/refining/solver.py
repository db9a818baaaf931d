"""Gradient descent on the misfit `Σ (a − y)²` of model.py, batch by batch, written once over two steps.

Giving a view's waves the measured amplitudes would change its exit waves by `Δ_m = Dᴴ(q D ψ_m)`, where `q = y / a − 1`
on the valid pixels and 0 elsewhere. Each unknown steps by `length · pull / weight`: the pull is down the gradient, and
the weight bounds the curvature. With `P_m` for a view's shifted probe at its flux, and `I = a² − B`:

                  pull                      weight                 summed over
    object x      conj(P_m) Δ_m             |P_m|²                 the batch's views, and modes
    probe P_m     conj(x) Δ_m               f |x|²                 the batch's views, shifted back
    background B  2 q                       1 / a²                 the batch's views
    position r    Re(conj(P_m ∂x) Δ_m)      |P_m ∂x|²              the view's pixels, and modes
    log √f        q I                       I                      the view's valid pixels

All but the flux have Nesterov's momentum `μ`: the velocity becomes `v = μ v + step`, and the unknown gains
`step + μ v`. schedule.py chooses the batches, the lengths and `μ`.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from backends import Backend
from workloads.base import Host
from workloads.imaging.refining.reference import ReferenceDescent
from workloads.imaging.refining.scan import Estimate, Kernel, RefiningOptions, Scan
from workloads.imaging.refining.schedule import Schedule, StepSizes, first_batches
from workloads.imaging.refining.state import (
    FLUX_PULL,
    MISFIT,
    POWER,
    PULL,
    STIFFNESS,
    PlacedViews,
    RefiningState,
    Unknown,
)

LONGEST_MOVE = 0.5  # pixels, of one step of a position
FEATURELESS = 0.05  # this share of the batch's mean stiffness is added to each view's, so a blank view moves little
LEAST_STIFFNESS = 1e-6  # this much is added for each pixel too, since a blank object has no stiffness
# This is added to each view's weight of a far-field background, in the state's units. Where a pattern is bright, a
# background would stand in for the probe's own light; this slows it there.
BRIGHT = 10.0


class DescentSteps(Protocol):
    def gather(self, placed: PlacedViews) -> Host:
        """Add a batch's pulls and weights to the state's unknowns, and return the sums over each of its views."""

    def descend(self, unknown: Unknown, length: float, momentum: float) -> None:
        """One step of the object or the probe."""


def unsupported(kernel: Kernel, backend: Backend) -> str | None:
    if kernel == "tuned" and backend.on_gpu:
        return (
            "the tuned CUDA kernels cannot refine, and have no probe modes and no near field. "
            "Use workload.kernel=reference on a GPU, or a CPU backend."
        )
    return None


def load_kernels(kernel: Kernel) -> Callable[[RefiningState], DescentSteps]:
    """The implementation of the steps. numba is imported only when it is needed."""
    if kernel == "reference":
        return ReferenceDescent
    from workloads.imaging.refining.tuned import TunedDescent

    return TunedDescent


class RefiningSolver:
    def __init__(self, scan: Scan, options: RefiningOptions, backend: Backend, seed: int) -> None:
        self._seed = seed
        self._views = scan.views
        self.batches = first_batches(scan.views)
        self.state = RefiningState(scan, options, backend, math.ceil(scan.views / self.batches))
        self.steps = load_kernels(options.kernel)(self.state)
        self.visits = np.zeros(scan.views, int)  # of each view, in the latest solve

    def solve(self, start: Estimate, schedule: Schedule, watch: Callable[[float], None]) -> Estimate:
        """`watch` gets each iteration's residual, in which a view counts as it was just before its batch's update."""
        state = self.state
        order = np.random.default_rng(self._seed)
        state.load(start)
        self.visits[...] = 0
        for _ in range(schedule.iterations):
            misfit = 0.0
            sizes = schedule.sizes
            for views in np.array_split(order.permutation(self._views), schedule.batches):
                misfit += self.update(views, sizes).sum()
                self.visits[views] += 1
            if "positions" in state.refine:  # moving them all only moves the object
                state.positions -= np.mean(state.positions - start.positions, axis=0)
            residual = math.sqrt(misfit / state.energy)
            if schedule.advance(residual):
                state.halt()
            watch(residual)
        return state.estimate()

    def misfits(self, estimate: Estimate) -> Host:
        """Each view's `Σ (a − y)²`, in the scan's units."""
        self.state.load(estimate)
        return self._gather(np.arange(self._views))[:, MISFIT] * self.state.unit**2

    def _gather(self, views: Host) -> Host:
        self.state.clear_sums()
        return self.steps.gather(self.state.place(views))

    def update(self, views: Host, sizes: StepSizes) -> Host:
        """One step of all unknowns on a batch. Returns its views' misfits before the step."""
        state = self.state
        sums = self._gather(views)
        self.steps.descend(state.object, sizes.object, sizes.momentum)
        if "probe" in state.refine:
            self.steps.descend(state.probe, sizes.probe, sizes.momentum)
        if "background" in state.refine:
            self._step_background(len(views), sizes)
        if "positions" in state.refine:
            self._step_positions(views, sums, sizes)
        if "flux" in state.refine:
            ratio = np.divide(sums[:, FLUX_PULL], sums[:, POWER], out=np.zeros(len(views)), where=sums[:, POWER] > 0)
            state.flux[views] *= np.exp(2 * sizes.flux * np.clip(ratio, -1, 1))
        return sums[:, MISFIT]

    def _step_background(self, views: int, sizes: StepSizes) -> None:
        """One step of the background, which stops at zero."""
        background = self.state.background
        bright = BRIGHT if self.state.transfer is None else 0
        step = sizes.background * 2 * background.pull / (background.weight + views * bright)
        background.velocity *= sizes.momentum
        background.velocity += step
        background.value += step + sizes.momentum * background.velocity
        is_positive = background.value > 0
        background.velocity *= is_positive
        background.value *= is_positive

    def _step_positions(self, views: Host, sums: Host, sizes: StepSizes) -> None:
        state = self.state
        pull = sums[:, PULL : PULL + 2]
        stiffness = sums[:, STIFFNESS : STIFFNESS + 2]
        stiffness = stiffness + FEATURELESS * stiffness.mean() + LEAST_STIFFNESS * math.prod(state.frame)
        step = np.clip(sizes.positions * pull / stiffness, -LONGEST_MOVE, LONGEST_MOVE)
        state.drift[views] = sizes.drift * state.drift[views] + step
        state.positions[views] += step + sizes.drift * state.drift[views]
