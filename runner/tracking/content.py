"""The metrics of a case's run."""

from collections.abc import Iterator
from typing import NamedTuple

from runner.analysis.ranking import rank
from runner.study import axes
from runner.study.curves import steps_of
from runner.study.schema import Record, Results, Timing, measured, total_of
from runner.support import units
from runner.tracking.client import Point, finite_or_nan
from runner.tracking.keys import clean_key

SLOWDOWN = "time_over_fastest"
RELATIVE = ("relative/ratio", "relative/low", "relative/high")
_OUR_GROUPS = ("time_ms/", "one_off_ms/", "memory_mib/", "interval_ms/", "samples_ms/")


class Place(NamedTuple):
    """What rests on other cases: the ratio to the baseline, and the standing among rivals."""

    points: list[Point]
    tags: dict[str, str]


def _timings(case: Record) -> dict[str, Timing]:
    return {"total": total_of(case)} | {name: t for name, t in case["phases"].items() if name != "total"}


def headline_points(case: Record) -> Iterator[tuple[str, float]]:
    for name, timing in _timings(case).items():
        yield f"time_ms/{name}", 1000 * timing["median_s"]
    yield "one_off_ms/setup", 1000 * (case["setup_s"] or 0)
    yield "memory_mib/peak", (case["memory"]["peak_bytes"] or 0) / units.MIB


def _measured_points(case: Record) -> Iterator[Point]:
    yield from (Point(*pair) for pair in headline_points(case))
    yield Point("one_off_ms/first_call", 1000 * (case["first_call_s"] or 0))
    for key, value in case["memory"].items():
        if key.endswith("_bytes") and key != "peak_bytes" and isinstance(value, int):
            yield Point(f"memory_mib/{key.removesuffix('_bytes')}", value / units.MIB)
    for name, timing in _timings(case).items():
        for side, bound in zip(("low", "high"), timing["interval_s"] or (), strict=False):
            yield Point(f"interval_ms/{name}_{side}", 1000 * bound)
        yield from (Point(f"samples_ms/{name}", 1000 * s, step) for step, s in enumerate(timing["samples_s"]))


def is_reserved(name: str) -> bool:
    """Whether a curve of this name may turn out to clash with one of ours."""
    return clean_key(name) in (SLOWDOWN, *RELATIVE) or clean_key(name).startswith(_OUR_GROUPS)


def _own_points(case: Record, name: str) -> list[tuple[float, int]]:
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


def case_points(case: Record) -> Iterator[Point]:
    """A workload's metric that has the name of one of ours becomes `metrics.NAME`, as in results.csv."""
    points = list(_measured_points(case)) if case["status"] == "ok" else []
    yield from points
    ours = {SLOWDOWN, *RELATIVE, *map(clean_key, {point.key for point in points})}
    names = dict.fromkeys([*case["metrics"], *case.get("curves", {})])
    for name in names:
        key = name
        if clean_key(name) in ours or (name in case.get("logged", {}) and is_reserved(name)):
            while key in names:
                key = f"metrics.{key}"
        yield from (Point(key, value, step) for value, step in _own_points(case, name))


def places(results: Results) -> dict[str, Place]:
    """By id, for the timed cases."""
    cases, found = measured(results["cases"]), {}
    names = {case["id"]: case["name"] for case in cases}
    for case in cases:
        relative = case["relative"]
        bounds = zip(RELATIVE[1:], relative["interval"] or (), strict=False)
        points = [Point(RELATIVE[0], relative["ratio"]), *(Point(*bound) for bound in bounds)]
        found[case["id"]] = Place(points, {"baseline": names[relative["to"]], "paired": axes.text(relative["paired"])})
    for entries in rank(cases):
        for entry in entries if len(entries) > 1 else ():
            place = found[entry.record["id"]]
            place.points.append(Point(SLOWDOWN, entry.to_best.value))
            place.tags["standing"] = entry.standing
    return found
