"""Sums on the CPU. check.py gives the error of each."""

from collections.abc import Callable

import numpy as np

from backends.jit import routine, serial, share
from backends.simd import fold, lanes, line, load, load_some, times, total, widen
from backends.threads import threaded, use_threads
from workloads.base import Host

CHAIN = 16  # additions in the data's precision before a partial sum moves to float64
GRAIN = 16  # elements; a task's share is a multiple of it, so that it starts on a cache line


@serial
def sequential(data: Host) -> float:
    """`((x_1 + x_2) + x_3) + ...`, in the data's precision."""
    result = data.dtype.type(0)
    for value in data:
        result += value
    return float(result)


@routine
def _blocked(data: Host, first: int, end: int) -> float:
    """`Σ_blocks float64(Σ_{j < CHAIN} x_{block, j})` in each lane, so that the error does not grow with the length."""
    one_line = line(data)  # zeros that fill a cache line
    four_lines = times(one_line, 4)  # zeros for four independent chains, which hide the latency of an addition
    sums = widen(one_line)
    block = CHAIN * lanes(four_lines)
    end_of_blocks = end - (end - first) % block
    for i in range(first, end_of_blocks, block):
        chains = four_lines
        for j in range(CHAIN):
            chains += load(four_lines, data, i + j * lanes(four_lines))
        sums += widen(fold(one_line, chains))
    for i in range(end_of_blocks, end, lanes(one_line)):
        sums += widen(load_some(one_line, data, i, end - i))
    return total(sums)


@serial
def simd(data: Host) -> float:
    return _blocked(data, np.intp(0), data.size)


@threaded
def _sum_shares(task: int, tasks: int, data: Host, sums: Host) -> None:
    first, end = share((data.size + GRAIN - 1) // GRAIN, task, tasks)
    sums[task] = _blocked(data, GRAIN * first, min(GRAIN * end, data.size))


def simd_parallel(data: Host, tasks: int) -> float:
    sums = np.empty(tasks)
    _sum_shares(tasks, data, sums)
    return sum(sums.tolist())


def cpu_sum(kernel: str, data: Host, threads: int) -> Callable[[], float]:
    if kernel == "sequential":
        return lambda: sequential(data)
    if kernel == "simd_parallel":
        tasks = use_threads(threads)
        return lambda: simd_parallel(data, tasks)
    return lambda: simd(data)
