"""The memory pass. It prepares the case anew in a warm process, so libraries and kernels do not count."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from backends import Backend
from backends.memory import Reading
from runner.study.schema import Memory, PhaseMemory
from workloads import Trial


def measure_memory(prepare: Callable[[], Trial], backend: Backend) -> Memory:
    gc.collect()
    meter = backend.memory_meter()
    phases: dict[str, PhaseMemory] = {}
    readings: list[Reading] = []

    def checkpoint() -> int:
        """Note the peak since the last checkpoint, and return the place of that reading."""
        readings.append(meter.read())
        meter.reset_peak()
        return len(readings) - 1

    def since(start: int) -> PhaseMemory:
        peak = max(reading.peak for reading in readings[start + 1 :])
        return {"peak_bytes": peak, "peak_delta_bytes": max(peak - readings[start].held, 0)}

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        start = checkpoint()
        yield
        checkpoint()
        latest = since(start)
        earlier = phases.get(name, latest)
        phases[name] = {
            "peak_bytes": max(latest["peak_bytes"], earlier["peak_bytes"]),
            "peak_delta_bytes": max(latest["peak_delta_bytes"], earlier["peak_delta_bytes"]),
        }

    phase.log = lambda *_, **__: None  # type: ignore[attr-defined]
    try:
        trial = prepare()
        gc.collect()
        checkpoint()
        trial(phase)
        checkpoint()
    finally:
        extras = meter.close()
    return {
        "setup_bytes": readings[0].held,
        "peak_bytes": max(reading.peak for reading in readings),
        "peak_delta_bytes": max(figures["peak_delta_bytes"] for figures in phases.values() or [since(0)]),
        **extras,  # type: ignore[typeddict-item]
        "phases": phases,
    }
