"""Which setting gives the best answer by a metric, and which settings nothing beats on both that and time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from runner.analysis.replicates import TIME, Setting, mean_of, settings_of, without_seed
from runner.analysis.stats import Ratio
from runner.study import axes
from runner.study.schema import Mean, Record, Results
from runner.study.settings import is_once
from runner.support.intervals import ALPHA, half_width, pooled_freedom, squared_error
from workloads.protocol import Direction

_ROUNDING = 1e-5  # share of a metric by which the order of additions alone may change it
_NOTABLE = 1e-3  # share by which settings must differ for a study of speed to rank them by quality
_LARGEST_LOG = 700
_ALIKE = 2  # a factor within which the times of a sweep are not what it is about

BySeed = Mapping[object, float]
# Beside the best. With one seed there is no interval, so a rival is neither tied nor surely worse.
Standing = Literal["best", "tied", "worse", "untested"]


class Difference(NamedTuple):
    """Between two means over seeds. The noise of a positive metric tends to multiply it, so its ratio decides."""

    value: float
    interval: list[float] | None
    ratio: Ratio | None  # of the geometric means, if all values are positive
    negligible: bool  # within rounding

    @property
    def is_sure(self) -> bool:
        bounds, level = (self.ratio.interval, 1) if self.ratio else (self.interval, 0)
        if self.negligible or bounds is None:
            return False
        return bounds[0] > level if self.value > 0 else bounds[1] < level


class Placing(NamedTuple):
    setting: Setting
    mean: Mean
    to_best: Difference | None
    standing: Standing


class Contest(NamedTuple):
    """One workload's settings by one metric, from the best on."""

    metric: str
    direction: Direction
    placings: list[Placing]

    @property
    def is_close(self) -> bool:
        """Whether all settings give the same answer, as those do that only compute it in another way."""
        best, worst = (self.placings[end].mean["mean"] for end in (0, -1))
        return abs(best - worst) <= _NOTABLE * max(abs(best), abs(worst))


def headline_of(records: Iterable[Record]) -> dict[str, Direction | None]:
    return {k: v for record in records for k, v in record["presentation"].get("headline", {}).items()}


def _mean_gap(before: BySeed, after: BySeed, alpha: float) -> tuple[float, list[float] | None]:
    """One seed gives one problem, so equal seeds are paired. Otherwise the interval is Welch's."""
    a, b = list(before.values()), list(after.values())
    value = fmean(b) - fmean(a)
    if before.keys() == after.keys():
        return value, mean_of([after[seed] - before[seed] for seed in before], alpha)["interval"]
    if min(len(a), len(b)) < 2:
        return value, None
    errors = squared_error(a), squared_error(b)
    width = half_width(sum(errors), pooled_freedom(errors, (len(a) - 1, len(b) - 1)), alpha)
    return value, [value - width, value + width]


def difference(before: BySeed, after: BySeed, comparisons: int = 1) -> Difference:
    """Its intervals hold for all the comparisons together (Bonferroni's rule)."""
    alpha, ratio = ALPHA / max(comparisons, 1), None
    value, interval = _mean_gap(before, after, alpha)
    if min(*before.values(), *after.values()) > 0:
        a, b = ({seed: math.log(own) for seed, own in side.items()} for side in (before, after))
        centre, bounds = _mean_gap(a, b, alpha)
        middle, low, high = (math.exp(min(own, _LARGEST_LOG)) for own in (centre, *(bounds or [centre] * 2)))
        ratio = Ratio(middle, low, high) if bounds else Ratio(middle, None, None)
    size = max(abs(fmean(side.values())) for side in (before, after))
    return Difference(value, interval, ratio, abs(value) <= _ROUNDING * size)


def sign(direction: Direction) -> int:
    """By which a metric is multiplied so that less is better."""
    return 1 if direction == "minimize" else -1


def contest(settings: Sequence[Setting], metric: str, direction: Direction) -> Contest:
    """Of those that have a value of the metric."""
    means = [(setting, mean) for setting in settings if (mean := setting.mean(metric))]
    means.sort(key=lambda pair: sign(direction) * pair[1]["mean"])
    placings = [Placing(*pair, None, "best") for pair in means[:1]]
    for setting, mean in means[1:]:
        gap = difference(means[0][0].by_seed(metric), setting.by_seed(metric), len(means) - 1)
        standing: Standing = "worse" if gap.is_sure else "tied" if gap.interval or gap.negligible else "untested"
        placings.append(Placing(setting, mean, gap, standing))
    return Contest(metric, direction, placings)


def seeds_won(found: Contest, rival: Placing) -> int:
    """How many seeds the best and its rival share, if the best is ahead with every one, and else 0."""
    best, other = (placing.setting.by_seed(found.metric) for placing in (found.placings[0], rival))
    leads = [sign(found.direction) * (other[seed] - best[seed]) for seed in best if seed in other]
    return len(leads) if leads[1:] and min(leads) > 0 else 0


def by_workload(settings: Iterable[Setting]) -> list[list[Setting]]:
    groups: dict[object, list[Setting]] = {}
    for setting in settings:
        groups.setdefault(setting.first["params"]["workload"], []).append(setting)
    return list(groups.values())


def headline_contests(results: Results) -> list[Contest]:
    """For each workload, one for each of its headline metrics that has a direction."""
    found = [
        contest(settings, metric, direction)
        for settings in (by_workload(settings_of(results)) if headline_of(results["cases"]) else [])
        for metric, direction in headline_of(setting.first for setting in settings).items()
        if direction
    ]
    return [own for own in found if own.placings]


def seconds_of(setting: Setting) -> float:
    return setting.mean_time()["mean"]


def unbeaten(found: Contest) -> list[Placing]:
    """The Pareto front of the means, from the quickest on: each is better than all that are quicker."""
    front: list[Placing] = []

    def cost(placing: Placing) -> float:
        return sign(found.direction) * placing.mean["mean"]

    for placing in sorted(found.placings, key=lambda placing: (seconds_of(placing.setting), cost(placing))):
        if not front or cost(placing) < cost(front[-1]) - _ROUNDING * abs(cost(front[-1])):
            front.append(placing)
    return front


def is_about_quality(contests: Sequence[Contest]) -> bool:
    """Whether a study's first question is how good its answers are, and not how fast they came.

    That is so for trainings, which run once, and where the problems differ but their times hardly do.
    Settings that all solve one problem differ in speed alone.
    """
    settings = [placing.setting for own in contests[:1] if own.metric != TIME for placing in own.placings]
    if not settings:
        return False
    problems = {axes.text(without_seed(axes.problem_of(setting.first))) for setting in settings}
    once, times = is_once(settings[0].first["measure"]), list(map(seconds_of, settings))
    return once if len(settings) == 1 else len(problems) > 1 and (once or max(times) < _ALIKE * min(times))
