"""results.json and results.csv."""

import csv
import io
import re
import time
from pathlib import Path

from runner.analysis.pairing import with_relative
from runner.analysis.replicates import summaries
from runner.study.axes import flatten
from runner.study.folder import RESULTS, StudyFolder
from runner.study.schema import Record, Replicates, Results
from runner.support.storage import write_json, write_text

_WRITING_SHARE = 0.02  # of a study's time that rewriting its results may take
_ALWAYS_CHEAP = 20  # records


def _row(case: Record) -> dict[str, object]:
    row: dict[str, object] = {key: case[key] for key in ("name", "status", "reason", "verified")}
    row |= case["params"]
    for name, timing in {"total": case["total"], **case["phases"]}.items():
        if timing:
            low, high = timing["interval_s"] or (None, None)
            row |= {f"{name}.median_s": timing["median_s"], f"{name}.low_s": low, f"{name}.high_s": high}
    if relative := case.get("relative"):
        low, high = relative["interval"] or (None, None)
        row |= {"relative.ratio": relative["ratio"], "relative.low": low, "relative.high": high}
        row |= {"relative.to": relative["to"], "relative.paired": relative["paired"]}
    row |= {"setup_s": case["setup_s"], "first_call_s": case["first_call_s"]}
    row |= {key: value for key, value in case["memory"].items() if key != "phases"}
    row |= flatten(case["metrics"], "metrics.")
    return row | {"node": case["node"], "id": case["id"], "mlflow_run_id": case["mlflow_run_id"]}


def _over_seeds(summary: Replicates) -> dict[str, object]:
    row: dict[str, object] = {"replicates.name": summary["name"], "replicates.count": summary["time_s"]["count"]}
    for name, mean in {"time_s": summary["time_s"], **summary["metrics"]}.items():
        low, high = mean["interval"] or (None, None)
        row |= {f"replicates.{name}.mean": mean["mean"], f"replicates.{name}.low": low, f"replicates.{name}.high": high}
    return row


def tabulate(results: Results) -> tuple[list[str], list[dict[str, object]]]:
    """The columns of results.csv, and a row for each case. Replicates all have their summary."""
    shared = {case_id: _over_seeds(summary) for summary in summaries(results) for case_id in summary["cases"]}
    for trial in reversed(results["search"]["history"]) if "search" in results else ():
        for case_id in trial["cases"]:
            shared[case_id] = shared.get(case_id, {}) | {
                "search.trial": trial["number"],
                "search.score": trial["score"],
            }
    rows = [_row(case) | shared.get(case["id"], {}) for case in results["cases"]]
    fullest_first = sorted(rows, key=len, reverse=True)
    return list(dict.fromkeys(key for row in fullest_first for key in row)) or ["name"], rows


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
        self._study, self._next_write = study, 0.0

    def save(self) -> None:
        began, results = time.monotonic(), with_relative(self._study.results())
        if replicates := summaries(results):
            results["replicates"] = replicates
        write_json(self._study.folder / RESULTS, results)
        _write_csv(self._study.folder / "results.csv", results)
        self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE

    def save_if_cheap(self) -> None:
        """The writes are spaced out as the files grow, so that a case costs the same in any study."""
        if len(self._study.records) <= _ALWAYS_CHEAP or time.monotonic() >= self._next_write:
            self.save()
