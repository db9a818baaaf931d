"""Which of a side's own functions a trial's time goes to, from a short pass under cProfile."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

from runner.study.messages import FunctionCost
from runner.support.paths import ROOT
from runner.worker import side
from runner.worker.imports.sources import Places, is_within, real_path
from runner.worker.profiling import Profile

_Function: TypeAlias = tuple[str, int, str]  # pstats's key: the file, the line and the name


def _name_outside(function: _Function) -> str:
    file, _, name = function
    if file == "~":  # one that is written in C, such as "<built-in method time.sleep>"
        return name.strip("<>").removeprefix("built-in method ").replace("'", "")
    return f"{name} ({os.path.basename(file)})"


def _namer(places: Places) -> Callable[[_Function], str | None]:
    """Names a function of this side by its file, which is the same on every side. Any other gets no name."""

    def name_of(function: _Function) -> str | None:
        file, _, name = function
        path = real_path(file)
        home = places.home_of(path) if os.path.isabs(file) else None
        if home is None or is_within(path, str(ROOT / "runner")):
            return None
        return f"{name} ({os.path.relpath(path, home)})"

    return name_of


def function_costs(profile: Profile) -> dict[str, FunctionCost]:
    """A function's cost is its own time, and that of the libraries' functions which it calls itself."""
    places = side.places()
    assert places
    name_of = _namer(places)
    calls = profile.calls
    profile.profiler.create_stats()
    stats: dict[_Function, Any] = profile.profiler.stats  # type: ignore[attr-defined]
    costs: dict[str, FunctionCost] = {}

    def cost_of(name: str) -> FunctionCost:
        return costs.setdefault(name, FunctionCost(seconds=0.0, callees={}))

    for function, (_, _, own_seconds, _, callers) in stats.items():
        if name := name_of(function):
            cost_of(name)["seconds"] += own_seconds / calls
            continue
        for caller, (*_, seconds) in callers.items():
            if name := name_of(caller):
                cost_of(name)["seconds"] += seconds / calls
                cost_of(name)["callees"][_name_outside(function)] = seconds / calls
    return costs
