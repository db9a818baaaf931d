"""Verdicts on two studies, case by case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean, median
from typing import Literal, TypeAlias, TypedDict

from runner.analysis import stats
from runner.analysis.declarations import error_metrics, rounding_error
from runner.analysis.matching import changed_params, match
from runner.analysis.reasons import Gain
from runner.analysis.stats import process_medians
from runner.analysis.verdicts import METRIC_WORDS, MetricVerdict, TimeVerdict, outcome_of, time_verdict, times_as_fast
from runner.study.schema import Record, Results, total_of
from runner.study.settings import is_once
from runner.support import units

_NOTABLE_PACE = 0.02
_MEMORY_NOISE = 2 * units.MIB  # resident pages differ by up to this much between equal runs
_HIGH_WATER_NOISE = 16 * units.MIB  # the mark alone also sees libraries and what the allocator keeps

Verdict: TypeAlias = TimeVerdict | Literal["broken", "repaired", "not comparable"]


class Change(TypedDict, total=False):
    """The change of the peak memory or of an error metric. It is empty where there is nothing to compare."""

    before: float
    after: float
    verdict: MetricVerdict


@dataclass
class Finding:
    """The verdict on one case, with what it rests on."""

    name: str
    verdict: Verdict
    detail: str = ""
    before_s: float | None = None
    after_s: float | None = None
    ratio: float | None = None
    interval: list[float] | None = None
    pace: float | None = None  # the machine's own slowdown from A to B, where the ratio allows for it
    memory: Change = field(default_factory=Change)
    accuracy: dict[str, Change] = field(default_factory=dict)
    # A gate's reasons: what gained most time in a case that is slower, and what differs in the answer.
    phase: Gain | None = None
    functions: list[Gain] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    @property
    def regression(self) -> bool:
        changes = [self.memory, *self.accuracy.values()]
        return self.verdict in ("slower", "broken") or any(change.get("verdict") == "worse" for change in changes)


def _change(before: float, after: float, threshold: float, noise: float) -> Change:
    """A figure without an interval has changed if it moved by more than the noise, and by more than the threshold."""
    change = after - before
    tolerated = max(noise, threshold * min(before, after))
    outcome = outcome_of(change, [change, change], band=(-tolerated, tolerated))
    return {"before": before, "after": after, "verdict": METRIC_WORDS["minimize"].of(outcome)}


def _memory_change(a: Record, b: Record, threshold: float) -> Change:
    """A high-water mark is compared only with another, and only if neither takes in a compiler's memory."""
    is_high_water = is_once(a["measure"])
    if is_high_water != is_once(b["measure"]):
        return {}
    if is_high_water and (a["metrics"].get("compile_s") or b["metrics"].get("compile_s")):
        return {}
    noise = _HIGH_WATER_NOISE if is_high_water else _MEMORY_NOISE
    return _change(a["memory"]["peak_bytes"] or 0, b["memory"]["peak_bytes"] or 0, threshold, noise)


def _accuracy_changes(a: Record, b: Record, threshold: float) -> dict[str, Change]:
    changes = {}
    for metric in error_metrics(a):
        before = a["metrics"].get(metric)
        after = b["metrics"].get(metric)
        if before is not None and after is not None:
            changes[metric] = _change(before, after, threshold, noise=rounding_error(a))
    return changes


def _without_times(a: Record, b: Record) -> tuple[Verdict, str]:
    """The verdict and its reason, where a side is not `ok`."""
    statuses = (a["status"], b["status"])
    if "skipped" in statuses or "ok" not in statuses:
        return "not comparable", f"A is {a['status']} and B is {b['status']}: {b['reason'] or a['reason']}"
    if a["status"] == "ok":
        return "broken", f"{b['status']}: {b['reason']}"
    return "repaired", f"{a['status']}: {a['reason']}"


def still_open(interval: Sequence[float], threshold: float) -> str:
    """What an inconclusive interval leaves open."""
    low, high = interval
    limit = f"by more than {100 * threshold:g}%"
    if high <= 1 + threshold:
        return f"B is not slower {limit}, but it may be faster by more than that"
    if low >= 1 / (1 + threshold):
        return f"B may or may not be slower {limit}"
    return f"B may be slower or faster {limit}"


