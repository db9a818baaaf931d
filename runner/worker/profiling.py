"""`profile=true`: cProfile's view, and the seconds of each operation that the workload marks."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backends import Backend
from runner.support.storage import write_text
from runner.worker.timing import PhaseTimer, Untimed
from workloads import Trial

_SECONDS, _MOST_CALLS, _TOP_ENTRIES = 0.2, 1000, 25


class Profile:
    """Of so many calls. A trial that marks no operations is broken down by phase."""

    def __init__(self, backend: Backend, calls: int = 1) -> None:
        import cProfile

        self._backend, self._calls = backend, calls
        self.profiler = cProfile.Profile()
        self.operations: dict[str, float] = {}  # seconds a call

    @contextmanager
    def breakdown(self, timer: PhaseTimer) -> Iterator[None]:
        with self._backend.breakdown() as operations:
            yield
        if operations:
            operations["other"] = max(timer.total - sum(operations.values()), 0)
        self.operations = {name: seconds / self._calls for name, seconds in (operations or timer.seconds).items()}

    @contextmanager
    def of_one_call(self, timer: PhaseTimer) -> Iterator[None]:
        with self.breakdown(timer), self.profiler:
            yield

    def save(self, folder: Path) -> None:
        import pstats

        text = io.StringIO()
        pstats.Stats(self.profiler, stream=text).strip_dirs().sort_stats("tottime").print_stats(_TOP_ENTRIES)
        calls = "1 call" if self._calls == 1 else f"{self._calls} calls"
        write_text(folder / "profile.txt", f"{calls} of the trial\n{text.getvalue()}")
        self.profiler.dump_stats(folder / "profile.prof")


def profile_trial(trial: Trial, backend: Backend, seconds_a_call: float) -> Profile:
    """In two passes, so that cProfile does not slow the operations."""
    calls = min(max(int(_SECONDS / max(seconds_a_call, 1e-9)), 1), _MOST_CALLS)
    profile, timer, untimed = Profile(backend, calls), PhaseTimer(backend.clock()), Untimed()
    with profile.breakdown(timer):
        for _ in range(calls):
            timer.begin_call()
            trial(timer)
    with profile.profiler:
        for _ in range(calls):
            trial(untimed)
        backend.synchronize()
    return profile
