"""Which plots and pictures a study gets, and which of them shows its answer."""

import math
from statistics import median
from typing import NamedTuple

from runner.analysis.quality import MetricRanking, headline_of, headline_rankings, is_about_quality
from runner.analysis.replicates import TIME, replicates
from runner.analysis.revisions import histories
from runner.analysis.stored_figures import RELATIVE_TIME, TOTAL_TIME, StoredFigure
from runner.analysis.trials import ranked
from runner.report.overlay import Overlay
from runner.report.plots.charts import study_charts
from runner.report.plots.choosing import choice_notes, even_choice
from runner.report.plots.comparison import comparison_plot
from runner.report.plots.curves import curve_charts
from runner.report.plots.details import detail_charts
from runner.report.plots.history import history_chart
from runner.report.plots.model import LinePlot, Plot
from runner.report.plots.pictures import PictureSheet, picture_sheet
from runner.report.plots.quality import quality_against_time
from runner.report.plots.search import search_charts
from runner.study.schema import Record, Results, Search, StoredDrawing, measured

_MOST_SHEETS = 12
_WIDE = 1.1  # an interval is wide if its ends differ by more than this factor


class Gallery(NamedTuple):
    plots: list[Plot]  # the first is the main one
    sheets: list[PictureSheet]
    sheet_notes: list[str]
    drawings: list[tuple[Record, StoredDrawing]]  # equal ones once, with the first case that has them
    leads_with_pictures: bool = False
    main_curve: Plot | None = None  # one of the plots, which shows what the workload does and so stands near the top


def _typical_width(figure: StoredFigure, cases: list[Record]) -> float:
    """The median factor between the ends of the figure's intervals."""
    intervals = map(figure.interval_in, cases)
    return median(interval[1] / interval[0] if interval and interval[0] else math.inf for interval in intervals)


def _ratios_are_sharper(cases: list[Record]) -> bool:
    others = [case for case in cases if "relative" in case and case["relative"]["to"] != case["id"]]
    return bool(others) and _typical_width(TOTAL_TIME, others) > max(_WIDE, _typical_width(RELATIVE_TIME, others))


def _curve_names(cases: list[Record]) -> list[str]:
    """Names of the curves' plots, the most telling first."""
    names = [*headline_of(cases), *(name for case in cases for name in case.get("curves", {}))]
    return [f"{name}_curve" for name in names]


def _main_curve(plots: list[Plot], cases: list[Record]) -> Plot | None:
    """None if it is the main plot already, or so large that it would push the tables far down."""
    by_name = {plot.name: plot for plot in plots}
    curve = next((by_name[name] for name in _curve_names(cases) if name in by_name), None)
    return curve if isinstance(curve, LinePlot) and len(curve.panels) == 1 and curve is not plots[0] else None


def _candidates_for_main_plot(cases: list[Record], deciding: MetricRanking | None) -> list[str]:
    """Names of plots, of which the first that exists shows the answer."""
    names = ["comparison", "search", "history"]
    if len(replicates(cases)) == 1:  # a single setting has nothing to be compared with
        names += _curve_names(cases)
    if deciding:
        names.append(deciding.metric)
    if _ratios_are_sharper(cases):
        names.append(RELATIVE_TIME.plot)
    return [*names, cases[0]["presentation"].get("pivot", ""), TOTAL_TIME.plot]


def _plots_of_its_kind(results: Results, overlay: Overlay | None) -> list[Plot]:
    """The plots that only an overlay, a search or a history has."""
    if overlay:
        plots = (
            comparison_plot(comparison, "comparison" if number == 1 else f"comparison_{number}")
            for number, comparison in enumerate(overlay.comparisons, 1)
        )
        return [plot for plot in plots if plot]
    if "search" in results:
        return list(search_charts(results["search"]))
    found = histories(results)
    return [history_chart(found)] if found else []


