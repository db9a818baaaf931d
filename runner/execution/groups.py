"""Dividing a study's cases into groups, whose workers are alive at the same time and take turns.

Cases that solve the same problem stay in one group, if they fit. A workload may need several groups. Its baseline is
then timed again in each later group, as a guest, so that all its cases can be compared.
"""

from collections.abc import Iterator, Sequence

from backends import machine
from runner.execution.sets import ON_GPU, TOO_LARGE
from runner.study import axes
from runner.study.schema import Case

MOST_TOGETHER = 10  # more would make a round long, and put off the first finished record
_LIBRARIES = 256 * 2**20  # about what a worker holds besides its case


def shared_room() -> int:
    """The bytes that stopped workers may hold together."""
    return machine.available_memory() // 2


def _need(case: Case) -> int:
    return (case["admitted_bytes"] or 0) + _LIBRARIES


def reason_to_run_apart(case: Case, room: int) -> str | None:
    """Why the case cannot take turns, as far as the plan tells. Half the room must be left for the guest."""
    if case["on_gpu"]:
        return ON_GPU
    if _need(case) > room // 2:
        return TOO_LARGE
    return None


def _packed(cases: list[Case], room: int) -> Iterator[list[Case]]:
    """Pack one family's cases into groups, in their order."""
    baseline = cases[0]

    def fit(members: Sequence[Case]) -> bool:
        with_guest = {case["id"]: case for case in (baseline, *members)}
        need = sum(_need(case) for case in with_guest.values() if not reason_to_run_apart(case, room))
        return len(members) <= MOST_TOGETHER and need <= room

    group: list[Case] = []
    for rivals in axes.group_by_problem(cases):
        pieces = [rivals] if fit(rivals) else [[case] for case in rivals]
        for piece in pieces:
            if group and not fit(group + piece):
                yield group
                group = []
            group += piece
    yield group


def family_of(case: Case) -> str:
    """A family is the cases with one workload and one measure. Cases take turns only within their family."""
    return axes.text([case["params"]["workload"], case["measure"]])


def groups_of(cases: Sequence[Case], room: int) -> Iterator[list[Case]]:
    families: dict[str, list[Case]] = {}
    for case in cases:
        takes_turns = case["measure"]["interleave"] and not case["skip"]
        families.setdefault(family_of(case) if takes_turns else case["id"], []).append(case)
    for family in families.values():
        yield from _packed(family, room)
