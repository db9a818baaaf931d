"""Verdicts on two studies, case by case."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import geometric_mean, median
from typing import Literal, TypedDict

from runner.analysis import stats
from runner.analysis.reasons import Gain
from runner.analysis.stats import process_medians
from runner.study import axes
from runner.study.schema import Params, Record, Results, total_of
from runner.study.settings import is_once
from runner.support import units

ERROR_METRICS = ("nmse", "residual", "error")
_NOTABLE_PACE = 0.02
_MEMORY_NOISE = 2 * units.MIB  # resident pages differ by up to this much between equal runs
_HIGH_WATER_NOISE = 16 * units.MIB  # the mark alone also sees libraries and what the allocator keeps
_ROUNDING = {"float64": 1e-12, "float32": 1e-6}  # errors below this differ by the order of additions alone


Verdict = Literal["faster", "slower", "same", "inconclusive", "broken", "repaired", "not comparable"]


class Change(TypedDict, total=False):
    """Of the peak memory or an error metric. It is empty where there is nothing to compare."""

    before: float
    after: float
    verdict: Literal["same", "worse", "better"]


@dataclass
class Finding:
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


def time_verdict(ratio: stats.Ratio, threshold: float) -> Verdict:
    """A change must be both sure and large. `same` means that it is surely within the threshold."""
    if ratio.low is None or ratio.high is None:
        return "inconclusive"
    if ratio.low > 1 and ratio.value > 1 + threshold:
        return "slower"
    if ratio.high < 1 and ratio.value < 1 / (1 + threshold):
        return "faster"
    return "same" if 1 / (1 + threshold) <= ratio.low and ratio.high <= 1 + threshold else "inconclusive"


def _change(before: float, after: float, threshold: float, noise: float) -> Change:
    beyond = abs(after - before) > noise and max(before, after) > (1 + threshold) * min(before, after)
    return {
        "before": before,
        "after": after,
        "verdict": "same" if not beyond else "worse" if after > before else "better",
    }


def _memory_change(a: Record, b: Record, threshold: float) -> Change:
    """A high-water mark is held only against another, and only if neither takes in a compiler's memory."""
    once = [is_once(case["measure"]) for case in (a, b)]
    if any(once) and (not all(once) or a["metrics"].get("compile_s") or b["metrics"].get("compile_s")):
        return {}
    noise = _HIGH_WATER_NOISE if any(once) else _MEMORY_NOISE
    return _change(a["memory"]["peak_bytes"] or 0, b["memory"]["peak_bytes"] or 0, threshold, noise)


def _paces(a: Record, b: Record) -> list[list[float]] | None:
    """Each process's pace, if a difference can only be the machine's: the case's own threads also slow the loop."""
    sides = a["processes"], b["processes"]
    if min(map(len, sides)) < 3 or a["params"] != b["params"]:
        return None
    cores = [median(process["own_cores"] for process in side) for side in sides]
    if abs(cores[0] - cores[1]) > 0.3 * max(*cores, 1) or a["environment"]["cpu"] != b["environment"]["cpu"]:
        return None
    return [[process["pace_s"] for process in side] for side in sides]


def judge(
    a: Record, b: Record, threshold: float, ratio_of: Callable[[Record, Record], stats.Ratio], cure: str
) -> Finding:
    """`cure` says how to narrow an interval that is too wide."""
    name, changes = b["name"] if a["name"] == b["name"] else f"{a['name']} → {b['name']}", changed_params(a, b)
    if "skipped" in (a["status"], b["status"]) or "ok" not in (a["status"], b["status"]):
        statuses = f"A is {a['status']} and B is {b['status']}: {b['reason'] or a['reason']}"
        return Finding(name, "not comparable", "; ".join([*changes, statuses]))
    if a["status"] != b["status"]:
        bad = b if a["status"] == "ok" else a
        detail = "; ".join([*changes, f"{bad['status']}: {bad['reason']}"])
        return Finding(name, "broken" if bad is b else "repaired", detail)
    ratio = ratio_of(a, b)
    verdict = time_verdict(ratio, threshold)
    if ratio.interval is None:
        more = "measure.processes=5" if is_once(b["measure"]) else "measure=thorough"
        changes.append(f"one process says nothing of the spread; run both sides with {more}")
    elif verdict == "inconclusive":
        changes.append(f"the interval is too wide; {cure}")
    medians = total_of(a)["median_s"], total_of(b)["median_s"]
    finding = Finding(name, verdict, "; ".join(changes), *medians, ratio.value, ratio.interval)
    finding.memory = _memory_change(a, b, threshold)
    noise = _ROUNDING.get(str(a["params"].get("workload.dtype")), _ROUNDING["float64"])
    for metric in a["presentation"].get("error_metrics", ERROR_METRICS):
        if a["metrics"].get(metric) is not None and b["metrics"].get(metric) is not None:
            finding.accuracy[metric] = _change(a["metrics"][metric], b["metrics"][metric], threshold, noise)
    return finding


