"""Cases whose parameters differ as given, but which do the same work once the workload has resolved them."""

from collections.abc import Iterable

from runner.study import axes
from runner.study.schema import Params, Record, Results, measured


def resolved_params(record: Record) -> Params:
    """The case's parameters, with the values that the workload says its fields really took."""
    return record["params"] | axes.flatten(record["presentation"].get("resolved", {}), "workload.")


def work_of(record: Record) -> str:
    """Text that is equal for two cases if they do the same work."""
    return axes.text(resolved_params(record))


def do_the_same_work(one: Record, other: Record) -> bool:
    return "resolved" in one["presentation"] and work_of(one) == work_of(other)


def same_work_groups(records: Iterable[Record]) -> list[list[Record]]:
    """The groups of two or more cases that do the same work."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        if "resolved" in record["presentation"]:
            groups.setdefault(work_of(record), []).append(record)
    return [group for group in groups.values() if len(group) > 1]


def without_repeated_work(results: Results) -> Results:
    """The study with only the first case of each such group, so that none can be named the winner over its twin."""
    groups = same_work_groups(measured(results["cases"]))
    repeats = {record["id"] for group in groups for record in group[1:]}
    return {**results, "cases": [case for case in results["cases"] if case["id"] not in repeats]}
