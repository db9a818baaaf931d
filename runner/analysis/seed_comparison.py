"""Two studies' metrics, each as its mean over seeds."""

from dataclasses import dataclass

from runner.analysis.declarations import error_metrics
from runner.analysis.matching import match
from runner.analysis.quality import difference, headline_of
from runner.analysis.replicates import TIME, Setting, metrics_to_average, settings_of
from runner.analysis.verdicts import METRIC_WORDS, MetricVerdict
from runner.study.schema import Mean, Record, Results
from runner.study.settings import is_once
from workloads.protocol import Direction


@dataclass
class Shift:
    """How one setting's mean of one metric has moved from study A to study B."""

    name: str
    metric: str
    before: Mean
    after: Mean
    difference: float
    interval: list[float] | None
    ratio: float | None  # where there is one, the verdict rests on it
    ratio_interval: list[float] | None
    verdict: MetricVerdict


def _partners(before: list[Setting], after: list[Setting]) -> list[tuple[Setting, Setting]]:
    """As `compare` pairs cases, whatever their seeds. Two studies of one setting each are partners in any case."""
    if len(before) == len(after) == 1 and before[0].params["workload"] == after[0].params["workload"]:
        return [(before[0], after[0])]

    def as_cases(settings: list[Setting]) -> list[Record]:
        return [{**setting.first, "id": str(index), "params": setting.params} for index, setting in enumerate(settings)]

    pairs, _, _ = match(as_cases(before), as_cases(after))
    return [(before[int(a["id"])], after[int(b["id"])]) for a, b in pairs]


def _direction(setting: Setting, metric: str) -> Direction | None:
    is_a_cost = metric == TIME or metric in error_metrics(setting.first)
    return headline_of(setting.records).get(metric, "minimize" if is_a_cost else None)


def _is_worth_comparing(a: Setting, b: Setting) -> bool:
    is_a_training = is_once(b.first["measure"]) and bool(headline_of(b.records))
    return a.has_seeds or b.has_seeds or is_a_training


def shifts(before: Results, after: Results) -> list[Shift]:
    """How each mean has moved, for settings that have replicates, or that are trainings with headline metrics."""
    pairs = [(a, b) for a, b in _partners(settings_of(before), settings_of(after)) if _is_worth_comparing(a, b)]
    found = []
    for a, b in pairs:
        for metric in [*metrics_to_average([a, b]), TIME]:
            mean_a = a.mean(metric)
            mean_b = b.mean(metric)
            if mean_a is None or mean_b is None:
                continue
            gap = difference(a.by_seed(metric), b.by_seed(metric), len(pairs))
            shift = Shift(
                name=b.name if a.name == b.name else f"{a.name} → {b.name}",
                metric=metric,
                before=mean_a,
                after=mean_b,
                difference=gap.value,
                interval=gap.interval,
                ratio=gap.ratio.value if gap.ratio else None,
                ratio_interval=gap.ratio.interval if gap.ratio else None,
                verdict=METRIC_WORDS[_direction(b, metric)].of(gap.outcome),
            )
            found.append(shift)
    return found
