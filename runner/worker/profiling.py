"""`profile=true`: cProfile's view, and the seconds of each operation that the workload marks."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backends import Backend
from runner.support.storage import write_text
from runner.worker.functions import rewind
from runner.worker.phase_timer import PhaseTimer, Untimed
from workloads import Trial

_SECONDS = 0.2
_MOST_CALLS = 1000
_TOP_ENTRIES = 25


class Profile:
    """The profile of a number of calls. A trial that marks no operations is broken down by phase."""

    def __init__(self, backend: Backend, calls: int = 1) -> None:
        import cProfile

        self._backend = backend
        self.calls = calls
        self.profiler = cProfile.Profile()
        self.operations: dict[str, float] = {}  # seconds a call

    @contextmanager
    def breakdown(self, timer: PhaseTimer) -> Iterator[None]:
        with self._backend.breakdown() as operations:
            yield
        if operations:
            operations["other"] = max(timer.total - sum(operations.values()), 0)
        self.operations = {name: seconds / self.calls for name, seconds in (operations or timer.seconds).items()}

    @contextmanager
    def of_one_call(self, timer: PhaseTimer) -> Iterator[None]:
        with self.breakdown(timer), self.profiler:
            yield

    def save(self, folder: Path) -> None:
        import pstats

        text = io.StringIO()
        pstats.Stats(self.profiler, stream=text).strip_dirs().sort_stats("tottime").print_stats(_TOP_ENTRIES)
        calls = "1 call" if self.calls == 1 else f"{self.calls} calls"
        write_text(folder / "profile.txt", f"{calls} of the trial\n{text.getvalue()}")
        self.profiler.dump_stats(folder / "profile.prof")


def calls_to_profile(seconds_a_call: float) -> int:
    """As many as make a short pass."""
    return min(max(int(_SECONDS / max(seconds_a_call, 1e-9)), 1), _MOST_CALLS)


def profile_trial(trial: Trial, backend: Backend, seconds_a_call: float) -> Profile:
    """The operations get a pass of their own, so that cProfile does not slow them."""
    profile = Profile(backend, calls_to_profile(seconds_a_call))
    timer = PhaseTimer(backend.clock())
    with profile.breakdown(timer):
        for _ in range(profile.calls):
            rewind(trial)
            timer.begin_call()
            trial(timer)
    untimed = Untimed()
    for _ in range(profile.calls):
        rewind(trial)
        with profile.profiler:
            trial(untimed)
    with profile.profiler:
        backend.synchronize()
    return profile
