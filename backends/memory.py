"""Memory meters: what is held above a baseline, and the most that was held since a reset."""

import ctypes
import gc
import sys
import tracemalloc
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from backends.machine import proc_value

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_THP_DISABLE, _PR_GET_THP_DISABLE = 41, 42
_LARGE = 1 << 16  # bytes; while it measures, the meter has glibc map each block of this size by itself


class Reading(NamedTuple):
    held: int
    peak: int


class Meter(Protocol):
    def reset_peak(self) -> None: ...

    def read(self) -> Reading: ...

    def close(self) -> dict[str, int]:
        """Stop measuring, and return any further figures of this device."""


def _return_free_pages() -> None:
    """Make glibc give freed memory back, or a buffer that reuses it would look free."""
    with suppress(OSError, AttributeError):
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE)
        libc.mallopt(_M_TRIM_THRESHOLD, _LARGE)
        libc.malloc_trim(0)


class _HeapInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("first", ctypes.c_size_t * 8), ("free", ctypes.c_size_t), ("top", ctypes.c_size_t))


def _plug_holes(stack: ExitStack) -> None:
    """Take the heap's large gaps, without touching their pages, until the stack closes.

    A buffer that is freed inside a gap stays resident, so the peak would depend on what ran before.
    """
    _return_free_pages()
    with suppress(OSError, AttributeError):
        libc = ctypes.CDLL(None)
        libc.malloc.restype, libc.mallinfo2.restype = ctypes.c_void_p, _HeapInfo
        size = libc.mallinfo2().free
        while size >= _LARGE:
            before, block = libc.mallinfo2().free, ctypes.c_void_p(libc.malloc(ctypes.c_size_t(size)))
            if before - libc.mallinfo2().free > size // 2:
                stack.callback(libc.free, block)
            else:  # no gap is so large
                libc.free(block)
                size //= 2


def _forbid_huge_pages(stack: ExitStack) -> None:
    """The kernel merges pages into huge ones whenever it likes, which makes untouched memory resident."""
    with suppress(OSError, AttributeError):
        prctl = ctypes.CDLL(None).prctl
        prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
        if prctl(_PR_GET_THP_DISABLE, 0, 0, 0, 0) == 0:
            prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
            stack.callback(prctl, _PR_SET_THP_DISABLE, 0, 0, 0, 0)


def _resident() -> Reading:
    if sys.platform != "linux":
        held = psutil.Process().memory_info().rss
        return Reading(held, held)
    held, peak = (int((proc_value("/proc/self/status", key) or "0").split()[0]) * 1024 for key in ("VmRSS", "VmHWM"))
    return Reading(held, max(held, peak))


class HostMeter:
    """The larger of two views of the heap.

    Resident pages see every allocator (numba, FFTW, torch), and the kernel's high-water mark misses no
    spike. Tracing sees NumPy's arrays to the byte, also before their pages are touched.
    """

    def __init__(self) -> None:
        gc.collect()
        self._undo = ExitStack()
        _forbid_huge_pages(self._undo)
        _plug_holes(self._undo)
        tracemalloc.start()
        self.reset_peak()
        self._baseline = _resident().held

    def reset_peak(self) -> None:
        _return_free_pages()
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        tracemalloc.reset_peak()

    def read(self) -> Reading:
        traced = Reading(*tracemalloc.get_traced_memory())
        _return_free_pages()
        resident = _resident()
        baseline = self._baseline + tracemalloc.get_tracemalloc_memory()
        return Reading(max(traced.held, resident.held - baseline), max(traced.peak, resident.peak - baseline))

    def close(self) -> dict[str, int]:
        tracemalloc.stop()
        self._undo.close()
        return {}
