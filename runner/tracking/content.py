"""The metrics of a case's run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner.analysis.ranking import rank
from runner.analysis.stored_figures import (
    FIGURES,
    RELATIVE_TIME,
    TOTAL_TIME,
    StoredFigure,
    declared_metrics,
    figures_of,
)
from runner.study import axes
from runner.study.curves import steps_of
from runner.study.schema import Record, Results, measured, total_of
from runner.support import units
from runner.tracking.client import Point, finite_or_nan
from runner.tracking.keys import clean_key, distinct_keys
from runner.tracking.leaderboard import Contender, Leaderboard, Objective

SLOWDOWN = "time_over_fastest"
PLACE = "ranking/place"
RANKING_TAG = "ranking"
TRIAL_TAG = "trial"
_MEAN = "ranking/mean "
_FACTORS = {"s": 1000, "B": 1 / units.MIB}  # to milliseconds and MiB
_OUR_GROUPS = ("time_ms/", "one_off_ms/", "memory_mib/", "interval_ms/", "samples_ms/")


class CaseStanding(NamedTuple):
    """The values that depend on other cases: the ratio to the baseline, and the standing among rivals."""

    points: list[Point]
    tags: dict[str, str]


def _value_points(figure: StoredFigure, case: Record) -> list[Point]:
    value = figure.value_in(case)
    return [] if value is None else [Point(figure.mlflow_name, _FACTORS.get(figure.unit, 1) * value)]


def _points_with_interval(figure: StoredFigure, case: Record) -> list[Point]:
    points = _value_points(figure, case)
    if figure.interval and (bounds := figure.interval_in(case)):
        for name, bound in zip(figure.interval.mlflow_names, bounds, strict=True):
            points.append(Point(name, _FACTORS.get(figure.unit, 1) * bound))
    return points


def study_run_points(case: Record) -> list[Point]:
    """The case's figures that the study's own run has too."""
    return [point for figure in figures_of([case]) if figure.on_study_run for point in _value_points(figure, case)]


def _measured_points(case: Record) -> Iterator[Point]:
    for figure in figures_of([case]):
        yield from _points_with_interval(figure, case)
    for name, timing in (case["phases"] | {"total": total_of(case)}).items():
        for step, seconds in enumerate(timing["samples_s"]):
            yield Point(f"samples_ms/{name}", 1000 * seconds, step)


def _declared_names() -> set[str]:
    names = {SLOWDOWN}
    for figure in FIGURES:
        names.add(figure.mlflow_name)
        names.update(figure.interval.mlflow_names if figure.interval else ())
    return names


def is_reserved(name: str) -> bool:
    """Whether a curve of this name may turn out to clash with one of ours."""
    key = clean_key(name)
    return key in _declared_names() or key.startswith(_OUR_GROUPS) or is_ranking_key(key)


def _workload_values(case: Record, name: str) -> list[tuple[float, int]]:
    """The values and steps of a workload's curve or metric.

    MLflow takes the value at the highest step for the metric. Where that would be wrong, the metric follows the curve.
    """
    values = map(finite_or_nan, case.get("curves", {}).get(name, []))
    points = list(zip(values, steps_of(case, name), strict=True))
    if name in case["metrics"]:
        final = finite_or_nan(case["metrics"][name])
        last_step = max((step for _, step in points), default=-1)
        if {value for value, step in points if step == last_step} != {final}:
            points.append((final, last_step + 1))
    return points


def _workload_keys(case: Record, our_points: list[Point]) -> dict[str, str]:
    """A workload's metric that has the name of one of ours becomes `metrics.NAME`, as in results.csv."""
    ours = _declared_names().union(map(clean_key, {point.key for point in our_points}))
    declared = declared_metrics()
    keys = {name: name for name in [*case["metrics"], *case.get("curves", {})] if name not in declared}
    for name in keys:
        if clean_key(name) in ours or is_ranking_key(name) or (name in case.get("logged", {}) and is_reserved(name)):
            while keys[name] in keys:
                keys[name] = f"metrics.{keys[name]}"
    return keys


def case_points(case: Record) -> Iterator[Point]:
    points = list(_measured_points(case)) if case["status"] == "ok" else []
    yield from points
    for name, key in _workload_keys(case, points).items():
        yield from (Point(key, value, step) for value, step in _workload_values(case, name))


def objective_key(objective: Objective, cases: Sequence[Record]) -> str:
    """MLflow's name for a case's own value of the objective, as one of these cases has it."""
    if objective.is_time:
        return TOTAL_TIME.mlflow_name
    name = objective.metric
    case = next((case for case in measured(list(cases)) if name in case["metrics"]), None)
    keys = _workload_keys(case, list(_measured_points(case))) if case else {}
    return distinct_keys(keys.values())[keys[name]] if name in keys else clean_key(name)


def mean_key(objective: Objective) -> str:
    """The name of the objective's mean over the cases of a setting or a trial."""
    return _MEAN + ("time_ms" if objective.is_time else objective.metric.replace("/", " "))


def is_ranking_key(key: str) -> bool:
    return key == PLACE or key.startswith(_MEAN)


def _add_place(standing: CaseStanding, contender: Contender) -> None:
    factor = _FACTORS["s"] if contender.objective.is_time else 1
    standing.points.append(Point(mean_key(contender.objective), factor * contender.score["mean"]))
    standing.points.append(Point(PLACE, contender.place))
    if contender.standing:
        standing.tags[RANKING_TAG] = contender.standing
    if contender.trial:
        standing.tags[TRIAL_TAG] = str(contender.trial)


def standings(results: Results, board: Leaderboard | None) -> dict[str, CaseStanding]:
    """By id, for the timed cases."""
    cases = measured(results["cases"])
    names = {case["id"]: case["name"] for case in cases}
    found = {}
    for case in cases:
        tags = {"baseline": names[case["relative"]["to"]], "paired": axes.text(case["relative"]["paired"])}
        found[case["id"]] = CaseStanding(_points_with_interval(RELATIVE_TIME, case), tags)
    with_rivals = [entry for entries in rank(cases) if len(entries) > 1 for entry in entries]
    for entry in with_rivals:
        standing = found[entry.record["id"]]
        standing.points.append(Point(SLOWDOWN, entry.to_best.value))
        standing.tags["standing"] = entry.standing
    if board:
        for case_id, contender in board.by_case().items():
            _add_place(found[case_id], contender)
    return found
