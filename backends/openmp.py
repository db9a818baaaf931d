"""Living with the OpenMP threads of torch and FFTW: kernels borrow them, and they must not hang a forked child."""

import ctypes
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from backends import board

_PAUSE_SOFT = 1  # ends the threads, and keeps the settings
_FUNCTIONS = {  # kernels look only whether the last one is set, so it must be written last
    board.OPENMP_THREAD_NUMBER: "omp_get_thread_num",
    board.OPENMP_MAX_THREADS: "omp_get_max_threads",
    board.OPENMP_PARALLEL: "GOMP_parallel",
}


class Runtime:
    """The OpenMP runtime that a loaded library is linked with.

    A child of a fork inherits its list of threads but not the threads, and would wait for them for ever. So they
    are ended before a fork, and each process starts its own at its next parallel loop. GCC's runtime can do that
    from version 9. With an older one, the child's kernels go back to threads of their own.
    """

    def __init__(self, library: str) -> None:
        self._c = ctypes.CDLL(library)  # names are looked up in its dependencies too
        self._addresses = {
            word: ctypes.cast(self._c[name], ctypes.c_void_p).value or 0 for word, name in _FUNCTIONS.items()
        }
        self._ended = True
        os.register_at_fork(before=self._end_threads, after_in_child=self._in_child)

    def lend_threads(self) -> None:
        for word, address in self._addresses.items():
            board.words[word] = address

    def _end_threads(self) -> None:
        self._ended = hasattr(self._c, "omp_pause_resource_all") and self._c.omp_pause_resource_all(_PAUSE_SOFT) == 0

    def _in_child(self) -> None:
        if not self._ended:
            board.words[board.OPENMP_PARALLEL] = 0

    def run(self, step: Callable[[], None]) -> None:
        """Run a library's parallel `step`. While the kernels find that more threads do not pay, it gets only one."""
        if time.clock_gettime_ns(time.CLOCK_MONOTONIC) >= board.words[board.RESTS_UNTIL]:
            return step()
        threads = self._c.omp_get_max_threads()
        self._c.omp_set_num_threads(1)
        try:
            return step()
        finally:
            self._c.omp_set_num_threads(threads)


@cache
def borrow_threads(library: str) -> Runtime | None:
    """From now on, run the kernels on the OpenMP threads of this shared library, if it has any."""
    with suppress(OSError, AttributeError):
        openmp = Runtime(library)
        openmp.lend_threads()
        return openmp
    return None
