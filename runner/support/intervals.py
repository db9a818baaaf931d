"""Student's intervals. Those of times are on a log scale, since noise multiplies them.

Samples within one process share its memory layout and its moment in time, so they are not independent.
Each process therefore counts once, with its median.
"""

import math
from collections.abc import Sequence
from statistics import fmean

ALPHA = 0.05
_MAX_LOG_WIDTH = 20.0


def logs(values: Sequence[float]) -> list[float]:
    return [math.log(max(value, 1e-12)) for value in values]


def squared_error(values: Sequence[float]) -> float:
    """Of their mean: `s² / n`."""
    mean = fmean(values)
    return sum((value - mean) * (value - mean) for value in values) / (len(values) - 1) / len(values)


def pooled_freedom(squared_errors: Sequence[float], freedoms: Sequence[float]) -> float:
    """Of a difference between means, by Welch and Satterthwaite."""
    whole = sum(squared_errors)
    shares = (error / whole for error in squared_errors)
    return 1 / sum(share**2 / freedom for share, freedom in zip(shares, freedoms, strict=True)) if whole else 1


def half_width(squared_error: float, freedom: float, alpha: float = ALPHA) -> float:
    """`t · error`, where Student's `t` leaves `alpha` outside."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(squared_error)


def around(centre: float, squared_error: float, freedom: float, alpha: float = ALPHA) -> list[float]:
    """`exp(centre ± t · error)`"""
    width = min(half_width(squared_error, freedom, alpha), _MAX_LOG_WIDTH)
    return [math.exp(centre - width), math.exp(centre + width)]


def of_typical(by_process: Sequence[float]) -> list[float] | None:
    """The 95% interval for the typical process. One process says nothing about the spread."""
    values = logs(by_process)
    return around(fmean(values), squared_error(values), len(values) - 1) if len(values) > 1 else None
