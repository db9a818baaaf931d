"""Which plots and pictures a study gets, and which of them shows its answer."""

import math
from statistics import median
from typing import NamedTuple

from runner.analysis.revisions import histories
from runner.report.charts import study_charts
from runner.report.details import across_backends, choice_notes, detail_charts
from runner.report.history import history_chart
from runner.report.overlay import Overlay
from runner.report.pictures import Sheet, sheet
from runner.report.plots import Plot
from runner.report.search_charts import search_charts
from runner.study.schema import Record, Results, measured, total_of

_MOST_SHEETS = 12
_WIDE = 1.1  # an interval is wide if its ends differ by more than this factor


class Gallery(NamedTuple):
    plots: list[Plot]  # the first is the main one
    sheets: list[Sheet]
    sheet_notes: list[str]


def _width(intervals: list[list[float] | None]) -> float:
    return median(interval[1] / interval[0] if interval and interval[0] else math.inf for interval in intervals)


def _main_names(cases: list[Record]) -> list[str]:
    """From the best on. Ratios lead where they are sharp and the times are not."""
    names = [cases[0]["presentation"].get("pivot", ""), "total_time"]
    others = [case for case in cases if "relative" in case and case["relative"]["to"] != case["id"]]
    if others:
        ratios = _width([case["relative"]["interval"] for case in others])
        if _width([total_of(case)["interval_s"] for case in others]) > max(_WIDE, ratios):
            names.insert(0, "relative_time")
    return ["comparison", "search", "history", *names]


def gallery(results: Results, overlay: Overlay | None = None) -> Gallery:
    plots: list[Plot] = []
    if not (cases := measured(results["cases"])):
        return Gallery([], [], [])
    if overlay:
        for number, comparison in enumerate(overlay.comparisons, 1):
            plots += filter(None, [comparison.plot("comparison" if number == 1 else f"comparison_{number}")])
    elif "search" in results:
        plots += search_charts(results["search"])
    elif found := histories(results):
        plots.append(history_chart(found))
    plots += [*study_charts(results), *detail_charts(results)]
    names = [plot.name for plot in plots]
    main = next((name for name in _main_names(cases) if name in names), None)
    plots.sort(key=lambda plot: plot.name != main)
    pictured = [case for case in cases if case["pictures"]]
    shown = across_backends(pictured, _MOST_SHEETS)
    return Gallery(plots, [sheet(case) for case in shown], choice_notes(len(shown), len(pictured)))
