"""Which cases to show where MLflow has no room for all."""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from runner.analysis.comparison import Finding, compare
from runner.analysis.matching import match
from runner.analysis.ranking import rank
from runner.report.plots.model import spread
from runner.study.schema import Record, Results, measured

MOST_COMPARED = 10  # runs on the page Compare, which gives each a column
_FEWEST_RIVALS = 3  # settings among them, if the study has as many
_THRESHOLD = 0.05  # as `compare` has it, unless told otherwise


class CaseChoice(NamedTuple):
    ids: list[str]
    cut: str  # what was left out, in words; empty if nothing was


def best_of(slowdowns: Mapping[str, float], most: int) -> CaseChoice:
    """`slowdowns` has each case's time over that of the fastest for its problem, by id. Their order is kept."""
    ids = list(slowdowns)
    if len(ids) <= most:
        return CaseChoice(ids, "")
    winners = [key for key in ids if slowdowns[key] == 1]
    if len(winners) >= most:
        kept = set(spread(winners, most))
        how = "spread over the sweep" if winners == ids else "the fastest for each of several problems"
    else:
        closest_first = sorted(set(ids) - set(winners), key=lambda key: (slowdowns[key], key))
        kept = {*winners, *closest_first[: most - len(winners)]}
        how = "the fastest and their closest rivals"
    return CaseChoice([key for key in ids if key in kept], f"{most} of {len(ids):,} timed cases: {how}")


def best_cases(cases: list[Record], most: int) -> CaseChoice:
    slowdowns = {case["id"]: 1.0 for case in measured(cases)}
    slowdowns |= {entry.record["id"]: entry.to_best.value for entries in rank(cases) for entry in entries}
    return best_of(slowdowns, most)


def leading_cases(ranked: list[list[str]], most: int) -> list[str]:
    """`ranked` has the ids of each setting's cases, from the best setting on. The best leaves room for its rivals."""
    every = list(dict.fromkeys(case_id for group in ranked for case_id in group))
    if len(every) <= most:
        return every
    most_each = most // min(len(ranked), _FEWEST_RIVALS)
    chosen: dict[str, None] = {}
    for group in ranked:
        with_group = chosen | dict.fromkeys(group[:most_each])
        if len(with_group) > most:
            break
        chosen = with_group
    return list(chosen)


def _urgency(finding: Finding) -> tuple[bool, bool, bool, float]:
    change = abs(log(finding.ratio)) if finding.ratio else 0.0
    return finding.verdict == "broken", finding.regression, finding.verdict != "not comparable", change


def partners(studies: Sequence[Results]) -> list[dict[int, str]]:
    """Each case of the first study with those that `compare` pairs with it, as their ids by the study's index.

    Regressions come first, and then the largest changes.
    """
    first, *others = studies
    groups: dict[str, dict[int, str]] = {}
    urgencies: dict[str, list[tuple[bool, bool, bool, float]]] = {}
    for index, other in enumerate(others, start=1):
        pairs = match(first["cases"], other["cases"]).pairs
        for (before, after), finding in zip(pairs, compare(first, other, _THRESHOLD), strict=False):
            groups.setdefault(before["id"], {0: before["id"]})[index] = after["id"]
            urgencies.setdefault(before["id"], []).append(_urgency(finding))
    return [groups[key] for key in sorted(groups, key=lambda key: max(urgencies[key]), reverse=True)]


def whole_groups(groups: list[list[str]], among: list[str], most: int) -> CaseChoice:
    """Choose from the cases `among`. Partners stay together, in the order given, and those without any come last."""
    eligible = set(among)
    groups = [[key for key in group if key in eligible] for group in groups]
    groups = [group for group in groups if len(group) > 1]
    alone = eligible.difference(*groups)
    ids: list[str] = []
    for group in [*groups, *([key] for key in among if key in alone)]:
        if ids and len(ids) + len(group) > most:
            how = "partners together, regressions first, then the largest changes" if groups else "none has a partner"
            return CaseChoice(ids, f"{len(ids)} of {len(among):,} cases: {how}")
        ids += group
    return CaseChoice(ids, "")