def _plots(
    results: Results, overlay: Overlay | None, rankings: list[MetricRanking], deciding: MetricRanking | None
) -> list[Plot]:
    of_quality = [
        quality_against_time(ranking)
        for ranking in rankings
        if ranking.has_rivals and ranking.metric != TIME and (deciding or not ranking.is_close)
    ]
    of_quality += curve_charts(results)
    across_cases = study_charts(results)
    plots = _plots_of_its_kind(results, overlay)
    plots += of_quality + across_cases if deciding else across_cases + of_quality
    plots += detail_charts(results)

    names = {plot.name for plot in plots}
    candidates = _candidates_for_main_plot(measured(results["cases"]), deciding)
    main = next((name for name in candidates if name in names), None)
    return sorted(plots, key=lambda plot: plot.name != main)


def _of_best_settings(cases: list[Record], ranking: MetricRanking) -> list[Record]:
    """Each setting's first seed is chosen before any second one. They are shown from the best setting on."""
    places: dict[str, int] = {}
    seed_indices: dict[str, int] = {}
    for place, entry in enumerate(ranking.entries):
        for index, record in enumerate(measured(entry.setting.records)):
            places[record["id"]] = place
            seed_indices[record["id"]] = index

    def place_of(case: Record) -> float:
        return places.get(case["id"], math.inf)

    by_urgency = sorted(cases, key=lambda case: (seed_indices.get(case["id"], math.inf), place_of(case)))
    return sorted(by_urgency[:_MOST_SHEETS], key=place_of)


def _of_best_trials(cases: list[Record], search: Search) -> list[Record]:
    by_id = {case["id"]: case for case in cases}
    ids = dict.fromkeys(case_id for trial, _ in ranked(search) for case_id in trial["cases"])
    return [by_id[case_id] for case_id in ids if case_id in by_id][:_MOST_SHEETS]


def _pictured_cases(
    cases: list[Record], search: Search | None, deciding: MetricRanking | None
) -> tuple[list[Record], list[str]]:
    """The cases whose pictures are shown, and a note if that is not all."""
    having = [case for case in cases if any(picture["kind"] != "drawing" for picture in case["pictures"])]
    if search:
        shown = _of_best_trials(having, search)
        source = "the best trials"
    elif deciding:
        shown = _of_best_settings(having, deciding)
        source = f"the best settings by {deciding.metric}"
    else:
        shown = [having[index] for index in even_choice(having, _MOST_SHEETS)]
        return shown, choice_notes(len(shown), len(having))
    return shown, [f"{len(shown)} of {len(having):,} cases, from {source}."] if len(shown) < len(having) else []


def _drawings(cases: list[Record]) -> list[tuple[Record, StoredDrawing]]:
    distinct: dict[str, tuple[Record, StoredDrawing]] = {}
    for case in cases:
        for picture in case["pictures"]:
            if picture["kind"] == "drawing":
                distinct.setdefault(picture["svg"], (case, picture))
    return list(distinct.values())


def gallery(results: Results, overlay: Overlay | None = None) -> Gallery:
    cases = measured(results["cases"])
    if not cases:
        return Gallery(curve_charts(results), [], [], [])
    rankings = headline_rankings(results)
    deciding = rankings[0] if is_about_quality(rankings) else None  # the ranking that answers a study of quality
    search = None if overlay else results.get("search")
    pictured, notes = _pictured_cases(cases, search, deciding)
    drawings = _drawings(cases)
    if len(drawings) > _MOST_SHEETS:
        notes.append(f"The first {_MOST_SHEETS} of {len(drawings):,} drawings; results.json has all.")
    plots = _plots(results, overlay, rankings, deciding)
    return Gallery(
        plots=plots,
        sheets=[picture_sheet(case, beside=pictured) for case in pictured],
        sheet_notes=notes,
        drawings=drawings[:_MOST_SHEETS],
        leads_with_pictures=deciding is not None or len(replicates(cases)) == 1,
        main_curve=None if search else _main_curve(plots, cases),
    )
