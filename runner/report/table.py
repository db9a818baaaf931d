"""The results as tables: grids of text for the terminal, HTML and Markdown."""

import re
from dataclasses import dataclass

from runner.analysis.phases import parts_of_the_median
from runner.analysis.quality import headline_of
from runner.analysis.ranking import rank
from runner.analysis.replicates import value_of
from runner.analysis.revisions import History
from runner.study import axes
from runner.study.schema import Memory, Record, Results, measured, total_of
from runner.study.settings import is_once
from runner.support import units
from runner.support.text import markdown_text as markdown_text

_MOST_PHASES = 3
_NUMERIC = re.compile(r"[-+\d]|unknown|not finite|baseline|$")
_MEMORY_NAMES = {
    "setup_bytes": "after set-up",
    "peak_delta_bytes": "added by a call",
    "admitted_bytes": "host estimate",
    "worker_peak_bytes": "host peak, with libraries",
}


@dataclass
class Grid:
    headers: list[str]
    rows: list[list[str]]
    title: str = ""
    note: str = ""  # stands below it

    def numeric_columns(self) -> list[bool]:
        """Which to align right. The first names the rows."""
        columns = range(len(self.headers))
        return [i > 0 and all(_NUMERIC.match(row[i]) for row in self.rows) for i in columns]

    def markdown(self) -> str:
        rule = ["---:" if numeric else "---" for numeric in self.numeric_columns()]
        lines = [map(markdown_text, self.headers), rule, *(map(markdown_text, row) for row in self.rows)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"{table}\n\n{markdown_text(self.note)}" if self.note else table


def phase_names(cases: list[Record]) -> list[str]:
    return list(dict.fromkeys(name for case in cases for name in case["phases"]))


def metric_header(name: str, cases: list[Record]) -> str:
    """With an arrow to the better side."""
    return name + {"maximize": " ↑", "minimize": " ↓", None: ""}.get(headline_of(cases).get(name), "")


def _headline_names(cases: list[Record]) -> list[str]:
    return [name for name in headline_of(cases) if any(name in case["metrics"] for case in cases)]


def _metric_cell(case: Record, name: str) -> str:
    value = value_of(case, name)
    return units.number(value) if value is not None else "not finite" if name in case["metrics"] else ""


def _relative_cells(case: Record) -> list[str]:
    if (relative := case.get("relative")) is None:
        return ["", ""]
    if relative["to"] == case["id"]:
        return ["1×", "baseline"]
    return [f"{units.number(relative['ratio'])}×", units.ratio_interval(relative["interval"])]


def summary(results: Results) -> Grid:
    """The phases are their parts of the median call, so a row adds up. A single call has no intervals."""
    cases, timed = results["cases"], measured(results["cases"])
    parts = {case["id"]: parts_of_the_median(case) for case in timed}
    phases = phase_names(cases)
    phases = phases if 1 < len(phases) <= _MOST_PHASES else []
    troubled = len(timed) < len(cases)
    has_ratios = any("relative" in case and case["relative"]["to"] != case["id"] for case in cases)
    is_bare = bool(timed) and all(is_once(case["measure"]) and not total_of(case)["interval_s"] for case in timed)
    metrics, rows = _headline_names(cases), []
    for case in cases:
        total = case["total"]
        rows.append(
            [
                case["name"],
                *([case["status"]] if troubled else []),
                *(_metric_cell(case, name) for name in metrics),
                *(units.duration(parts.get(case["id"], {}).get(name)) for name in phases),
                units.duration(total["median_s"]) if total else "",
                *([] if is_bare else [units.interval(total["interval_s"]) if total else ""]),
                *(_relative_cells(case)[: 1 if is_bare else 2] if has_ratios else []),
                units.size(case["memory"]["peak_bytes"]),
                "yes" if case["verified"] else "no" if total or case["status"] == "incorrect" else "",
            ]
        )
    times, ratios = (["time"], ["relative"]) if is_bare else (["median", "95% interval"], ["relative", "interval"])
    figures = [*(metric_header(name, cases) for name in metrics), *phases, *times, *(ratios if has_ratios else [])]
    overlap = phases and any(sum(parts[case["id"]].values()) > 1.01 * total_of(case)["median_s"] for case in timed)
    note = "A phase that lies inside another counts in both, and once in the median." if overlap else ""
    return Grid(["case", *(["status"] if troubled else []), *figures, "memory", "verified"], rows, note=note)


def page_summary(results: Results, ranked: bool) -> Grid:
    """A phone shows few columns, so the median and, if `ranked`, the standing come before the phases."""
    grid = summary(results)
    contests = [entries for entries in rank(results["cases"]) if len(entries) > 1] if ranked else []
    standings = {entry.record["id"]: entry.standing for entries in contests for entry in entries}
    start = 1 + (grid.headers[1] == "status") + len(_headline_names(results["cases"]))
    median = max(place for place, header in enumerate(grid.headers) if header in ("median", "time"))
    cells = ["standing", *(standings.get(case["id"], "") for case in results["cases"])]
    for row, standing in zip([grid.headers, *grid.rows], cells, strict=True):
        row[start:] = [row[median], *([standing] if standings else []), *row[median + 1 :], *row[start:median]]
    return grid


def steps(histories: list[History]) -> list[Grid]:
    rows = [
        [
            step.record["name"],
            axes.revision_name(step.previous["params"]["revision"]),
            f"{step.ratio.value:.2f}×",
            units.ratio_interval(step.ratio.interval),
            step.record["revision"]["subject"] if "revision" in step.record else "",
        ]
        for history in histories
        for step in history.steps
    ]
    return [Grid(["case", "against", "time", "interval", "subject"], rows, "steps")] if rows else []


def _memory_figures(memory: Memory) -> dict[str, float]:
    figures: dict[str, object] = {
        _MEMORY_NAMES.get(key, key.removesuffix("_bytes").replace("_", " ")): v for key, v in memory.items()
    }
    if len(phases := memory.get("phases", {})) > 1:
        figures |= {f"peak in {name}": phase["peak_bytes"] for name, phase in phases.items()}
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}


