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
CALM = 0.5  # `1 − μ` falls as this power of the number of batches: larger ones have less noise to amplify
RISE = 1.1  # of the residual in one iteration, which sets off the safeguard
CAUTION = 0.8  # the safeguard's factor on the pace


class Pace(NamedTuple):
    """The lengths of the steps, and the shares of their velocities that the unknowns keep."""

    object: float = 0.4
    probe: float = 0.5
    positions: float = 1.2
    background: float = 0.5
    flux: float = 0.15
    momentum: float = 0.85  # of the object, the probe and the background
    drift: float = 0.4  # the momentum of the positions, which take only one step an iteration

    def slowed(self) -> "Pace":
        return Pace(*(CAUTION * value for value in self))


PACE = Pace()


def first_batches(views: int) -> int:
    return min(max(views // LEAST_VIEWS, 1), MOST_BATCHES)


class Schedule:
    """That of one solve. Without `cooling`, the batches grow only when the residual stalls."""

    def __init__(self, iterations: int, batches: int, cooling: bool = True) -> None:
        self.iterations, self._batches, self._cooling, self._pace = iterations, batches, cooling, PACE
        self._first, self._done, self._least = batches, 0, math.inf
        self._recent: list[float] = []  # the latest residuals at this pace and this number of batches

    @property
    def batches(self) -> int:
        left = 1 - (self._done + 1) / self.iterations if self._cooling else 1
        return min(round(MOST_BATCHES ** (left / COOLING)), self._batches)

    @property
    def pace(self) -> Pace:
        friction = (1 - self._pace.momentum) * (self.batches / self._first) ** CALM
        pace = self._pace._replace(momentum=1 - friction)
        pace = pace if self._done >= WARM_UP else pace._replace(positions=0, background=0)
        return pace if self._done >= min(FLUX_WARM_UP, self.iterations // 3) else pace._replace(flux=0)

    def advance(self, residual: float) -> bool:
        """Take an iteration's residual. Returns whether it rose, so that the velocities must be dropped."""
        rose = residual > RISE * self._least
        self._done, self._least = self._done + 1, residual if rose else min(self._least, residual)
        self._recent = [*self._recent[-PATIENCE:], residual]
        if rose:
            self._pace, self._recent = self._pace.slowed(), []
        elif len(self._recent) > PATIENCE and residual > (1 - GAIN * self._batches) * self._recent[0]:
            self._batches, self._recent = math.ceil(self._batches / 2), []
        return rose
