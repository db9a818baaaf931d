"""The threads of numba's kernels: how many they use, and their safety across forks and Python threads.

numba runs `prange` on the first of three layers that it finds. TBB needs no help. GNU OpenMP, the usual
one, does not survive a fork by itself. numba's own `workqueue` aborts when two threads call in at once.
"""

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba

from backends import numba_internals

_OMP_PAUSE_SOFT = 1  # ends the threads, and keeps the settings
_this_thread = threading.local()
_workqueue = threading.Lock()


class _OpenMPForks:
    """A child inherits OpenMP's list of threads but not the threads, and would wait for them for ever.

    So they are ended before a fork, and each process starts its own at its next parallel loop. GCC's runtime
    can do that from version 9. With an older one the child keeps to one thread, which needs no list.
    """

    def __init__(self) -> None:
        self.threads_lost = False
        self._all_ended = True

    def before(self) -> None:
        from threadpoolctl import threadpool_info

        with warnings.catch_warnings(action="ignore"):  # of several OpenMP runtimes in one process
            paths = [pool["filepath"] for pool in threadpool_info() if pool["prefix"] == "libgomp"]
        ended = [_end_threads(ctypes.CDLL(path)) for path in paths]  # torch and pyFFTW may bring their own
        self._all_ended = all(ended)

    def in_child(self) -> None:
        numba_internals.allow_openmp_after_fork()
        if not self._all_ended:
            self.threads_lost = True
            numba.set_num_threads(1)
            _this_thread.count = 1


def _end_threads(libgomp: ctypes.CDLL) -> bool:
    return hasattr(libgomp, "omp_pause_resource_all") and libgomp.omp_pause_resource_all(_OMP_PAUSE_SOFT) == 0


_forks = _OpenMPForks()


def start() -> None:
    """Load the threading layer, and prepare it for forks."""
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else 0
    numba.get_num_threads()  # loads the layer, which overwrites the thread count that torch shares with it
    if torch:
        torch.set_num_threads(torch_threads)

    os.register_at_fork(before=_forks.before)  # under any layer, since FFTW and torch use OpenMP too
    if numba.threading_layer() == "omp":
        os.register_at_fork(after_in_child=_forks.in_child)
    elif numba.threading_layer() == "workqueue":
        release = _workqueue.release
        os.register_at_fork(before=_workqueue.acquire, after_in_parent=release, after_in_child=release)


def thread_safe(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A parallel kernel that any thread may call. Only `workqueue` needs its callers to take turns."""
    if numba.threading_layer() != "workqueue":
        return kernel

    @wraps(kernel)
    def in_turn(*arguments: Any, **keywords: Any) -> Any:
        with _workqueue:
            return kernel(*arguments, **keywords)

    return in_turn


def use_threads(count: int) -> int:
    """Let this thread's kernels use `count` threads, or as many as numba has. Returns the number."""
    count = min(count, numba.config.NUMBA_NUM_THREADS)
    if getattr(_this_thread, "count", None) == count:  # asking numba costs as much as a small kernel
        return count
    if _forks.threads_lost and count > 1:
        warnings.warn(
            "Kernels run on one thread in this forked process, as its OpenMP runtime is older than GCC 9's. "
            'For more, start it with multiprocessing.get_context("spawn").',
            stacklevel=1,
        )
        count = 1
    numba.set_num_threads(count)
    _this_thread.count = count
    return count
