"""Gradient descent on the misfit `Σ (a − y)²` of model.py, batch by batch, written once over two steps."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from backends import Backend
from workloads.base import Host
from workloads.imaging.refining.reference import ReferenceSteps
from workloads.imaging.refining.scan import Estimate, Kernel, Options, Scan
from workloads.imaging.refining.schedule import Pace, Schedule, first_batches
from workloads.imaging.refining.state import FLUX_PULL, MISFIT, POWER, PULL, STIFFNESS, Placed, State, Unknown

LONGEST_MOVE = 0.5  # pixels, of one step of a position
FEATURELESS = 0.05  # of the batch's mean stiffness, is added to each view's: one that shows little moves little
LEAST_STIFFNESS = 1e-6  # for each pixel, is added too, since a blank object has none


class Steps(Protocol):
    def gather(self, placed: Placed) -> Host:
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


def load_kernels(kernel: Kernel) -> Callable[[State], Steps]:
    """Imports numba only when it is needed."""
    if kernel == "reference":
        return ReferenceSteps
    from workloads.imaging.refining.tuned import TunedSteps

    return TunedSteps


class Solver:
    def __init__(self, scan: Scan, options: Options, backend: Backend, seed: int) -> None:
        self._seed, self._views = seed, scan.views
        self.state = State(scan, options, backend, math.ceil(scan.views / first_batches(scan.views)))
        self.steps = load_kernels(options.kernel)(self.state)
        self.visits = np.zeros(scan.views, int)  # of each view, in the latest solve

    def solve(self, start: Estimate, iterations: int, watch: Callable[[float], None], cooling: bool = True) -> Estimate:
        """`watch` gets each iteration's residual, in which a view counts as it was just before its batch's update."""
        state, schedule = self.state, Schedule(self._views, iterations if cooling else math.inf)
        order = np.random.default_rng(self._seed)
        state.load(start)
        self.visits[...] = 0
        for _ in range(iterations):
            misfit, pace = 0.0, schedule.pace
            for views in np.array_split(order.permutation(self._views), schedule.batches):
                misfit += self.update(views, pace).sum()
                self.visits[views] += 1
            if "positions" in state.refine:  # moving them all only moves the object
                state.positions -= np.mean(state.positions - start.positions, axis=0)
            residual = math.sqrt(misfit / state.energy)
            if schedule.advance(residual):
                state.halt()
            watch(residual)
        return state.estimate()

    def gather(self, views: Host) -> Host:
        self.state.clear_sums()
        return self.steps.gather(self.state.place(views))

    def update(self, views: Host, pace: Pace) -> Host:
        """One step of all unknowns on a batch. Returns its views' misfits before the step."""
        state, sums = self.state, self.gather(views)
        self.steps.descend(state.object, pace.object, pace.momentum)
        if "probe" in state.refine:
            self.steps.descend(state.probe, pace.probe, pace.momentum)
        if "positions" in state.refine:
            self._move(views, sums, pace)
        if "flux" in state.refine:
            ratio = np.divide(sums[:, FLUX_PULL], sums[:, POWER], out=np.zeros(len(views)), where=sums[:, POWER] > 0)
            state.flux[views] *= (1 + pace.flux * np.minimum(ratio, 1)) ** 2
        if "background" in state.refine:
            background = state.background
            step = pace.background * 2 * background.pull / background.weight
            background.velocity *= pace.momentum
            background.velocity += step
            background.value += step + pace.momentum * background.velocity
            background.velocity *= background.value > 0
            background.value *= background.value > 0
        return sums[:, MISFIT]

    def _move(self, views: Host, sums: Host, pace: Pace) -> None:
        state, pull, stiffness = self.state, sums[:, PULL : PULL + 2], sums[:, STIFFNESS : STIFFNESS + 2]
        stiffness = stiffness + FEATURELESS * stiffness.mean() + LEAST_STIFFNESS * math.prod(state.frame)
        step = np.clip(pace.positions * pull / stiffness, -LONGEST_MOVE, LONGEST_MOVE)
        state.drift[views] = pace.drift * state.drift[views] + step
        state.positions[views] += step + pace.drift * state.drift[views]