def match(before: list[Record], after: list[Record]) -> tuple[list[tuple[Record, Record]], list[Record], list[Record]]:
    """Equal parameters first; then, where that is unambiguous, the same problem solved in another way."""
    pairs = []
    fields_before, fields_after = (
        {(case["params"]["workload"], key) for case in cases for key in case["params"] if key.startswith("workload.")}
        for cases in (before, after)
    )
    on_one_side = fields_before ^ fields_after  # such as a field that was added between the studies

    def shared(params: Params) -> Params:
        return {key: value for key, value in params.items() if (params["workload"], key) not in on_one_side}

    identities: tuple[Callable[[Record], Params], ...] = (
        lambda case: shared(case["params"] | case["inputs"]),
        lambda case: shared(case["params"] | case["inputs"]) | {"backend.threads": None},
        lambda case: shared(axes.problem_of(case)),
    )
    for identity in identities:
        sides: dict[str, tuple[list[Record], list[Record]]] = {}
        for side, cases in enumerate((before, after)):
            for case in cases:
                sides.setdefault(axes.text(identity(case)), ([], []))[side].append(case)
        pairs += [(a[0], b[0]) for a, b in sides.values() if len(a) == len(b) == 1]
        taken = {id(case) for pair in pairs for case in pair}
        before, after = ([case for case in cases if id(case) not in taken] for cases in (before, after))
    return pairs, before, after


def changed_params(a: Record, b: Record) -> list[str]:
    one, other = a["params"] | a["inputs"], b["params"] | b["inputs"]
    keys = [key for key in one if key in other and one[key] != other[key]]
    changes = [f"{key}: {axes.text(one[key])} → {axes.text(other[key])}" for key in keys]
    for side, own, partner in (("A", one, other), ("B", other, one)):
        alone = [key for key in own if key not in partner and key.startswith("workload.")]
        changes += [f"{key}={axes.text(own[key])} is a field in {side} only" for key in alone]
    return changes


def _pace_remark(pace: float) -> str:
    if abs(pace - 1) < _NOTABLE_PACE:
        return ""
    return f"the machine itself ran {abs(pace - 1):.0%} {'slower' if pace > 1 else 'faster'} in B, which B/A allows for"


def unmatched(only_before: list[Record], only_after: list[Record]) -> list[Finding]:
    findings, namesakes = [], {case["name"]: case for case in only_before}
    for b in only_after:
        other = namesakes.pop(b["name"], None)
        detail = f"different work ({', '.join(changed_params(other, b)[:4])})" if other else "only in B"
        findings.append(Finding(b["name"], "not comparable", detail))
    return findings + [Finding(name, "not comparable", "only in A") for name in namesakes]


def _across_studies(a: Record, b: Record, threshold: float, comparisons: int, allow_for_pace: bool) -> Finding:
    timed = a["status"] == b["status"] == "ok"
    paces = _paces(a, b) if timed and allow_for_pace else None

    def ratio_of(a: Record, b: Record) -> stats.Ratio:
        sides = process_medians(total_of(a)), process_medians(total_of(b))
        return stats.ratio_at_equal_pace(sides, paces, comparisons) if paces else stats.ratio(*sides, comparisons)

    many = timed and min(len(a["processes"]), len(b["processes"])) >= (1 if is_once(b["measure"]) else 8)
    finding = judge(
        a, b, threshold, ratio_of, "raise measure.processes, or use `gate`" if many else "use measure=thorough"
    )
    if paces:
        finding.pace = geometric_mean(paces[1]) / geometric_mean(paces[0])
        finding.detail = "; ".join(filter(None, [_pace_remark(finding.pace), finding.detail]))
    return finding


def compare(before: Results, after: Results, threshold: float, allow_for_pace: bool = True) -> list[Finding]:
    allow_for_pace &= before["environment"]["python"] == after["environment"]["python"]  # it runs the loop
    pairs, only_before, only_after = match(before["cases"], after["cases"])
    timed = sum(a["status"] == b["status"] == "ok" for a, b in pairs)
    findings = [_across_studies(a, b, threshold, timed, allow_for_pace) for a, b in pairs]
    return findings + unmatched(only_before, only_after)
