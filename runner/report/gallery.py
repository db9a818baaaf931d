"""Which plots and pictures a study gets, and which of them shows its answer."""

import math
from statistics import median
from typing import NamedTuple

from runner.analysis.quality import Contest, headline_contests, is_about_quality
from runner.analysis.replicates import TIME
from runner.analysis.revisions import histories
from runner.analysis.trials import ranked
from runner.report.charts import study_charts
from runner.report.curves import curve_charts
from runner.report.details import across_backends, choice_notes, detail_charts
from runner.report.history import history_chart
from runner.report.overlay import Overlay
from runner.report.pictures import Sheet, sheet
from runner.report.plots import Plot
from runner.report.quality_charts import quality_against_time
from runner.report.search_charts import search_charts
from runner.study.schema import Drawing, Record, Results, Search, measured, total_of

_MOST_SHEETS = 12
_WIDE = 1.1  # an interval is wide if its ends differ by more than this factor


class Gallery(NamedTuple):
    plots: list[Plot]  # the first is the main one
    sheets: list[Sheet]
    sheet_notes: list[str]
    drawings: list[tuple[Record, Drawing]]  # equal ones once, with the first case that has them
    leads_with_pictures: bool = False


def _width(intervals: list[list[float] | None]) -> float:
    return median(interval[1] / interval[0] if interval and interval[0] else math.inf for interval in intervals)


def _main_names(cases: list[Record], leading: list[Contest]) -> list[str]:
    """From the best on. Ratios lead where they are sharp and the times are not."""
    names = [cases[0]["presentation"].get("pivot", ""), "total_time"]
    others = [case for case in cases if "relative" in case and case["relative"]["to"] != case["id"]]
    if others:
        ratios = _width([case["relative"]["interval"] for case in others])
        if _width([total_of(case)["interval_s"] for case in others]) > max(_WIDE, ratios):
            names.insert(0, "relative_time")
    if leading:
        metric = leading[0].metric
        names[:0] = [metric] if leading[0].placings[1:] else [f"{metric}_curve", metric]
    return ["comparison", "search", "history", *names]


def _having_pictures(cases: list[Record]) -> list[Record]:
    return [case for case in cases if any(picture["kind"] != "drawing" for picture in case["pictures"])]


def _pictured(cases: list[Record], leading: list[Contest]) -> tuple[list[Record], list[str]]:
    """The cases whose pictures are shown, and a note if that is not all. By quality, each setting comes in turn."""
    having = _having_pictures(cases)
    if not leading:
        shown = across_backends(having, _MOST_SHEETS)
        return shown, choice_notes(len(shown), len(having))
    places = {
        record["id"]: (turn, place)
        for place, placing in enumerate(leading[0].placings)
        for turn, record in enumerate(measured(placing.setting.records))
    }
    shown = sorted(having, key=lambda case: places.get(case["id"], (len(cases), 0)))[:_MOST_SHEETS]
    shown.sort(key=lambda case: places.get(case["id"], (0, len(cases)))[1])
    cut = f"{len(shown)} of {len(having):,} cases, from the best settings by {leading[0].metric}."
    return shown, [cut] if len(shown) < len(having) else []


def _of_best_trials(cases: list[Record], search: Search) -> tuple[list[Record], list[str]]:
    having = {case["id"]: case for case in _having_pictures(cases)}
    ids = dict.fromkeys(key for trial, _ in ranked(search) for key in trial["cases"] if key in having)
    shown = [having[key] for key in ids][:_MOST_SHEETS]
    return shown, [f"{len(shown)} of {len(having):,} cases, from the best trials."] * (len(shown) < len(having))


def _drawings(cases: list[Record]) -> list[tuple[Record, Drawing]]:
    distinct: dict[str, tuple[Record, Drawing]] = {}
    for case in cases:
        for picture in case["pictures"]:
            if picture["kind"] == "drawing":
                distinct.setdefault(picture["svg"], (case, picture))
    return list(distinct.values())


def gallery(results: Results, overlay: Overlay | None = None) -> Gallery:
    plots: list[Plot] = []
    if not (cases := measured(results["cases"])):
        return Gallery(curve_charts(results), [], [], [])
    if overlay:
        for number, comparison in enumerate(overlay.comparisons, 1):
            plots += filter(None, [comparison.plot("comparison" if number == 1 else f"comparison_{number}")])
    elif "search" in results:
        plots += search_charts(results["search"])
    elif found := histories(results):
        plots.append(history_chart(found))
    contests = headline_contests(results)
    leading = contests if is_about_quality(contests) else []
    telling = leading or [own for own in contests if not own.is_close]
    trade_offs = [quality_against_time(own) for own in telling if own.placings[1:] and own.metric != TIME]
    of_quality = [*trade_offs, *curve_charts(results)]
    plots += [*of_quality, *study_charts(results)] if leading else [*study_charts(results), *of_quality]
    plots += detail_charts(results)
    names = [plot.name for plot in plots]
    main = next((name for name in _main_names(cases, leading) if name in names), None)
    plots.sort(key=lambda plot: plot.name != main)
    search = None if overlay else results.get("search")
    shown, notes = _of_best_trials(cases, search) if search else _pictured(cases, leading)
    drawings = _drawings(cases)
    if drawings[_MOST_SHEETS:]:
        notes.append(f"The first {_MOST_SHEETS} of {len(drawings):,} drawings; results.json has all.")
    return Gallery(plots, [sheet(case) for case in shown], notes, drawings[:_MOST_SHEETS], bool(leading))
