"""Clocks that charge work to the span that caused it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Protocol


class Clock(Protocol):
    def start(self, name: str) -> Any:
        """Begin a span, and return the mark that `stop` needs."""

    def stop(self, mark: Any) -> float:
        """End the span, and return its seconds."""


class HostClock:
    """Wall time, with the device's queue drained at both ends."""

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self._synchronize = synchronize

    def start(self, name: str) -> float:
        self._synchronize()
        return perf_counter()

    def stop(self, mark: float) -> float:
        self._synchronize()
        return perf_counter() - mark


class Ledger:
    """Seconds added up by name."""

    def __init__(self, clock: Clock) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.watchers: list[Callable[[str], None]] = []  # each is told the name of a span that begins
        self._clock = clock

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        for watcher in self.watchers:
            watcher(name)
        mark = self._clock.start(name)
        try:
            yield
        finally:
            self.seconds[name] += self._clock.stop(mark)


# What this process has spent once and for all, on compiling and planning; each entry is a metric.
one_off_costs = Ledger(HostClock(lambda: None))


class _KernelLoading:
    """Adds up the seconds that this process spends on importing kernels and on loading them from the cache.

    It is used as `with kernel_loading:`. Such blocks may nest. Compiling inside one counts as `compile_s` only.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0
        self._began = 0.0

    @staticmethod
    def _now() -> float:
        return perf_counter() - one_off_costs.seconds.get("compile_s", 0.0)

    def __enter__(self) -> None:
        if self._depth == 0:
            self._began = self._now()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += self._now() - self._began


kernel_loading = _KernelLoading()
