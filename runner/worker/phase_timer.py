"""The `phase` argument of a trial."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import NamedTuple, SupportsFloat

from backends.clock import Clock
from runner.worker.logbook import Logbook

WHOLE = "trial"  # the phase of a trial that names none


class Untimed:
    """It times, logs and saves nothing. Earlier revisions' `workloads.base.untimed` lacks some of these methods."""

    def __call__(self, name: str) -> AbstractContextManager[object]:
        return nullcontext()

    def log(self, name: str, value: SupportsFloat, step: int | None = None) -> None:
        pass

    def save(self, state: object) -> None:
        pass

    def restore(self) -> object:
        return None


class TimeSoFar(NamedTuple):
    """Of a call that is under way, in seconds. The phases that are still open count up to now."""

    phases: dict[str, float]
    total: float  # of the outermost phases
    whole: float  # since the call began


class PhaseTimer(Untimed):
    """A phase inside another is reported, but is not added to the total."""

    def __init__(self, clock: Clock, logbook: Logbook | None = None, wall: Callable[[], float] = perf_counter) -> None:
        self.seconds: dict[str, float] = {}
        self.total = 0.0
        self._clock = clock
        self._logbook = logbook or Logbook()
        self._wall = wall
        self._next_name = ""
        self._open: list[tuple[str, object, float]] = []  # each phase's name, the clock's mark and the wall's time
        self._total_before_call = 0.0
        self._call_has_phases = False
        self._call_began = wall()

    def begin_call(self) -> None:
        self._logbook.curves.clear()
        self._total_before_call = self.total
        self._call_has_phases = False
        self._call_began = self._wall()

    def __call__(self, name: str) -> "PhaseTimer":
        self._next_name = name
        return self

    def __enter__(self) -> None:
        if not self._call_has_phases:
            self._call_has_phases = True
            self._logbook.zero_times()
        began = self._wall()
        self._open.append((self._next_name, self._clock.start(self._next_name), began))

    def __exit__(self, kind: object, *_: object) -> None:
        name, mark, _began = self._open.pop()
        if kind is None:
            seconds = self._clock.stop(mark)
            self.seconds[name] = self.seconds.get(name, 0.0) + seconds
            if not self._open:
                self.total += seconds

    def _counted(self, now: float) -> float:
        """The time of this call's phases so far."""
        still_open = now - self._open[0][2] if self._open else 0
        return self.total - self._total_before_call + still_open

    def log(self, name: str, value: SupportsFloat, step: int | None = None) -> None:
        """A point's time is that of the call's phases so far, or of the whole call if it has named none."""
        now = self._wall()
        self._logbook.add(name, value, step, self._counted(now) if self._call_has_phases else now - self._call_began)

    def time_so_far(self) -> TimeSoFar:
        now = self._wall()
        phases = dict(self.seconds)
        for name, _, began in self._open:
            phases[name] = phases.get(name, 0.0) + now - began
        return TimeSoFar(phases, self._counted(now), now - self._call_began)

    def go_on_from(self, earlier: TimeSoFar) -> float:
        """Count on as if this call had taken that time so far. Returns what that adds to the whole call."""
        present = self.time_so_far()
        for name in present.phases | earlier.phases:
            correction = earlier.phases.get(name, 0.0) - present.phases.get(name, 0.0)
            self.seconds[name] = self.seconds.get(name, 0.0) + correction
        self.total += earlier.total - present.total
        self._call_has_phases |= bool(earlier.phases)
        self._call_began -= earlier.whole - present.whole
        return earlier.whole - present.whole
