"""Making glibc's heap predictable, so that a process's resident pages show what it holds.

Where the C library lacks a call, its step is left out.
"""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack, suppress

# From malloc.h and linux/prctl.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_PR_SET_THP_DISABLE = 41
_PR_GET_THP_DISABLE = 42

_LARGE = 2**16  # bytes; glibc is told to map each block of this size by itself


def return_free_pages() -> None:
    """Make glibc give freed memory back, or a buffer that reuses it would look free."""
    with suppress(OSError, AttributeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE)
        libc.mallopt(_M_TRIM_THRESHOLD, _LARGE)
        libc.malloc_trim(0)


def _free_bytes_counter(libc: ctypes.CDLL) -> Callable[[], int]:
    """`mallinfo2` came with glibc 2.33. The older `mallinfo` has the same ten fields, in 32 bits."""
    is_recent = hasattr(libc, "mallinfo2")
    query = libc.mallinfo2 if is_recent else libc.mallinfo
    field = ctypes.c_size_t if is_recent else ctypes.c_uint

    class HeapInfo(ctypes.Structure):
        _fields_ = (("first_eight", field * 8), ("fordblks", field), ("keepcost", field))

    query.restype = HeapInfo
    return lambda: query().fordblks


def plug_gaps(undo: ExitStack) -> None:
    """Take the heap's large gaps, without touching their pages, until `undo` closes.

    A buffer that is freed inside a gap stays resident, so the peak would depend on what ran before.
    """
    return_free_pages()
    with suppress(OSError, AttributeError):
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        free_bytes = _free_bytes_counter(libc)
        size = free_bytes()
        while size >= _LARGE:
            free_before = free_bytes()
            block = ctypes.c_void_p(libc.malloc(ctypes.c_size_t(size)))
            if free_before - free_bytes() > size // 2:  # it came from a gap
                undo.callback(libc.free, block)
            else:  # no gap is so large
                libc.free(block)
                size //= 2


def forbid_huge_pages(undo: ExitStack) -> None:
    """The kernel merges pages into huge ones whenever it likes, which makes untouched memory resident."""
    with suppress(OSError, AttributeError):
        prctl = ctypes.CDLL(None).prctl
        prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
        if prctl(_PR_GET_THP_DISABLE, 0, 0, 0, 0) == 0:
            prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
            undo.callback(prctl, _PR_SET_THP_DISABLE, 0, 0, 0, 0)
