"""Plots of the cases' curves, by step and against time. Replicates are drawn as their mean."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from runner.analysis.replicates import mean_of, replicates
from runner.report.charts import case_label
from runner.report.details import across_backends, choice_notes
from runner.report.plots import Mark, Plot, line_plot, spread
from runner.report.scales import Scale, number_axis, value_scale
from runner.study.curves import steps_of
from runner.study.schema import Record, Results, total_of
from runner.support import units

_MOST_CURVES, _MOST_LINES, _MOST_STEPS, _MOST_BARS = 24, 24, 500, 7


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
    points = zip(steps_of(case, name), case["curves"][name], _seconds(case, name), strict=True)
    return {step: (value, seconds) for step, value, seconds in points if value is not None and math.isfinite(value)}


def _marks(trace: _Trace, name: str, against_time: bool) -> list[Mark]:
    curves, noun = [_by_step(case, name) for case in trace.cases], trace.cases[0]["presentation"].get("step", "step")
    steps = spread(sorted(set(curves[0]).intersection(*curves[1:])), _MOST_STEPS)
    with_bars, marks = set(spread(steps, _MOST_BARS)), []
    for step in steps:
        values, times = zip(*(curve[step] for curve in curves), strict=True)
        value, seconds = fmean(values), fmean(times)
        tip = f"{noun} {step}{f' ({units.duration(seconds)})' if against_time else ''}, {name}: {value:.4g}"
        interval = mean_of(values)["interval"] if step in with_bars else None
        marks.append(Mark(value, interval, tip, seconds if against_time else step, needs_label=True))
    return marks


def _traces(results: Results, having: list[Record], name: str) -> list[_Trace]:
    """A case that went wrong stands alone, and so do replicates that stopped at different steps."""
    keys, traces = [key for key in results["axes"] if key != "seed"], []
    for group in replicates(having):
        good = [case for case in group if case["status"] == "ok"]
        pooled = good if good[1:] and len({tuple(steps_of(case, name)) for case in good}) == 1 else []
        if pooled:
            traces.append(_Trace(case_label(pooled[0], keys) if keys else f"mean of {len(pooled)} seeds", pooled))
        for case in group:
            if not (pooled and keys and case["status"] == "ok"):
                status = "" if case["status"] == "ok" else f" ({case['status']})"
                traces.append(_Trace(case_label(case, results["axes"]) + status, [case]))
    return traces


def _time_axis(lines: list[list[Mark]]) -> Scale:
    """From 0, unless some lines end so much sooner than others that it must be logarithmic."""
    axis = value_scale([marks[-1].x for marks in lines if marks and marks[-1].x], "s")
    if axis.log:
        axis = value_scale([mark.x for marks in lines for mark in marks if mark.x], "s")
    return replace(axis, title="time")


def _curve(results: Results, having: list[Record], name: str, against_time: bool) -> Plot:
    every = _traces(results, having, name)
    firsts: list[Record] = [{**trace.cases[0], "id": str(index)} for index, trace in enumerate(every)]
    traces = [every[int(first["id"])] for first in across_backends(firsts, _MOST_LINES)]
    lines = {trace.label: _marks(trace, name, against_time) for trace in traces}
    points = max(len(trace.cases[0]["curves"][name]) for trace in traces)
    if against_time:
        axis = _time_axis(list(lines.values()))
        stem, title = f"{name}_curve_by_time", f"{name} by time"
    else:
        step = having[0]["presentation"].get("step", "step")
        axis = number_axis([mark.x for marks in lines.values() for mark in marks] or [0], step)
        stem, title = f"{name}_curve", f"{name} by {step}"
    plot = line_plot(stem, title, "", axis, {"": lines}, dots=points < 3)
    if any(trace.cases[1:] for trace in traces):
        plot.notes.append("Replicates are drawn as their mean, with 95% intervals at some steps.")
    if against_time and any(name not in case.get("logged", {}) for case in having):
        plot.notes.append("Each case's time is spread evenly over its steps.")
    plot.notes += choice_notes(sum(len(trace.cases) for trace in traces), sum(len(trace.cases) for trace in every))
    plot.notes += [f"Drawn through {_MOST_STEPS} of {points:,} points."] if points > _MOST_STEPS else []
    return plot


def curve_charts(results: Results) -> list[Plot]:
    """A case that crashed or timed out shows what it had logged. A wrong answer enters no plot."""
    drawn = (case for case in results["cases"] if case["status"] == "ok" or case.get("logged"))
    cases, plots = [case for case in drawn if case["status"] != "incorrect"], []
    names = list(dict.fromkeys(name for case in cases for name in case.get("curves", {})))
    for name in names[:_MOST_CURVES]:
        having = [case for case in cases if name in case.get("curves", {})]
        plots.append(_curve(results, having, name, against_time=False))
        if timed := [case for case in having if name in case["presentation"].get("curves_against_time", [])]:
            plots.append(_curve(results, timed, name, against_time=True))
    if names[_MOST_CURVES:]:
        plots[-1].notes.append(f"Only the first {_MOST_CURVES} of {len(names):,} curves have a plot.")
    return plots
