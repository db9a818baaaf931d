"""Cases that differ only in their seed, and a metric's mean over them.

The interval is Student's: `mean ± t · s / √n`, for `n` seeds whose values have the standard deviation `s`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from runner.analysis.stored_figures import declared_metrics
from runner.study import axes
from runner.study.schema import Mean, Params, Record, Replicates, Results, measured, total_of
from runner.study.settings import is_once
from runner.support.intervals import ALPHA, half_width, squared_error

TIME = "time"  # the median of a call, wherever a metric can be named
_RUNNERS_METRICS = ("operation_s/", "compile_s", "planning_s")


def value_of(record: Record, metric: str) -> float | None:
    """The case's value of a metric, or None if the case is not `ok` or the value is not finite."""
    if record["status"] != "ok" or record["total"] is None:
        return None
    value = record["metrics"].get(metric, record["total"]["median_s"] if metric == TIME else None)
    return value if value is not None and math.isfinite(value) else None


def metric_names(records: Iterable[Record]) -> list[str]:
    """The names that `value_of` knows for these cases."""
    return list(dict.fromkeys([*(name for record in records for name in record["metrics"]), TIME]))


def has_one_call(records: list[Record]) -> bool:
    """Whether these cases timed a single call between them, which says nothing about how their time varies."""
    timings = (total_of(record) for record in measured(records))
    return sum(len(samples) for timing in timings for samples in timing["by_process_s"]) == 1


def has_rough_memory(records: list[Record]) -> bool:
    """Whether any of these cases ran once, so that its memory is the operating system's high-water mark."""
    return any(is_once(record["measure"]) for record in measured(records))


def mean_of(values: Sequence[float], alpha: float = ALPHA) -> Mean:
    """One value says nothing about the spread."""
    if len(values) == 1:
        return Mean(mean=values[0], interval=None, count=1)
    if min(values) == max(values):
        return Mean(mean=values[0], interval=[values[0], values[0]], count=len(values))
    mean = fmean(values)
    width = half_width(squared_error(values), len(values) - 1, alpha)
    return Mean(mean=mean, interval=[mean - width, mean + width], count=len(values))


class Setting(NamedTuple):
    """The replicates of one choice of parameters. Some may have gone wrong, but one at least is `ok`."""

    name: str
    label: str  # the name without what all settings share
    records: list[Record]

    @property
    def first(self) -> Record:
        """Its first case that is `ok`."""
        return measured(self.records)[0]

    @property
    def id(self) -> str:
        return self.first["id"]

    @property
    def has_seeds(self) -> bool:
        return len(self.records) > 1

    @property
    def seconds(self) -> float:
        return self.mean_time()["mean"]

    @property
    def params(self) -> Params:
        return without_seed(self.first["params"])

    def by_seed(self, metric: str) -> dict[object, float]:
        values = {record["params"].get("seed"): value_of(record, metric) for record in self.records}
        return {seed: value for seed, value in values.items() if value is not None}

    def mean(self, metric: str) -> Mean | None:
        return self.mean_by(lambda record: value_of(record, metric))

    def mean_time(self) -> Mean:
        return mean_of([total_of(record)["median_s"] for record in measured(self.records)])

    def mean_by(self, read: Callable[[Record], float | None]) -> Mean | None:
        values = [value for value in map(read, measured(self.records)) if value is not None and math.isfinite(value)]
        return mean_of(values) if values else None


def without_seed(params: Params) -> Params:
    return {key: value for key, value in params.items() if key != "seed"}


def replicates(records: Iterable[Record]) -> list[list[Record]]:
    """The groups of cases that differ only in their seed. A case without replicates is a group of its own."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(axes.text(without_seed(record["params"])), []).append(record)
    return list(groups.values())


def settings_of(results: Results) -> list[Setting]:
    keys = [key for key in results["axes"] if key != "seed"]
    settings = []
    for group in filter(measured, replicates(results["cases"])):
        name = axes.case_name(group[0]["params"], keys) if "seed" in results["axes"] else group[0]["name"]
        settings.append(Setting(name, axes.label(group[0]["params"], keys) or name, group))
    return settings


def replicated(results: Results) -> list[Setting]:
    """The settings, if any of them has several seeds."""
    settings = settings_of(results) if "seed" in results["axes"] else []
    return settings if any(setting.has_seeds for setting in settings) else []


def axis_beside_seed(results: Results, rows: list[Params] | None = None) -> str | None:
    """The sweep's axis. Nothing grows with the seed, so that gives way to the numeric key with the most values.

    `rows` are the parameters to judge by, if not those of the finished cases.
    """
    if results["x_axis"] != "seed":
        return results["x_axis"]
    rows = [without_seed(params) for params in rows or (case["params"] for case in results["cases"])]
    numeric = [key for key in results["axes"] if all(axes.is_number(row.get(key)) for row in rows)]
    return max(numeric, key=lambda key: axes.distinct(rows, [key]), default=None)


def across_settings(results: Results, settings: Sequence[Setting]) -> Results:
    """The study without its axis of seeds: each setting is there by its first case, under its own name."""
    cases: list[Record] = [{**setting.first, "name": setting.name} for setting in settings]
    keys = [key for key in results["axes"] if key != "seed"]
    return {**results, "axes": keys, "x_axis": axis_beside_seed(results), "cases": cases}


def metrics_to_average(settings: Sequence[Setting]) -> list[str]:
    """The headline metrics; or, without any, the workload's own that change with the seed."""
    cases = [case for setting in settings for case in measured(setting.records)]
    headline = [name for case in cases for name in case["presentation"].get("headline", {}) if name in case["metrics"]]
    if headline:
        return list(dict.fromkeys(headline))

    def changes_with_seed(name: str) -> bool:
        return any(len(set(setting.by_seed(name).values())) > 1 for setting in settings)

    ours = {TIME, *declared_metrics()}
    names = [name for name in metric_names(cases) if name not in ours and not name.startswith(_RUNNERS_METRICS)]
    return list(filter(changes_with_seed, names))


def summaries(results: Results) -> list[Replicates]:
    """What results.json has under `replicates`."""
    found = []
    for setting in replicated(results):
        names = dict.fromkeys(name for record in measured(setting.records) for name in record["metrics"])
        means = {name: mean for name in names if (mean := setting.mean(name))}
        ids = [record["id"] for record in setting.records]
        found.append(Replicates(name=setting.name, cases=ids, time_s=setting.mean_time(), metrics=means))
    return found
