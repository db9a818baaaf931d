"""Which setting gives the best answer by a metric, and which settings nothing beats on both that and time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeAlias

from runner.analysis.replicates import TIME, Setting, mean_of, settings_of, without_seed
from runner.analysis.same_work import do_the_same_work, work_of
from runner.analysis.stats import Ratio
from runner.analysis.verdicts import METRIC_STANDINGS, MetricStanding, Outcome, outcome_of, relative_interval
from runner.study import axes
from runner.study.schema import Mean, Record, Results
from runner.study.settings import is_once
from runner.support.intervals import ALPHA, welch_half_width
from workloads.protocol import Direction

_ROUNDING = 1e-5  # the share of a metric by which the order of additions alone may change it
_NOTABLE = 1e-3  # the share by which settings must differ for a study of speed to rank them by quality too
_LARGEST_LOG = 700
_SIMILAR_TIMES = 2  # a sweep whose times lie within this factor is not about time

BySeed: TypeAlias = Mapping[object, float]


class Difference(NamedTuple):
    """The difference between two means over seeds."""

    value: float
    interval: list[float] | None
    ratio: Ratio | None  # of the geometric means, if all values are positive
    negligible: bool  # within rounding

    @property
    def outcome(self) -> Outcome:
        """The noise of a positive metric tends to multiply it, so there the ratio's interval decides."""
        if self.negligible:
            return "same"
        return outcome_of(self.value, relative_interval(self.ratio) if self.ratio else self.interval)

    @property
    def is_sure(self) -> bool:
        return self.outcome in ("lower", "higher")


class RankedSetting(NamedTuple):
    setting: Setting
    mean: Mean
    to_best: Difference | None
    standing: MetricStanding


class MetricRanking(NamedTuple):
    """One workload's settings by one metric, from the best on."""

    metric: str
    direction: Direction
    entries: list[RankedSetting]

    @property
    def has_rivals(self) -> bool:
        return len(self.entries) > 1

    @property
    def is_close(self) -> bool:
        """Whether all settings give the same answer, as those do that only compute it in another way."""
        best = self.entries[0].mean["mean"]
        worst = self.entries[-1].mean["mean"]
        return abs(best - worst) <= _NOTABLE * max(abs(best), abs(worst))


def headline_of(records: Iterable[Record]) -> dict[str, Direction | None]:
    """The headline metrics that these cases declare, each with its better direction."""
    headline: dict[str, Direction | None] = {}
    for record in records:
        headline |= record["presentation"].get("headline", {})
    return headline


def _mean_gap(before: BySeed, after: BySeed, alpha: float) -> tuple[float, list[float] | None]:
    """One seed gives one problem, so equal seeds are paired. Otherwise the interval is Welch's."""
    gap = fmean(after.values()) - fmean(before.values())
    if before.keys() == after.keys():
        return gap, mean_of([after[seed] - before[seed] for seed in before], alpha)["interval"]
    width = welch_half_width(list(before.values()), list(after.values()), alpha)
    return gap, None if width is None else [gap - width, gap + width]


def _geometric_ratio(before: BySeed, after: BySeed, alpha: float) -> Ratio:
    def logs(side: BySeed) -> BySeed:
        return {seed: math.log(value) for seed, value in side.items()}

    def exp(value: float) -> float:
        return math.exp(min(value, _LARGEST_LOG))

    centre, bounds = _mean_gap(logs(before), logs(after), alpha)
    if bounds is None:
        return Ratio(exp(centre), None, None)
    return Ratio(exp(centre), exp(bounds[0]), exp(bounds[1]))


def difference(before: BySeed, after: BySeed, comparisons: int = 1) -> Difference:
    """Its intervals hold for all the comparisons together (Bonferroni's rule)."""
    alpha = ALPHA / max(comparisons, 1)
    value, interval = _mean_gap(before, after, alpha)
    all_positive = min(*before.values(), *after.values()) > 0
    ratio = _geometric_ratio(before, after, alpha) if all_positive else None
    size = max(abs(fmean(before.values())), abs(fmean(after.values())))
    return Difference(value, interval, ratio, negligible=abs(value) <= _ROUNDING * size)


