"""The metrics of a study's own run: curves along the sweep's axis, or a figure for each case.

MLflow draws a curve over whole numbers, its steps. Where those are not the axis's own values, a note says what
they are; and where they cannot keep its proportions, each case also gets a figure under its own name.
"""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from runner.analysis.quality import headline_contests, headline_of
from runner.analysis.replicates import Setting, across_settings, settings_of
from runner.study import axes
from runner.study.schema import Params, Record, Results, measured
from runner.tracking.choice import best_cases
from runner.tracking.client import Point
from runner.tracking.content import RELATIVE, headline_points

_MOST_FIGURES, _MOST_NAMED = 50, 8
_LARGEST_STEP = 2**53  # that a browser holds exactly


class Scale(NamedTuple):
    steps: dict[str, int]  # by the text of the axis's value
    words: str = ""  # where a step is not the value itself


class Curves(NamedTuple):
    points: list[Point]
    notes: list[str]  # how to read them, and what was left out


def _numeric_scale(texts: list[str]) -> Scale | None:
    """value = step · unit, for the largest power of ten, up to 1, that makes every step whole."""
    numbers = [Decimal(text).normalize() for text in texts]
    if not all(number.is_finite() for number in numbers):
        return None
    decimals = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
    steps = [int(number.scaleb(decimals)) for number in numbers]
    if max(map(abs, steps)) > _LARGEST_STEP:
        return None
    return Scale(dict(zip(texts, steps, strict=True)), f"in steps of {10.0**-decimals:g}" if decimals else "")


def _by_place(texts: list[str]) -> Scale:
    named = ", ".join(f"{place} is {text}" for place, text in enumerate(texts[:_MOST_NAMED]))
    return Scale(
        {text: place for place, text in enumerate(texts)},
        f"in order: {named}" + (", and so on" if len(texts) > _MOST_NAMED else ""),
    )


def scale_of(axis: str, values: list[object]) -> Scale | None:
    """Numbers keep their proportions, a shape stands for its width, and revisions for their order."""
    texts = list(dict.fromkeys(map(axes.text, values)))
    if axis == "revision":
        return _by_place(texts)
    if all(map(axes.is_number, values)):
        return _numeric_scale(texts)
    widths = {text: int(match[1]) for text in texts if (match := re.fullmatch(r"(?:\d+x)*(\d{1,15})", text))}
    return Scale(widths) if len(set(widths.values())) == len(texts) else None


def _points(lines: dict[str, list[Record]], along: str, steps: dict[str, int]) -> Iterator[Point]:
    plain = {label: label.replace("=", " ").replace("/", " ") for label in lines}
    uses = Counter(plain.values())
    for label, line in lines.items():
        shown = plain[label] if uses[plain[label]] == 1 else label
        for case in line:
            for key, value in [*headline_points(case), (RELATIVE[0], case["relative"]["ratio"])]:
                yield Point(" ".join(filter(None, [key, along, shown])), value, steps.get(case["id"], 0))


def _means(setting: Setting, suffix: str, step: int) -> Iterator[Point]:
    for name in headline_of(setting.records):
        if mean := setting.mean(name):
            yield Point(f"{name} {suffix}".strip(), mean["mean"], step)
            for side, bound in zip(("low", "high"), mean["interval"] or (), strict=False):
                yield Point(f"interval/{name}_{side} {suffix}".strip(), bound, step)


def _words(params: Params, keys: list[str]) -> str:
    return axes.label(params, keys).replace("=", " ").replace("/", " ")


def _headline_figures(results: Results, planned: list[Params]) -> Iterator[Point]:
    """The best mean of each headline metric, and each setting's means: along the axis, or under its own name."""
    contests, settings = headline_contests(results), settings_of(results)
    yield from (Point(f"best/{own.metric}", own.placings[0].mean["mean"]) for own in contests)
    pooled = across_settings(results, settings)
    x, keys = pooled["x_axis"] or "", pooled["axes"]
    values = [params[x] for params in planned if x in params]
    if len(values) == len(planned) and "search" not in results and (scale := scale_of(x, values)):
        others = axes.across(pooled["cases"], keys, x)
        for setting in settings:
            suffix = f"by {axes.short(x)} {_words(setting.params, others)}"
            yield from _means(setting, suffix, scale.steps[axes.text(setting.params[x])])
        return
    if contests and settings[_MOST_FIGURES:]:
        settings = [placing.setting for placing in contests[0].placings]
    for setting in settings[:_MOST_FIGURES]:
        yield from _means(setting, _words(setting.params, keys), 0)


def study_curves(results: Results, planned: list[Params]) -> Curves:
    """The scale rests on all the `planned` cases, so that it holds when `resume` adds points."""
    x, cases = results["x_axis"] or "", measured(results["cases"])
    on_axis = [case for case in cases if x in case["params"]]
    points, notes, apart = list[Point](), list[str](), {case["id"]: case for case in cases}
    if on_axis:
        values = [params[x] for params in planned if x in params]
        faithful = scale_of(x, values)
        scale = faithful or _by_place(list(dict.fromkeys(map(axes.text, values))))
        steps = {case["id"]: scale.steps[axes.text(case["params"][x])] for case in on_axis}
        points += _points(axes.series(on_axis, results["axes"], x), f"by {axes.short(x)}", steps)
        if scale.words:
            notes.append(f"This run's curves go by {axes.short(x)} {scale.words}.")
        if faithful:
            apart = {key: case for key, case in apart.items() if key not in steps}
    points += _headline_figures(results, planned) if headline_of(cases) else ()
    chosen = best_cases(list(apart.values()), _MOST_FIGURES)
    points += _points({apart[key]["name"]: [apart[key]] for key in chosen.ids}, "", {})
    if chosen.cut:
        notes.append(f"This run's metrics have {chosen.cut}. Each case's run has its own.")
    return Curves(points, notes)
