"""The decorators of CPU kernels. Importing this starts numba and its threads.

    inline      a helper that becomes part of its caller
    routine     a helper that stays a function of its own, and so is compiled only once
    serial      a kernel that Python calls; its machine code is kept on disk
    parallel    the same, with `prange` loops on as many threads as `use_threads` allows

Helpers cannot allocate arrays, and only kernels and other helpers can call them.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba

from backends import numba_internals
from backends import numba_threads as threads

__all__ = ["inline", "parallel", "prange", "routine", "serial", "share", "use_threads"]

Function: TypeAlias = Callable[..., Any]
prange = numba.prange

OPTIONS = {"error_model": "numpy", "nogil": True}  # dividing by zero gives inf, with no test in the loop


def inline(function: Function) -> Any:
    return numba.njit(function, forceinline=True, **OPTIONS, **numba_internals.HELPER_OPTIONS)


def routine(function: Function) -> Any:
    return numba.njit(function, **OPTIONS, **numba_internals.HELPER_OPTIONS)


def serial(function: Function) -> Any:
    return numba_internals.cached_kernel(function, function, **OPTIONS)


def parallel(function: Function) -> Any:
    return threads.thread_safe(numba_internals.cached_kernel(function, function, parallel=True, **OPTIONS))


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The bounds of one of `parts` even shares of `range(count)`."""
    return count * part // parts, count * (part + 1) // parts


def use_threads(count: int) -> int:
    from backends.threads import use_threads as use_new_threads

    use_new_threads(count)
    return threads.use_threads(count)


numba_internals.start()
threads.start()
