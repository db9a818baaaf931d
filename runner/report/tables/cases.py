"""Tables with a row for each case, and the table of a metric along the sweep."""

from collections.abc import Callable
from typing import NamedTuple

from runner.analysis.phases import parts_of_the_median
from runner.analysis.quality import headline_of
from runner.analysis.ranking import rank
from runner.analysis.replicates import has_rough_memory, value_of
from runner.analysis.stored_figures import PEAK_MEMORY, RELATIVE_TIME, TOTAL_TIME, StoredFigure, figures_of, phase_names
from runner.report.tables.grid import WINNER, Grid, GridColumn
from runner.report.wording import ROUGH_MEMORY
from runner.study import axes
from runner.study.schema import Record, Results, measured, total_of
from runner.study.settings import is_once
from runner.support import units
from workloads.protocol import Direction

_MOST_PHASES = 3
ARROWS: dict[Direction | None, str] = {"maximize": " ↑", "minimize": " ↓", None: ""}


def _column(header: str, cases: list[Record], cell: Callable[[Record], str]) -> GridColumn:
    return GridColumn(header, [cell(case) for case in cases])


def _figure_column(figure: StoredFigure, cases: list[Record]) -> GridColumn:
    return _column(figure.label, cases, figure.text_in)


def metric_header(name: str, cases: list[Record]) -> str:
    """The metric's name, with an arrow to its better side."""
    return name + ARROWS.get(headline_of(cases).get(name), "")


def _metric_column(name: str, cases: list[Record]) -> GridColumn:
    def cell(case: Record) -> str:
        value = value_of(case, name)
        if value is not None:
            return units.number(value)
        return "not finite" if name in case["metrics"] else ""

    return _column(metric_header(name, cases), cases, cell)


def _leading_columns(cases: list[Record]) -> list[GridColumn]:
    """The name, the status if any case lacks a time, and the headline metrics."""
    columns = [_column("case", cases, lambda case: case["name"])]
    if any(case["status"] != "ok" for case in cases):
        columns.append(_column("status", cases, lambda case: case["status"]))
    for name in headline_of(cases):
        if any(name in case["metrics"] for case in cases):
            columns.append(_metric_column(name, cases))
    return columns


def _phase_columns(cases: list[Record]) -> tuple[list[GridColumn], str]:
    """Each phase's part of the median call, and a note if the parts add up to more than that."""
    names = phase_names(cases)
    if not 1 < len(names) <= _MOST_PHASES:
        return [], ""
    timed = measured(cases)
    parts = {case["id"]: parts_of_the_median(case) for case in timed}
    columns = []
    for name in names:
        seconds = [parts.get(case["id"], {}).get(name) for case in cases]
        columns.append(GridColumn(name, list(map(units.duration, seconds))))
    are_nested = any(sum(parts[case["id"]].values()) > 1.01 * total_of(case)["median_s"] for case in timed)
    note = "One phase runs inside another, so the phases add up to more than the call."
    return columns, note if are_nested else ""


def _is_baseline(case: Record) -> bool:
    return "relative" in case and case["relative"]["to"] == case["id"]


def _interval_cell(case: Record) -> str:
    return units.interval(TOTAL_TIME.interval_in(case)) if TOTAL_TIME.is_in(case) else ""


def _ratio_cell(case: Record) -> str:
    return "1×" if _is_baseline(case) else RELATIVE_TIME.text_in(case)


def _ratio_interval_cell(case: Record) -> str:
    if _is_baseline(case):
        return "baseline"
    return units.ratio_interval(RELATIVE_TIME.interval_in(case)) if RELATIVE_TIME.is_in(case) else ""


def _verified_cell(case: Record) -> str:
    if case["verified"]:
        return "yes"
    return "no" if case["total"] or case["status"] == "incorrect" else ""


def _trailing_columns(cases: list[Record], has_intervals: bool) -> list[GridColumn]:
    columns = []
    if has_intervals:
        columns.append(_column("95% interval", cases, _interval_cell))
    if any(RELATIVE_TIME.is_in(case) and not _is_baseline(case) for case in cases):
        columns.append(_column("relative", cases, _ratio_cell))
        if has_intervals:
            columns.append(_column("interval", cases, _ratio_interval_cell))
    columns.append(_column("rough memory" if has_rough_memory(cases) else "memory", cases, PEAK_MEMORY.text_in))
    columns += [_figure_column(figure, cases) for figure in figures_of(cases) if figure.table == "cases"]
    columns.append(_column("verified", cases, _verified_cell))
    return columns


class _SummaryColumns(NamedTuple):
    """The terminal and the page put these in different orders."""

    leading: list[GridColumn]
    phases: list[GridColumn]
    time: GridColumn
    trailing: list[GridColumn]
    note: str


