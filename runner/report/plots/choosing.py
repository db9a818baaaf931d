"""Choosing the cases of a plot that has no room for all, and naming them."""

from collections.abc import Sequence

from runner.report.plots.model import spread
from runner.study import axes
from runner.study.schema import Record


def case_label(case: Record, keys: Sequence[str], otherwise: str = "") -> str:
    """Only what varies, since a plot's title has the rest. If nothing does, it is `otherwise` or the case's name."""
    return axes.label(case["params"], keys) or otherwise or case["name"]


def even_choice(cases: list[Record], most: int) -> list[int]:
    """The indices of at most so many cases: an equal share for each study, workload and backend, evenly spread."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for index, case in enumerate(cases):
        groups.setdefault(axes.point(case["params"], ("study", "workload", "backend")), []).append(index)
    chosen: list[int] = []
    smallest_first = sorted(spread(list(groups.values()), most), key=len)  # what these leave goes to the larger ones
    for done, group in enumerate(smallest_first):
        share = (most - len(chosen)) // (len(smallest_first) - done)
        chosen += spread(group, share)
    return sorted(chosen)


def choice_notes(shown: int, count: int) -> list[str]:
    return [f"{shown} of {count:,} cases, chosen evenly across the sweep and its backends."] if shown < count else []
