"""The squared error in one pass, on the CPU."""

import numpy as np

from backends.jit import share
from backends.simd import lanes, line, load_some, store_some, total, widen
from backends.threads import threaded, use_threads
from workloads.base import Host

_WORTH_SHARING = 2**16  # values


@threaded
def _subtract_and_square(task: int, tasks: int, values: Host, target: Host, difference: Host, sums: Host) -> None:
    """Fill `difference` with `values - target`. `sums[task]` gets the task's part of its squares' sum, in float64."""
    like = line(values)
    squares = widen(like)
    first, end = share(values.size, task, tasks)
    for i in range(first, end, lanes(like)):
        error = load_some(like, values, i, end - i) - load_some(like, target, i, end - i)
        store_some(difference, i, error, end - i)
        squares += widen(error * error)
    sums[task] = total(squares)


class SquaredError:
    """`Σ (values - target)²`, which leaves the differences in the array that it was made with."""

    def __init__(self, difference: Host, threads: int) -> None:
        self._difference = difference
        self._sums = np.zeros(use_threads(threads) if difference.size > _WORTH_SHARING else 1)

    def of(self, values: Host, target: Host) -> Host:
        arrays = (np.ascontiguousarray(values), np.ascontiguousarray(target), self._difference)
        _subtract_and_square(len(self._sums), *arrays, self._sums)
        return self._sums.sum().astype(values.dtype)
