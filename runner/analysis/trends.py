"""What holds across a study's problems: which settings win them, and how the time grows from one to the next."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from runner.analysis.pairing import Pairing
from runner.analysis.ranking import Entry
from runner.analysis.replicates import axis_beside_seed
from runner.analysis.stats import Ratio
from runner.study import axes
from runner.study.schema import Record, Results, measured, total_of


class Winner(NamedTuple):
    """A setting, and the rankings in which it is the fastest or tied with it."""

    setting: str
    rankings: list[list[Entry]]


def setting_keys(rankings: list[list[Entry]]) -> list[str]:
    """The parameters that tell rivals apart."""
    keys = (key for entries in rankings for key in axes.varying([entry.record["params"] for entry in entries]))
    return list(dict.fromkeys(keys))


def setting_of(entry: Entry, keys: list[str]) -> str:
    return axes.label(entry.record["params"], keys) or entry.record["name"]


def winners(rankings: list[list[Entry]]) -> Iterator[Winner]:
    """Few settings that between them lead every ranking, from the one that leads most."""
    keys = setting_keys(rankings)
    leads: dict[str, list[int]] = {}  # by setting, the indices of the rankings in which it is the fastest or tied
    for index, entries in enumerate(rankings):
        for entry in entries:
            if entry is entries[0] or entry.tied:
                leads.setdefault(setting_of(entry, keys), []).append(index)
    fastest = [setting_of(entries[0], keys) for entries in rankings]
    unclaimed = set(range(len(rankings)))

    def open_leads(setting: str) -> list[int]:
        return [index for index in leads[setting] if index in unclaimed]

    def leads_and_wins(setting: str) -> tuple[int, int]:
        indices = open_leads(setting)
        return len(indices), sum(fastest[index] == setting for index in indices)

    while unclaimed:
        setting = max(leads, key=leads_and_wins)
        indices = open_leads(setting)
        unclaimed.difference_update(indices)
        yield Winner(setting, [rankings[index] for index in indices])


class Growth(NamedTuple):
    label: str  # what the two cases share, if the study has several lines
    first: Record
    last: Record
    ratio: Ratio


def growths(results: Results) -> list[Growth]:
    """How the time grows along each line of the sweep, or without an axis from the quickest case to the slowest."""
    cases = measured(results["cases"])
    x = axis_beside_seed(results) or ""
    lines = axes.series([case for case in cases if x in case["params"]], results["axes"], x)
    lines = {label: line for label, line in lines.items() if len(line) > 1}
    for line in lines.values():
        if all(axes.is_number(case["params"][x]) for case in line):
            line.sort(key=lambda case: cast(float, case["params"][x]))
    if not lines and len(cases) > 1:
        lines = {"": sorted(cases, key=lambda case: total_of(case)["median_s"])}
    pairing = Pairing(cases)
    return [Growth(label, line[0], line[-1], pairing.ratio(line[0], line[-1]).ratio) for label, line in lines.items()]
