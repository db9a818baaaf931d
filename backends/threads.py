"""Kernels on several threads. tasks.py says how they share the work.

@threaded
def double(task, tasks, array):
    first, end = share(len(array), task, tasks)
    for i in range(first, end):
        array[i] *= 2

double(use_threads(backend.thread_count), array)
"""

from collections.abc import Callable
from functools import partial

import numba

from backends import board, numba_internals
from backends.jit import OPTIONS, Function, routine
from backends.native import bind
from backends.tasks import run_tasks, runner_address


def threaded(function: Function) -> Callable[..., None]:
    """Turn `function(task, tasks, *arguments)` into a kernel `(tasks, *arguments)` that runs it for each task.

    Each task has a thread if one is free, so tasks must not wait for each other. The function is a `routine`.
    """
    task = routine(function)

    def run(address: int, tasks: int, *arguments: object) -> None:
        work, data = bind(task, arguments)
        run_tasks(address, work, data, tasks)

    return partial(numba_internals.cached_kernel(run, function, **OPTIONS), board.ADDRESS)


def use_threads(count: int) -> int:
    """Get ready for kernels of `count` tasks, or as many as `NUMBA_NUM_THREADS` allows. Returns the number."""
    count = min(count, numba.config.NUMBA_NUM_THREADS)
    if count > 1 and not board.words[board.RUN]:
        board.words[board.RUN] = runner_address()
    return count
