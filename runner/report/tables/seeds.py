"""Tables of means over seeds."""

from collections.abc import Sequence

from runner.analysis.quality import Difference, MetricRanking, best_first, headline_rankings, unbeaten
from runner.analysis.replicates import TIME, Setting, metrics_to_average, replicated
from runner.analysis.seed_comparison import Shift
from runner.report.tables.cases import metric_header
from runner.report.tables.grid import Grid, GridColumn
from runner.report.wording import mean_text
from runner.study.schema import Mean, Results
from runner.support import units

_MOST_COLUMNS = 6  # of metrics, where a workload has no headline
_PLUS_MINUS = "Each figure is the mean over seeds ± its 95% interval."


def _ratio_text(ratio: float, interval: list[float] | None) -> str:
    number = f"{ratio:.3f}" if 0.5 <= ratio < 10 else units.number(ratio)
    if interval and interval[0] < interval[1]:
        return f"{number}× ({units.ratio_interval(interval, digits=3)})"
    return f"{number}×"


def _signed_text(value: float, interval: list[float] | None, metric: str) -> str:
    text = mean_text(Mean(mean=value, interval=interval, count=0), metric)
    return f"+{text}" if value > 0 else text


def _gap_text(gap: Difference | None, metric: str) -> str:
    if gap is None:
        return ""
    if gap.ratio:
        return _ratio_text(gap.ratio.value, gap.ratio.interval)
    return _signed_text(gap.value, gap.interval, metric)


def _seeds_column(settings: Sequence[Setting], metrics: Sequence[str]) -> GridColumn:
    """Cells such as `3`, or `2 of 3` if one seed went wrong or has no finite value."""
    cells = []
    for setting in settings:
        counts = [len(setting.by_seed(metric)) for metric in [*metrics, TIME]]
        fewest = min(count for count in counts if count)
        planned = len(setting.records)
        cells.append(str(fewest) if fewest == planned else f"{fewest} of {planned}")
    return GridColumn("seeds", cells)


def _label_column(settings: Sequence[Setting]) -> GridColumn:
    return GridColumn("setting", [setting.label for setting in settings])


def _time_column(settings: Sequence[Setting]) -> GridColumn:
    return GridColumn(TIME, [mean_text(setting.mean_time(), TIME) for setting in settings])


def over_seeds(results: Results) -> list[Grid]:
    """A row for each setting, the best first."""
    settings = replicated(results)
    if not settings:
        return []
    rankings = headline_rankings(results)
    settings = best_first(settings, rankings)

    all_metrics = metrics_to_average(settings)
    metrics = all_metrics if rankings else all_metrics[:_MOST_COLUMNS]
    columns = [_label_column(settings), _seeds_column(settings, metrics)]
    for metric in metrics:
        cells = [mean_text(setting.mean(metric)) for setting in settings]
        columns.append(GridColumn(metric_header(metric, results["cases"]), cells))
    columns.append(_time_column(settings))
    note = _PLUS_MINUS if metrics == all_metrics else f"{_PLUS_MINUS} results.csv has the other metrics."
    return [Grid.of_columns(columns, "over seeds", note)]


def ranking_grid(ranking: MetricRanking, title: str) -> Grid:
    metric, _, entries = ranking
    settings = [entry.setting for entry in entries]
    columns = [_label_column(settings)]
    notes = []
    if any(setting.has_seeds for setting in settings):
        columns.append(_seeds_column(settings, [metric]))
        notes.append(_PLUS_MINUS)
    columns.append(GridColumn(metric, [mean_text(entry.mean, metric) for entry in entries]))
    columns.append(GridColumn("against the best", [_gap_text(entry.to_best, metric) for entry in entries]))
    columns.append(GridColumn("standing", [entry.standing for entry in entries]))
    if metric != TIME:
        front = {entry.setting.id for entry in unbeaten(ranking)}
        columns.append(_time_column(settings))
        columns.append(GridColumn("unbeaten", ["yes" if setting.id in front else "" for setting in settings]))
        notes.append(f"A setting is unbeaten if no other has a better {metric} in less time.")
    return Grid.of_columns(columns, title, " ".join(notes))


def _shift_row(shift: Shift) -> list[str]:
    if shift.ratio is None:
        change = _signed_text(shift.difference, shift.interval, shift.metric)
    else:
        change = _ratio_text(shift.ratio, shift.ratio_interval)
    before = mean_text(shift.before, shift.metric)
    after = mean_text(shift.after, shift.metric)
    return [shift.name, shift.metric, before, after, change, shift.verdict]


def shifts_grid(shifts: Sequence[Shift]) -> Grid:
    headers = ["setting", "metric", "A", "B", "B against A", "verdict"]
    note = f"{_PLUS_MINUS} These verdicts do not change the exit code."
    return Grid(headers, list(map(_shift_row, shifts)), "over seeds", note)
