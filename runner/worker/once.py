"""`measure=once`: the trial's one call is the sample, and the profile and the memory are taken from it too."""

import gc
from collections.abc import Mapping
from contextlib import nullcontext
from time import perf_counter, process_time
from typing import Any

import backends.clock
from backends import Backend
from backends.clock import Clock, one_off_costs
from runner.study.schema import Process, Times
from runner.worker.logbook import Logbook
from runner.worker.memory import HighWater
from runner.worker.pace import Pace
from runner.worker.profiling import Profile
from runner.worker.timing import WHOLE, PhaseTimer
from workloads import Trial

_LEAST_SECONDS = 1e-9


def _kernel_seconds() -> float:
    """The seconds that this process has so far spent on compiling kernels, and on loading cached ones."""
    loading = getattr(backends.clock, "kernel_loading", None)  # earlier revisions of `backends` have none
    return one_off_costs.seconds.get("compile_s", 0.0) + (loading.seconds if loading else 0.0)


class _WithoutKernelSetUp:
    """A clock that stands still while kernels compile or load, since no warm-up has done that."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def start(self, name: str) -> tuple[float, Any]:
        return _kernel_seconds(), self._clock.start(name)

    def stop(self, mark: tuple[float, Any]) -> float:
        return max(self._clock.stop(mark[1]) - (_kernel_seconds() - mark[0]), _LEAST_SECONDS)


class SingleCall:
    """It stands in for a `Sampler`. `high_water` has watched since before the set-up."""

    call_s = 0.0  # not known beforehand

    def __init__(self, trial: Trial, backend: Backend, logbook: Logbook, high_water: HighWater, profile: bool) -> None:
        self._trial, self._logbook, self._high_water = trial, logbook, high_water
        self._clock = _WithoutKernelSetUp(backend.clock())
        self._timer = PhaseTimer(self._clock, logbook, lambda: perf_counter() - _kernel_seconds())
        self.profile = Profile(backend) if profile else None
        self.outputs: Mapping[str, Any] | None = None

    def warm_up(self, settles_after: int | None = None) -> int:
        self._high_water.note_setup()
        gc.freeze()  # collections stay on, but no longer walk all that the imports made
        return 1

    def sample_alone(self) -> None:
        timer = self._timer
        wall, cpu = perf_counter(), process_time()
        kernels_before = _kernel_seconds()
        with self.profile.of_one_call(timer) if self.profile else nullcontext():
            timer.begin_call()
            mark = self._clock.start(WHOLE)
            self.outputs = self._trial(timer)
            whole = self._clock.stop(mark)
            if not timer.seconds:
                timer.seconds[WHOLE] = timer.total = whole
        self._own_cores = (process_time() - cpu) / max(perf_counter() - wall, 1e-9)
        self._first_call_s = timer.total + _kernel_seconds() - kernels_before
        self.memory = self._high_water.close()
        self._logbook.end_journal()

    def take_sample(self, after_a_pause: bool) -> None:
        self.sample_alone()

    def is_spent(self) -> bool:
        return True

    def is_satisfied(self, least: int) -> bool:
        return True

    def finish(self, setup_s: float, one_off: dict[str, float]) -> tuple[Process, Times]:
        gc.unfreeze()
        pace = Pace(self._timer.total)
        pace.take()
        process = Process(
            setup_s=setup_s,
            first_call_s=self._first_call_s,
            one_off=one_off,
            warmups=0,
            calls_per_sample=1,
            drift=False,
            pace_s=pace.seconds(),
            own_cores=round(self._own_cores, 2),
            other_cores=0,  # only the runner can tell
        )
        phases = {str(name): [seconds] for name, seconds in self._timer.seconds.items()}
        return process, {"total": [self._timer.total], "phases": phases}
