"""Plots of what happens inside cases: the share of each operation, and when planning has paid for itself."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runner.analysis.declarations import planner_key
from runner.report.plots.choosing import case_label, choice_notes, even_choice
from runner.report.plots.model import Mark, Plot, Row, RowPlot, colour, line_plot
from runner.report.plots.scales import AxisScale, log_axis
from runner.study import axes
from runner.study.schema import Record, Results, measured
from runner.support import units

_MOST_CASES = 24
_OPERATION = "operation_s/"


def _operation_seconds(case: Record) -> dict[str, float]:
    metrics = case["metrics"].items()
    return {key.removeprefix(_OPERATION): value or 0 for key, value in metrics if key.startswith(_OPERATION)}


def _operations_row(label: str, seconds: dict[str, float], colours: dict[str, str]) -> Row:
    """The operations lie end to end, as shares of a call."""
    whole = sum(seconds.values())
    marks = []
    start = 0.0
    for name, own_colour in colours.items():
        if part := seconds.get(name):
            end = start + part / whole
            tip = f"{name}: {units.duration(part)}, {part / whole:.1%} of a call"
            marks.append(Mark((start + end) / 2, (start, end), tip, colour=own_colour))
            start = end
    return Row(label, marks, units.duration(whole))


def _operations_plot(results: Results, profiled: list[Record]) -> Plot:
    cases = [profiled[index] for index in even_choice(profiled, _MOST_CASES)]
    names = dict.fromkeys(name for case in cases for name in _operation_seconds(case))
    colours = {name: colour(index) for index, name in enumerate(names)}
    rows = [_operations_row(case_label(case, results["axes"]), _operation_seconds(case), colours) for case in cases]
    scale = AxisScale(0, 1, False, {quarter / 4: f"{25 * quarter}%" for quarter in range(5)})
    notes = choice_notes(len(cases), len(profiled))
    return RowPlot("operations", "Share of a call, by operation", scale, rows, colours, bars=True, notes=notes)


def _total_seconds(case: Record, iterations: float) -> float:
    return case["metrics"]["planning_s"] + iterations * case["metrics"]["time_per_iteration_s"]


class _PlannerPair(NamedTuple):
    quickest: Record  # the case that plans least
    other: Record

    @property
    def break_even(self) -> int | None:
        """The iterations after which the other has won back its longer planning, if it ever does."""
        quickest, other = self.quickest["metrics"], self.other["metrics"]
        gain = quickest["time_per_iteration_s"] - other["time_per_iteration_s"]
        return math.ceil((other["planning_s"] - quickest["planning_s"]) / gain) if gain > 0 else None

    def mark(self, iterations: int) -> Mark:
        ratio = _total_seconds(self.other, iterations) / _total_seconds(self.quickest, iterations)
        return Mark(ratio, None, f"{units.count(iterations, 'iteration')}: {ratio:.3g}×", iterations, needs_label=True)


def _planner_pairs(cases: list[Record]) -> list[_PlannerPair]:
    """Among cases that differ only in their planner, each with the one that plans least."""
    groups: dict[str, list[Record]] = {}
    for case in cases:
        key = planner_key(case)
        if key in case["params"] and {"planning_s", "time_per_iteration_s"} <= case["metrics"].keys():
            groups.setdefault(axes.text(case["params"] | {key: None}), []).append(case)
    pairs = []
    for group in groups.values():
        quickest, *others = sorted(group, key=lambda case: case["metrics"]["planning_s"])
        pairs += [_PlannerPair(quickest, other) for other in others]
    return pairs


def _payoff_plot(results: Results, pairs: list[_PlannerPair]) -> Plot:
    most = 30 * max(1000, *(pair.break_even or 0 for pair in pairs))
    counts = sorted({round(count) for count in np.geomspace(1, most, 60)})
    lines = {}
    for pair in pairs:
        when = f"after {pair.break_even:,}" if pair.break_even else "never"
        lines[f"{case_label(pair.other, results['axes'])}: {when}"] = [pair.mark(count) for count in counts]
    axis = log_axis(1, most, "iterations")
    plot = line_plot("planner_payoff", "When planning has paid for itself", "×", axis, {"": lines}, dots=False)
    plot.notes.append("Planning plus iterating, relative to the planner that plans least. Below 1×, it has paid.")
    return plot


def detail_charts(results: Results) -> Iterator[Plot]:
    cases = measured(results["cases"])
    if pairs := _planner_pairs(cases):
        yield _payoff_plot(results, pairs)
    if profiled := [case for case in cases if _operation_seconds(case)]:
        yield _operations_plot(results, profiled)
