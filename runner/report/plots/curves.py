"""Plots of the cases' curves, by step and against time. Replicates are drawn as their mean, with a band."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from runner.analysis.replicates import mean_of, replicates
from runner.report.plots.choosing import case_label, choice_notes, even_choice
from runner.report.plots.floors import add_floors
from runner.report.plots.model import Mark, Plot, line_plot, spread
from runner.report.plots.scales import AxisScale, number_axis, value_scale
from runner.study.curves import steps_of
from runner.study.schema import Record, Results, measured, total_of
from runner.support import units

_MOST_CURVES = 24  # that get a plot
_MOST_LINES = 24  # in a plot
_MOST_STEPS = 500  # on a line


class _Trace(NamedTuple):
    """One line: a case's curve, or the mean of its replicates' at the steps that they all have."""

    label: str
    cases: list[Record]


def _seconds(case: Record, name: str) -> Sequence[float]:
    """A curve that `metrics` returned has no times, so its steps share the call's evenly."""
    if logged := case.get("logged", {}).get(name):
        return logged["seconds"]
    count = len(case["curves"][name])
    return [total_of(case)["median_s"] * (index + 1) / count for index in range(count)]


def _by_step(case: Record, name: str) -> dict[int, tuple[float, float]]:
    """The value and the seconds at each step that has a finite value."""
    points = zip(steps_of(case, name), case["curves"][name], _seconds(case, name), strict=True)
    return {step: (value, seconds) for step, value, seconds in points if value is not None and math.isfinite(value)}


def _step_noun(case: Record) -> str:
    return case["presentation"].get("step", "step")


def _marks(trace: _Trace, name: str, against_time: bool) -> list[Mark]:
    curves = [_by_step(case, name) for case in trace.cases]
    shared_steps = set(curves[0]).intersection(*curves[1:])
    steps = spread(sorted(shared_steps), _MOST_STEPS)
    marks = []
    for step in steps:
        values, times = zip(*(curve[step] for curve in curves), strict=True)
        value = fmean(values)
        seconds = fmean(times)
        when = f" ({units.duration(seconds)})" if against_time else ""
        tip = f"{_step_noun(trace.cases[0])} {step}{when}, {name}: {value:.4g}"
        interval = mean_of(values)["interval"]
        marks.append(Mark(value, interval, tip, seconds if against_time else step, needs_label=True))
    return marks


def _traces(results: Results, cases: list[Record], name: str) -> list[_Trace]:
    """A case that went wrong stands alone, and so do replicates that stopped at different steps.

    If nothing but the seed varies, each replicate is drawn beside the mean.
    """
    keys = [key for key in results["axes"] if key != "seed"]
    traces = []
    for group in replicates(cases):
        good = measured(group)
        alone = group
        if len(good) > 1 and len({tuple(steps_of(case, name)) for case in good}) == 1:
            traces.append(_Trace(case_label(good[0], keys) if keys else f"mean of {len(good)} seeds", good))
            if keys:
                alone = [case for case in group if case["status"] != "ok"]
        for case in alone:
            status = "" if case["status"] == "ok" else f" ({case['status']})"
            traces.append(_Trace(case_label(case, results["axes"]) + status, [case]))
    return traces


def _time_axis(lines: list[list[Mark]]) -> AxisScale:
    """It starts at 0, unless some lines end so much sooner than others that it must be logarithmic."""
    axis = value_scale([marks[-1].x for marks in lines if marks and marks[-1].x], "s")
    if axis.log:
        axis = value_scale([mark.x for marks in lines for mark in marks if mark.x], "s")
    return replace(axis, title="time")


def _case_count(traces: list[_Trace]) -> int:
    return sum(len(trace.cases) for trace in traces)


def _curve_plot(results: Results, cases: list[Record], name: str, against_time: bool) -> Plot:
    all_traces = _traces(results, cases, name)
    traces = [all_traces[index] for index in even_choice([trace.cases[0] for trace in all_traces], _MOST_LINES)]
    lines = {trace.label: _marks(trace, name, against_time) for trace in traces}
    if against_time:
        axis = _time_axis(list(lines.values()))
    else:
        axis = number_axis([mark.x for marks in lines.values() for mark in marks] or [0], _step_noun(cases[0]))
    stem = f"{name}_curve_by_time" if against_time else f"{name}_curve"
    points = max(len(trace.cases[0]["curves"][name]) for trace in traces)
    plot = line_plot(stem, f"{name} by {axis.title}", "", axis, {"": lines}, dots=points < 3)

    if any(len(trace.cases) > 1 for trace in traces):
        plot.bands = not plot.dots
        shape = "band" if plot.bands else "bar"
        plot.notes.append(f"A line with a {shape} is the mean over seeds, and the {shape} is its 95% interval.")
    add_floors(plot, name, [case for trace in traces for case in trace.cases])
    if against_time and any(name not in case.get("logged", {}) for case in cases):
        plot.notes.append("The steps were not timed one by one, so each is drawn as equally long.")
    plot.notes += choice_notes(_case_count(traces), _case_count(all_traces))
    if points > _MOST_STEPS:
        plot.notes.append(f"Drawn through {_MOST_STEPS} of {points:,} points.")
    return plot


def _is_drawn(case: Record) -> bool:
    """A case that crashed or timed out shows what it had logged. A wrong answer enters no plot."""
    return case["status"] == "ok" or (case["status"] != "incorrect" and bool(case.get("logged")))


def curve_charts(results: Results) -> list[Plot]:
    cases = list(filter(_is_drawn, results["cases"]))
    names = list(dict.fromkeys(name for case in cases for name in case.get("curves", {})))
    plots = []
    for name in names[:_MOST_CURVES]:
        having = [case for case in cases if name in case.get("curves", {})]
        plots.append(_curve_plot(results, having, name, against_time=False))
        if timed := [case for case in having if name in case["presentation"].get("curves_against_time", [])]:
            plots.append(_curve_plot(results, timed, name, against_time=True))
    if len(names) > _MOST_CURVES:
        plots[-1].notes.append(f"Only the first {_MOST_CURVES} of {len(names):,} curves have a plot.")
    return plots
