"""The tables in a study's description. They have few columns, since the UI gives them little room."""

from statistics import fmean

from runner.analysis.quality import headline_of
from runner.analysis.replicates import TIME, metrics_to_average, replicated, value_of
from runner.analysis.stored_figures import PEAK_MEMORY, RELATIVE_TIME, TOTAL_TIME, figures_of
from runner.report.tables.cases import metric_header
from runner.report.tables.grid import Grid, GridColumn
from runner.report.wording import mean_text, score_text
from runner.study.schema import Record, Results, total_of
from runner.study.settings import is_once
from runner.support import units
from runner.tracking.choice import best_cases
from runner.tracking.leaderboard import Contender, Leaderboard
from runner.tracking.names import label_of

_MOST_ROWS = 12
_MOST_MEANS = 2  # columns, in a study of speed
_PLUS_MINUS = "Each figure is the mean over seeds ± its 95% interval."


def name_of(contender: Contender) -> str:
    """Such as `rate=0.1`, or `trial 3 (rate=0.1)`."""
    values = label_of(contender.values, contender.values) or str(contender.cases[0]["params"]["workload"])
    return f"trial {contender.trial} ({values})" if contender.trial else values


def score_of(contender: Contender, results: Results) -> str:
    if "search" in results:
        return score_text(results["search"], contender.score["mean"])
    return mean_text(contender.score, TIME if contender.objective.is_time else "")


def _mean_time(contender: Contender) -> str:
    seconds = [total_of(case)["median_s"] for case in contender.cases]
    return units.duration(fmean(seconds))


def _score_header(board: Leaderboard) -> str:
    arrow = "↓" if board.objective.direction == "minimize" else "↑"
    return f"{board.objective.metric} {arrow}"


def _trials(results: Results, board: Leaderboard) -> Grid:
    shown = board.contenders[:_MOST_ROWS]
    columns = [
        GridColumn("trial", [str(entry.trial) for entry in shown]),
        GridColumn(_score_header(board), [score_of(entry, results) for entry in shown]),
        GridColumn("values", [label_of(entry.values, entry.values) for entry in shown]),
    ]
    notes = []
    if any(len(entry.cases) > 1 for entry in shown):
        notes.append("Each score is the mean over the trial's cases.")
    if len(board.contenders) > len(shown):
        notes.append(f"These are the best {len(shown)} of {len(board.contenders):,} trials. The report has all.")
    return Grid.of_columns(columns, note=" ".join(notes))


def _settings(results: Results, board: Leaderboard) -> Grid:
    def score(entry: Contender) -> str:
        text = score_of(entry, results)
        return text if entry.objective == board.objective else f"{entry.objective.metric} {text}"

    shown = board.contenders[:_MOST_ROWS]
    columns = [
        GridColumn("setting", list(map(name_of, shown))),
        GridColumn(_score_header(board), list(map(score, shown))),
    ]
    notes = []
    if any(entry.score["count"] > 1 for entry in shown):
        columns.append(GridColumn("seeds", [str(entry.score["count"]) for entry in shown]))
        notes.append("Each score is the mean over seeds ± its 95% interval.")
    columns.append(GridColumn("time", list(map(_mean_time, shown))))
    if len(board.contenders) > len(shown):
        notes.append(f"These are the best {len(shown)} of {len(board.contenders):,} settings. The report has all.")
    return Grid.of_columns(columns, note=" ".join(notes))


def _over_seeds(results: Results) -> list[Grid]:
    settings = replicated(results)
    if not settings:
        return []
    shown = settings[:_MOST_ROWS]
    keys = [key for key in results["axes"] if key != "seed"]
    columns = [
        GridColumn("setting", [label_of(setting.params, keys) or setting.name for setting in shown]),
        GridColumn("seeds", [str(setting.mean_time()["count"]) for setting in shown]),
    ]
    for metric in metrics_to_average(settings)[:_MOST_MEANS]:
        cells = [mean_text(setting.mean(metric)) for setting in shown]
        columns.append(GridColumn(metric_header(metric, results["cases"]), cells))
    columns.append(GridColumn(TIME, [mean_text(setting.mean_time(), TIME) for setting in shown]))
    cut = f" These are the first {len(shown)} of {len(settings):,} settings." if len(settings) > len(shown) else ""
    return [Grid.of_columns(columns, note=_PLUS_MINUS + cut)]


def _figure_columns(cases: list[Record]) -> list[GridColumn]:
    """A column that no case has a value for is left out."""
    intervals = [TOTAL_TIME.interval_in(case) for case in cases]
    columns = [
        GridColumn(TOTAL_TIME.label, [TOTAL_TIME.text_in(case) for case in cases]),
        GridColumn("95% interval", [units.interval(bounds) if bounds else "" for bounds in intervals]),
    ]
    if len(cases) > 1:
        columns.append(GridColumn("relative", [RELATIVE_TIME.text_in(case) for case in cases]))
    memory = "rough memory" if any(is_once(case["measure"]) for case in cases) else "memory"
    columns.append(GridColumn(memory, [PEAK_MEMORY.text_in(case) for case in cases]))
    for figure in figures_of(cases):
        if figure.table == "cases":
            columns.append(GridColumn(figure.label, [figure.text_in(case) for case in cases]))
    if metric := next(iter(headline_of(cases)), None):
        values = [value_of(case, metric) for case in cases]
        cells = ["" if value is None else units.number(value) for value in values]
        columns.append(GridColumn(metric_header(metric, cases), cells))
    return [column for column in columns if any(column.cells)]


def _timed_cases(results: Results) -> list[Grid]:
    """The other cases are named elsewhere, with their reasons."""
    chosen = best_cases(results["cases"], _MOST_ROWS)
    shown = [case for case in results["cases"] if case["id"] in chosen.ids]
    if not shown:
        return []
    keys = dict.fromkeys(["workload", *(results["axes"] or ["backend"])])
    names = {case["id"]: label_of(case["params"], keys) for case in results["cases"]}
    columns = [GridColumn("case", [names[case["id"]] for case in shown]), *_figure_columns(shown)]
    notes = []
    baselines = dict.fromkeys(names[case["relative"]["to"]] for case in shown if "relative" in case)
    if len(baselines) == 1 and len(shown) > 1:
        notes.append(f"The column 'relative' divides each time by that of {next(iter(baselines))}.")
    if chosen.cut:
        notes.append(f"The table has {chosen.cut}. The report has all.")
    return [Grid.of_columns(columns, note=" ".join(notes))]


def grids(results: Results, board: Leaderboard | None) -> list[Grid]:
    if not (board and board.contenders):
        return [*_over_seeds(results), *_timed_cases(results)]
    return [_trials(results, board) if "search" in results else _settings(results, board)]
