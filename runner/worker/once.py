"""`measure=once`: the trial's one call is the sample, and the profile and the memory are taken from it too."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from time import perf_counter, process_time
from typing import Any

import backends.clock
from backends import Backend
from backends.clock import Clock, one_off_costs
from runner.study.schema import Process, Times
from runner.support import units
from runner.worker.checkpoints import Checkpoint
from runner.worker.logbook import Logbook
from runner.worker.memory import HighWater
from runner.worker.pace import Pace
from runner.worker.phase_timer import WHOLE, PhaseTimer
from runner.worker.profiling import Profile
from workloads import Trial

_LEAST_SECONDS = 1e-9


def _kernel_seconds() -> float:
    """The seconds that this process has so far spent on compiling kernels, and on loading cached ones."""
    loading = getattr(backends.clock, "kernel_loading", None)  # earlier revisions of `backends` have none
    return one_off_costs.seconds.get("compile_s", 0.0) + (loading.seconds if loading else 0.0)


class _PausingClock:
    """It stands still while it is paused, and while kernels compile or load, which other measures do in a warm-up."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.paused_s = 0.0

    def _left_out(self) -> float:
        return _kernel_seconds() + self.paused_s

    def wall(self) -> float:
        return perf_counter() - self._left_out()

    def start(self, name: str) -> tuple[float, Any]:
        return self._left_out(), self._clock.start(name)

    def stop(self, mark: tuple[float, Any]) -> float:
        left_out_before, inner_mark = mark
        return max(self._clock.stop(inner_mark) - (self._left_out() - left_out_before), _LEAST_SECONDS)

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = self.wall()
        try:
            yield
        finally:
            self.paused_s += self.wall() - began


class SavingTimer(PhaseTimer):
    """The `phase` of a single call, which can save the call's state and go on from a save."""

    def __init__(self, backend: Backend, logbook: Logbook, checkpoint: Checkpoint | None) -> None:
        self.clock = _PausingClock(backend.clock())
        super().__init__(self.clock, logbook, self.clock.wall)
        self._backend = backend
        self._checkpoint = checkpoint
        self.restored_s = 0.0  # what going on from a save has added to the whole call
        self.notes: list[str] = []

    def save(self, state: object) -> None:
        if self._checkpoint:
            self._backend.synchronize()  # the work that is queued on a device is the trial's, and must count
            time = self.time_so_far()
            with self.clock.paused():
                self._checkpoint.write(state, time, self._logbook.curves)

    def restore(self) -> object:
        with self.clock.paused():
            save = self._checkpoint.restore() if self._checkpoint else None
            if save is None:
                return None
            self._logbook.go_on_from(save.curves)
        added_to_whole_call = self.go_on_from(save.time)
        self.restored_s += added_to_whole_call
        self.notes = [f"It went on from a save, which it had made after {units.duration(save.time.whole)}."]
        return save.state


class SingleCall:
    """It stands in for a `Sampler`. `high_water` has watched since before the set-up."""

    call_s = 0.0  # not known beforehand

    def __init__(
        self,
        trial: Trial,
        backend: Backend,
        logbook: Logbook,
        high_water: HighWater,
        profile: bool,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._trial = trial
        self._logbook = logbook
        self._high_water = high_water
        self.timer = SavingTimer(backend, logbook, checkpoint)
        self.profile = Profile(backend) if profile else None
        self.outputs: Mapping[str, Any] | None = None

    def warm_up(self, settles_after: int | None = None) -> int:
        self._high_water.note_setup()
        gc.freeze()  # collections stay on, but no longer walk all that the imports made
        return 1  # the calls after which times have settled, which no later worker needs

    def sample_alone(self) -> None:
        timer = self.timer
        wall_before = perf_counter()
        cpu_before = process_time()
        kernels_before = _kernel_seconds()
        with self.profile.of_one_call(timer) if self.profile else nullcontext():
            timer.begin_call()
            mark = timer.clock.start(WHOLE)
            self.outputs = self._trial(timer)
            whole = timer.clock.stop(mark) + timer.restored_s
            if not timer.seconds:  # the trial has named no phase
                timer.seconds[WHOLE] = timer.total = whole
        self._own_cores = (process_time() - cpu_before) / max(perf_counter() - wall_before, _LEAST_SECONDS)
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
        pace = Pace(self.timer.total)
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
        phases = {str(name): [seconds] for name, seconds in self.timer.seconds.items()}
        return process, {"total": [self.timer.total], "phases": phases}
