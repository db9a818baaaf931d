"""Finding each case's partner in another study."""

from collections.abc import Callable
from typing import NamedTuple

from runner.study import axes
from runner.study.schema import Params, Record


class Matching(NamedTuple):
    pairs: list[tuple[Record, Record]]
    only_before: list[Record]
    only_after: list[Record]


def _workload_fields(cases: list[Record]) -> set[tuple[object, str]]:
    return {
        (case["params"]["workload"], key) for case in cases for key in case["params"] if key.startswith("workload.")
    }


def _all_params(case: Record) -> Params:
    """A file counts by its content, and not by its name."""
    return case["params"] | case["inputs"]


def _all_but_threads(case: Record) -> Params:
    return _all_params(case) | {"backend.threads": None}


def match(before: list[Record], after: list[Record]) -> Matching:
    """Pair cases with equal parameters, then those that differ in threads, then those that solve one problem.

    Each step pairs two cases only if neither has another candidate.
    """
    on_one_side = _workload_fields(before) ^ _workload_fields(after)  # such as a field added between the studies

    def grouped(cases: list[Record], identity: Callable[[Record], Params]) -> dict[str, list[Record]]:
        groups: dict[str, list[Record]] = {}
        for case in cases:
            params = identity(case)
            shared = {key: value for key, value in params.items() if (params["workload"], key) not in on_one_side}
            groups.setdefault(axes.text(shared), []).append(case)
        return groups

    pairs = []
    for identity in (_all_params, _all_but_threads, axes.problem_of):
        candidates = grouped(after, identity)
        for key, group in grouped(before, identity).items():
            partners = candidates.get(key, [])
            if len(group) == len(partners) == 1:
                pairs.append((group[0], partners[0]))
        taken = {id(case) for pair in pairs for case in pair}
        before = [case for case in before if id(case) not in taken]
        after = [case for case in after if id(case) not in taken]
    return Matching(pairs, before, after)


def changed_params(a: Record, b: Record) -> list[str]:
    """How two partners differ, in words."""
    old = _all_params(a)
    new = _all_params(b)
    keys = [key for key in old if key in new and old[key] != new[key]]
    changes = [f"{key}: {axes.text(old[key])} → {axes.text(new[key])}" for key in keys]
    for side, own, other in (("A", old, new), ("B", new, old)):
        alone = [key for key in own if key not in other and key.startswith("workload.")]
        changes += [f"{key}={axes.text(own[key])} is a field in {side} only" for key in alone]
    return changes