def judge(
    a: Record, b: Record, threshold: float, ratio_of: Callable[[Record, Record], stats.Ratio], cure: str
) -> Finding:
    """The finding on two partners. `cure` says how to narrow an interval that decides nothing."""
    name = b["name"] if a["name"] == b["name"] else f"{a['name']} → {b['name']}"
    details = changed_params(a, b)
    if a["status"] != "ok" or b["status"] != "ok":
        verdict, reason = _without_times(a, b)
        return Finding(name, verdict, "; ".join([*details, reason]))
    ratio = ratio_of(a, b)
    verdict = time_verdict(ratio, threshold)
    if ratio.interval is None:
        more = "measure.processes=5" if is_once(b["measure"]) else "measure=thorough"
        details.append(f"one process cannot show how much the time varies; run both sides with {more}")
    elif verdict == "inconclusive":
        details.append(f"{still_open(ratio.interval, threshold)}; to narrow the interval, {cure}")
    return Finding(
        name=name,
        verdict=verdict,
        detail="; ".join(details),
        before_s=total_of(a)["median_s"],
        after_s=total_of(b)["median_s"],
        ratio=ratio.value,
        interval=ratio.interval,
        memory=_memory_change(a, b, threshold),
        accuracy=_accuracy_changes(a, b, threshold),
    )


def unmatched(only_before: list[Record], only_after: list[Record]) -> list[Finding]:
    """The findings on cases without a partner. Two that have one name share a finding."""
    by_name = {case["name"]: case for case in only_before}
    findings = []
    for b in only_after:
        a = by_name.pop(b["name"], None)
        detail = f"different work ({', '.join(changed_params(a, b)[:4])})" if a else "only in B"
        findings.append(Finding(b["name"], "not comparable", detail))
    return findings + [Finding(name, "not comparable", "only in A") for name in by_name]


def _paces(a: Record, b: Record) -> list[list[float]] | None:
    """The pace of each side's processes, if a difference in it can only be the machine's.

    A case's own threads also slow the loop that measures the pace, so both sides must keep as many cores busy.
    """
    sides = [a["processes"], b["processes"]]
    if min(map(len, sides)) < 3 or a["params"] != b["params"] or a["environment"]["cpu"] != b["environment"]["cpu"]:
        return None
    cores = [median(process["own_cores"] for process in side) for side in sides]
    if abs(cores[0] - cores[1]) > 0.3 * max(*cores, 1):
        return None
    return [[process["pace_s"] for process in side] for side in sides]


def _pace_remark(pace: float) -> str:
    if abs(pace - 1) < _NOTABLE_PACE:
        return ""
    change = f"{pace - 1:.0%} slower" if pace > 1 else times_as_fast(pace)
    return f"the machine itself ran {change} in B, and B/A is corrected for that"


def _cure_for_a_wide_interval(a: Record, b: Record) -> str:
    fewest = min(len(a.get("processes", [])), len(b.get("processes", [])))
    thorough_would_help = fewest < 8 and not is_once(b["measure"])
    return "use measure=thorough" if thorough_would_help else "raise measure.processes, or use `gate`"


def _across_studies(a: Record, b: Record, threshold: float, comparisons: int, allow_for_pace: bool) -> Finding:
    paces = _paces(a, b) if allow_for_pace and a["status"] == b["status"] == "ok" else None

    def ratio_of(a: Record, b: Record) -> stats.Ratio:
        before = process_medians(total_of(a))
        after = process_medians(total_of(b))
        if paces:
            return stats.ratio_at_equal_pace([before, after], paces, comparisons)
        return stats.ratio(before, after, comparisons)

    finding = judge(a, b, threshold, ratio_of, _cure_for_a_wide_interval(a, b))
    if paces:
        finding.pace = geometric_mean(paces[1]) / geometric_mean(paces[0])
        finding.detail = "; ".join(filter(None, [_pace_remark(finding.pace), finding.detail]))
    return finding


def compare(before: Results, after: Results, threshold: float, allow_for_pace: bool = True) -> list[Finding]:
    same_python = before["environment"]["python"] == after["environment"]["python"]  # the pace is a Python loop's
    pairs, only_before, only_after = match(before["cases"], after["cases"])
    comparisons = sum(a["status"] == b["status"] == "ok" for a, b in pairs)
    findings = [_across_studies(a, b, threshold, comparisons, allow_for_pace and same_python) for a, b in pairs]
    return findings + unmatched(only_before, only_after)
