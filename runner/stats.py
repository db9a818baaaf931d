"""Intervals from the variation between processes.

Samples within one process share its memory layout and its moment in time, so they are not independent.
Each process therefore counts once, with its median, and on a log scale, since noise multiplies times.
"""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

ALPHA = 0.05
_MAX_LOG_WIDTH = 20.0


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


def ratio(before: Sequence[float], after: Sequence[float], comparisons: int = 1) -> Ratio:
    """`after / before` with Welch's interval, widened so that all the comparisons hold together at 95%."""
    sides = _logs(before), _logs(after)
    centre = fmean(sides[1]) - fmean(sides[0])
    if min(map(len, sides)) < 2:
        return Ratio(math.exp(centre), None, None)
    errors = [max(variance(side), 1e-18) / len(side) for side in sides]
    freedom = sum(errors) ** 2 / sum(e**2 / (len(side) - 1) for e, side in zip(errors, sides, strict=True))
    return Ratio(math.exp(centre), *_bounds(centre, sum(errors), freedom, ALPHA / max(comparisons, 1)))
