"""How many batches an iteration has, and how long their steps are."""

from typing import NamedTuple

import numpy as np

from workloads.imaging.refining.model import Model

MOST_BATCHES = 10
VIEWS_A_PIXEL = 2
WARM_UP = 2
STALLED = 0.97
ROSE = 1.02


class Pace(NamedTuple):
    """The lengths of the steps, and the shares of their velocities that the unknowns keep."""

    object: float = 0.7
    probe: float = 0.3
    positions: float = 1.0
    background: float = 0.25
    flux: float = 0.2
    momentum: float = 0.8  # of the object and the probe
    drift: float = 0.5  # the momentum of the positions


PACE = Pace()


def first_batches(model: Model) -> int:
    light = model.illumination()
    overlap = np.sum(light**2) / np.sum(model.illumination(power=2))
    return int(np.clip(overlap / VIEWS_A_PIXEL, 1, MOST_BATCHES))


class Schedule:
    def __init__(self, batches: int, iterations: int) -> None:
        self.batches, self._left, self._done, self._pace, self._last = batches, iterations, 0, PACE, np.inf

    @property
    def pace(self) -> Pace:
        return self._pace if self._done >= WARM_UP else self._pace._replace(positions=0, background=0)

    def advance(self, residual: float) -> bool:
        rose, stalled = residual > ROSE * self._last, residual > STALLED * self._last
        self._last, self._left, self._done = residual, self._left - 1, self._done + 1
        if rose and self.batches == 1:
            self._pace = Pace(*(0.8 * length for length in self._pace[:5]), *self._pace[5:])
        if stalled:
            self.batches = (self.batches + 1) // 2
        self.batches = max(min(self.batches, self._left - 1), 1)
        return rose
