"""The tables that `best` exports. They hold numbers, so that each format can write those in its own way."""

import re
from collections.abc import Sequence
from statistics import stdev
from typing import NamedTuple

from runner.analysis.quality import MetricRanking, headline_of, rank_by_metric
from runner.analysis.ranking import Entry
from runner.analysis.replicates import TIME, Setting, mean_of, metrics_to_average, without_seed
from runner.study import axes
from runner.study.schema import Params, Record
from workloads.protocol import Direction

_SEED = re.compile(r"\+*seed=")


class Estimate(NamedTuple):
    """A mean over seeds. A single value has no standard deviation and no interval."""

    mean: float
    std: float | None = None  # of the sample, with n - 1 in the denominator
    interval: list[float] | None = None  # the mean's, at 95%
    seeds: int = 1


class ExportColumn(NamedTuple):
    name: str
    is_time: bool  # in seconds
    direction: Direction | None = None


class ExportRow(NamedTuple):
    params: Params
    values: dict[str, Estimate]  # by the column's name
    record: Record  # the first of its cases
    planned_seeds: int = 1
    standing: str | None = None

    @property
    def seeds(self) -> int:
        """The fewest that any of its means rests on."""
        return min(value.seeds for value in self.values.values())


class ExportTable(NamedTuple):
    title: str
    keys: list[str]  # the parameters that tell its rows apart
    columns: list[ExportColumn]
    rows: list[ExportRow]

    @property
    def has_seeds(self) -> bool:
        return any(row.planned_seeds > 1 for row in self.rows)


def overrides_of(record: Record, has_seeds: bool) -> list[str]:
    """How to run a setting again. One that ran with several seeds is not tied to any of them."""
    return [word for word in record["overrides"] if not (has_seeds and _SEED.match(word))]


def _table(title: str, columns: list[ExportColumn], rows: list[ExportRow], varied: Sequence[str]) -> ExportTable:
    keys = axes.varying([row.params for row in rows], varied)
    return ExportTable(title, keys or ["workload"], columns, rows)


def _estimate(values: list[float]) -> Estimate:
    mean = mean_of(values)
    return Estimate(mean["mean"], stdev(values) if len(values) > 1 else None, mean["interval"], len(values))


def _setting_row(setting: Setting, metrics: list[str], standing: str | None) -> ExportRow:
    by_metric = {metric: list(setting.by_seed(metric).values()) for metric in metrics}
    values = {metric: _estimate(own) for metric, own in by_metric.items() if own}
    return ExportRow(setting.params, values, setting.first, len(setting.records), standing)


def _metric_columns(settings: Sequence[Setting], first: Sequence[str] = ()) -> list[ExportColumn]:
    directions = headline_of(setting.first for setting in settings)
    names = dict.fromkeys([*first, *metrics_to_average(settings), TIME])
    return [ExportColumn(name, name == TIME, directions.get(name)) for name in names]


def ranking_table(ranking: MetricRanking, title: str, varied: Sequence[str]) -> ExportTable:
    """The metric that ranks comes first, then the other headline metrics and the time."""
    columns = _metric_columns([entry.setting for entry in ranking.entries], first=[ranking.metric])
    columns[0] = columns[0]._replace(direction=ranking.direction)
    metrics = [column.name for column in columns]
    rows = [_setting_row(entry.setting, metrics, entry.standing) for entry in ranking.entries]
    return _table(title, columns, rows, varied)


def settings_table(settings: Sequence[Setting], varied: Sequence[str]) -> ExportTable:
    """Settings that solve different problems, and so have no standing."""
    columns = _metric_columns(settings)
    metrics = [column.name for column in columns]
    rows = [_setting_row(setting, metrics, None) for setting in settings]
    title = " and ".join(dict.fromkeys(axes.text(setting.params["workload"]) for setting in settings))
    return _table(title, columns, rows, varied)


def speed_table(entries: list[Entry], title: str, varied: Sequence[str]) -> ExportTable:
    """The rivals for one problem, each with a single seed."""
    calls = entries[0].calls
    rows = []
    for entry in entries:
        values = {TIME: Estimate(entry.median_s)}
        if calls:
            values["one-off"] = Estimate(entry.one_off_s)
            values[f"{calls} calls"] = Estimate(entry.cost)
        values["relative"] = Estimate(entry.to_best.value, interval=entry.to_best.interval)
        rows.append(ExportRow(entry.record["params"], values, entry.record, standing=entry.standing))
    columns = [ExportColumn(name, is_time=name != "relative") for name in rows[0].values]
    return _table(title, columns, rows, varied)


def speed_tables_over_seeds(settings: Sequence[Setting], varied: Sequence[str]) -> list[ExportTable]:
    """A table for each problem, whatever its seed, with the least mean time first."""
    problems = [without_seed(axes.problem_of(setting.first)) for setting in settings]
    keys = list(dict.fromkeys(["workload", *axes.varying(problems, varied)]))
    groups: dict[str, list[Setting]] = {}
    for problem, setting in zip(problems, settings, strict=True):
        groups.setdefault(axes.text(problem), []).append(setting)
    return [
        ranking_table(rank_by_metric(rivals, TIME, "minimize"), axes.label(rivals[0].params, keys), varied)
        for rivals in groups.values()
    ]
