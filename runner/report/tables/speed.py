"""The table of the settings that solve one problem, from the fastest on."""

from runner.analysis.ranking import Entry
from runner.report.tables.grid import Grid, GridColumn
from runner.study import axes
from runner.support import units


def rival_labels(entries: list[Entry]) -> list[str]:
    """What tells each entry from its rivals."""
    keys = axes.varying([entry.record["params"] for entry in entries]) or ["backend"]
    return [axes.label(entry.record["params"], keys) for entry in entries]


def speed_grid(entries: list[Entry], title: str, calls: int | None) -> Grid:
    """With `calls`, it also has what is paid once, and the cost of so many calls."""
    columns = [
        GridColumn("setting", rival_labels(entries)),
        GridColumn("a call", [units.duration(entry.median_s) for entry in entries]),
    ]
    if calls:
        columns.append(GridColumn("one-off", [units.duration(entry.one_off_s) for entry in entries]))
        columns.append(GridColumn(units.count(calls, "call"), [units.duration(entry.cost) for entry in entries]))
    rival_intervals = [units.ratio_interval(entry.to_best.interval) for entry in entries[1:]]
    columns.append(GridColumn("relative", [f"{entry.to_best.value:.2f}×" for entry in entries]))
    columns.append(GridColumn("its interval", ["", *rival_intervals]))
    columns.append(GridColumn("standing", [entry.standing for entry in entries]))
    return Grid.of_columns(columns, title)
