"""Cases that differ only in their revision: a gate's verdicts, and the steps in a history."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from runner.analysis.comparison import Finding, judge, match, time_verdict, unmatched
from runner.analysis.pairing import LOOKS, Pairing
from runner.analysis.seed_comparison import Shift, shifts
from runner.analysis.stats import Ratio
from runner.study import axes
from runner.study.schema import Record, Results, measured

_STEP = 0.02  # the least change between two commits that a history names
_LEAST_HISTORY = 3  # revisions; two are a comparison


def _sides(records: Iterable[Record]) -> tuple[list[Record], list[Record]]:
    """The cases of the revision, and those of the working tree."""
    sides: tuple[list[Record], list[Record]] = [], []
    for record in records:
        params = {key: value for key, value in record["params"].items() if key != "revision"}
        sides[0 if "revision" in record else 1].append({**record, "params": params})
    return sides


def decided(records: list[Record], comparisons: int) -> set[str]:
    """The ids of a gate's cases that need no more sets, given their records so far."""
    pairs, *alone = match(*_sides(records))
    pairing, ids = Pairing(records), {record["id"] for side in alone for record in side}
    for before, after in pairs:
        if min(len(before["processes"]), len(after["processes"])) in LOOKS:
            ratio = pairing.ratio(before, after, comparisons).ratio
            if time_verdict(ratio, after["measure"]["threshold"] or 0) != "inconclusive":
                ids |= {before["id"], after["id"]}
    return ids


def _without_revision(results: Results) -> Results:
    keys = [key for key in results["axes"] if key != "revision"]
    named: list[Record] = [{**case, "name": axes.case_name(case["params"], keys)} for case in results["cases"]]
    return {**results, "axes": keys, "cases": named}


def gate_shifts(results: Results) -> list[Shift]:
    """The working tree against the revision, over seeds."""
    named = _without_revision(results)
    before, after = _sides(named["cases"])
    return shifts({**named, "cases": before}, {**named, "cases": after})


def gate_findings(results: Results, threshold: float) -> list[Finding]:
    """The working tree against the revision, case by case."""
    named = _without_revision(results)["cases"]
    pairs, only_before, only_after = match(*_sides(named))
    pairing, comparisons = Pairing(measured(named)), max(results["planned"] // 2, 1)
    findings = [
        judge(before, after, threshold, lambda a, b: pairing.ratio(a, b, comparisons).ratio, "raise --budget")
        for before, after in pairs
    ]
    return findings + unmatched(only_before, only_after)


class Step(NamedTuple):
    record: Record  # of the first revision after the step
    previous: Record
    ratio: Ratio


class History(NamedTuple):
    label: str  # what its cases share, if the study has several histories
    records: list[Record]  # from the first revision on
    ratios: list[Ratio]  # of each to the first
    steps: list[Step]


def histories(results: Results) -> list[History]:
    cases = [case for case in measured(results["cases"]) if "revision" in case["params"]]
    others = [key for key in results["axes"] if key != "revision"]
    lines: dict[str, list[Record]] = {}
    for case in cases:
        lines.setdefault(axes.label(case["params"], others), []).append(case)
    least = 2 if results["x_axis"] == "revision" else _LEAST_HISTORY
    lines = {label: line for label, line in lines.items() if len(line) >= least}
    pairing, comparisons = Pairing(measured(results["cases"])), sum(len(line) - 1 for line in lines.values())

    def steps(line: list[Record]) -> list[Step]:
        changes = (
            Step(after, before, pairing.ratio(before, after, comparisons).ratio) for before, after in pairwise(line)
        )
        return [step for step in changes if time_verdict(step.ratio, _STEP) in ("slower", "faster")]

    def ratios(line: list[Record]) -> list[Ratio]:
        return [pairing.ratio(line[0], record).ratio for record in line]

    return [History(label, line, ratios(line), steps(line)) for label, line in lines.items()]
