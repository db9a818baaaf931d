"""The decorators of CPU kernels. Importing this starts numba, but no thread.

    inline      a helper that becomes part of its caller
    routine     a helper that stays a function of its own, unless LLVM sees a gain
    serial      a kernel that Python calls; its machine code is kept on disk

threads.py has `threaded`, for kernels on several threads. None of them can allocate arrays, and only kernels and other
helpers can call a helper.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba

from backends import numba_internals

Function: TypeAlias = Callable[..., Any]

OPTIONS = {"error_model": "numpy", "nogil": True}  # dividing by zero gives inf, with no test in the loop


def inline(function: Function) -> Any:
    return numba.njit(function, forceinline=True, **OPTIONS, **numba_internals.HELPER_OPTIONS)


def routine(function: Function) -> Any:
    return numba.njit(function, **OPTIONS, **numba_internals.HELPER_OPTIONS)


def serial(function: Function) -> Any:
    return numba_internals.cached_kernel(function, function, **OPTIONS)


@inline
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The bounds of one of `parts` even shares of `range(count)`."""
    return count * part // parts, count * (part + 1) // parts


numba_internals.start()
