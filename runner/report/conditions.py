"""What was run: the values that all of a study's cases share, and those that vary."""

from collections.abc import Iterator
from typing import NamedTuple

from runner.analysis.same_work import resolved_params
from runner.report.wording import shorten, some_of
from runner.study import axes
from runner.study.schema import Params, Record, Results, measured
from runner.study.settings import is_once
from runner.support import units

_MOST_VALUES = 6  # of a varied key
_UNSET: tuple[object, ...] = (None, "auto", "", [])


class Condition(NamedTuple):
    term: str
    items: list[str]


def _real_params(case: Record) -> Params:
    """A field that was left to the workload has the value that the workload gave it."""
    resolved = resolved_params(case)
    return {key: resolved[key] if value in _UNSET else value for key, value in case["params"].items()}


def _shared(cases: list[Record], group: str) -> list[str]:
    """Such as `batch=32`, for each field of the workload or the backend that is set and equal in all cases."""
    rows = list(map(_real_params, cases))
    keys = [key for key in rows[0] if key.startswith(f"{group}.") and rows[0][key] not in _UNSET]
    keys.sort(key=lambda key: key not in cases[0]["inputs"])  # files first
    return [shorten(axes.label(rows[0], [key])) for key in keys if axes.distinct(rows, [key]) == 1]


def _choices(cases: list[Record], group: str) -> Iterator[Condition]:
    by_name: dict[str, list[Record]] = {}
    for case in cases:
        by_name.setdefault(axes.text(case["params"][group]), []).append(case)
    for name, own in by_name.items():
        yield Condition(group.title(), [shorten(name), *_shared(own, group)])


def _sizes(cases: list[Record]) -> list[str]:
    """Such as `56 states`, or `56 to 330 states`."""
    sizes: dict[str, list[float]] = {}
    for case in cases:
        metric = case["presentation"].get("size_metric", "")
        if (size := case["metrics"].get(metric)) is not None:
            sizes.setdefault(metric, []).append(size)
    texts = []
    for metric, own in sizes.items():
        ends = dict.fromkeys(map(units.number, (min(own), max(own))))
        texts.append(f"{' to '.join(ends)} {metric}")
    return texts


def _varied(results: Results) -> list[str]:
    texts = []
    for key in results["axes"]:
        if key in ("study", "workload", "backend"):
            continue
        text = axes.revision_name if key == "revision" else axes.text
        values = list(dict.fromkeys(text(case["params"][key]) for case in results["cases"] if key in case["params"]))
        if values:
            texts.append(f"{axes.short(key)} ({some_of(values, _MOST_VALUES)})")
    return texts


def _timing(cases: list[Record]) -> list[str]:
    texts = []
    for case in cases:
        count = len(case.get("processes", []))
        calls = "one call" if is_once(case["measure"]) else "repeated calls"
        texts.append(f"{calls} in {'one process' if count == 1 else f'each of {count} processes'}")
    return list(dict.fromkeys(texts))


def conditions(results: Results) -> list[Condition]:
    cases = results["cases"]
    found = [
        *_choices(cases, "workload"),
        Condition("Size", _sizes(measured(cases))),
        *_choices(cases, "backend"),
        Condition("Varied", _varied(results)),
        Condition("Timed", _timing(measured(cases))),
    ]
    return [condition for condition in found if condition.items]
