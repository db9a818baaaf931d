"""Which setting won on a workload's headline metrics, in words."""

from collections.abc import Sequence

from runner.analysis.quality import Contest, Placing, by_workload, headline_of, seconds_of, seeds_won, unbeaten
from runner.analysis.replicates import TIME, Setting, has_one_call
from runner.report.seeds import mean_text
from runner.report.wording import ONE_CALL_EACH, Statement, at_most, shorten, some_of
from runner.support import units

_ONE_SEED = "with one seed, that may be chance"
_SAME_TIME = 1.15  # a factor by which the times of single calls differ anyway


def _figure(placing: Placing, metric: str) -> str:
    count, planned = placing.mean["count"], len(placing.setting.records)
    seeds = f", from {count} of {planned} seeds" if count < planned else ""
    return f"{shorten(placing.setting.label)} ({mean_text(placing.mean, metric)}{seeds})"


def _winner(found: Contest, decides: bool) -> Statement:
    """The first headline metric `decides` a study of quality."""
    best, *others = found.placings
    won = decides and all(placing.standing == "worse" for placing in others)
    lead = f"{'lowest' if found.direction == 'minimize' else 'highest'} {found.metric}"
    text = f"Winner, with the {lead}" if won else lead[0].upper() + lead[1:]
    text += f": {_figure(best, found.metric)}"
    tied = [placing for placing in others if placing.standing == "tied"]
    if tied:
        rivals = _figure(tied[0], found.metric) if len(tied) == 1 else some_of([p.setting.label for p in tied])
        equal = all(placing.to_best and placing.to_best.negligible for placing in tied)
        text += f"; equal to {rivals}" if equal else f"; the intervals cannot tell it from {rivals}"
        if len(tied) == 1 and not equal and (seeds := seeds_won(found, tied[0])):
            text += f", though it is ahead with each of the {seeds} seeds"
    if beaten := next((placing for placing in others if placing.standing != "tied"), None):
        verb = "it beats" if beaten.standing == "worse" else "next is"
        text += f"; {verb} {_figure(beaten, found.metric)}" + (
            f"; {_ONE_SEED}" if beaten.standing == "untested" else ""
        )
    return Statement("good" if won else "plain", f"{text}.")


def _alone(setting: Setting) -> Statement:
    means = {name: setting.mean(name) for name in headline_of(setting.records)}
    figures = ", ".join(f"{name} {mean_text(mean)}" for name, mean in means.items() if mean)
    count = setting.mean_time()["count"]
    return Statement("plain", f"{shorten(setting.name)} reaches {figures}{f', over {count} seeds' * (count > 1)}.")


def _trade_off(found: Contest) -> Statement:
    front, times = unbeaten(found), [seconds_of(placing.setting) for placing in found.placings]
    if max(times) < _SAME_TIME * min(times):
        return Statement("plain", f"All took about the same time, {units.interval([min(times), max(times)])}.")
    if all(has_one_call(placing.setting.records) for placing in found.placings):
        return Statement("plain", f"{ONE_CALL_EACH}; they took {units.interval([min(times), max(times)])}.")
    if len(front) == 1:
        seconds = units.duration(seconds_of(front[0].setting))
        return Statement(
            "plain", f"Best on both {found.metric} and time: {shorten(front[0].setting.label)}, {seconds}."
        )
    names = [f"{placing.setting.label} in {units.duration(seconds_of(placing.setting))}" for placing in front[::-1]]
    return Statement("plain", f"Nothing beats these on both {found.metric} and time: {some_of(names)}.")


def merits(contests: Sequence[Contest], leading: bool) -> list[Statement]:
    """Where they do not lead the answer, only a real difference is named."""
    statements = [
        _winner(own, leading and own is contests[0])
        for own in contests
        if own.placings[1:] and (leading or not own.is_close)
    ]
    statements = at_most(statements, "metrics", "ranked by `best --metric`")
    if not leading:
        return statements
    entrants = {placing.setting.first["id"]: placing.setting for own in contests for placing in own.placings}
    statements += [_alone(settings[0]) for settings in by_workload(entrants.values()) if len(settings) == 1]
    if contests[0].placings[1:] and contests[0].metric != TIME:
        statements.append(_trade_off(contests[0]))
    if not all(setting.first["verified"] for setting in entrants.values()):
        statements.append(Statement("aside", "No check has verified these answers."))
    return statements