def as_cost(value: float, direction: Direction) -> float:
    """A metric's value with the sign that makes less better."""
    return value if direction == "minimize" else -value


def rank_by_metric(settings: Sequence[Setting], metric: str, direction: Direction) -> MetricRanking:
    """Settings that have no value of the metric are left out."""
    means = [(setting, mean) for setting in settings if (mean := setting.mean(metric))]
    if not means:
        return MetricRanking(metric, direction, [])
    means.sort(key=lambda pair: as_cost(pair[1]["mean"], direction))
    (best, best_mean), *rivals = means
    entries = [RankedSetting(best, best_mean, None, "best")]
    for setting, mean in rivals:
        gap = difference(best.by_seed(metric), setting.by_seed(metric), len(rivals))
        outcome = "same" if do_the_same_work(setting.first, best.first) else gap.outcome
        entries.append(RankedSetting(setting, mean, gap, METRIC_STANDINGS.of(outcome)))
    return MetricRanking(metric, direction, entries)


def seeds_won(ranking: MetricRanking, rival: RankedSetting) -> int:
    """How many seeds the best and its rival share, if those are several and the best wins each. Otherwise 0."""
    best = ranking.entries[0].setting.by_seed(ranking.metric)
    other = rival.setting.by_seed(ranking.metric)
    leads = [as_cost(other[seed] - best[seed], ranking.direction) for seed in best if seed in other]
    return len(leads) if len(leads) > 1 and min(leads) > 0 else 0


def by_workload(settings: Iterable[Setting]) -> list[list[Setting]]:
    groups: dict[object, list[Setting]] = {}
    for setting in settings:
        groups.setdefault(setting.first["params"]["workload"], []).append(setting)
    return list(groups.values())


def headline_rankings(results: Results) -> list[MetricRanking]:
    """For each workload, a ranking by each of its headline metrics that has a direction."""
    if not headline_of(results["cases"]):
        return []
    rankings = []
    for settings in by_workload(settings_of(results)):
        for metric, direction in headline_of(setting.first for setting in settings).items():
            if direction:
                rankings.append(rank_by_metric(settings, metric, direction))
    return [ranking for ranking in rankings if ranking.entries]


def best_first(settings: Iterable[Setting], rankings: Iterable[MetricRanking]) -> list[Setting]:
    """The settings in the order of the first ranking that has them. Those in no ranking come last."""
    places: dict[str, int] = {}
    for ranking in rankings:
        for entry in ranking.entries:
            places.setdefault(entry.setting.id, len(places))
    return sorted(settings, key=lambda setting: places.get(setting.id, len(places)))


def unbeaten(ranking: MetricRanking) -> list[RankedSetting]:
    """The Pareto front of the means, from the quickest on: each is better than all that are quicker.

    A setting is not beaten by one that does the same work.
    """

    def cost(entry: RankedSetting) -> float:
        return as_cost(entry.mean["mean"], ranking.direction)

    def improves_on(entry: RankedSetting, quicker: RankedSetting) -> bool:
        return cost(entry) < cost(quicker) - _ROUNDING * abs(cost(quicker))

    front: list[RankedSetting] = []
    works: set[str] = set()
    for entry in sorted(ranking.entries, key=lambda entry: (entry.setting.seconds, cost(entry))):
        work = work_of(entry.setting.first)
        if not front or work in works or improves_on(entry, min(front, key=cost)):
            front.append(entry)
            works.add(work)
    return front


def is_about_quality(rankings: Sequence[MetricRanking]) -> bool:
    """Whether a study's first question is how good its answers are, and not how fast they came.

    That is so for trainings, which run once, and where the problems differ but their times hardly do.
    Settings that all solve one problem differ in speed alone.
    """
    if not rankings or rankings[0].metric == TIME:
        return False
    settings = [entry.setting for entry in rankings[0].entries]
    ran_once = is_once(settings[0].first["measure"])
    if len(settings) == 1:
        return ran_once
    problems = {axes.text(without_seed(axes.problem_of(setting.first))) for setting in settings}
    times = [setting.seconds for setting in settings]
    return len(problems) > 1 and (ran_once or max(times) < _SIMILAR_TIMES * min(times))
