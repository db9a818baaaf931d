"""Ratios between two sets of processes, with their intervals. Each process counts once, with its median."""

import math
from collections.abc import Sequence
from statistics import fmean, median, pvariance
from typing import NamedTuple

from runner.study.schema import Timing
from runner.support.intervals import ALPHA, around, logs, pooled_freedom

_MAX_SLOPE = 1.25  # work follows the machine's pace not at all, as a sleep does, or about in step


class Ratio(NamedTuple):
    value: float
    low: float | None
    high: float | None

    @property
    def interval(self) -> list[float] | None:
        return None if self.low is None or self.high is None else [self.low, self.high]


def process_medians(timing: Timing) -> list[float]:
    return [median(samples) for samples in timing["by_process_s"]]


def welch(sides: Sequence[list[float]], alpha: float, fitted: int = 0, doubt: float = 0) -> Ratio:
    """From two lists of logarithms. `fitted` parameters have been taken from them, and leave `doubt`."""
    centre = fmean(sides[1]) - fmean(sides[0])
    if min(map(len, sides)) < 2:
        return Ratio(math.exp(centre), None, None)
    freedoms = [len(side) - 1 - fitted / 2 for side in sides]
    errors = [max(pvariance(side), 1e-18) / freedom for side, freedom in zip(sides, freedoms, strict=True)]
    return Ratio(math.exp(centre), *around(centre, sum(errors) + doubt**2, pooled_freedom(errors, freedoms), alpha))


def ratio(before: Sequence[float], after: Sequence[float], comparisons: int = 1) -> Ratio:
    """`after / before` with Welch's interval, widened so that all the comparisons hold together at 95%."""
    return welch([logs(before), logs(after)], ALPHA / max(comparisons, 1))


def ratio_at_equal_pace(times: Sequence[Sequence[float]], paces: Sequence[Sequence[float]], comparisons: int) -> Ratio:
    """As `ratio` of the two sides of `times`, but by analysis of covariance with each process's pace.

    The slope, which says how far the work follows the pace, is fitted within the sides. So a change that
    is on one side alone cannot enter it.
    """
    log_times, log_paces = [logs(side) for side in times], [logs(side) for side in paces]
    # Least squares for y = slope · x, where x and y are log pace and log time less their side's mean.
    xs, ys = ([value - fmean(side) for side in sides for value in side] for sides in (log_paces, log_times))
    spread = max(sum(x * x for x in xs), 1e-18)
    slope = sum(x * y for x, y in zip(xs, ys, strict=True)) / spread
    misfit = sum((y - slope * x) ** 2 for x, y in zip(xs, ys, strict=True))
    slope_error = math.sqrt(misfit / (len(xs) - 3) / spread)
    slope = min(max(slope, 0), _MAX_SLOPE)
    slope_error = min(slope_error, max(slope, _MAX_SLOPE - slope) / 2)
    adjusted = [
        [time - slope * pace for time, pace in zip(*side, strict=True)]
        for side in zip(log_times, log_paces, strict=True)
    ]
    doubt = slope_error * (fmean(log_paces[1]) - fmean(log_paces[0]))
    return welch(adjusted, ALPHA / max(comparisons, 1), fitted=1, doubt=doubt)
