"""Checking a sum against the error that its method allows. The check works in chunks, so it takes little memory.

An addition is off by at most `u` times its result, where the unit roundoff `u` is half the machine epsilon. So if no
element passes through more than `k` additions, the sum is within `k u Σ|x|` of the exact one, to first order.

With one accumulator `k = n`, and in float32 that bound reaches `Σ|x|` at `n = 2²⁴`, where it would let 0 pass.
Such a sum really is that bad, as it stops growing there. It is therefore also compared with running sums made here.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from workloads.base import Host, expect_small

CHUNK = 2**16  # elements
CHUNK_BYTES = 32 * CHUNK  # of the temporaries for one chunk
ONE_ACCUMULATOR = ("sequential", "atomic")
DEVIATIONS = 8  # standard deviations that an atomic sum's roundings may add up to, taken as a random walk


class RunningSum(NamedTuple):
    total: float
    largest: float  # of the partial sums' magnitudes


def _unit_roundoff(dtype: str | np.dtype[np.floating]) -> float:
    return float(np.finfo(dtype).eps) / 2


def _chunks(values: Host) -> Iterator[Host]:
    return (values[first : first + CHUNK] for first in range(0, len(values), CHUNK))


def error_bound(kernel: str, n: int, dtype: str) -> float:
    """`k u`, the worst error as a share of `Σ|x|`."""
    u = _unit_roundoff(dtype)
    if kernel in ONE_ACCUMULATOR:
        return n * u
    if kernel == "tree":
        return (math.log2(n) + 10) * u
    if kernel == "reference":  # libraries add in blocks whose length they do not state
        return (math.sqrt(n) + 32) * u
    return 18 * u + (n / 256 + 128) * _unit_roundoff("float64")  # short chains, whose sums are added in float64


def _running_sum(chunks: Iterable[Host]) -> RunningSum:
    """The sum with one accumulator of the elements' own type, as `numpy.cumsum` keeps."""
    total = largest = 0.0
    for chunk in chunks:
        partials = np.cumsum(np.concatenate(([total], chunk), dtype=chunk.dtype))
        total = float(partials[-1])
        largest = max(largest, float(np.abs(partials).max()))
    return RunningSum(total, largest)


def _check_sequential(result: float, values: Host) -> None:
    expected = _running_sum(_chunks(values)).total
    if result != expected:
        raise AssertionError(f"sum: {result!r}, but adding the elements in order gives {expected!r}")


def _check_atomic(result: float, values: Host) -> None:
    """The order is the device's. The sum must lie among those of three orders, give or take their roundings."""
    shuffle = np.random.default_rng(0).permutation
    orders = (_chunks(values), _chunks(values[::-1]), map(shuffle, _chunks(values)))
    sums = [_running_sum(chunks) for chunks in orders]
    low = min(run.total for run in sums)
    high = max(run.total for run in sums)
    u = _unit_roundoff(values.dtype)
    steps = min(len(values), 4 / u)  # by then the sum has stopped growing
    walk = DEVIATIONS * math.sqrt(steps) * u * max(run.largest for run in sums)
    expect_small("sum, against running sums in three orders", max(low - result, result - high), high - low + walk)


def check_sum(result: float, values: Host, kernel: str) -> float:
    """Returns the error as a share of the exact sum, or raises `AssertionError`."""
    exact = magnitude = np.longdouble(0)
    for chunk in _chunks(values):
        wide = chunk.astype(np.float64 if chunk.dtype == np.float32 else np.longdouble)
        exact += wide.sum()
        magnitude += np.abs(wide).sum()
    difference = abs(result - exact)
    expect_small("sum", float(difference / (magnitude or 1e-300)), error_bound(kernel, len(values), values.dtype.name))
    if kernel == "sequential":
        _check_sequential(result, values)
    elif kernel == "atomic":
        _check_atomic(result, values)
    return float(difference / (abs(exact) or magnitude or 1))
