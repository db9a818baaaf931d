"""Why a case is slower on one side, and whether the two sides gave the same answer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from runner.study.messages import FunctionCost
from runner.study.schema import Record, Sketch, total_of

_MOST_NAMED = 3
_NOTABLE_SHARE = 0.1  # of all that the functions gained
_METRIC_ROUNDING = 1e-5  # as a share; a metric's type does not tell whether float32 went into it
_NEGLIGIBLE = 1e-12


@dataclass
class Gain:
    """Of time a call, by a phase or a function."""

    name: str
    before_s: float
    after_s: float
    mostly_in: str | None = None  # a library's function that it calls

    @property
    def seconds(self) -> float:
        return self.after_s - self.before_s


def phase_gain(before: Record, after: Record) -> Gain:
    """The phase that gained most."""

    def seconds(record: Record, name: str) -> float:
        return record["phases"][name]["median_s"] if name in record["phases"] else 0.0

    gains = [Gain(name, seconds(before, name), seconds(after, name)) for name in after["phases"]]
    whole = Gain("total", total_of(before)["median_s"], total_of(after)["median_s"])
    return max(gains, key=lambda gain: gain.seconds, default=whole)


def _function_gain(name: str, before: FunctionCost, after: FunctionCost) -> Gain:
    gain = Gain(name, before["seconds"], after["seconds"])
    for callee, seconds in after["callees"].items():
        if seconds - before["callees"].get(callee, 0) > gain.seconds / 2:
            gain.mostly_in = callee
    return gain


def function_gains(before: Mapping[str, FunctionCost], after: Mapping[str, FunctionCost]) -> list[Gain]:
    """The few functions that gained most."""
    absent = FunctionCost(seconds=0.0, callees={})
    gains = [_function_gain(name, before.get(name, absent), cost) for name, cost in after.items()]
    gains = sorted((gain for gain in gains if gain.seconds > 0), key=lambda gain: -gain.seconds)
    least = _NOTABLE_SHARE * sum(gain.seconds for gain in gains)
    return [gain for gain in gains[:_MOST_NAMED] if gain.seconds >= least or gain is gains[0]]


def _agree(one: Sketch, other: Sketch) -> bool:
    if (one["shape"], one["digest"], len(one["sums"])) != (other["shape"], other["digest"], len(other["sums"])):
        return False
    pieces = zip(one["sums"], other["sums"], one["margins"], other["margins"], strict=True)
    return all(a == b or abs(a - b) <= max(margin_a, margin_b) for a, b, margin_a, margin_b in pieces)


def _is_close(one: float | None, other: float | None) -> bool:
    """A value that is not finite is stored as nothing."""
    if one is None or other is None:
        return one is other
    if isinstance(one, int) and isinstance(other, int):
        return one == other
    return math.isclose(one, other, rel_tol=_METRIC_ROUNDING, abs_tol=_NEGLIGIBLE)


def differences(before: Record, after: Record) -> list[str]:
    """The outputs and metrics that differ beyond rounding. One that only a side has is no difference."""
    if "answer" not in before or "answer" not in after:
        return []
    old, new = before["answer"], after["answer"]
    shared = [name for name in new["outputs"] if name in old["outputs"]]
    found = [f"the output {name}" for name in shared if not _agree(old["outputs"][name], new["outputs"][name])]
    for name, value in new["metrics"].items():
        earlier = old["metrics"].get(name, value)
        if not _is_close(earlier, value):
            values = ("not finite" if number is None else f"{number:.7g}" for number in (earlier, value))
            found.append(f"the metric {name} ({' → '.join(values)})")
    return found
