"""How many batches an iteration has, and how long their steps are.

Many small batches converge in few iterations, and their noise shakes the estimate out of false minima. It also keeps
the residual above its minimum, so the batches grow when it stalls, and towards the end. The last is the whole scan.
"""

import math
from typing import NamedTuple

MOST_BATCHES = 12
LEAST_VIEWS = 4  # of a batch
WARM_UP = 1  # iterations in which positions and background stay, since the object is still blank
FLUX_WARM_UP = 6  # the same for the flux, which would take the coarse features of the object for its own
COOLING = 0.3  # the share of the iterations in which the batches grow to the whole scan
PATIENCE = 3  # iterations, over which a stall is judged
GAIN = 0.01  # the share by which the residual must fall in them for each batch, or the batches double in size
FRICTION_POWER = 0.5  # `1 − μ` goes as this power of the number of batches, as larger ones have less noise
RISE = 1.1  # a residual that is so many times the least so far has risen
CAUTION = 0.8  # the factor on all step sizes after such a rise


class StepSizes(NamedTuple):
    """The lengths of the steps, and the shares of their velocities that the unknowns keep."""

    object: float = 0.4
    probe: float = 0.5
    positions: float = 1.2
    background: float = 0.5
    flux: float = 0.15
    momentum: float = 0.85  # of the object, the probe and the background
    drift: float = 0.4  # the momentum of the positions, which take only one step an iteration

    def slowed(self) -> "StepSizes":
        return StepSizes(*(CAUTION * value for value in self))


STEP_SIZES = StepSizes()


def first_batches(views: int) -> int:
    return min(max(views // LEAST_VIEWS, 1), MOST_BATCHES)


class Schedule:
    """The schedule of one solve. Without `cooling`, the batches grow only when the residual stalls."""

    def __init__(self, iterations: int, batches: int, cooling: bool = True) -> None:
        self.iterations = iterations
        self._first_batches = batches
        self._batches = batches
        self._cooling = cooling
        self._sizes = STEP_SIZES
        self._iterations_done = 0
        self._least_residual = math.inf
        self._recent: list[float] = []  # the latest residuals with these sizes and this number of batches

    @property
    def batches(self) -> int:
        share_left = 1 - (self._iterations_done + 1) / self.iterations if self._cooling else 1
        return min(round(MOST_BATCHES ** (share_left / COOLING)), self._batches)

    @property
    def sizes(self) -> StepSizes:
        friction = (1 - self._sizes.momentum) * (self.batches / self._first_batches) ** FRICTION_POWER
        sizes = self._sizes._replace(momentum=1 - friction)
        if self._iterations_done < WARM_UP:
            sizes = sizes._replace(positions=0, background=0)
        if self._iterations_done < min(FLUX_WARM_UP, self.iterations // 3):
            sizes = sizes._replace(flux=0)
        return sizes

    def advance(self, residual: float) -> bool:
        """Take an iteration's residual. Returns whether it rose, so that the velocities must be dropped."""
        self._iterations_done += 1
        if residual > RISE * self._least_residual:
            self._least_residual = residual
            self._sizes = self._sizes.slowed()
            self._recent = []
            return True
        self._least_residual = min(self._least_residual, residual)
        self._recent = [*self._recent[-PATIENCE:], residual]
        has_stalled = len(self._recent) > PATIENCE and residual > (1 - GAIN * self._batches) * self._recent[0]
        if has_stalled:
            self._batches = math.ceil(self._batches / 2)
            self._recent = []
        return False
