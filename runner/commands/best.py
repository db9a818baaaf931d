"""Rank a study's settings by speed or by a metric. Print the best as overrides to paste, or export the tables."""

import shlex
from typing import NamedTuple

from runner.analysis.quality import (
    MetricRanking,
    best_first,
    by_workload,
    headline_of,
    headline_rankings,
    is_about_quality,
    rank_by_metric,
)
from runner.analysis.ranking import Entry, leaders, rank
from runner.analysis.replicates import TIME, Setting, metric_names, replicated, settings_of
from runner.commands.arguments import Parser
from runner.commands.sources import find_results
from runner.report import console, formats
from runner.report.answer.caveats import same_work
from runner.report.tables import export
from runner.report.tables.seeds import over_seeds, ranking_grid
from runner.report.tables.speed import rival_labels, speed_grid
from runner.report.wording import NO_CHECK, ONE_CALL_EACH
from runner.study import axes
from runner.study.schema import Results, is_rankable, measured
from runner.support import units
from runner.support.errors import UserError, suggest
from runner.support.paths import config_flags
from workloads.protocol import Direction


class _Question(NamedTuple):
    """What to rank by. A study of quality whose settings also race on one problem has both answers."""

    metric: str | None
    direction: Direction | None
    by_speed: bool
    calls: int | None


def _show_overrides(overrides: list[str], results: Results) -> None:
    console.say("  " + shlex.join(config_flags(results["config_dirs"]) + overrides), "bold")


def _break_even_text(entries: list[Entry]) -> str:
    labels = rival_labels(entries)
    (_, first), *later = leaders(entries)
    opening = f"Break-even: {labels[entries.index(first)]} is cheapest"
    if not later:
        return f"{opening} for any number of calls."
    changes = [f"{labels[entries.index(entry)]} from {units.count(calls, 'call')}" for calls, entry in later]
    return f"{opening} at first, then {', '.join(changes)}."


def _show_problem(entries: list[Entry], title: str, results: Results, calls: int | None) -> None:
    best, *rivals = entries
    console.show(speed_grid(entries, title, calls))
    if best.standing == "untested":
        console.say(f"{ONE_CALL_EACH}. measure.processes=5 repeats the calls.")
    elif any(entry.standing == "untested" for entry in rivals):
        console.say("Each case ran in only one process, so the order may be chance; measure=thorough tests it.")
    if not best.record["verified"]:
        console.say(NO_CHECK)
    tied = [entry for entry in rivals if entry.tied]
    if tied:
        console.say("A tie between:")
    for entry in [best, *tied]:
        _show_overrides(entry.record["overrides"], results)
    if calls and rivals:
        console.say(_break_even_text(entries))


def _speed_rankings(results: Results, calls: int | None) -> list[list[Entry]]:
    rankings = rank(results["cases"], calls)
    if not rankings:
        raise UserError(
            "No case of this study is both ok and verified. A workload needs a check() method to be ranked."
        )
    return rankings


def _problem_titles(rankings: list[list[Entry]], results: Results) -> list[str]:
    problems = [axes.problem_of(entries[0].record) for entries in rankings]
    keys = ["workload", *(key for key in axes.varying(problems, results["axes"]) if key != "workload")]
    return [axes.label(entries[0].record["params"], keys) for entries in rankings]


def _has_rivals(rankings: list[list[Entry]]) -> bool:
    return any(len(entries) > 1 for entries in rankings)


def _left_out_of_speed(rankings: list[list[Entry]], results: Results) -> list[str]:
    count = len(results["cases"]) - sum(map(len, rankings))
    return [f"Left out: {units.count(count, 'case')} not ok or not verified."] if count else []


def _show_by_speed(results: Results, calls: int | None) -> None:
    rankings = _speed_rankings(results, calls)
    for entries, title in zip(rankings, _problem_titles(rankings, results), strict=True):
        _show_problem(entries, title, results, calls)
    for grid in over_seeds(results):
        console.show(grid)
    for remark in _left_out_of_speed(rankings, results):
        console.say(f"\n{remark}")
    if len(rankings) > 1 and not _has_rivals(rankings):
        console.say("\nEach case solves a problem of its own. To rank across them, add --metric time, or any metric.")


def _declared_direction(metric: str, settings: list[Setting]) -> Direction:
    if direction := headline_of(setting.first for setting in settings).get(metric):
        return direction
    if metric == TIME:
        return "minimize"
    raise UserError(f"The workload does not say whether more {metric} is better. Add --maximize or --minimize.")


def _ranking_title(ranking: MetricRanking) -> str:
    return f"{ranking.entries[0].setting.params['workload']}: ranked by {ranking.metric}"


def _show_ranking(ranking: MetricRanking, results: Results) -> None:
    best = ranking.entries[0].setting
    console.show(ranking_grid(ranking, _ranking_title(ranking)))
    if any(entry.standing == "untested" for entry in ranking.entries):
        console.say("With only one seed, the order may be chance; --multirun seed=0,1,2 tests it.")
    if not best.first["verified"]:
        console.say(NO_CHECK)
    tied = [entry.setting for entry in ranking.entries if entry.standing == "tied"]
    if tied:
        console.say("These are tied; more seeds are needed to tell them apart:")
    for setting in [best, *tied]:
        _show_overrides(export.overrides_of(setting.first, setting.has_seeds), results)


