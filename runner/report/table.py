"""The results as tables: grids of text for the terminal, HTML and Markdown, and the CSV file."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import axes, units
from runner.environment import flatten
from runner.storage import Json, write_text

_MOST_PHASES = 3


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~!#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


@dataclass
class Grid:
    headers: list[str]
    rows: list[list[str]]
    title: str = ""

    def is_numeric(self, column: int) -> bool:
        return column > 0 and all(re.match(r"[-+\d]|unknown|$", row[column]) for row in self.rows)

    def markdown(self) -> str:
        rule = ["---:" if self.is_numeric(i) else "---" for i in range(len(self.headers))]
        lines = [map(markdown_text, self.headers), rule, *(map(markdown_text, row) for row in self.rows)]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def measured(results: Json) -> list[Json]:
    """The cases that may enter a plot or a ranking."""
    return [case for case in results["cases"] if case["status"] == "ok"]


def phase_names(cases: list[Json]) -> list[str]:
    return list(dict.fromkeys(name for case in cases for name in case["phases"]))


def summary(results: Json) -> Grid:
    phases = phase_names(results["cases"])
    phases = phases if 1 < len(phases) <= _MOST_PHASES else []
    troubled = len(measured(results)) < len(results["cases"])
    rows = []
    for case in results["cases"]:
        total = case["total"] or {}
        rows.append(
            [
                case["name"],
                *[case["status"]] * troubled,
                *(units.duration(case["phases"].get(name, {}).get("median_s")) for name in phases),
                units.duration(total.get("median_s")),
                units.interval(total["interval_s"]) if total else "",
                units.size(case["memory"]["peak_bytes"]),
                "yes" if case["verified"] else "no" if total or case["status"] == "incorrect" else "",
            ]
        )
    return Grid(["case", *["status"] * troubled, *phases, "median", "95% interval", "memory", "verified"], rows)


def remarks(cases: list[Json]) -> list[tuple[str, list[str]]]:
    """Each reason and note once, with the cases that it is about."""
    found: dict[str, list[str]] = {}
    for case in cases:
        texts = [f"{case['status']}, {case['reason']}"] if case["reason"] else []
        texts += ["Timed without taking turns (measure.lock=false)."] * (case["contended"] and case["status"] == "ok")
        for text in texts + case["notes"]:
            found.setdefault(text, []).append(case["name"])
    return list(found.items())


def pivots(results: Json) -> list[Grid]:
    """The metric that a workload names for it, with the sweep's axis down and the other axes across."""
    x, grids = results["x_axis"], []
    for metric in dict.fromkeys(case["presentation"].get("pivot") for case in measured(results)):
        cases = [case for case in measured(results) if metric in case["metrics"] and x in case["params"]]
        if cases:
            lines = axes.series(cases, results["axes"], x)
            cells = [{axes.text(c["params"][x]): c["metrics"][metric] for c in line} for line in lines.values()]
            show = units.duration if cases[0]["presentation"].get("plots", {}).get(metric) == "s" else units.number
            values = dict.fromkeys(axes.text(case["params"][x]) for case in cases)
            rows = [[v, *(show(column[v]) if v in column else "" for column in cells)] for v in values]
            headers = [name.replace("kernel=", "") or metric for name in lines]
            grids.append(Grid([axes.short(x), *headers], rows, metric.replace("_", " ")))
    return grids


def _csv_row(case: Json) -> Json:
    row = {key: case[key] for key in ("name", "status", "reason", "verified")} | case["params"]
    for name, timing in ({"total": case["total"]} | case["phases"]).items():
        if timing:
            low, high = timing["interval_s"] or (None, None)
            row |= {f"{name}.median_s": timing["median_s"], f"{name}.low_s": low, f"{name}.high_s": high}
    row |= {key: case[key] for key in ("setup_s", "first_call_s")}
    row |= {key: value for key, value in case["memory"].items() if key != "phases"}
    return row | flatten(case["metrics"], "metrics.") | {key: case[key] for key in ("node", "id", "mlflow_run_id")}


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe in front."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def write_csv(path: Path, results: Json) -> None:
    rows = [_csv_row(case) for case in results["cases"]]
    columns = list(dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)) or ["name"]
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in [columns, *(map(r.get, columns) for r in rows)])
    write_text(path, text.getvalue())
