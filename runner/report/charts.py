"""Plots across a study's cases: each quantity against the sweep's axis, or case by case."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from runner.analysis.quality import headline_of
from runner.analysis.replicates import Setting, across_settings, replicated
from runner.report.plots import MOST_LINES, MOST_ROWS, Mark, Plot, Row, RowPlot, colour, line_plot, scale_of, stacked
from runner.report.scales import Scale, name_axis, number_axis, quantity_text
from runner.report.table import phase_names
from runner.report.wording import shorten, some_of
from runner.study import axes
from runner.study.schema import Record, Results, Timing, measured

_MOST_PHASES = 8
_WITH_INTERVAL = "Bars are 95% intervals."
_OVER_SEEDS = "Dots are means over seeds."
Point = tuple[float | None, list[float] | None]  # a value and its interval


@dataclass
class Quantity:
    label: str
    unit: str
    read: Callable[[Record], Point]
    size: Callable[[Record], float] = lambda case: 1

    def over_seeds(self, settings: Sequence[Setting]) -> "Quantity":
        """It reads a setting's first case as the mean of all its replicates."""
        means = {setting.first["id"]: setting.mean_by(lambda case: self.read(case)[0]) for setting in settings}
        points: dict[str, Point] = {key: (mean["mean"], mean["interval"]) for key, mean in means.items() if mean}
        return replace(self, read=lambda case: points.get(case["id"], (None, None)))

    def mark(self, case: Record) -> Mark | None:
        value, interval = self.read(case)
        if value is None or not math.isfinite(value):
            return None
        tip = f"{shorten(case['name'])}\n{self.label}: {quantity_text(value, self.unit)}"
        if interval and interval[0] < interval[1]:
            tip += f" ({' to '.join(quantity_text(bound, self.unit) for bound in interval)})"
        return Mark(value, interval, tip, size=self.size(case))


def case_label(case: Record, keys: Sequence[str]) -> str:
    """Only what varies, since a plot's title has the rest."""
    return axes.label(case["params"], keys) or case["name"]


def _x_axis(cases: list[Record], x: str) -> tuple[Scale, Callable[[Record], float]]:
    """The axis, and a case's value on it. Text takes evenly spaced places."""
    values, title = [case["params"][x] for case in cases], axes.short(x).replace("_", " ")
    numbers = {case["id"]: value for case, value in zip(cases, values, strict=True) if axes.is_number(value)}
    if len(numbers) == len(cases):
        return number_axis(list(numbers.values()), title), lambda case: numbers[case["id"]]
    text = axes.revision_name if x == "revision" else axes.text
    places = {name: index for index, name in enumerate(dict.fromkeys(map(text, values)))}
    return name_axis(list(places), title), lambda case: places[text(case["params"][x])]


def _panel_keys(cases: list[Record], keys: list[str]) -> list[str]:
    """The axes that get panels, so that few enough lines are left in each. Studies always share a panel."""
    rows = [case["params"] for case in cases]
    chosen: list[str] = []
    for key in sorted((key for key in keys if key != "study"), key=lambda key: axes.distinct(rows, [key])):
        rest = [other for other in keys if other not in chosen]
        if axes.distinct(rows, rest) > MOST_LINES and len(rest) > 1:
            chosen.append(key)
    return chosen


def _lines(name: str, title: str, results: Results, cases: list[Record], quantities: list[Quantity]) -> Plot:
    """One quantity has a line for each value of the other axes; several have a panel for each."""
    x = results["x_axis"] or ""
    keys = axes.across(cases, results["axes"], x)
    panel_keys = keys if len(quantities) > 1 else _panel_keys(cases, keys)
    line_keys = [key for key in keys if key not in panel_keys]
    scale, x_of = _x_axis(cases, x)
    groups: dict[str, dict[str, list[Mark]]] = {}
    for case in cases:
        for quantity in quantities:
            if mark := quantity.mark(case):
                label = quantity.label if len(quantities) > 1 else axes.label(case["params"], line_keys)
                lines = groups.setdefault(axes.label(case["params"], panel_keys), {})
                lines.setdefault(label, []).append(mark._replace(x=x_of(case)))
    for lines in groups.values():
        for marks in lines.values():
            marks.sort(key=lambda mark: mark.x)
    return line_plot(name, title, quantities[0].unit, scale, groups)


def _rows(name: str, title: str, results: Results, cases: list[Record], quantities: list[Quantity]) -> Plot:
    """A dot for each quantity, or with one quantity for each study."""
    by_study, unit = len(quantities) == 1 and "study" in results["axes"], quantities[0].unit
    keys = [key for key in results["axes"] if key != "study" or not by_study]
    colours: dict[str, str] = {}
    by_label: dict[str, dict[str, Mark]] = {}
    for case in cases:
        for quantity in quantities:
            if mark := quantity.mark(case):
                whose = axes.text(case["params"]["study"]) if by_study else quantity.label
                own = colours.setdefault(whose, colour(len(colours)))
                label = axes.label(case["params"], keys) or axes.text(case["params"]["workload"])
                while own in by_label.setdefault(label, {}):
                    label += " (again)"
                by_label[label][own] = mark._replace(colour=own)
    rows, notes = [], []
    for label, marks in by_label.items():
        texts = [quantity_text(mark.value, unit) for mark in marks.values()]
        dots = [dot for (dot,) in stacked([[mark] for mark in marks.values()])]
        rows.append(Row(label, dots, " → ".join(texts) if by_study else texts[0]))
    if len(rows) > MOST_ROWS:
        half = MOST_ROWS // 2
        notes.append(f"The {half} lowest and {half} highest of {len(rows):,}. The tables have every case.")
        rows.sort(key=lambda row: max(mark.value for mark in row.marks))
        rows = rows[:half] + rows[-half:]
    scale = scale_of((mark for row in rows for mark in row.marks), unit)
    legend = colours if len(colours) > 1 else {}
    return RowPlot(name, title, scale, rows, legend, level=1 if unit == "×" else None, notes=notes)