def _metric_rankings(results: Results, metric: str, direction: Direction | None) -> list[MetricRanking]:
    """A ranking of all of each workload's cases. Where some are verified, only those count."""
    cases = measured(results["cases"])
    if not cases:
        raise UserError("No case of this study is ok, so there is nothing to rank.")
    if metric not in metric_names(cases):
        raise UserError(f"No case has the metric {metric}. {suggest(metric, metric_names(cases))}")
    rankings = []
    for settings in by_workload(settings_of(results)):
        eligible = [setting for setting in settings if is_rankable(setting.first)] or settings
        if having := [setting for setting in eligible if setting.mean(metric)]:
            rankings.append(rank_by_metric(having, metric, direction or _declared_direction(metric, having)))
    if not rankings:
        raise UserError(f"No case has a finite value of {metric}.")
    return rankings


def _left_out_of_metric(rankings: list[MetricRanking], results: Results) -> list[str]:
    count = len(results["cases"]) - sum(entry.mean["count"] for ranking in rankings for entry in ranking.entries)
    reasons = f"not ok, not verified or without a finite {rankings[0].metric}"
    return [f"Left out: {units.count(count, 'case')} {reasons}."] if count else []


def _show(results: Results, question: _Question) -> None:
    console.show_answer(same_work(results))
    if question.metric is not None:
        rankings = _metric_rankings(results, question.metric, question.direction)
        for ranking in rankings:
            _show_ranking(ranking, results)
        for remark in _left_out_of_metric(rankings, results):
            console.say(f"\n{remark}")
    if question.by_speed:
        _show_by_speed(results, question.calls)


def _speed_tables(rankings: list[list[Entry]], results: Results, calls: int | None) -> list[export.ExportTable]:
    """Unlike the terminal's, these join a problem's seeds, and put problems without rivals into one table."""
    varied = results["axes"]
    settings = [setting for setting in settings_of(results) if is_rankable(setting.first)]
    if calls is None and not _has_rivals(rankings):
        return [export.settings_table(best_first(settings, headline_rankings(results)), varied)]
    if calls is None and replicated(results):
        return export.speed_tables_over_seeds(settings, varied)
    titles = _problem_titles(rankings, results)
    return [export.speed_table(entries, title, varied) for entries, title in zip(rankings, titles, strict=True)]


def _exported(results: Results, question: _Question, form: str) -> str:
    tables = []
    remarks = [statement.text for statement in same_work(results)]
    if question.metric is not None:
        by_metric = _metric_rankings(results, question.metric, question.direction)
        tables += [export.ranking_table(ranking, _ranking_title(ranking), results["axes"]) for ranking in by_metric]
        remarks += _left_out_of_metric(by_metric, results)
    if question.by_speed:
        by_speed = _speed_rankings(results, question.calls)
        tables += _speed_tables(by_speed, results, question.calls)
        remarks += _left_out_of_speed(by_speed, results)
    if not all(row.record["verified"] for table in tables for row in table.rows):
        remarks.append(NO_CHECK)
    if form == "json":
        return formats.as_json(tables)
    return formats.as_latex(tables, remarks) if form == "latex" else formats.as_markdown(tables, remarks)


def _goal(results: Results) -> tuple[str, Direction] | tuple[None, None]:
    """The metric that a search or a study of quality is about, and its better direction."""
    if "search" in results:
        return results["search"]["metric"], results["search"]["direction"]
    rankings = headline_rankings(results)
    if is_about_quality(rankings):
        return rankings[0].metric, rankings[0].direction
    return None, None


def _question(results: Results, metric: str | None, direction: Direction | None, calls: int | None) -> _Question:
    goal_metric, goal_direction = _goal(results)
    if metric is not None:
        usual_direction = goal_direction if metric == goal_metric else None
        return _Question(metric, direction or usual_direction, by_speed=False, calls=None)
    if calls is None and goal_metric is not None:
        is_also_a_race = "search" not in results and _has_rivals(rank(results["cases"]))
        return _Question(goal_metric, goal_direction, by_speed=is_also_a_race, calls=None)
    return _Question(None, None, by_speed=True, calls=calls)


def _parser() -> Parser:
    parser = Parser("best", __doc__)
    parser.add_argument("study", help="a study's folder, a results.json or an MLflow run id")
    by = parser.add_mutually_exclusive_group()
    text = "rank by the total time of N calls, including what is paid only once: planning, compiling and transfer"
    by.add_argument("--calls", type=int, metavar="N", help=text)
    by.add_argument("--metric", help="rank the settings by their mean of this metric over seeds; it may be 'time'")
    direction = parser.add_mutually_exclusive_group()
    for name, side in (("maximize", "more"), ("minimize", "less")):
        text = f"{side} of the metric is better (default: what the workload declares)"
        direction.add_argument(f"--{name}", dest="direction", action="store_const", const=name, help=text)
    text = "how to print the tables (default: table); the other three give the mean and standard deviation over seeds"
    parser.add_argument("--format", choices=["table", "markdown", "latex", "json"], default="table", help=text)
    parser.add_tracking_uri()
    return parser


def main(arguments: list[str]) -> int:
    args = _parser().parse_args(arguments)
    if args.calls is not None and args.calls < 1:
        raise UserError(f"--calls must be at least 1; got {args.calls}.")
    if args.direction and args.metric is None:
        raise UserError(f"--{args.direction} needs --metric, which names what to {args.direction}.")
    results = find_results(args.study, args.tracking_uri)
    question = _question(results, args.metric, args.direction, args.calls)
    if args.format == "table":
        _show(results, question)
    else:
        print(_exported(results, question, args.format))
    return 0