def _summary_columns(cases: list[Record]) -> _SummaryColumns:
    timed = measured(cases)
    single_calls = bool(timed) and all(is_once(case["measure"]) and not TOTAL_TIME.interval_in(case) for case in timed)
    time = _column("time" if single_calls else TOTAL_TIME.label, cases, TOTAL_TIME.text_in)
    phases, note = _phase_columns(cases)
    trailing = _trailing_columns(cases, has_intervals=not single_calls)
    return _SummaryColumns(_leading_columns(cases), phases, time, trailing, note)


def summary(results: Results) -> Grid:
    """The main table. Its phases are their parts of the median call, so a row adds up."""
    columns = _summary_columns(results["cases"])
    return Grid.of_columns([*columns.leading, *columns.phases, columns.time, *columns.trailing], note=columns.note)


def _size_columns(cases: list[Record]) -> list[GridColumn]:
    metrics = dict.fromkeys(case["presentation"].get("size_metric", "") for case in cases)
    measured_ones = [metric for metric in metrics if any(metric in case["metrics"] for case in cases)]
    return [_metric_column(metric, cases) for metric in measured_ones if metric not in headline_of(cases)]


def page_summary(results: Results, ranked: bool) -> Grid:
    """The main table for a phone, which shows few columns: the phases come last. `ranked` adds the standings."""
    cases = results["cases"]
    columns = _summary_columns(cases)
    rankings = [entries for entries in rank(cases) if len(entries) > 1] if ranked else []
    standings = {entry.record["id"]: entry.standing for entries in rankings for entry in entries}
    first = [*columns.leading, *_size_columns(cases), columns.time]
    if standings:
        first.append(_column("standing", cases, lambda case: standings.get(case["id"], "")))
    return Grid.of_columns([*first, *columns.trailing, *columns.phases], note=columns.note)


def _phase_peak_columns(cases: list[Record]) -> list[GridColumn]:
    """A case with a single phase has nothing to add to its peak."""
    by_case = [case["memory"].get("phases", {}) for case in cases]
    by_case = [phases if len(phases) > 1 else {} for phases in by_case]
    columns = []
    for name in dict.fromkeys(name for phases in by_case for name in phases):
        cells = [units.size(phases[name]["peak_bytes"]) if name in phases else "" for phases in by_case]
        columns.append(GridColumn(f"peak in {name}", cells))
    return columns


def memory(results: Results) -> list[Grid]:
    cases = measured(results["cases"])
    columns = [_figure_column(figure, cases) for figure in figures_of(cases) if figure.table == "memory"]
    columns = [column for column in columns + _phase_peak_columns(cases) if any(column.cells)]
    if not columns:
        return []
    on_gpu = any("gpu" in case["environment"] for case in cases)
    notes = ["On a GPU these are the device's bytes, except where a column names the host."] if on_gpu else []
    if has_rough_memory(cases):
        notes.append(ROUGH_MEMORY)
    return [Grid.of_columns([_column("case", cases, lambda case: case["name"]), *columns], "memory", " ".join(notes))]


def _winner_ids(cases: list[Record]) -> set[str]:
    """The fastest case of each problem that has rivals, and the cases that are tied with it."""
    entries = (entry for entries in rank(cases) if len(entries) > 1 for entry in entries)
    return {entry.record["id"] for entry in entries if entry.standing in ("fastest", "tied")}


def _pivot(metric: str, cases: list[Record], varied: list[str], x: str) -> Grid:
    is_a_time = cases[0]["presentation"].get("plots", {}).get(metric) == "s"
    show = units.duration if is_a_time else units.number
    winners = _winner_ids(cases)

    def cell(case: Record) -> str:
        text = show(case["metrics"][metric])
        return f"{WINNER}{text}" if case["id"] in winners else text

    x_values = list(dict.fromkeys(axes.text(case["params"][x]) for case in cases))
    columns = [GridColumn(axes.short(x), x_values)]
    for label, line in axes.series(cases, varied, x).items():
        cells = {axes.text(case["params"][x]): cell(case) for case in line}
        header = label.replace("kernel=", "") or metric
        columns.append(GridColumn(header, [cells.get(value, "") for value in x_values]))
    note = f"{WINNER}marks the fastest setting for its problem, and any that are tied with it." if winners else ""
    return Grid.of_columns(columns, metric.replace("_", " "), note)


def pivots(results: Results) -> list[Grid]:
    """A table of each workload's `pivot` metric, with the sweep's axis down and the other axes across."""
    x = results["x_axis"]
    if x is None:
        return []
    timed = measured(results["cases"])
    grids = []
    for metric in dict.fromkeys(case["presentation"].get("pivot", "") for case in timed):
        cases = [case for case in timed if metric in case["metrics"] and x in case["params"]]
        if cases:
            grids.append(_pivot(metric, cases, results["axes"], x))
    return grids
