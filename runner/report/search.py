"""What a search is about and what it found, in words."""

import shlex
from collections.abc import Iterable

from runner.analysis.replicates import TIME
from runner.analysis.trials import ranked
from runner.report.table import Grid
from runner.study import axes
from runner.study.schema import Results, Search, SearchTrial, Span
from runner.support import units
from runner.support.paths import config_flags, program
from runner.support.text import printable


def score_text(search: Search, score: float) -> str:
    return units.duration(score) if search["metric"] == TIME else f"{score:.4g}"


def trial_label(trial: SearchTrial) -> str:
    """Such as `learning_rate=0.01 depth=2`."""
    return " ".join(f"{axes.short(key)}={axes.text(value)}" for key, value in trial["values"].items())


def _extent(values: Span | list[object]) -> str:
    if isinstance(values, list):
        return "one of " + ", ".join(map(axes.text, values))
    kind = "whole numbers" if isinstance(values["low"], int) else "numbers"
    how = ", on a log scale" if values["log"] else f", in steps of {values['step']}" if values["step"] else ""
    return f"{kind} from {values['low']} to {values['high']}{how}"


def intent(search: Search) -> list[str]:
    """What a dry run says: the goal, and a line for each key of the space."""
    each = units.count(len(search["history"][0]["cases"]), "case")
    goal = f"A search to {search['direction']} {search['metric']}, in up to {units.count(search['trials'], 'trial')}"
    keys = (f"  {key}: {_extent(values)}" for key, values in search["space"].items())
    return [f"{goal} of {each} each:", *keys, "Each trial rests on those before it, so only the first is listed."]


def progress_lines(search: Search, numbers: Iterable[int]) -> Iterable[str]:
    """For these trials, which have just finished."""
    best = search["best"]
    for trial in (search["history"][number - 1] for number in numbers):
        score = "no score" if trial["score"] is None else f"{search['metric']} {score_text(search, trial['score'])}"
        if best and best["score"] is not None:
            is_best = best["number"] == trial["number"]
            score += ", the best so far" if is_best else f"; the best is {score_text(search, best['score'])}"
        yield printable(f"Trial {trial['number']} of {search['trials']}, {trial_label(trial)}: {score}")


def trials_grid(results: Results) -> list[Grid]:
    """A row for each trial, the best first. Those without a score say what became of their cases."""
    if "search" not in results:
        return []
    search, statuses = results["search"], {case["id"]: case["status"] for case in results["cases"]}

    def row(trial: SearchTrial) -> list[str]:
        troubles = [status for key in trial["cases"] if (status := statuses.get(key, "not run")) != "ok"]
        score = "" if trial["score"] is None else score_text(search, trial["score"])
        trouble = "" if score else next(iter(troubles), "no value")
        return [str(trial["number"]), *map(axes.text, trial["values"].values()), score, trouble]

    unscored = [trial for trial in search["history"] if trial["score"] is None]
    headers = ["trial", *map(axes.short, search["space"]), search["metric"], "status"]
    rows = [row(trial) for trial in [*(entry.trial for entry in ranked(search)), *unscored]]
    width = len(headers) - (not unscored)
    notes = ["Each figure is the mean over the trial's cases."] * bool(search["history"][0]["cases"][1:])
    if search["metric"] == TIME and any(case.get("relative", {}).get("paired") for case in results["cases"]):
        notes.append("A case that took turns with the baseline counts as the baseline's median times their ratio.")
    return [Grid(headers[:width], [cells[:width] for cells in rows], "trials", " ".join(notes))]


def verdict(search: Search) -> str:
    trials = units.count(len(search["history"]), "trial")
    if not (standing := ranked(search)):
        return f"There is no best trial, since none has a finite {search['metric']} in all its cases."
    trial, score = standing[0]
    extreme = "highest" if search["direction"] == "maximize" else "lowest"
    mean = f", as the mean of {len(trial['cases'])} cases" if trial["cases"][1:] else ""
    return (
        f"Best of {trials}{'' if search['ended'] else ' so far'}: trial {trial['number']}, {trial_label(trial)}, "
        f"with the {extreme} {search['metric']}, {score_text(search, score)}{mean}."
    )


def _at_an_end(search: Search) -> Iterable[str]:
    """The continuous keys whose best value lies in the outer fiftieth of their range."""
    for key, value in search["best"]["values"].items() if search["best"] else ():
        span = search["space"][key]
        if isinstance(span, dict) and isinstance(span["low"], float) and axes.is_number(value):
            low, high = span["low"], span["high"]
            if span["log"]:
                edges = low * (high / low) ** 0.02, high / (high / low) ** 0.02
            else:
                edges = low + 0.02 * (high - low), high - 0.02 * (high - low)
            if not edges[0] < value < edges[1]:
                yield axes.short(key)


def asides(search: Search) -> Iterable[str]:
    unscored = len(search["history"]) - len(ranked(search))
    if search["ended"] == "space":
        yield f"The search ended before its {search['trials']:,} trials, since it found no point left to try."
    if search["ended"] and search["best"] and unscored:
        yield f"Not ranked, for want of a finite {search['metric']} in every case: {units.count(unscored, 'trial')}."
    if search["ended"] and (keys := list(_at_an_end(search))):
        yield f"The best {' and '.join(keys)} lies at an end of its range; a wider range may hold a better one."


def command(results: Results) -> str | None:
    """What runs the best trial again."""
    best = results["search"]["best"] if "search" in results else None
    return f"{program()} {shlex.join([*config_flags(results['config_dirs']), *best['overrides']])}" if best else None
