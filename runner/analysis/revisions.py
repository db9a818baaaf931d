"""Cases that differ only in their revision: a gate's verdicts, and the steps in a history."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from runner.analysis.comparison import Finding, judge, unmatched
from runner.analysis.matching import match
from runner.analysis.pairing import LOOKS, Pairing
from runner.analysis.reasons import differences, function_gains, phase_gain
from runner.analysis.seed_comparison import Shift, shifts
from runner.analysis.stats import Ratio
from runner.analysis.verdicts import time_verdict
from runner.study import axes
from runner.study.messages import FunctionCost
from runner.study.schema import Record, Results, measured
from runner.study.settings import Budget

SETS_FOR_A_LARGE_CHANGE = 12  # that a gate takes, past any budget; one of the `LOOKS`
_STEP = 0.02  # the least change between two commits that a history names
_LEAST_HISTORY = 3  # revisions; two are a comparison

# Profiles a pair of cases, and gives each one's costs by function.
Profiler: TypeAlias = Callable[[Record, Record], tuple[dict[str, FunctionCost], dict[str, FunctionCost]]]


def _sides(records: Iterable[Record]) -> tuple[list[Record], list[Record]]:
    """The cases of the revision, and those of the working tree."""
    of_revision: list[Record] = []
    of_working_tree: list[Record] = []
    for record in records:
        params = {key: value for key, value in record["params"].items() if key != "revision"}
        side = of_revision if "revision" in record else of_working_tree
        side.append({**record, "params": params})
    return of_revision, of_working_tree


def _needs_no_more_sets(ratio: Ratio, threshold: float, sets: int, budget: Budget) -> bool:
    """No budget ends a gate while it is open whether a large change is real, or it would pass a regression."""
    is_a_look = sets in LOOKS or budget == "just spent"
    if is_a_look and time_verdict(ratio, threshold) != "inconclusive":
        return True
    is_within_threshold = 1 / (1 + threshold) <= ratio.value <= 1 + threshold
    return budget != "left" and (is_within_threshold or sets >= SETS_FOR_A_LARGE_CHANGE)


def decided(records: list[Record], budget: Budget, comparisons: int) -> set[str]:
    """The ids of a gate's cases that need no more sets, given their records so far."""
    pairs, only_before, only_after = match(*_sides(records))
    pairing = Pairing(records)
    ids = {record["id"] for record in only_before + only_after}
    for before, after in pairs:
        sets = min(len(before["processes"]), len(after["processes"]))
        ratio = pairing.ratio(before, after, comparisons).ratio
        if _needs_no_more_sets(ratio, after["measure"]["threshold"] or 0, sets, budget):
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


def _with_reason(finding: Finding, before: Record, after: Record, profile: Profiler) -> Finding:
    if finding.ratio is not None:
        finding.differences = differences(before, after)
    if finding.verdict == "slower":
        finding.phase = phase_gain(before, after)
        finding.functions = function_gains(*profile(before, after))
    return finding


def _way_to_more_sets(record: Record) -> str:
    """The budget has no effect where the number of sets is given."""
    if processes := record["measure"]["processes"]:
        return f"time each side in more processes than measure.processes={processes}"
    return "give the gate more time to sample with --budget SECONDS"


def gate_findings(results: Results, threshold: float, profile: Profiler = lambda *_: ({}, {})) -> list[Finding]:
    """The working tree against the revision, case by case."""
    named = _without_revision(results)["cases"]
    pairs, only_before, only_after = match(*_sides(named))
    pairing = Pairing(measured(named))
    comparisons = max(results["planned"] // 2, 1)

    def ratio_of(before: Record, after: Record) -> Ratio:
        return pairing.ratio(before, after, comparisons).ratio

    findings = [_with_reason(judge(a, b, threshold, ratio_of, _way_to_more_sets(b)), a, b, profile) for a, b in pairs]
    return findings + unmatched(only_before, only_after)


class RevisionStep(NamedTuple):
    record: Record  # of the first revision after the step
    previous: Record
    ratio: Ratio
    skipped: list[Record]  # the revisions between the two, which have no time. Any of them may be the cause.


class History(NamedTuple):
    label: str  # what its cases share, if the study has several histories
    records: list[Record]  # from the first revision on
    ratios: list[Ratio]  # of each to the first
    steps: list[RevisionStep]
    gaps: list[Record]  # its revisions that have no time


def _history(label: str, line: list[Record], pairing: Pairing, comparisons: int) -> History:
    timed = measured(line)
    gaps = [record for record in line if record["status"] != "ok"]
    steps = []
    for before, after in pairwise(timed):
        ratio = pairing.ratio(before, after, comparisons).ratio
        if time_verdict(ratio, _STEP) in ("slower", "faster"):
            skipped = [gap for gap in gaps if before["id"] < gap["id"] < after["id"]]
            steps.append(RevisionStep(after, before, ratio, skipped))
    ratios = [pairing.ratio(timed[0], record).ratio for record in timed]
    return History(label, timed, ratios, steps, gaps)


def histories(results: Results) -> list[History]:
    others = [key for key in results["axes"] if key != "revision"]
    lines: dict[str, list[Record]] = {}
    for case in results["cases"]:
        if "revision" in case["params"]:
            lines.setdefault(axes.label(case["params"], others), []).append(case)
    least = 2 if results["x_axis"] == "revision" else _LEAST_HISTORY
    lines = {label: line for label, line in lines.items() if len(measured(line)) >= least}
    pairing = Pairing(measured(results["cases"]))
    comparisons = sum(len(measured(line)) - 1 for line in lines.values())
    return [_history(label, line, pairing, comparisons) for label, line in lines.items()]
