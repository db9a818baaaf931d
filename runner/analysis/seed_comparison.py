"""Two studies' metrics, each as its mean over seeds."""

from dataclasses import dataclass
from typing import Literal

from runner.analysis.comparison import ERROR_METRICS, match
from runner.analysis.quality import Difference, difference, headline_of, sign
from runner.analysis.replicates import TIME, Setting, settings_of, telling_metrics
from runner.study.schema import Mean, Record, Results
from runner.study.settings import is_once
from workloads.protocol import Direction

Verdict = Literal["better", "worse", "higher", "lower", "same", "inconclusive"]


@dataclass
class Shift:
    name: str
    metric: str
    before: Mean
    after: Mean
    difference: float
    interval: list[float] | None
    ratio: float | None  # where there is one, the verdict rests on it
    ratio_interval: list[float] | None
    verdict: Verdict


def _verdict(gap: Difference, direction: Direction | None) -> Verdict:
    if not gap.is_sure:
        return "same" if gap.negligible else "inconclusive"
    if direction is None:
        return "higher" if gap.value > 0 else "lower"
    return "worse" if sign(direction) * gap.value > 0 else "better"


def _partners(before: list[Setting], after: list[Setting]) -> list[tuple[Setting, Setting]]:
    """As `compare` pairs cases, whatever their seeds. Two studies of one setting each are partners in any case."""
    if len(before) == len(after) == 1 and before[0].params["workload"] == after[0].params["workload"]:
        return [(before[0], after[0])]
    sides: list[list[Record]] = [
        [{**setting.first, "id": str(index), "params": setting.params} for index, setting in enumerate(side)]
        for side in (before, after)
    ]
    return [(before[int(a["id"])], after[int(b["id"])]) for a, b in match(*sides)[0]]


def _directions(setting: Setting) -> dict[str, Direction | None]:
    errors = [TIME, *setting.first["presentation"].get("error_metrics", ERROR_METRICS)]
    directions: dict[str, Direction | None] = dict.fromkeys(errors, "minimize")
    return directions | headline_of(setting.records)


def shifts(before: Results, after: Results) -> list[Shift]:
    """For settings that have replicates, or that are trainings with headline metrics."""
    pairs = [
        (a, b)
        for a, b in _partners(settings_of(before), settings_of(after))
        if a.records[1:] or b.records[1:] or (is_once(b.first["measure"]) and headline_of(b.records))
    ]
    found = []
    for a, b in pairs:
        name = b.name if a.name == b.name else f"{a.name} → {b.name}"
        for metric in [*telling_metrics([a, b]), TIME]:
            if (mean_a := a.mean(metric)) and (mean_b := b.mean(metric)):
                gap = difference(a.by_seed(metric), b.by_seed(metric), len(pairs))
                verdict = _verdict(gap, _directions(b).get(metric))
                ratio, bounds = (gap.ratio.value, gap.ratio.interval) if gap.ratio else (None, None)
                found.append(Shift(name, metric, mean_a, mean_b, gap.value, gap.interval, ratio, bounds, verdict))
    return found
