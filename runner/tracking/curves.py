"""The metrics of a study's own run: curves along the sweep's axis, or a figure for each case.

MLflow draws a curve over whole numbers, its steps. Where those are not the axis's own values, a note says what
they are; and where they cannot keep its proportions, each case also gets a figure under its own name.
"""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from runner.analysis.quality import MetricRanking, headline_of, headline_rankings
from runner.analysis.replicates import Setting, axis_beside_seed, settings_of
from runner.study import axes
from runner.study.schema import Params, Record, Results, measured
from runner.tracking.choice import best_cases
from runner.tracking.client import Point, finite_or_nan
from runner.tracking.content import study_run_points

_MOST_FIGURES = 50
_MOST_NAMED = 8
_LARGEST_STEP = 2**53  # that a browser holds exactly


class StepScale(NamedTuple):
    steps: dict[str, int]  # by the text of the axis's value
    words: str = ""  # what a step means, where it is not the value itself


class StudyCurves(NamedTuple):
    points: list[Point]
    left_out: list[Point]  # those of cases and settings for which there is no room
    endings: list[str]  # of the names of curves along an axis, such as ` by heads`
    notes: list[str]  # how to read them, and what was left out

    def goes_along_an_axis(self, key: str) -> bool:
        """Such a curve gets a longer name once it has to be told from a second one, which `resume` may add."""
        return any(f"{ending} " in f"{key} " for ending in self.endings)


def _numeric_scale(texts: list[str]) -> StepScale | None:
    """`value = step · unit`, where the unit is the largest power of ten, up to 1, that makes every step whole."""
    numbers = [Decimal(text).normalize() for text in texts]
    if not all(number.is_finite() for number in numbers):
        return None
    decimals = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
    steps = [int(number.scaleb(decimals)) for number in numbers]
    if max(map(abs, steps)) > _LARGEST_STEP:
        return None
    return StepScale(dict(zip(texts, steps, strict=True)), f"in units of {10.0**-decimals:g}" if decimals else "")


def _by_place(texts: list[str]) -> StepScale:
    named = ", ".join(f"{place} is {text}" for place, text in enumerate(texts[:_MOST_NAMED]))
    more = ", and so on" if len(texts) > _MOST_NAMED else ""
    return StepScale({text: place for place, text in enumerate(texts)}, f"where {named}{more}")


def scale_of(axis: str, values: list[object]) -> StepScale | None:
    """Numbers keep their proportions, a shape stands for its width, and revisions for their order."""
    texts = list(dict.fromkeys(map(axes.text, values)))
    if axis == "revision":
        return _by_place(texts)
    if all(map(axes.is_number, values)):
        return _numeric_scale(texts)
    widths = {text: int(match[1]) for text in texts if (match := re.fullmatch(r"(?:\d+x)*(\d{1,15})", text))}
    return StepScale(widths) if len(set(widths.values())) == len(texts) else None


def _key_words(label: str) -> str:
    """MLflow allows no `=` in a metric's name, and reads `/` as the end of a group."""
    return label.replace("=", " ").replace("/", " ")


def _case_points(lines: dict[str, list[Record]], along: str, steps: dict[str, int]) -> Iterator[Point]:
    """`lines` has the cases by the label of their curve, and `steps` has their steps by id."""
    uses = Counter(map(_key_words, lines))
    for label, line in lines.items():
        shown = _key_words(label) if uses[_key_words(label)] == 1 else label
        for case in line:
            for key, value, _ in study_run_points(case):
                yield Point(" ".join(filter(None, [key, along, shown])), value, steps.get(case["id"], 0))


def _means(setting: Setting, suffix: str, step: int) -> Iterator[Point]:
    for name in headline_of(setting.records):
        if mean := setting.mean(name):
            yield Point(f"{name} {suffix}".strip(), mean["mean"], step)
            for side, bound in zip(("low", "high"), mean["interval"] or (), strict=False):
                yield Point(f"interval/{name}_{side} {suffix}".strip(), bound, step)


