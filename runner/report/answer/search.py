"""What a search is about, how it is going, and what it found."""

import shlex
from collections.abc import Iterable, Iterator

from runner.analysis.trials import ranked
from runner.report.wording import Statement, score_text, trial_label
from runner.study import axes
from runner.study.schema import Results, Search, Span
from runner.support import units
from runner.support.paths import config_flags, program
from runner.support.text import printable

_EDGE = 0.02  # the share of a range, at each end, in which a best value suggests a wider range


def _values_text(values: Span | list[object]) -> str:
    if isinstance(values, list):
        return "one of " + ", ".join(map(axes.text, values))
    kind = "whole numbers" if isinstance(values["low"], int) else "numbers"
    text = f"{kind} from {values['low']} to {values['high']}"
    if values["log"]:
        return f"{text}, on a log scale"
    return f"{text}, in steps of {values['step']}" if values["step"] else text


def intent(search: Search) -> list[str]:
    """What a dry run says: the goal, and a line for each key of the space."""
    trials = units.count(search["trials"], "trial")
    cases = units.count(len(search["history"][0]["cases"]), "case")
    return [
        f"A search to {search['direction']} {search['metric']}, in up to {trials} of {cases} each:",
        *(f"  {key}: {_values_text(values)}" for key, values in search["space"].items()),
        "Each trial is chosen from the results of those before it, so only the first is listed.",
    ]


def progress_lines(search: Search, numbers: Iterable[int]) -> Iterator[str]:
    """A line for each of these trials, which have just finished."""
    best = search["best"]
    for number in numbers:
        trial = search["history"][number - 1]
        score = "no score" if trial["score"] is None else f"{search['metric']} {score_text(search, trial['score'])}"
        if best and best["score"] is not None:
            is_best = best["number"] == number
            score += ", the best so far" if is_best else f"; the best is {score_text(search, best['score'])}"
        yield printable(f"Trial {number} of {search['trials']}, {trial_label(trial)}: {score}")


def _best_trial(search: Search) -> str:
    standings = ranked(search)
    if not standings:
        return f"There is no best trial: in each of them, a case had no finite {search['metric']}."
    trial, score = standings[0]
    trials = units.count(len(search["history"]), "trial")
    so_far = "" if search["ended"] else " so far"
    extreme = "highest" if search["direction"] == "maximize" else "lowest"
    mean = f", as the mean of {len(trial['cases'])} cases" if len(trial["cases"]) > 1 else ""
    return (
        f"Best of {trials}{so_far}: trial {trial['number']}, {trial_label(trial)}, "
        f"with the {extreme} {search['metric']}, {score_text(search, score)}{mean}."
    )


def _is_at_an_end(value: object, values: Span | list[object]) -> bool:
    """Whether a value lies at an end of a range of real numbers."""
    if isinstance(values, list) or not isinstance(values["low"], float) or not axes.is_number(value):
        return False
    low, high = values["low"], values["high"]
    if values["log"]:
        factor = (high / low) ** _EDGE
        return not low * factor < value < high / factor
    margin = _EDGE * (high - low)
    return not low + margin < value < high - margin


def _asides(search: Search) -> Iterator[str]:
    if search["ended"] == "space":
        yield f"The search ended before its {search['trials']:,} trials, since it found no point left to try."
    best = search["best"]
    if not (search["ended"] and best):
        return
    if unscored := len(search["history"]) - len(ranked(search)):
        yield f"Not ranked: {units.count(unscored, 'trial')} in which a case had no finite {search['metric']}."
    keys = [axes.short(key) for key, value in best["values"].items() if _is_at_an_end(value, search["space"][key])]
    if keys:
        yield f"The best {' and '.join(keys)} lies at an end of its range; a wider range may hold a better one."


def search_statements(search: Search) -> list[Statement]:
    best = Statement("good" if search["best"] else "bad", _best_trial(search))
    return [best, *(Statement("aside", text) for text in _asides(search))]


def best_trial_command(results: Results) -> str | None:
    """The command that runs the best trial again."""
    best = results["search"]["best"] if "search" in results else None
    if best is None:
        return None
    return f"{program()} {shlex.join([*config_flags(results['config_dirs']), *best['overrides']])}"
