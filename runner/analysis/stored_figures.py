"""The figures that the runner stores for each case, declared once for the tables, the CSV, the plots and MLflow.

A figure here is a measured number, such as the peak memory, and not a picture.
docs/results.md shows how to add one. A workload's own metrics need no declaration.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from runner.study.schema import Record
from runner.support import units

RecordPath: TypeAlias = tuple[str, ...]  # the keys that lead to a value in a record
_ABSENT = object()


def _find(record: Record, path: RecordPath) -> Any:
    node: Any = record
    for key in path:
        if not isinstance(node, dict) or key not in node:
            return _ABSENT
        node = node[key]
    return node


class StoredInterval(NamedTuple):
    """Where a figure's 95% interval is, and what its two ends are called."""

    path: RecordPath
    names: tuple[str, str]
    mlflow_names: tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class StoredFigure:
    name: str  # of its column in results.csv
    unit: str  # "s" and "B" are shown with a fitting multiple, and MLflow gets them in ms and MiB
    label: str  # in a table's header and a plot's legend
    path: RecordPath
    mlflow_name: str
    on_study_run: bool = False  # whether the study's MLflow run has it too, as a curve along the sweep
    table: Literal["cases", "memory"] | None = None  # the table that gets a column for it
    plot: str = ""  # the name of its plot's files, if it has a plot
    plot_title: str = ""
    interval: StoredInterval | None = None

    def is_in(self, record: Record) -> bool:
        """Whether the record has a place for it, even an empty one."""
        return _find(record, self.path) is not _ABSENT

    def value_in(self, record: Record) -> float | None:
        value = _find(record, self.path)
        return None if value is _ABSENT else value

    def interval_in(self, record: Record) -> list[float] | None:
        bounds = _find(record, self.interval.path) if self.interval else None
        return None if bounds is _ABSENT else bounds

    def text_in(self, record: Record) -> str:
        value = self.value_in(record)
        return "" if value is None else units.quantity(value, self.unit)


def median_time(phase: str) -> StoredFigure:
    """The median of one phase, or with `total` that of the whole call."""
    is_total = phase == "total"
    timing = ("total",) if is_total else ("phases", phase)
    return StoredFigure(
        name=f"{phase}.median_s",
        unit="s",
        label="median" if is_total else f"{phase} time",
        path=(*timing, "median_s"),
        mlflow_name=f"time_ms/{phase}",
        on_study_run=True,
        plot=f"{phase}_time",
        plot_title="Median time of a call" if is_total else f"Median time in {phase}",
        interval=StoredInterval(
            path=(*timing, "interval_s"),
            names=(f"{phase}.low_s", f"{phase}.high_s"),
            mlflow_names=(f"interval_ms/{phase}_low", f"interval_ms/{phase}_high"),
        ),
    )


def _memory(key: str, label: str = "", **more: Any) -> StoredFigure:
    stem = key.removesuffix("_bytes")
    return StoredFigure(
        name=key,
        unit="B",
        label=label or stem.replace("_", " "),
        path=("memory", key),
        mlflow_name=f"memory_mib/{stem}",
        table="memory",
        **more,
    )


TOTAL_TIME = median_time("total")
RELATIVE_TIME = StoredFigure(
    name="relative.ratio",
    unit="×",
    label="relative time",
    path=("relative", "ratio"),
    mlflow_name="relative/ratio",
    on_study_run=True,
    plot="relative_time",
    interval=StoredInterval(
        path=("relative", "interval"),
        names=("relative.low", "relative.high"),
        mlflow_names=("relative/low", "relative/high"),
    ),
)
SETUP_MEMORY = _memory("setup_bytes", "after set-up")
PEAK_MEMORY = _memory("peak_bytes", "peak", on_study_run=True, plot="memory", plot_title="Peak memory")
CALL_MEMORY = _memory("peak_delta_bytes", "added by a call")

# These follow the medians, in the order of the columns of results.csv.
FIGURES = [
    RELATIVE_TIME,
    StoredFigure(
        name="setup_s",
        unit="s",
        label="set-up time",
        path=("setup_s",),
        mlflow_name="one_off_ms/setup",
        on_study_run=True,
        plot="setup_time",
        plot_title="Set-up time",
    ),
    StoredFigure(
        name="first_call_s",
        unit="s",
        label="first call",
        path=("first_call_s",),
        mlflow_name="one_off_ms/first_call",
    ),
    SETUP_MEMORY,
    PEAK_MEMORY,
    CALL_MEMORY,
    _memory("estimate_bytes"),
    _memory("admitted_bytes", "host estimate"),
    _memory("worker_peak_bytes", "host peak, with libraries"),
]


def declared_metrics() -> set[str]:
    """A new figure may be stored among a record's `metrics`. These are the names of such figures, if there are any."""
    return {figure.path[1] for figure in FIGURES if figure.path[0] == "metrics"}


def phase_names(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record["phases"]))


def figures_of(records: Sequence[Record]) -> list[StoredFigure]:
    """The figures that any of these records has: the medians, the declared ones, and what a GPU's meter added."""
    medians = [median_time(name) for name in dict.fromkeys(["total", *phase_names(records)])]
    declared_paths = {figure.path for figure in FIGURES}
    memory_keys = dict.fromkeys(key for record in records for key in record["memory"] if key != "phases")
    from_meters = [_memory(key) for key in memory_keys if ("memory", key) not in declared_paths]
    return [figure for figure in (*medians, *FIGURES, *from_meters) if any(map(figure.is_in, records))]
