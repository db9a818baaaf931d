"""Print a study's best settings as overrides to paste: the fastest for each problem, or the best by a metric."""

import re
import shlex

from runner.analysis.quality import Contest, by_workload, contest, headline_contests, headline_of, is_about_quality
from runner.analysis.ranking import Entry, leaders, rank
from runner.analysis.replicates import TIME, Setting, metric_names, settings_of
from runner.commands.arguments import Parser
from runner.commands.sources import find_results
from runner.report import console
from runner.report.seeds import contest_grid, over_seeds
from runner.report.sentences import same_work
from runner.report.table import Grid
from runner.study import axes
from runner.study.schema import Results, measured
from runner.support import units
from runner.support.errors import UserError, suggest
from runner.support.paths import config_flags
from workloads.protocol import Direction

_SEED = re.compile(r"\+*seed=")


def _show_problem(entries: list[Entry], title: str, flags: list[str], calls: int | None) -> None:
    best, keys = entries[0], axes.varying([entry.record["params"] for entry in entries]) or ["backend"]
    tied = [entry for entry in entries if entry is best or entry.tied]

    def name(entry: Entry) -> str:
        return axes.label(entry.record["params"], keys)

    rows = [
        [
            name(entry),
            units.duration(entry.median_s),
            *([units.duration(entry.once), units.duration(entry.cost)] if calls else []),
            f"{entry.to_best.value:.2f}×",
            "" if entry is best else units.ratio_interval(entry.to_best.interval),
            entry.standing,
        ]
        for entry in entries
    ]
    totals = ["one-off", units.count(calls, "call")] if calls else []
    console.show(Grid(["setting", "a call", *totals, "relative", "its interval", "standing"], rows, title))
    if any(entry.standing == "untested" for entry in entries):
        console.say("With one process a case, the order may be chance; measure=thorough tests it.")
    if len(tied) > 1:
        console.say("A tie between:")
    for entry in tied:
        console.say("  " + shlex.join(flags + entry.record["overrides"]), "bold")
    if calls and len(entries) > 1:
        first, *later = leaders(entries)
        steps = [f"{name(entry)} from {units.count(at, 'call')}" for at, entry in later]
        console.say(
            f"Break-even: {name(first[1])} is cheapest "
            + (f"at first, then {', '.join(steps)}." if steps else "for any number of calls.")
        )


def _direction(metric: str, chosen: Direction | None, settings: list[Setting]) -> Direction:
    records = [setting.first for setting in settings]
    if direction := chosen or headline_of(records).get(metric) or ("minimize" if metric == TIME else None):
        return direction
    raise UserError(f"The workload does not say whether more {metric} is better. Add --maximize or --minimize.")


def _show_contest(found: Contest, results: Results) -> None:
    best = found.placings[0].setting
    console.show(contest_grid(found, f"{best.params['workload']}: ranked by {found.metric}"))
    if any(placing.standing == "untested" for placing in found.placings):
        console.say("With one seed a setting, the order may be chance; --multirun seed=0,1,2 tests it.")
    if not best.first["verified"]:
        console.say("No check has verified these answers.")
    tied = [placing.setting for placing in found.placings if placing.standing in ("best", "tied")]
    if tied[1:]:
        console.say("The intervals cannot tell these apart:")
    for setting in tied:
        overrides = [word for word in setting.first["overrides"] if not (setting.records[1:] and _SEED.match(word))]
        console.say("  " + shlex.join(config_flags(results["config_dirs"]) + overrides), "bold")


def _rank_by_metric(results: Results, metric: str, chosen: Direction | None) -> None:
    """Across all of a workload's cases. Where some are verified, only those count."""
    if not (cases := measured(results["cases"])):
        raise UserError("No case of this study is ok, so there is nothing to rank.")
    if metric not in metric_names(cases):
        raise UserError(f"No case has the metric {metric}. {suggest(metric, metric_names(cases))}")
    ranked = 0
    for settings in by_workload(settings_of(results)):
        eligible = [setting for setting in settings if setting.first["verified"]] or settings
        if having := [setting for setting in eligible if setting.mean(metric)]:
            found = contest(having, metric, _direction(metric, chosen, having))
            _show_contest(found, results)
            ranked += sum(placing.mean["count"] for placing in found.placings)
    if not ranked:
        raise UserError(f"No case has a finite value of {metric}.")
    if left_out := len(results["cases"]) - ranked:
        console.say(f"\nLeft out: {units.count(left_out, 'case')} not ok, not verified or without a finite {metric}.")


def _rank_by_speed(results: Results, calls: int | None) -> None:
    if not (rankings := rank(results["cases"], calls)):
        raise UserError(
            "No case of this study is both ok and verified. A workload needs a check() method to be ranked."
        )
    problems = [axes.problem_of(entries[0].record) for entries in rankings]
    keys = ["workload", *(key for key in axes.varying(problems, results["axes"]) if key != "workload")]
    flags = config_flags(results["config_dirs"])
    for entries in rankings:
        _show_problem(entries, axes.label(entries[0].record["params"], keys), flags, calls)
    for grid in over_seeds(results):
        console.show(grid)
    if left_out := len(results["cases"]) - sum(map(len, rankings)):
        console.say(f"\nLeft out: {units.count(left_out, 'case')} not ok or not verified.")
    if rankings[1:] and not any(entries[1:] for entries in rankings):
        console.say("\nEach case solves a problem of its own. To rank across them, add --metric time, or any metric.")


def _own_question(results: Results) -> tuple[str, Direction] | None:
    """The metric that a search or a study of quality is about."""
    if "search" in results:
        return results["search"]["metric"], results["search"]["direction"]
    contests = headline_contests(results)
    return (contests[0].metric, contests[0].direction) if is_about_quality(contests) else None


def _parser() -> Parser:
    parser = Parser("best", __doc__)
    parser.add_argument("study", help="a study's folder, a results.json or an MLflow run id")
    by, direction = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    by.add_argument("--calls", type=int, metavar="N", help="rank by N calls plus planning, compiling and transfer")
    by.add_argument("--metric", help="rank all of a workload's cases by this metric, or by time, over their seeds")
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
    own = _own_question(results) if args.calls is None else None
    if args.metric is not None:
        _rank_by_metric(results, args.metric, args.direction or (own[1] if own and own[0] == args.metric else None))
    elif own:
        _rank_by_metric(results, *own)
        if any(entries[1:] for entries in rank(results["cases"])) and "search" not in results:
            _rank_by_speed(results, None)
    else:
        _rank_by_speed(results, args.calls)
    return 0
