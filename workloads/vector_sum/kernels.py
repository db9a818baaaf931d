"""Sums on the CPU."""

from collections.abc import Callable

import numpy as np

from backends.jit import parallel, prange, routine, serial, share, use_threads
from backends.simd import fold, lanes, line, load, load_some, times, total, widen
from workloads.base import Host

CHAIN = 16  # additions in the data's precision before a partial sum moves to float64
WORTH_SHARING = 2**18  # bytes


@serial
def sequential(data: Host) -> float:
    result = data.dtype.type(0)
    for value in data:
        result += value
    return float(result)


@routine
def _blocked(data: Host, first: int, end: int) -> float:
    one = line(data)
    wide = times(one, 4)  # independent chains hide the latency of an addition
    sums = widen(one)
    bulk = end - (end - first) % (CHAIN * lanes(wide))
    for i in range(first, bulk, CHAIN * lanes(wide)):
        partial = wide
        for j in range(CHAIN):
            partial += load(wide, data, i + j * lanes(wide))
        sums += widen(fold(one, partial))
    for i in range(bulk, end, lanes(one)):
        sums += widen(load_some(one, data, i, end - i))
    return total(sums)


@serial
def simd(data: Host) -> float:
    return _blocked(data, np.intp(0), data.size)


@parallel
def simd_parallel(data: Host, tasks: int) -> float:
    result = 0.0
    for task in prange(tasks):
        first, end = share(-(-data.size // 16), np.intp(task), tasks)  # shares start on cache lines
        result += _blocked(data, 16 * first, min(16 * end, data.size))
    return result


def cpu_sum(kernel: str, data: Host, threads: int) -> Callable[[], float]:
    threads = use_threads(threads)
    if kernel == "sequential":
        return lambda: sequential(data)
    if kernel == "simd_parallel" or (kernel == "tuned" and threads > 1 and data.nbytes >= WORTH_SHARING):
        return lambda: simd_parallel(data, threads)
    return lambda: simd(data)
