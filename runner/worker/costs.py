"""Which of a side's own functions a trial's time goes to, from a short pass under cProfile."""

import os
from collections.abc import Iterable
from time import perf_counter
from typing import Any, Self, TypeAlias

from backends import Backend
from runner.study.messages import FunctionCost
from runner.support.paths import ROOT
from runner.worker.functions import rewind
from runner.worker.imports.sources import SideFolders, is_within, real_path
from runner.worker.phase_timer import Untimed
from runner.worker.profiling import calls_to_profile
from workloads import Trial

_Function: TypeAlias = tuple[str, int, str]  # pstats's key: the file, the line and the name
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class _PhaseWatch(Untimed):
    """A `phase` with a clock for the profiler that runs only within phases, since nothing else is timed."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._depth = 0
        self._counted = 0.0
        self._since = 0.0

    def __call__(self, name: str) -> Self:
        return self

    def __enter__(self) -> None:
        if not self._depth:
            self._since = perf_counter()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._backend.synchronize()
        self._counted = self.now()
        self._since = perf_counter()
        self._depth -= 1

    def now(self) -> float:
        return self._counted + (perf_counter() - self._since if self._depth else 0)


def _name_outside(function: _Function) -> str:
    file, _, name = function
    if file == "~":  # one that is written in C, such as "<built-in method time.sleep>"
        return name.strip("<>").removeprefix("built-in method ").replace("'", "")
    return f"{name} ({os.path.basename(file)})"


def _own_names(functions: Iterable[_Function], places: SideFolders) -> dict[_Function, str]:
    """Names for this side's functions, which are the same on every side. A comprehension counts as its function."""
    names = {}
    around = {}  # by file, the name of the latest function so far
    for function in sorted(functions, key=lambda function: (*function[:2], function[2] in _COMPREHENSIONS)):
        file, _, name = function
        path = real_path(file)
        home = places.folder_holding(path) if os.path.isabs(file) else None
        if home is None or is_within(path, str(ROOT / "runner")):
            continue
        if name not in _COMPREHENSIONS or file not in around:
            around[file] = f"{name} ({os.path.relpath(path, home)})"
        names[function] = around[file]
    return names


def _costs(stats: dict[_Function, Any], calls: int, places: SideFolders) -> dict[str, FunctionCost]:
    """A function's cost is its own time, and that of the libraries' functions which it calls itself."""
    names = _own_names(stats, places)
    costs = {name: FunctionCost(seconds=0.0, callees={}) for name in names.values()}
    for function, (_, _, own_seconds, _, callers) in stats.items():
        if function in names:
            costs[names[function]]["seconds"] += own_seconds / calls
            continue
        callee = _name_outside(function)
        for caller in callers.keys() & names.keys():
            seconds = callers[caller][-1] / calls  # with all that the callee calls in turn
            cost = costs[names[caller]]
            cost["seconds"] += seconds
            cost["callees"][callee] = cost["callees"].get(callee, 0) + seconds
    return costs


def function_costs(
    trial: Trial, backend: Backend, places: SideFolders, call_s: float, has_phases: bool
) -> dict[str, FunctionCost]:
    """Of a trial whose call takes about `call_s`."""
    import cProfile

    watch = _PhaseWatch(backend)
    profiler = cProfile.Profile(watch.now if has_phases else perf_counter)
    calls = calls_to_profile(call_s)
    for _ in range(calls):
        rewind(trial)
        with profiler:
            trial(watch)
    profiler.create_stats()
    return _costs(profiler.stats, calls, places)  # type: ignore[attr-defined, arg-type]
