"""Which quantities get a plot across the cases: the stored figures, and a workload's metrics."""

import math
from collections.abc import Iterator
from dataclasses import replace

from runner.analysis.quality import headline_of
from runner.analysis.replicates import has_rough_memory
from runner.analysis.stored_figures import (
    CALL_MEMORY,
    FIGURES,
    PEAK_MEMORY,
    RELATIVE_TIME,
    SETUP_MEMORY,
    TOTAL_TIME,
    StoredFigure,
    median_time,
    phase_names,
)
from runner.report.plots.across_cases import Chart, PlottedQuantity, ValueAndInterval, plot_across_cases
from runner.report.plots.choosing import case_label
from runner.report.plots.model import MOST_LINES, Plot
from runner.report.wording import ROUGH_MEMORY, capitalised, some_of
from runner.study.schema import Record, Results, measured

_MOST_PHASES = 8


def _quantity(figure: StoredFigure) -> PlottedQuantity:
    return PlottedQuantity(figure.label, figure.unit, lambda case: (figure.value_in(case), figure.interval_in(case)))


def _chart(figure: StoredFigure) -> Chart:
    return Chart(figure.plot, figure.plot_title or capitalised(figure.label), [_quantity(figure)])


def _time_charts(results: Results, cases: list[Record]) -> Iterator[Chart]:
    baselines = [case for case in cases if "relative" in case and case["relative"]["to"] == case["id"]]
    if 0 < len(baselines) < len(cases):
        names = some_of([case_label(case, results["axes"]) for case in baselines])
        yield _chart(RELATIVE_TIME)._replace(title=f"Time relative to {names}")
    phases = phase_names(cases)
    notes = []
    if len(phases) > _MOST_PHASES:
        notes.append(f"Only the first {_MOST_PHASES} of {len(phases)} phases have a plot.")
    yield _chart(TOTAL_TIME)._replace(notes=notes)
    if len(phases) > 1:
        yield from (_chart(median_time(name)) for name in phases[:_MOST_PHASES] if name != "total")


def _metric_chart(name: str, unit: str) -> Chart:
    label = name.replace("_", " ")
    title = capitalised(label) if unit in ("", "s", "B") else f"{capitalised(label)} ({unit})"
    return Chart(name, title, [PlottedQuantity(label, unit, lambda case: (case["metrics"].get(name), None))])


def _metric_charts(cases: list[Record]) -> list[Chart]:
    """The metrics that the workload asks to have plotted, and the headline ones if there is anything to compare."""
    unit_by_name = {}
    if len(cases) > 1:
        unit_by_name = {name: "" for name, direction in headline_of(cases).items() if direction}
    for case in cases:
        unit_by_name |= case["presentation"].get("plots", {})
    return [_metric_chart(name, unit) for name, unit in unit_by_name.items()]


def _memory_notes(cases: list[Record]) -> list[str]:
    on_gpu = any("gpu" in case["environment"] for case in cases)
    notes = ["On a GPU this is the device's memory."] if on_gpu else []
    return [*notes, ROUGH_MEMORY] if has_rough_memory(cases) else notes


def _peak_memory_chart(cases: list[Record]) -> Chart:
    """Where the workload's `size_metric` varies, the dots grow with its logarithm."""
    metric = cases[0]["presentation"].get("size_metric", "")

    def size_of(case: Record) -> float:
        return max(case["metrics"].get(metric) or 1, 1)

    least = min(map(size_of, cases))
    most = max(map(size_of, cases))
    peak = _quantity(PEAK_MEMORY)
    notes = _memory_notes(cases)
    if least < most:
        peak.dot_size = lambda case: 0.8 + math.log(size_of(case) / least, most / least)
        notes.append(f"Larger dots have more {metric}, from {least:,} to {most:,}.")
    return _chart(PEAK_MEMORY)._replace(quantities=[peak], notes=notes)


def _peak_in_phase(name: str, dot_size: float) -> PlottedQuantity:
    def read(case: Record) -> ValueAndInterval:
        phase = case["memory"].get("phases", {}).get(name)
        return (phase["peak_bytes"] if phase else None), None

    return PlottedQuantity(f"peak in {name}", "B", read, lambda case: dot_size)


def _memory_overview_chart(cases: list[Record]) -> Chart:
    """Peaks tend to coincide, so each peak's dot is smaller than the one under it."""
    peak = replace(_quantity(PEAK_MEMORY), dot_size=lambda case: 2)
    quantities = [peak, _quantity(SETUP_MEMORY), _quantity(CALL_MEMORY)]
    phases = list(dict.fromkeys(name for case in cases for name in case["memory"].get("phases", {})))
    room = MOST_LINES - len(quantities)
    drawn = phases[:room] if len(phases) > 1 else []
    for index, name in enumerate(drawn):
        quantities.append(_peak_in_phase(name, dot_size=1.5 - 1.1 * index / len(drawn)))
    notes = _memory_notes(cases)
    if len(phases) > room:
        notes.append(f"The first {room} of {len(phases)} phases. The table of memory has all.")
    return Chart("memory_overview", "Memory at set-up, at its peak and by phase", quantities, notes)


def study_charts(results: Results) -> list[Plot]:
    cases = measured(results["cases"])
    charts = list(_time_charts(results, cases))
    charts += [_chart(figure) for figure in FIGURES if figure.plot and figure not in (RELATIVE_TIME, PEAK_MEMORY)]
    charts += _metric_charts(cases)
    charts += [_peak_memory_chart(cases), _memory_overview_chart(cases)]
    plots = (plot_across_cases(chart, results) for chart in charts)
    return [plot for plot in plots if plot]
