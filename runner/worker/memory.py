"""A case's memory: from a pass of its own, or from the high-water mark where the trial may be called only once."""

import gc
import re
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backends import Backend
from backends.memory import Reading
from runner.study.schema import Memory, PhaseMemory
from runner.worker.phase_timer import Untimed
from workloads import Trial

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def resident_peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT


class _ResidentMeter:
    """Reads the kernel's count of this process's pages. Without /proc, it reads only the high-water mark."""

    def __init__(self) -> None:
        self.reset_peak()
        self._baseline = self._resident().held

    @staticmethod
    def _resident() -> Reading:
        try:
            sizes = dict(re.findall(r"Vm(RSS|HWM):\s*(\d+) kB", Path("/proc/self/status").read_text(errors="replace")))
            return Reading(1024 * int(sizes["RSS"]), 1024 * int(sizes["HWM"]))
        except (OSError, KeyError):
            return Reading(resident_peak(), resident_peak())

    def reset_peak(self) -> None:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # which resets the high-water mark; see proc(5)

    def read(self) -> Reading:
        return Reading(*(max(count - self._baseline, 0) for count in self._resident()))

    def close(self) -> dict[str, int]:
        return {}


class HighWater:
    """The memory of a single call. It is made before the set-up, and reads the mark after that and after the call."""

    def __init__(self, backend: Backend) -> None:
        self._worker_peak = resident_peak()  # each reset forgets it
        self._meter = backend.memory_meter() if backend.on_gpu else _ResidentMeter()

    def note_setup(self) -> None:
        self._setup = self._meter.read()
        self._worker_peak = max(self._worker_peak, resident_peak())
        self._meter.reset_peak()

    def close(self) -> Memory:
        call = self._meter.read()
        return {
            "setup_bytes": self._setup.held,
            "peak_bytes": max(self._setup.peak, call.peak),
            "peak_delta_bytes": max(call.peak - self._setup.held, 0),
            **self._meter.close(),  # type: ignore[typeddict-item]
            "worker_peak_bytes": self._worker_peak,
        }


def measure_memory(prepare: Callable[[], Trial], backend: Backend) -> Memory:
    """It prepares the case anew in a warm process, so libraries and kernels do not count."""
    gc.collect()
    gc.freeze()  # so that the collections below walk only the case, and not the libraries
    meter = backend.memory_meter()
    phases: dict[str, PhaseMemory] = {}
    readings: list[Reading] = []

    def take_reading() -> int:
        """Note the peak since the last reading, and return this one's index."""
        readings.append(meter.read())
        meter.reset_peak()
        return len(readings) - 1

    def since(start: int) -> PhaseMemory:
        peak = max(reading.peak for reading in readings[start + 1 :])
        return {"peak_bytes": peak, "peak_delta_bytes": max(peak - readings[start].held, 0)}

    class Metered(Untimed):
        @contextmanager
        def __call__(self, name: str) -> Iterator[None]:
            start = take_reading()
            yield
            take_reading()
            latest = since(start)
            earlier = phases.get(name, latest)
            phases[name] = {
                "peak_bytes": max(latest["peak_bytes"], earlier["peak_bytes"]),
                "peak_delta_bytes": max(latest["peak_delta_bytes"], earlier["peak_delta_bytes"]),
            }

    try:
        trial = prepare()
        gc.collect()
        take_reading()
        trial(Metered())
        take_reading()
    finally:
        extras = meter.close()
    return {
        "setup_bytes": readings[0].held,
        "peak_bytes": max(reading.peak for reading in readings),
        "peak_delta_bytes": max(figures["peak_delta_bytes"] for figures in phases.values() or [since(0)]),
        **extras,  # type: ignore[typeddict-item]
        "phases": phases,
    }