def _best_points(results: Results, rankings: list[MetricRanking]) -> list[Point]:
    """The best mean of each headline metric over all workloads. For a search's own metric, it is the best score."""
    best: dict[str, float] = {}
    for ranking in rankings:
        better = min if ranking.direction == "minimize" else max
        mean = ranking.entries[0].mean["mean"]
        best[ranking.metric] = better(mean, best.get(ranking.metric, mean))
    search = results.get("search")
    if search and search["metric"] in best:
        best[search["metric"]] = finite_or_nan(search["best"]["score"] if search["best"] else None)
    return [Point(f"best/{metric}", value) for metric, value in best.items()]


def _add_headline_metrics(curves: StudyCurves, results: Results, planned: list[Params]) -> None:
    """The best mean of each headline metric, and each setting's means: along the axis, or under its own name."""
    rankings = headline_rankings(results)
    curves.points.extend(_best_points(results, rankings))
    settings = settings_of(results)
    keys = [key for key in results["axes"] if key != "seed"]
    x = axis_beside_seed(results, planned) or ""
    scale = scale_of(x, [params[x] for params in planned]) if all(x in params for params in planned) else None
    if scale:
        curves.endings.append(f" by {axes.short(x)}")
        others = axes.across([setting.first for setting in settings], keys, x)
        for setting in settings:
            suffix = f"by {axes.short(x)} {_key_words(axes.label(setting.params, others))}"
            curves.points.extend(_means(setting, suffix, scale.steps[axes.text(setting.params[x])]))
        return
    shown = settings
    if rankings and len(settings) > _MOST_FIGURES:
        shown = [entry.setting for entry in rankings[0].entries]
    shown_ids = {setting.id for setting in shown[:_MOST_FIGURES]}
    for setting in settings:
        points = curves.points if setting.id in shown_ids else curves.left_out
        points.extend(_means(setting, _key_words(axes.label(setting.params, keys)), 0))


def _add_along_axis(curves: StudyCurves, results: Results, planned: list[Params]) -> set[str]:
    """Returns the ids of the cases that need no metric of their own, since their steps keep the axis's proportions."""
    x = results["x_axis"] or ""
    cases = [case for case in measured(results["cases"]) if x in case["params"]]
    if not cases:
        return set()
    values = [params[x] for params in planned if x in params]
    proportional = scale_of(x, values)
    scale = proportional or _by_place(list(dict.fromkeys(map(axes.text, values))))
    steps = {case["id"]: scale.steps[axes.text(case["params"][x])] for case in cases}
    lines = axes.series(cases, results["axes"], x)
    curves.endings.append(f" by {axes.short(x)}")
    curves.points.extend(_case_points(lines, f"by {axes.short(x)}", steps))
    if scale.words:
        curves.notes.append(f"In this run's charts, the axis 'step' stands for {axes.short(x)}, {scale.words}.")
    return set(steps) if proportional else set()


def _add_by_name(curves: StudyCurves, cases: list[Record]) -> None:
    chosen = best_cases(cases, _MOST_FIGURES)
    shown = {case["name"]: [case] for case in cases if case["id"] in chosen.ids}
    left_out = {case["name"]: [case] for case in cases if case["id"] not in chosen.ids}
    curves.points.extend(_case_points(shown, "", {}))
    curves.left_out.extend(_case_points(left_out, "", {}))
    if chosen.cut:
        curves.notes.append(f"This run has the times of {chosen.cut}. The others are in the cases' own runs.")


def study_curves(results: Results, planned: list[Params]) -> StudyCurves:
    """The steps rest on all the `planned` cases, so that they stay the same when `resume` adds points."""
    curves = StudyCurves(points=[], left_out=[], endings=[], notes=[])
    cases = measured(results["cases"])
    placed = _add_along_axis(curves, results, planned)
    if headline_of(cases):
        _add_headline_metrics(curves, results, planned)
    _add_by_name(curves, [case for case in cases if case["id"] not in placed])
    return curves
