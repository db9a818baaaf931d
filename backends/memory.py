"""Memory meters: what is held above a baseline, and the most that was held since a reset."""

import gc
import os
import resource
import sys
import tracemalloc
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from backends import heap
from backends.machine import proc_value, read_text

if TYPE_CHECKING:
    import psutil

CLEAR_REFS = Path("/proc/self/clear_refs")
_RESET_PEAK = "5"  # what to write there, by proc(5)
_NOTABLE_IN_CHILDREN = 8 * 2**20  # bytes; more than a small tool or an idle interpreter takes


class Reading(NamedTuple):
    held: int
    peak: int


class Meter(Protocol):
    """Made before a workload's set-up, read when that ends, and then at both ends of each phase."""

    def reset_peak(self) -> None:
        """Forget the peak so far."""

    def read(self) -> Reading:
        """The bytes held now, and the most that were held since the last reset."""

    def close(self) -> dict[str, int]:
        """Stop measuring, and return any further figures of this device."""


def _resident(pid: int) -> Reading:
    """A process's resident bytes, and their high-water mark where the system keeps one."""
    if sys.platform != "linux":
        import psutil

        held = psutil.Process(pid).memory_info().rss
        return Reading(held, held)

    def size(key: str) -> int:
        kibibytes = proc_value(f"/proc/{pid}/status", key) or "0 kB"
        return int(kibibytes.removesuffix("kB")) * 1024

    held = size("VmRSS")
    return Reading(held, max(held, size("VmHWM")))


def _descendants() -> list["psutil.Process"]:
    """This process's children and theirs. None are found where the interpreter lacks psutil."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # raises if there is no child, and reaps none
        import psutil
    except (ChildProcessError, ImportError):
        return []  # psutil would search all processes, and take memory while it is measured
    return psutil.Process().children(recursive=True)


def _touched_by_ended_children() -> int:
    """Bytes that ended descendants touched, by their page faults.

    Their `ru_maxrss` would not do: it starts at the size of their parent, and is never reset.
    """
    faults = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    for process in _descendants():  # a fork server collects its own children
        status = read_text(Path(f"/proc/{process.pid}/stat"))
        fields_after_name = status.rpartition(")")[2].split()
        if fields_after_name:
            faults += int(fields_after_name[8])  # cminflt, the faults of its ended children
    return faults * resource.getpagesize()


def _peak_of_living_children() -> int:
    """A rough figure: the pages that they share with nobody, plus those that they have given back."""
    total = 0
    for process in _descendants():
        import psutil

        with suppress(psutil.Error):
            resident = _resident(process.pid)
            total += process.memory_full_info().uss + resident.peak - resident.held
    return total


class HostMeter:
    """Takes the larger of two views of this process's memory. On closing, it warns of what neither can see.

    Resident pages see every allocator (numba, FFTW, torch), and the kernel's high-water mark misses no
    spike. Tracing sees NumPy's arrays to the byte, also before their pages are touched.
    """

    def __init__(self) -> None:
        gc.collect()
        self._undo = ExitStack()
        heap.forbid_huge_pages(self._undo)
        heap.plug_gaps(self._undo)
        self._children_after_setup: int | None = None
        self._old_mark: int | None = None  # a high-water mark that could not be reset
        self._may_have_missed_spikes = False
        tracemalloc.start()
        self.reset_peak()
        self._baseline = _resident(os.getpid()).held

    def reset_peak(self) -> None:
        heap.return_free_pages()
        try:
            CLEAR_REFS.write_text(_RESET_PEAK)
        except OSError:
            self._old_mark = _resident(os.getpid()).peak
        tracemalloc.reset_peak()

    def read(self) -> Reading:
        traced = Reading(*tracemalloc.get_traced_memory())
        heap.return_free_pages()
        held, peak = _resident(os.getpid())
        if self._old_mark is not None and peak <= self._old_mark:  # it was reached before the reset
            peak = held
            self._may_have_missed_spikes = True
        if self._children_after_setup is None:  # children that ended during set-up, such as a compiler, do not count
            self._children_after_setup = _touched_by_ended_children()
        baseline = self._baseline + tracemalloc.get_tracemalloc_memory()
        return Reading(max(traced.held, held - baseline), max(traced.peak, peak - baseline))

    def close(self) -> dict[str, int]:
        tracemalloc.stop()
        self._undo.close()
        if self._may_have_missed_spikes:
            warnings.warn(
                "This system does not let the memory peak be reset, so peaks miss short-lived memory that "
                "neither NumPy nor Python allocated.",
                stacklevel=1,
            )
        if self._children_after_setup is not None:
            ended_since = _touched_by_ended_children() - self._children_after_setup
            if ended_since + _peak_of_living_children() >= _NOTABLE_IN_CHILDREN:
                warnings.warn("The workload uses child processes, whose memory is not counted.", stacklevel=1)
        return {}
