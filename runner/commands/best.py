"""Print a study's best settings as overrides to paste: the fastest for each problem, or the best by a metric."""

import re
import shlex

from runner.analysis.quality import (
    MetricRanking,
    by_workload,
    headline_of,
    headline_rankings,
    is_about_quality,
    rank_by_metric,
)
from runner.analysis.ranking import Entry, leaders, rank
from runner.analysis.replicates import TIME, Setting, metric_names, settings_of
from runner.commands.arguments import Parser
from runner.commands.sources import find_results
from runner.report import console
from runner.report.answer.caveats import same_work
from runner.report.tables.seeds import over_seeds, ranking_grid
from runner.report.tables.speed import rival_labels, speed_grid
from runner.report.wording import NO_CHECK, ONE_CALL_EACH
from runner.study import axes
from runner.study.schema import Results, is_rankable, measured
from runner.support import units
from runner.support.errors import UserError, suggest
from runner.support.paths import config_flags
from workloads.protocol import Direction

_SEED = re.compile(r"\+*seed=")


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
        console.say(f"{ONE_CALL_EACH}, so the order may be chance; measure.processes=5 tests it.")
    elif any(entry.standing == "untested" for entry in rivals):
        console.say("With one process a case, the order may be chance; measure=thorough tests it.")
    if not best.record["verified"]:
        console.say(NO_CHECK)
    tied = [entry for entry in rivals if entry.tied]
    if tied:
        console.say("A tie between:")
    for entry in [best, *tied]:
        _show_overrides(entry.record["overrides"], results)
    if calls and rivals:
        console.say(_break_even_text(entries))


def _show_by_speed(results: Results, calls: int | None) -> None:
    rankings = rank(results["cases"], calls)
    if not rankings:
        raise UserError(
            "No case of this study is both ok and verified. A workload needs a check() method to be ranked."
        )
    problems = [axes.problem_of(entries[0].record) for entries in rankings]
    keys = ["workload", *(key for key in axes.varying(problems, results["axes"]) if key != "workload")]
    for entries in rankings:
        _show_problem(entries, axes.label(entries[0].record["params"], keys), results, calls)
    for grid in over_seeds(results):
        console.show(grid)
    if left_out := len(results["cases"]) - sum(map(len, rankings)):
        console.say(f"\nLeft out: {units.count(left_out, 'case')} not ok or not verified.")
    if len(rankings) > 1 and all(len(entries) == 1 for entries in rankings):
        console.say("\nEach case solves a problem of its own. To rank across them, add --metric time, or any metric.")


def _declared_direction(metric: str, settings: list[Setting]) -> Direction:
    if direction := headline_of(setting.first for setting in settings).get(metric):
        return direction
    if metric == TIME:
        return "minimize"
    raise UserError(f"The workload does not say whether more {metric} is better. Add --maximize or --minimize.")


def _show_ranking(ranking: MetricRanking, results: Results) -> None:
    best = ranking.entries[0].setting
    console.show(ranking_grid(ranking, f"{best.params['workload']}: ranked by {ranking.metric}"))
    if any(entry.standing == "untested" for entry in ranking.entries):
        console.say("With one seed a setting, the order may be chance; --multirun seed=0,1,2 tests it.")
    if not best.first["verified"]:
        console.say(NO_CHECK)
    tied = [entry.setting for entry in ranking.entries if entry.standing == "tied"]
    if tied:
        console.say("The intervals cannot tell these apart:")
    for setting in [best, *tied]:
        overrides = setting.first["overrides"]
        if setting.has_seeds:
            overrides = [word for word in overrides if not _SEED.match(word)]
        _show_overrides(overrides, results)


def _show_by_metric(results: Results, metric: str, direction: Direction | None) -> None:
    """Rank all of each workload's cases. Where some are verified, only those count."""
    cases = measured(results["cases"])
    if not cases:
        raise UserError("No case of this study is ok, so there is nothing to rank.")
    if metric not in metric_names(cases):
        raise UserError(f"No case has the metric {metric}. {suggest(metric, metric_names(cases))}")
    ranked_cases = 0
    for settings in by_workload(settings_of(results)):
        eligible = [setting for setting in settings if is_rankable(setting.first)] or settings
        if having := [setting for setting in eligible if setting.mean(metric)]:
            ranking = rank_by_metric(having, metric, direction or _declared_direction(metric, having))
            _show_ranking(ranking, results)
            ranked_cases += sum(entry.mean["count"] for entry in ranking.entries)
    if not ranked_cases:
        raise UserError(f"No case has a finite value of {metric}.")
    if left_out := len(results["cases"]) - ranked_cases:
        console.say(f"\nLeft out: {units.count(left_out, 'case')} not ok, not verified or without a finite {metric}.")


def _goal(results: Results) -> tuple[str, Direction] | tuple[None, None]:
    """The metric that a search or a study of quality is about, and its better direction."""
    if "search" in results:
        return results["search"]["metric"], results["search"]["direction"]
    rankings = headline_rankings(results)
    if is_about_quality(rankings):
        return rankings[0].metric, rankings[0].direction
    return None, None


def _parser() -> Parser:
    parser = Parser("best", __doc__)
    parser.add_argument("study", help="a study's folder, a results.json or an MLflow run id")
    by = parser.add_mutually_exclusive_group()
    by.add_argument("--calls", type=int, metavar="N", help="rank by N calls plus planning, compiling and transfer")
    by.add_argument("--metric", help="rank all of a workload's cases by this metric, or by time, over their seeds")
    direction = parser.add_mutually_exclusive_group()
    for name, side in (("maximize", "more"), ("minimize", "less")):
        text = f"{side} of the metric is better (default: as the workload's headline says)"
        direction.add_argument(f"--{name}", dest="direction", action="store_const", const=name, help=text)
    parser.add_tracking_uri()
    return parser


def main(arguments: list[str]) -> int:
    args = _parser().parse_args(arguments)
    if args.calls is not None and args.calls < 1:
        raise UserError(f"--calls must be at least 1; got {args.calls}.")
    if args.direction and args.metric is None:
        raise UserError(f"--{args.direction} needs --metric, which names what to {args.direction}.")
    results = find_results(args.study, args.tracking_uri)
    console.show_answer(same_work(results))
    goal_metric, goal_direction = _goal(results)
    if args.metric is not None:
        usual_direction = goal_direction if args.metric == goal_metric else None
        _show_by_metric(results, args.metric, args.direction or usual_direction)
    elif args.calls is None and goal_metric is not None:
        _show_by_metric(results, goal_metric, goal_direction)
        if "search" not in results and any(len(entries) > 1 for entries in rank(results["cases"])):
            _show_by_speed(results, None)
    else:
        _show_by_speed(results, args.calls)
    return 0
