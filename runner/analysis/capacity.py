"""The search for the largest value that fits a memory budget: predict, run, and correct the prediction."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

LIMIT = 2**40
CLOSE = 1.1  # the search ends once nothing this much larger is expected to fit
_MOST_RUNS = 24


def largest(fits: Callable[[int], bool], low: int, high: int) -> int:
    """The largest value below `high` that fits, to within 1%. It is `low` if no larger one fits."""
    step = max(low, 1)
    while low + step < high and fits(low + step):
        low += step
        step = 2 * low
    high = min(high, low + step)
    while high - low > max(low // 100, 1):
        middle = (low + high) // 2
        if fits(middle):
            low = middle
        else:
            high = middle
    return low


def _extrapolate(runs: list[tuple[int, float]], value: int) -> float:
    """A power law through the peaks of the last two runs. It is trusted for two doublings only."""
    if not runs or value > 4 * max(size for size, _ in runs):
        return math.inf
    size, peak = runs[-1]
    power = 1.0
    if len(runs) > 1:
        earlier_size, earlier_peak = runs[-2]
        power = max(math.log(peak / earlier_peak) / math.log(size / earlier_size), 1)
    return peak * (value / size) ** min(power, 64)


@dataclass
class CapacitySearch:
    """`estimate` and `run` give bytes: infinity for a value that cannot run, and `None` for no estimate.

    Not every value need be valid: `next_valid` gives the least that is, from its argument on.
    """

    budget: int
    estimate: Callable[[int], float | None]
    run: Callable[[int], float]
    next_valid: Callable[[int], int | None] = lambda value: value
    peaks: dict[int, float] = field(default_factory=dict)

    def _predict(self, value: int) -> float:
        runs = [(size, peak) for size, peak in self.peaks.items() if 0 < peak < math.inf]
        estimate = self.estimate(value)
        if estimate is None:
            return _extrapolate(runs, value)
        if not runs:
            return estimate
        latest, peak = runs[-1]
        if peak <= self.budget / 4:  # so small a run says little about the estimate's error near the budget
            return estimate
        return estimate * (peak / (self.estimate(latest) or peak))

    def _expected_within(self, share: float, too_large: int, value: int) -> bool:
        """Whether the first valid value from this one on is predicted to need at most this share of the budget."""
        valid = self.next_valid(value)
        return valid is not None and valid < too_large and self._predict(valid) <= share * self.budget

    def _next_try(self, least: int, best: int, too_large: int) -> int | None:
        value = largest(partial(self._expected_within, 0.99, too_large), best, too_large)
        if best >= least and value <= best * CLOSE and value != best + 1:
            # The prediction may be too high. If the next value is close to it, try that before giving up.
            value = max(best + 1, math.ceil(best * CLOSE * CLOSE))
            if not self._expected_within(CLOSE, too_large, value):
                return None
        valid = self.next_valid(max(value, least))
        return valid if valid is not None and valid < too_large else None

    def find(self, least: int) -> int | None:
        """The largest value that ran within the budget, or nothing if not even `least` does."""
        best = least - 1
        too_large = LIMIT
        while len(self.peaks) < _MOST_RUNS:
            value = self._next_try(least, best, too_large)
            if not value:
                break
            peak = self.run(value)
            self.peaks[value] = peak
            if peak <= self.budget:
                best = value
            else:
                too_large = value
            if peak == math.inf and too_large - best > 1:
                too_large = max(best + 2, (best + too_large) // 2 + 1)  # no figure to correct by: halve the gap
        return best if best >= least else None
