"""Plots across a study's cases: each quantity against the sweep's axis, or case by case."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from runner.analysis.replicates import Setting, across_settings, replicated
from runner.report.plots.choosing import case_label
from runner.report.plots.floors import add_floors
from runner.report.plots.model import (
    MOST_LINES,
    MOST_ROWS,
    Mark,
    Plot,
    Row,
    RowPlot,
    colour,
    line_plot,
    scale_of,
    stacked,
)
from runner.report.plots.scales import AxisScale, name_axis, number_axis
from runner.report.wording import shorten
from runner.study import axes
from runner.study.schema import Record, Results, measured
from runner.support import units

ValueAndInterval: TypeAlias = tuple[float | None, list[float] | None]


@dataclass
class PlottedQuantity:
    label: str
    unit: str
    read: Callable[[Record], ValueAndInterval]
    dot_size: Callable[[Record], float] = lambda case: 1

    def over_seeds(self, settings: Sequence[Setting]) -> "PlottedQuantity":
        """The same quantity, for which a setting's first case stands for the mean of all its replicates."""
        means: dict[str, ValueAndInterval] = {}
        for setting in settings:
            if mean := setting.mean_by(lambda case: self.read(case)[0]):
                means[setting.id] = (mean["mean"], mean["interval"])
        return replace(self, read=lambda case: means.get(case["id"], (None, None)))

    def mark(self, case: Record) -> Mark | None:
        value, interval = self.read(case)
        if value is None or not math.isfinite(value):
            return None
        tip = f"{shorten(case['name'])}\n{self.label}: {units.quantity(value, self.unit)}"
        if interval and interval[0] < interval[1]:
            tip += f" ({units.quantity(interval[0], self.unit)} to {units.quantity(interval[1], self.unit)})"
        return Mark(value, interval, tip, size=self.dot_size(case))


class Chart(NamedTuple):
    """What a plot is to show. Its first quantity decides which cases it has."""

    name: str
    title: str
    quantities: list[PlottedQuantity]
    notes: Sequence[str] = ()


def _plot_axis(results: Results) -> str:
    return results.get("plot_axis") or results["x_axis"] or ""


def _x_axis(cases: list[Record], x: str) -> tuple[AxisScale, dict[str, float]]:
    """The axis, and each case's value on it by id. Text takes evenly spaced places."""
    title = axes.short(x).replace("_", " ")
    values = {case["id"]: case["params"][x] for case in cases}
    numbers = {case_id: value for case_id, value in values.items() if axes.is_number(value)}
    if len(numbers) == len(values):
        return number_axis(list(numbers.values()), title), numbers
    text = axes.revision_name if x == "revision" else axes.text
    places = {name: index for index, name in enumerate(dict.fromkeys(map(text, values.values())))}
    return name_axis(list(places), title), {case_id: places[text(value)] for case_id, value in values.items()}


def _panel_keys(cases: list[Record], keys: list[str]) -> list[str]:
    """The axes that get panels, so that few enough lines are left in each. Studies always share a panel."""
    rows = [case["params"] for case in cases]
    candidates = sorted((key for key in keys if key != "study"), key=lambda key: axes.distinct(rows, [key]))
    chosen: list[str] = []
    for key in candidates:
        rest = [other for other in keys if other not in chosen]
        if axes.distinct(rows, rest) > MOST_LINES and len(rest) > 1:
            chosen.append(key)
    return chosen


def _as_lines(chart: Chart, results: Results, cases: list[Record]) -> Plot:
    """One quantity has a line for each value of the other axes; several have a panel for each."""
    x = _plot_axis(results)
    has_several = len(chart.quantities) > 1
    keys = axes.across(cases, results["axes"], x)
    panel_keys = keys if has_several else _panel_keys(cases, keys)
    line_keys = [key for key in keys if key not in panel_keys]
    scale, places = _x_axis(cases, x)
    panels: dict[str, dict[str, list[Mark]]] = {}
    for case in cases:
        for quantity in chart.quantities:
            if mark := quantity.mark(case):
                label = quantity.label if has_several else axes.label(case["params"], line_keys)
                lines = panels.setdefault(axes.label(case["params"], panel_keys), {})
                lines.setdefault(label, []).append(mark._replace(x=places[case["id"]]))
    for lines in panels.values():
        for marks in lines.values():
            marks.sort(key=lambda mark: mark.x)
    plot = line_plot(chart.name, chart.title, chart.quantities[0].unit, scale, panels)
    if axes.is_category(x, [case["params"] for case in cases]):  # nothing lies between two categories
        for panel in plot.panels:
            panel.lines[:] = [line._replace(joined=False) for line in panel.lines]
    return plot


def _extremes(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """As many rows as fit, and a note if that is not all."""
    if len(rows) <= MOST_ROWS:
        return rows, []
    half = MOST_ROWS // 2
    ordered = sorted(rows, key=lambda row: max(mark.value for mark in row.marks))
    note = f"The {half} lowest and {half} highest of {len(rows):,}. The tables have every case."
    return ordered[:half] + ordered[-half:], [note]


def _as_rows(chart: Chart, results: Results, cases: list[Record]) -> Plot:
    """A row has a dot for each quantity. With one quantity and several studies, it has one for each study."""
    unit = chart.quantities[0].unit
    by_study = len(chart.quantities) == 1 and "study" in results["axes"]
    keys = [key for key in results["axes"] if not (by_study and key == "study")]
    colours: dict[str, str] = {}
    dots: dict[str, dict[str, Mark]] = {}  # by the row's label and by colour
    for case in cases:
        for quantity in chart.quantities:
            if mark := quantity.mark(case):
                legend_entry = axes.text(case["params"]["study"]) if by_study else quantity.label
                own_colour = colours.setdefault(legend_entry, colour(len(colours)))
                label = case_label(case, keys, otherwise=axes.text(case["params"]["workload"]))
                while own_colour in dots.setdefault(label, {}):
                    label += " (again)"
                dots[label][own_colour] = mark._replace(colour=own_colour)
    rows = []
    for label, marks in dots.items():
        texts = [units.quantity(mark.value, unit) for mark in marks.values()]
        layers = stacked([[mark] for mark in marks.values()])
        rows.append(Row(label, [layer[0] for layer in layers], " → ".join(texts) if by_study else texts[0]))
    rows, notes = _extremes(rows)
    scale = scale_of((mark for row in rows for mark in row.marks), unit)
    legend = colours if len(colours) > 1 else {}
    return RowPlot(chart.name, chart.title, scale, rows, legend, level=1 if unit == "×" else None, notes=notes)


def plot_across_cases(chart: Chart, results: Results) -> Plot | None:
    """None if there is nothing to see: no value, or only zeros."""
    notes = list(chart.notes)
    settings = replicated(results)
    if len(settings) > 1:
        results = across_settings(results, settings)
        chart = chart._replace(quantities=[quantity.over_seeds(settings) for quantity in chart.quantities])
        notes.append("Dots are means over seeds.")
    read = chart.quantities[0].read
    cases = [case for case in measured(results["cases"]) if read(case)[0] is not None]
    readings = [read(case) for case in cases]
    if not any(value and math.isfinite(value) for value, _ in readings):
        return None
    if all(_plot_axis(results) in case["params"] for case in cases):
        plot = _as_lines(chart, results, cases)
    else:
        plot = _as_rows(chart, results, cases)
    add_floors(plot, chart.name, cases)
    plot.notes = notes + plot.interval_notes() + plot.notes
    return plot
