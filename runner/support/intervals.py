"""Student's and Welch's intervals. Those of times are taken on logarithms, since noise multiplies a time.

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


def squared_error(values: Sequence[float], freedom: float | None = None) -> float:
    """The squared standard error of their mean, `s² / n`. The degrees of freedom are `n − 1` unless given."""
    mean = fmean(values)
    squares = sum((value - mean) * (value - mean) for value in values)
    return squares / (freedom or len(values) - 1) / len(values)


def half_width(squared_error: float, freedom: float, alpha: float = ALPHA) -> float:
    """`t · error`, where Student's `t` leaves the share `alpha` outside the interval."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(squared_error)


def welch_half_width(
    before: Sequence[float], after: Sequence[float], alpha: float, fitted: int = 0, fit_error: float = 0
) -> float | None:
    """Half of Welch's interval for `mean(after) − mean(before)`, or None if a side has only one value.

        error² = e_a + e_b + fit_error²,  with e = s² / n for each side
        freedom = (e_a + e_b)² / (e_a² / f_a + e_b² / f_b),  with f = n − 1 − fitted / 2

    `fitted` counts parameters that were fitted to both sides together, and `fit_error` is the error that they add.
    """
    if min(len(before), len(after)) < 2:
        return None
    freedom_a = len(before) - 1 - fitted / 2
    freedom_b = len(after) - 1 - fitted / 2
    error_a = squared_error(before, freedom_a)
    error_b = squared_error(after, freedom_b)
    both = error_a + error_b
    freedom = 1 / ((error_a / both) ** 2 / freedom_a + (error_b / both) ** 2 / freedom_b) if both else 1
    return half_width(both + fit_error**2, freedom, alpha)


def from_logs(centre: float, width: float) -> list[float]:
    """`exp(centre ± width)`"""
    width = min(width, _MAX_LOG_WIDTH)
    return [math.exp(centre - width), math.exp(centre + width)]


def of_typical(by_process: Sequence[float]) -> list[float] | None:
    """The 95% interval for the typical process. One process says nothing about the spread."""
    if len(by_process) < 2:
        return None
    values = logs(by_process)
    return from_logs(fmean(values), half_width(squared_error(values), len(values) - 1))
