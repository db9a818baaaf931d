"""Warming a trial up and sampling it, phase by phase."""

import gc
import math
from collections.abc import Callable, Mapping
from statistics import median, quantiles
from time import process_time
from typing import Any

from backends.clock import Clock
from runner.study.schema import Process, Times
from runner.study.settings import Measure
from runner.worker.functions import rewind
from runner.worker.logbook import Logbook
from runner.worker.pace import Pace
from runner.worker.phase_timer import WHOLE, PhaseTimer
from workloads import Trial

MIN_WARMUPS = 25  # many libraries are slow for their first twenty calls or so
MIN_SAMPLES = 3
MAX_SAMPLES = 120
# The samples that are needed to judge their precision, for a case alone and for one that takes turns.
TIGHT_SAMPLES = 40
TIGHT_TURNS = 16
STEADY = 0.03  # a warm-up ends once eight calls are no faster than the eight before by this share
SETTLED = 0.05  # calls within this share of the last ones have settled
DRIFT = 0.1  # samples have drifted if their first and last thirds differ by this share
_LEAST_WARMUP_SECONDS = 0.02
# With no precision asked for, a worker samples for about as long as it took to start. What remains is variation
# between processes, against which only more sets help.
_BRIEF_SAMPLES = 8
_BRIEF_SECONDS = 0.15
_COLD_CACHES_MATTER = 0.02  # seconds a call; a longer one is not noticeably slower after another case's turn


def has_drifted(samples: list[float]) -> bool:
    """Whether the first and last thirds differ by over a tenth, and by more than their own scatter."""
    third = len(samples) // 3
    if third < 2:
        return False
    low, high = sorted((samples[:third], samples[-third:]), key=median)
    return median(high) > (1 + DRIFT) * median(low) and quantiles(high)[0] > quantiles(low)[2]


def _is_tight(samples: list[float], precision: float) -> bool:
    low, middle, high = quantiles(samples)
    # The median's 95% interval is about ±1.58 IQR / √n, as in the notch of a box plot.
    return 1.58 * (high - low) / math.sqrt(len(samples)) <= precision * middle


def _settles_after(times: list[float]) -> int:
    """How many calls, the first included, were made before three in a row were about as fast as the last ones."""
    steady = median(times[-8:] or [0])
    settled = (index for index in range(len(times)) if median(times[index : index + 3]) <= (1 + SETTLED) * steady)
    return 1 + next(settled, 0)


class Sampler:
    """`wall` reads the time that the budgets count, which includes what a trial does outside its phases."""

    def __init__(
        self, trial: Trial, measure: Measure, clock: Clock, wall: Callable[[], float], logbook: Logbook | None = None
    ) -> None:
        self._logbook = logbook or Logbook()
        self._trial = trial
        self._measure = measure
        self._clock = clock
        self._wall = wall
        self.outputs: Mapping[str, Any] | None = None  # of the latest call
        self._names_phases = True
        self._totals: list[float] = []
        self._by_phase: list[dict[str, float]] = []
        # The time that samples have taken. The time between turns is no part of either.
        self._wall_s = 0.0
        self._cpu_s = 0.0

    def _run(self, calls: int) -> PhaseTimer:
        timer = PhaseTimer(self._clock, self._logbook)
        for _ in range(calls):
            self.outputs = None  # or two sets of outputs would be alive at once
            rewind(self._trial)
            timer.begin_call()
            if self._names_phases:
                self.outputs = self._trial(timer)
            else:
                with timer(WHOLE):
                    self.outputs = self._trial(timer)
        return timer

    def _first_call(self) -> float:
        timer = PhaseTimer(self._clock, self._logbook)
        timer.begin_call()
        began = self._wall()
        self.outputs = self._trial(timer)
        self._names_phases = bool(timer.seconds)
        return timer.total if timer.seconds else self._wall() - began

    def _is_warm(self, times: list[float], settles_after: int | None) -> bool:
        if self._measure["warmups"] is not None:
            return len(times) + 1 >= self._measure["warmups"]
        if not times:
            return False
        if sum(times) + times[-1] > self._measure["budget"]:
            return True
        if settles_after and len(times) >= settles_after and sum(times) >= _LEAST_WARMUP_SECONDS:
            return True
        return len(times) >= MIN_WARMUPS and median(times[-8:]) >= (1 - STEADY) * median(times[-16:-8])

    def warm_up(self, settles_after: int | None = None) -> int:
        """Returns the calls after which times settled. A later worker that is told so need not find out again."""
        self._first_call_s = self._first_call()
        self._logbook.end_journal()
        gc.freeze()  # collections stay on, but no longer walk all that the imports made
        times: list[float] = []
        while not self._is_warm(times, settles_after):
            began = self._wall()
            self._run(1)
            times.append(self._wall() - began)
        self._warmups = len(times) + 1
        self.call_s = median(times[-8:] or [self._first_call_s])
        self._batch = max(math.ceil(self._measure["min_sample"] / max(self.call_s, 1e-7)), 1)
        self._pace = Pace(self._batch * self.call_s)
        return _settles_after(times)

    def take_sample(self, after_a_pause: bool) -> None:
        wall_before = self._wall()
        cpu_before = process_time()
        if after_a_pause and self.call_s < _COLD_CACHES_MATTER:
            self._run(1)
        timer = self._run(self._batch)
        self._totals.append(timer.total / self._batch)
        self._by_phase.append(timer.seconds)
        self._pace.take()
        self._wall_s += self._wall() - wall_before
        self._cpu_s += process_time() - cpu_before

    def is_spent(self) -> bool:
        count = len(self._totals)
        if self._measure["samples"] is not None:
            return count >= self._measure["samples"]
        return count >= MAX_SAMPLES or (count >= MIN_SAMPLES and self._wall_s >= self._measure["budget"])

    def is_satisfied(self, least: int) -> bool:
        """`least` samples are needed to judge their precision."""
        count = len(self._totals)
        precision = self._measure["precision"]
        if self._measure["samples"] is not None:
            return False
        if precision is None:
            return count >= _BRIEF_SAMPLES and self._wall_s >= _BRIEF_SECONDS
        return count >= least and _is_tight(self._totals, precision) and not has_drifted(self._totals)

    def sample_alone(self) -> None:
        while not (self.is_spent() or self.is_satisfied(TIGHT_SAMPLES)):
            self.take_sample(after_a_pause=False)

    def finish(self, setup_s: float, one_off: dict[str, float]) -> tuple[Process, Times]:
        gc.unfreeze()
        process = Process(
            setup_s=setup_s,
            first_call_s=self._first_call_s,
            one_off=one_off,
            warmups=self._warmups,
            calls_per_sample=self._batch,
            drift=has_drifted(self._totals),
            pace_s=self._pace.seconds(),
            own_cores=round(self._cpu_s / max(self._wall_s, 1e-9), 2),
            other_cores=0,  # only the runner can tell
        )
        names = dict.fromkeys(name for sample in self._by_phase for name in sample)
        phases = {str(name): [sample.get(name, 0.0) / self._batch for sample in self._by_phase] for name in names}
        return process, {"total": self._totals, "phases": phases}