def memory(results: Results) -> list[Grid]:
    cases = measured(results["cases"])
    figures = [_memory_figures(case["memory"]) for case in cases]
    names = list(dict.fromkeys(name for own in figures for name in own))
    rows = [
        [case["name"], *(units.size(own.get(name)) for name in names)] for case, own in zip(cases, figures, strict=True)
    ]
    on_gpu = any("gpu" in case["environment"] for case in cases)
    note = "On a GPU these are the device's bytes, except where a column names the host." if on_gpu else ""
    return [Grid(["case", *names], rows, "memory", note)] if names else []


def pivots(results: Results) -> list[Grid]:
    """The metric that a workload names for it, with the sweep's axis down and the other axes across."""
    x, grids = results["x_axis"], list[Grid]()
    if x is None:
        return []
    for metric in dict.fromkeys(case["presentation"].get("pivot", "") for case in measured(results["cases"])):
        cases = [case for case in measured(results["cases"]) if metric in case["metrics"] and x in case["params"]]
        if cases:
            lines = axes.series(cases, results["axes"], x)
            cells = [{axes.text(c["params"][x]): c["metrics"][metric] for c in line} for line in lines.values()]
            show = units.duration if cases[0]["presentation"].get("plots", {}).get(metric) == "s" else units.number
            values = dict.fromkeys(axes.text(case["params"][x]) for case in cases)
            rows = [[v, *(show(column[v]) if v in column else "" for column in cells)] for v in values]
            headers = [name.replace("kernel=", "") or metric for name in lines]
            grids.append(Grid([axes.short(x), *headers], rows, metric.replace("_", " ")))
    return grids
