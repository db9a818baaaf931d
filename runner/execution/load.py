"""What other programs do to the cores that a study may use."""

import os
import time

from backends import machine
from runner.study.schema import Case

_CLOCK_TICKS = 0.03  # seconds by which the kernel's count of busy time can be off
_GLANCE_SECONDS = 0.15
_CROWDED = 0.4  # cores that others use, beyond those that a case leaves free
_WAIT_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


class LoadMeter:
    """Measures the load of other programs since it was made. `own_cpu_s` is always our own CPU time so far."""

    def __init__(self, own_cpu_s: float) -> None:
        self._began = time.monotonic()
        self._others_s = machine.busy_seconds() - own_cpu_s

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def other_cores(self, own_cpu_s: float) -> float:
        others_s = machine.busy_seconds() - own_cpu_s - self._others_s
        return round(max(others_s - _CLOCK_TICKS, 0) / self.seconds(), 2)


def busy_cores_now() -> float:
    """The cores that other programs keep busy just now."""
    meter = LoadMeter(0)
    time.sleep(_GLANCE_SECONDS)
    return meter.other_cores(0)


def must_not_spin(case: Case, other_cores: float) -> bool:
    """Whether the case's idle OpenMP threads are to sleep, where the user has left that open.

    Two spinning threads that are pushed onto one core each wait out the other's time slice at every barrier. Times
    then jump thirtyfold from one call to the next, and tell of the scheduler and not of the code.
    """
    threads = case["threads"] or 1
    if threads == 1 or any(name in os.environ or name in case["variables"] for name in _WAIT_VARIABLES):
        return False
    return other_cores > max(machine.usable_cpus() - threads, 0) + _CROWDED
