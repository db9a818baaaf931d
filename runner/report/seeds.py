"""Means over seeds as text and tables."""

import math
from collections.abc import Sequence

from runner.analysis.quality import Contest, Difference, headline_contests, unbeaten
from runner.analysis.replicates import TIME, Setting, replicated, telling_metrics
from runner.analysis.seed_comparison import Shift
from runner.report.table import Grid, metric_header
from runner.study.schema import Mean, Results
from runner.support import units

_MOST_COLUMNS = 6  # of metrics, where a workload has no headline
_PLUS_MINUS = "Each figure is the mean over seeds ± its 95% interval."


def _plus_minus(value: float, width: float) -> str:
    """Both with the value's decimals, and with up to two more where the width needs them."""
    text = units.number(value)
    if not width:
        return text
    usual = len(text.partition(".")[2])
    needed = -math.floor(math.log10(width)) if math.isfinite(width) else 0
    if "e" in text or not value or needed > usual + 2 or width >= 1e12:
        return f"{text} ± {width:.2g}"
    decimals = max(usual, needed)
    return f"{value:,.{decimals}f} ± {width:,.{decimals}f}"


def mean_text(mean: Mean | None, metric: str = "") -> str:
    """Such as `0.781 ± 0.012` or `4.20 ± 0.31 s`."""
    if mean is None:
        return ""
    unit, size = units.unit_for(abs(mean["mean"]), units.TIME_UNITS) if metric == TIME else ("", 1)
    width = (mean["interval"][1] - mean["mean"]) / size if mean["interval"] else 0
    return f"{_plus_minus(mean['mean'] / size if unit else mean['mean'], width)} {unit}".strip()


def _ratio_text(ratio: float, interval: list[float] | None) -> str:
    bounds = f" ({units.ratio_interval(interval, digits=3)})" if interval and interval[0] < interval[1] else ""
    return f"{f'{ratio:.3f}' if 0.5 <= ratio < 10 else units.number(ratio)}×{bounds}"


def _gap_text(gap: Difference, metric: str) -> str:
    return _ratio_text(gap.ratio.value, gap.ratio.interval) if gap.ratio else _signed(gap.value, gap.interval, metric)


def _signed(value: float, interval: list[float] | None, metric: str) -> str:
    return ("+" if value > 0 else "") + mean_text(Mean(mean=value, interval=interval, count=0), metric)


def _seeds(setting: Setting, metrics: Sequence[str]) -> str:
    """Such as `3`, or `2 of 3` if one went wrong or has no finite value."""
    fewest = min(filter(None, (len(setting.by_seed(metric)) for metric in [*metrics, TIME])))
    return str(fewest) if fewest == len(setting.records) else f"{fewest} of {len(setting.records)}"


def over_seeds(results: Results) -> list[Grid]:
    """A row for each setting, the best first."""
    if not (settings := replicated(results)):
        return []
    places: dict[str, int] = {}
    for own in headline_contests(results):
        for placing in own.placings:
            places.setdefault(placing.setting.first["id"], len(places))
    settings.sort(key=lambda setting: places.get(setting.first["id"], len(places)))
    every = telling_metrics(settings)
    metrics = every if places else every[:_MOST_COLUMNS]
    rows = [
        [
            setting.label,
            _seeds(setting, metrics),
            *(mean_text(setting.mean(metric)) for metric in metrics),
            mean_text(setting.mean_time(), TIME),
        ]
        for setting in settings
    ]
    headers = ["setting", "seeds", *(metric_header(name, results["cases"]) for name in metrics), TIME]
    note = _PLUS_MINUS + (" results.csv has the other metrics." if metrics != every else "")
    return [Grid(headers, rows, "over seeds", note)]


def contest_grid(found: Contest, title: str) -> Grid:
    metric, front = found.metric, {placing.setting.first["id"] for placing in unbeaten(found)}
    has_seeds = any(placing.setting.records[1:] for placing in found.placings)
    rows = [
        [
            setting.label,
            *([_seeds(setting, [metric])] if has_seeds else []),
            mean_text(mean, metric),
            _gap_text(gap, metric) if gap else "",
            standing,
            *([mean_text(setting.mean_time(), TIME), "yes" * (setting.first["id"] in front)] if metric != TIME else []),
        ]
        for setting, mean, gap, standing in found.placings
    ]
    timing = [TIME, "unbeaten"] if metric != TIME else []
    notes = [_PLUS_MINUS] * has_seeds + [f"Unbeaten: no other has a better {metric} in less time."] * bool(timing)
    headers = ["setting", *(["seeds"] if has_seeds else []), metric, "against the best", "standing", *timing]
    return Grid(headers, rows, title, " ".join(notes))


def shifts_grid(shifts: Sequence[Shift]) -> Grid:
    rows = [
        [
            shift.name,
            shift.metric,
            mean_text(shift.before, shift.metric),
            mean_text(shift.after, shift.metric),
            _ratio_text(shift.ratio, shift.ratio_interval)
            if shift.ratio is not None
            else _signed(shift.difference, shift.interval, shift.metric),
            shift.verdict,
        ]
        for shift in shifts
    ]
    note = f"{_PLUS_MINUS} These verdicts do not enter the exit code."
    return Grid(["setting", "metric", "A", "B", "B against A", "verdict"], rows, "over seeds", note)
