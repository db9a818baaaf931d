"""Intervals from the variation between processes.

Samples within one process share its memory layout and its moment in time, so they are not independent.
Each process therefore counts once, with its median, and on a log scale, since noise multiplies times.
"""

import math
from collections.abc import Sequence
from statistics import fmean, pvariance, variance
from typing import NamedTuple

ALPHA = 0.05
_MAX_LOG_WIDTH = 20.0
_MAX_SLOPE = 1.25  # work follows the machine's pace not at all, as a sleep does, or about in step


class Ratio(NamedTuple):
    value: float
    low: float | None
    high: float | None


def _logs(values: Sequence[float]) -> list[float]:
    return [math.log(max(value, 1e-12)) for value in values]


def _bounds(centre: float, squared_error: float, freedom: float, alpha: float) -> list[float]:
    from scipy.special import stdtrit

    width = min(float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(squared_error), _MAX_LOG_WIDTH)
    return [math.exp(centre - width), math.exp(centre + width)]


def interval(by_process: Sequence[float]) -> list[float] | None:
    """Student's 95% interval for the typical process. One process says nothing about the spread."""
    logs = _logs(by_process)
    return _bounds(fmean(logs), variance(logs) / len(logs), len(logs) - 1, ALPHA) if len(logs) > 1 else None


def _welch(sides: Sequence[list[float]], comparisons: int, fitted: int = 0, doubt: float = 0) -> Ratio:
    """`fitted` parameters have been taken from the logarithms, and leave `doubt` about their difference."""
    centre = fmean(sides[1]) - fmean(sides[0])
    if min(map(len, sides)) < 2:
        return Ratio(math.exp(centre), None, None)
    freedoms = [len(side) - 1 - fitted / 2 for side in sides]
    errors = [max(pvariance(side), 1e-18) / freedom for side, freedom in zip(sides, freedoms, strict=True)]
    freedom = sum(errors) ** 2 / sum(error**2 / f for error, f in zip(errors, freedoms, strict=True))
    return Ratio(math.exp(centre), *_bounds(centre, sum(errors) + doubt**2, freedom, ALPHA / max(comparisons, 1)))


def ratio(before: Sequence[float], after: Sequence[float], comparisons: int = 1) -> Ratio:
    """`after / before` with Welch's interval, widened so that all the comparisons hold together at 95%."""
    return _welch([_logs(before), _logs(after)], comparisons)


def ratio_at_equal_pace(times: Sequence[Sequence[float]], paces: Sequence[Sequence[float]], comparisons: int) -> Ratio:
    """As `ratio` of the two sides of `times`, but by analysis of covariance with each process's pace.

    The slope, which says how far the work follows the pace, is fitted within the sides. So a change that
    is on one side alone cannot enter it.
    """
    ys, xs = ([_logs(side) for side in sides] for sides in (times, paces))
    dy, dx = ([value - fmean(side) for side in sides for value in side] for sides in (ys, xs))
    spread = max(sum(x * x for x in dx), 1e-18)
    slope = sum(x * y for x, y in zip(dx, dy, strict=True)) / spread
    error = math.sqrt(sum((y - slope * x) ** 2 for x, y in zip(dx, dy, strict=True)) / (len(dx) - 3) / spread)
    slope = min(max(slope, 0), _MAX_SLOPE)
    error = min(error, max(slope, _MAX_SLOPE - slope) / 2)
    sides = [[y - slope * x for x, y in zip(*pair, strict=True)] for pair in zip(xs, ys, strict=True)]
    return _welch(sides, comparisons, fitted=1, doubt=error * (fmean(xs[1]) - fmean(xs[0])))
