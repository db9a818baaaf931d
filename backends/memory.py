"""Memory meters: what is held above a baseline, and the most that was held since a reset."""

import ctypes
import gc
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from backends.machine import proc_value

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 16)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 16)
        libc.malloc_trim(0)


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
        return {}
