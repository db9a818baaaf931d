"""Plots of what happens inside cases: operations, and the return on planning."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from runner.report.charts import case_label
from runner.report.plots import Mark, Plot, Row, RowPlot, colour, line_plot, spread
from runner.report.scales import Scale, log_axis
from runner.study import axes
from runner.study.schema import Record, Results, measured
from runner.support import units

_MOST_CASES = 24
_OPERATION = "operation_s/"


def across_backends(cases: list[Record], most: int) -> list[Record]:
    """At most so many: an equal share for each study, workload and backend, spread evenly over its cases."""
    groups: dict[tuple[str, ...], list[Record]] = {}
    for case in cases:
        groups.setdefault(axes.point(case["params"], ("study", "workload", "backend")), []).append(case)
    chosen: set[str] = set()
    smallest_first = sorted(spread(list(groups.values()), most), key=len)
    for done, group in enumerate(smallest_first):
        share = (most - len(chosen)) // (len(smallest_first) - done)
        chosen |= {case["id"] for case in spread(group, share)}
    return [case for case in cases if case["id"] in chosen]


def choice_notes(shown: int, count: int) -> list[str]:
    return [f"{shown} of {count:,} cases, chosen evenly across the sweep and its backends."] if shown < count else []


def step_marks(values: Sequence[float | None], step: str, name: str) -> list[Mark]:
    finite = [(index, value) for index, value in enumerate(values) if value is not None and math.isfinite(value)]
    return [
        Mark(value, None, f"{step} {index}, {name}: {value:.4g}", index, needs_label=True) for index, value in finite
    ]


def _operations(results: Results, profiled: list[Record]) -> Plot:
    cases = across_backends(profiled, _MOST_CASES)
    keys = dict.fromkeys(key for case in cases for key in case["metrics"] if key.startswith(_OPERATION))
    names = [key.removeprefix(_OPERATION) for key in keys]
    colours, rows = [colour(index) for index in range(len(names))], []
    for case in cases:
        seconds = [case["metrics"].get(key) or 0 for key in keys]
        whole, marks = sum(seconds) or 1, []
        for name, own, part, end in zip(names, colours, seconds, accumulate(seconds), strict=True):
            start, tip = end - part, f"{name}: {units.duration(part)}, {part / whole:.1%} of a call"
            marks.append(Mark((start + end) / 2 / whole, (start / whole, end / whole), tip, colour=own))
        label = case_label(case, results["axes"])
        rows.append(
            Row(label, [mark for mark, part in zip(marks, seconds, strict=True) if part], units.duration(sum(seconds)))
        )
    scale = Scale(0, 1, False, {quarter / 4: f"{25 * quarter}%" for quarter in range(5)})
    legend, notes = dict(zip(names, colours, strict=True)), choice_notes(len(cases), len(profiled))
    return RowPlot("operations", "Share of a call, by operation", scale, rows, legend, bars=True, notes=notes)


def _cost(case: Record, iterations: float) -> float:
    return case["metrics"]["planning_s"] + iterations * case["metrics"]["time_per_iteration_s"]


def _break_even(base: Record, other: Record) -> int | None:
    gain = base["metrics"]["time_per_iteration_s"] - other["metrics"]["time_per_iteration_s"]
    return math.ceil((_cost(other, 0) - _cost(base, 0)) / gain) if gain > 0 else None


def _payoff(results: Results, groups: list[list[Record]]) -> Plot:
    """Each planner's total time over that of the one that plans least."""
    pairs = []
    for group in groups:
        base, *others = sorted(group, key=lambda case: _cost(case, 0))
        pairs += [(base, other, _break_even(base, other)) for other in others]
    most = 30 * max(1000, *(even or 0 for _, _, even in pairs))
    counts, lines = sorted({round(count) for count in np.geomspace(1, most, 60)}), {}
    for base, other, even in pairs:
        label = f"{case_label(other, results['axes'])}: {f'after {even:,}' if even else 'never'}"
        ratios = {count: _cost(other, count) / _cost(base, count) for count in counts}
        lines[label] = [
            Mark(r, None, f"{units.count(n, 'iteration')}: {r:.3g}×", n, needs_label=True) for n, r in ratios.items()
        ]
    title, axis = "When planning has paid for itself", log_axis(1, most, "iterations")
    plot = line_plot("planner_payoff", title, "×", axis, {"": lines}, dots=False)
    plot.notes.append("Total time relative to that of the quickest planner. Below 1×, planning has paid.")
    return plot


def detail_charts(results: Results) -> Iterator[Plot]:
    cases = measured(results["cases"])
    rivals: dict[str, list[Record]] = {}
    for case in cases:
        if "backend.planner" in case["params"] and {"planning_s", "time_per_iteration_s"} <= case["metrics"].keys():
            rivals.setdefault(axes.text(case["params"] | {"backend.planner": None}), []).append(case)
    if groups := [group for group in rivals.values() if len(group) > 1]:
        yield _payoff(results, groups)
    if profiled := [case for case in cases if any(key.startswith(_OPERATION) for key in case["metrics"])]:
        yield _operations(results, profiled)
