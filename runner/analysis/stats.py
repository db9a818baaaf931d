"""Ratios between two sets of processes, with their intervals. Each process counts once, with its median."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from runner.study.schema import Timing
from runner.support.intervals import ALPHA, from_logs, logs, welch_half_width

# A time follows the machine's pace with a slope between 0, as a sleep does, and a little over 1.
_MAX_SLOPE = 1.25


class Ratio(NamedTuple):
    value: float
    low: float | None
    high: float | None

    @property
    def interval(self) -> list[float] | None:
        return None if self.low is None or self.high is None else [self.low, self.high]


def process_medians(timing: Timing) -> list[float]:
    return [median(samples) for samples in timing["by_process_s"]]


def welch(
    before: Sequence[float], after: Sequence[float], alpha: float, fitted: int = 0, fit_error: float = 0
) -> Ratio:
    """The ratio `after / before` from two lists of logarithms. The last arguments are those of `welch_half_width`."""
    centre = fmean(after) - fmean(before)
    width = welch_half_width(before, after, alpha, fitted, fit_error)
    if width is None:
        return Ratio(math.exp(centre), None, None)
    return Ratio(math.exp(centre), *from_logs(centre, width))


def ratio(before: Sequence[float], after: Sequence[float], comparisons: int = 1) -> Ratio:
    """`after / before` with Welch's interval, widened so that all the comparisons hold together at 95%."""
    return welch(logs(before), logs(after), ALPHA / max(comparisons, 1))


def _centred(sides: list[list[float]]) -> list[float]:
    """The values of both sides, each less its side's mean."""
    means = map(fmean, sides)
    return [value - mean for side, mean in zip(sides, means, strict=True) for value in side]


def ratio_at_equal_pace(times: Sequence[Sequence[float]], paces: Sequence[Sequence[float]], comparisons: int) -> Ratio:
    """As `ratio` of the two sides of `times`, but by analysis of covariance with each process's pace.

    The slope, which says how far the work follows the pace, is fitted within the sides. So a change that
    is on one side alone cannot enter it.
    """
    log_times = [logs(side) for side in times]
    log_paces = [logs(side) for side in paces]

    # Least squares for y = slope · x, where x and y are log pace and log time less their side's mean.
    xs = _centred(log_paces)
    ys = _centred(log_times)
    spread = max(sum(x * x for x in xs), 1e-18)
    slope = sum(x * y for x, y in zip(xs, ys, strict=True)) / spread
    misfit = sum((y - slope * x) ** 2 for x, y in zip(xs, ys, strict=True))
    slope_error = math.sqrt(misfit / (len(xs) - 3) / spread)
    slope = min(max(slope, 0), _MAX_SLOPE)
    slope_error = min(slope_error, max(slope, _MAX_SLOPE - slope) / 2)

    def at_equal_pace(side: int) -> list[float]:
        return [time - slope * pace for time, pace in zip(log_times[side], log_paces[side], strict=True)]

    fit_error = slope_error * (fmean(log_paces[1]) - fmean(log_paces[0]))
    return welch(at_equal_pace(0), at_equal_pace(1), ALPHA / max(comparisons, 1), fitted=1, fit_error=fit_error)
