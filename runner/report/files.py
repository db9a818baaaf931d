"""results.json and results.csv."""

import csv
import io
import re
import time
from pathlib import Path
from typing import TypeAlias

from runner.analysis.pairing import with_relative
from runner.analysis.replicates import summaries
from runner.analysis.stored_figures import RELATIVE_TIME, StoredFigure, declared_metrics, figures_of
from runner.study.axes import flatten
from runner.study.folder import RESULTS, StudyFolder
from runner.study.schema import Record, Results
from runner.support.storage import write_json, write_text

_WRITING_SHARE = 0.02  # of a study's time that rewriting its results may take
_ALWAYS_CHEAP = 20  # records
_Row: TypeAlias = dict[str, object]


def _figure_cells(figure: StoredFigure, case: Record) -> _Row:
    cells: _Row = {figure.name: figure.value_in(case)}
    if figure.interval:
        cells.update(zip(figure.interval.names, figure.interval_in(case) or (None, None), strict=True))
    if figure is RELATIVE_TIME:
        cells |= {"relative.to": case["relative"]["to"], "relative.paired": case["relative"]["paired"]}
    return cells


def _case_cells(case: Record, figures: list[StoredFigure]) -> _Row:
    cells: _Row = {key: case[key] for key in ("name", "status", "reason", "verified")}
    cells |= case["params"]
    for figure in figures:
        if figure.is_in(case):
            cells |= _figure_cells(figure, case)
    declared = declared_metrics()
    cells |= {f"metrics.{name}": value for name, value in case["metrics"].items() if name not in declared}
    return cells | {"node": case["node"], "id": case["id"], "mlflow_run_id": case["mlflow_run_id"]}


def _replicate_cells(results: Results) -> dict[str, _Row]:
    """By the case's id. All replicates of a setting get the same means."""
    by_case: dict[str, _Row] = {}
    for summary in summaries(results):
        cells: _Row = {"replicates.name": summary["name"], "replicates.count": summary["time_s"]["count"]}
        for name, mean in {"time_s": summary["time_s"], **summary["metrics"]}.items():
            low, high = mean["interval"] or (None, None)
            cells |= flatten({"mean": mean["mean"], "low": low, "high": high}, f"replicates.{name}.")
        by_case |= dict.fromkeys(summary["cases"], cells)
    return by_case


def _trial_cells(results: Results) -> dict[str, _Row]:
    """By the case's id. A case that several trials share counts for the first."""
    by_case: dict[str, _Row] = {}
    trials = results["search"]["history"] if "search" in results else []
    for trial in trials:
        for case_id in trial["cases"]:
            by_case.setdefault(case_id, {"search.trial": trial["number"], "search.score": trial["score"]})
    return by_case


def tabulate(results: Results) -> tuple[list[str], list[_Row]]:
    """The columns of results.csv, and a row for each case."""
    figures = figures_of(results["cases"])
    replicates = _replicate_cells(results)
    trials = _trial_cells(results)
    rows = [
        _case_cells(case, figures) | replicates.get(case["id"], {}) | trials.get(case["id"], {})
        for case in results["cases"]
    ]
    fullest_first = sorted(rows, key=len, reverse=True)
    columns = list(dict.fromkeys(key for row in fullest_first for key in row))
    return columns or ["name"], rows


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe in front."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _write_csv(path: Path, results: Results) -> None:
    columns, rows = tabulate(results)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


class ResultsFiles:
    def __init__(self, study: StudyFolder) -> None:
        self._study = study
        self._next_write = 0.0

    def save(self) -> None:
        began = time.monotonic()
        results = with_relative(self._study.results())
        if replicates := summaries(results):
            results["replicates"] = replicates
        write_json(self._study.folder / RESULTS, results)
        _write_csv(self._study.folder / "results.csv", results)
        self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE

    def save_if_cheap(self) -> None:
        """The writes are spaced out as the files grow, so that a case costs the same in any study."""
        if len(self._study.records) <= _ALWAYS_CHEAP or time.monotonic() >= self._next_write:
            self.save()
