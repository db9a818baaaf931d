"""What holds across a study's problems: which settings win them, and how the time grows from one to the next."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from runner.analysis.pairing import Pairing
from runner.analysis.ranking import Entry
from runner.analysis.replicates import axis_beside_seed
from runner.analysis.stats import Ratio
from runner.study import axes
from runner.study.schema import Record, Results, measured, total_of


class Reign(NamedTuple):
    """A setting, and the rankings in which it is the fastest or tied with it."""

    setting: str
    rankings: list[list[Entry]]


def setting_keys(rankings: list[list[Entry]]) -> list[str]:
    """The parameters that tell rivals apart."""
    keys = (key for entries in rankings for key in axes.varying([entry.record["params"] for entry in entries]))
    return list(dict.fromkeys(keys))


def setting_of(entry: Entry, keys: list[str]) -> str:
    return axes.label(entry.record["params"], keys) or entry.record["name"]


def reigns(rankings: list[list[Entry]]) -> Iterator[Reign]:
    """Few settings that between them lead every ranking, from the one that leads most."""
    keys, left = setting_keys(rankings), dict(enumerate(rankings))
    led: dict[str, list[int]] = {}
    for index, entries in left.items():
        for entry in entries:
            if entry.standing in ("fastest", "tied"):
                led.setdefault(setting_of(entry, keys), []).append(index)
    winners = [setting_of(entries[0], keys) for entries in rankings]

    def merit(setting: str) -> tuple[int, int]:
        indices = [index for index in led[setting] if index in left]
        return len(indices), sum(winners[index] == setting for index in indices)

    while left:
        setting = max(led, key=merit)
        yield Reign(setting, [left.pop(index) for index in led.pop(setting) if index in left])


class Growth(NamedTuple):
    label: str  # what the two cases share, if the study has several lines
    first: Record
    last: Record
    ratio: Ratio


def growths(results: Results) -> list[Growth]:
    """From end to end of each line along the sweep's axis; without an axis, from the quickest case to the slowest."""
    cases, x = measured(results["cases"]), axis_beside_seed(results) or ""
    lines = axes.series([case for case in cases if x in case["params"]], results["axes"], x)
    lines = {label: line for label, line in lines.items() if len(line) > 1}
    for line in lines.values():
        if all(axes.is_number(case["params"][x]) for case in line):
            line.sort(key=lambda case: cast(float, case["params"][x]))
    if not lines and len(cases) > 1:
        lines = {"": sorted(cases, key=lambda case: total_of(case)["median_s"])}
    pairing = Pairing(cases)
    return [Growth(label, line[0], line[-1], pairing.ratio(line[0], line[-1]).ratio) for label, line in lines.items()]