def _chart(name: str, title: str, results: Results, quantities: list[Quantity], *notes: str) -> Iterator[Plot]:
    """Nothing, if there is nothing to see: no value, or only zeros."""
    if len(settings := replicated(results)) > 1:
        results, notes = across_settings(results, settings), (*notes, _OVER_SEEDS)
        quantities = [quantity.over_seeds(settings) for quantity in quantities]
    cases = [case for case in measured(results["cases"]) if quantities[0].read(case)[0] is not None]
    points = [quantities[0].read(case) for case in cases]
    if not any(value and math.isfinite(value) for value, _ in points):
        return
    along_x = all(results["x_axis"] in case["params"] for case in cases)
    plot = (_lines if along_x else _rows)(name, title, results, cases, quantities)
    plot.notes[:0] = filter(None, [*notes, _WITH_INTERVAL if any(interval for _, interval in points) else ""])
    yield plot


def _timing(timing: Timing | None) -> Point:
    return (timing["median_s"], timing["interval_s"]) if timing else (None, None)


def _relative(case: Record) -> Point:
    return (case["relative"]["ratio"], case["relative"]["interval"]) if "relative" in case else (None, None)


def _phase(name: str) -> Quantity:
    return Quantity(f"{name} time", "s", lambda case: _timing(case["phases"].get(name)))


def _metric(name: str, unit: str) -> Quantity:
    return Quantity(name.replace("_", " "), unit, lambda case: (case["metrics"].get(name), None))


def _memory(label: str, key: Literal["setup_bytes", "peak_bytes", "peak_delta_bytes"]) -> Quantity:
    return Quantity(label, "B", lambda case: (case["memory"][key], None))


def _phase_memory(name: str, size: float) -> Quantity:
    def read(case: Record) -> Point:
        phase = case["memory"].get("phases", {}).get(name)
        return phase["peak_bytes"] if phase else None, None

    return Quantity(f"peak in {name}", "B", read, lambda case: size)


def _time_charts(results: Results, cases: list[Record]) -> Iterator[Plot]:
    baselines = [case for case in cases if "relative" in case and case["relative"]["to"] == case["id"]]
    if 0 < len(baselines) < len(cases):
        title = f"Time relative to {some_of([case_label(case, results['axes']) for case in baselines])}"
        yield from _chart("relative_time", title, results, [Quantity("relative time", "×", _relative)])
    phases = phase_names(cases) if len(phase_names(cases)) > 1 else []
    cut = f"Only the first {_MOST_PHASES} of {len(phases)} phases have a plot." if phases[_MOST_PHASES:] else ""
    total = Quantity("median", "s", lambda case: _timing(case["total"]))
    yield from _chart("total_time", "Median time of a call", results, [total], cut)
    for name in phases[:_MOST_PHASES]:
        yield from _chart(f"{name}_time", f"Median time in {name}", results, [_phase(name)])
    setup = Quantity("set-up time", "s", lambda case: (case["setup_s"], None))
    yield from _chart("setup_time", "Set-up time", results, [setup])


def _memory_charts(results: Results, cases: list[Record]) -> Iterator[Plot]:
    device = "On a GPU this is the device's memory." if any("gpu" in case["environment"] for case in cases) else ""
    peak, dots = _memory("peak", "peak_bytes"), ""
    metric = cases[0]["presentation"].get("size_metric", "")
    if len(counts := {max(case["metrics"].get(metric) or 1, 1) for case in cases}) > 1:
        least, most = min(counts), max(counts)
        peak.size = lambda case: 0.8 + math.log(max((case["metrics"].get(metric) or 1) / least, 1), most / least)
        dots = f"Larger dots have more {metric}, from {least:,} to {most:,}."
    yield from _chart("memory", "Peak memory", results, [peak], device, dots)

    phases = list(dict.fromkeys(name for case in cases for name in case["memory"].get("phases", {})))
    parts = [_memory("peak", "peak_bytes"), _memory("after set-up", "setup_bytes")]
    parts.append(_memory("added by a call", "peak_delta_bytes"))
    parts[0].size = lambda case: 2  # peaks tend to coincide, so each dot is smaller than the one under it
    room = MOST_LINES - len(parts)
    drawn = phases[:room] if len(phases) > 1 else []
    parts += (_phase_memory(name, 1.5 - 1.1 * index / len(drawn)) for index, name in enumerate(drawn))
    cut = f"The first {room} of {len(phases)} phases. The table of memory has all." if phases[room:] else ""
    yield from _chart("memory_overview", "Memory at set-up, at its peak and by phase", results, parts, device, cut)


def study_charts(results: Results) -> Iterator[Plot]:
    cases = measured(results["cases"])
    yield from _time_charts(results, cases)
    plotted = {name: "" for name, direction in headline_of(cases).items() if direction and cases[1:]}
    plotted |= {name: unit for case in cases for name, unit in case["presentation"].get("plots", {}).items()}
    for name, unit in plotted.items():
        metric = _metric(name, unit)
        title = metric.label[:1].upper() + metric.label[1:] + ("" if unit in ("", "s", "B") else f" ({unit})")
        yield from _chart(name, title, results, [metric])
    yield from _memory_charts(results, cases)
