"""Which setting won on a workload's headline metrics."""

from collections.abc import Sequence

from runner.analysis.quality import MetricRanking, RankedSetting, by_workload, headline_of, seeds_won, unbeaten
from runner.analysis.replicates import TIME, Setting, has_one_call
from runner.report.wording import NO_CHECK, ONE_CALL_EACH, Statement, at_most, capitalised, mean_text, shorten, some_of
from runner.support import units

_SAME_TIME = 1.15  # a factor by which the times of single calls differ anyway


def _with_mean(entry: RankedSetting, metric: str) -> str:
    """Such as `rate=0.1 (0.210 ± 0.025, from 2 of 3 seeds)`."""
    count = entry.mean["count"]
    planned = len(entry.setting.records)
    seeds = f", from {count} of {planned} seeds" if count < planned else ""
    return f"{shorten(entry.setting.label)} ({mean_text(entry.mean, metric)}{seeds})"


def _tie_clause(ranking: MetricRanking, tied: list[RankedSetting]) -> str:
    is_single = len(tied) == 1
    rivals = _with_mean(tied[0], ranking.metric) if is_single else some_of([entry.setting.label for entry in tied])
    if all(entry.to_best and entry.to_best.negligible for entry in tied):
        return f"equal to {rivals}"
    clause = f"more seeds are needed to tell it from {rivals}"
    seeds = seeds_won(ranking, tied[0]) if is_single else 0
    return f"{clause}, though it is ahead with each of the {seeds} seeds" if seeds else clause


def _runner_up_clause(rival: RankedSetting, metric: str) -> str:
    if rival.standing == "worse":
        return f"it beats {_with_mean(rival, metric)}"
    return f"next is {_with_mean(rival, metric)}; with one seed, that may be chance"


def _best(ranking: MetricRanking, names_the_winner: bool) -> Statement:
    best, *rivals = ranking.entries
    has_won = names_the_winner and all(rival.standing == "worse" for rival in rivals)
    extreme = f"{'lowest' if ranking.direction == 'minimize' else 'highest'} {ranking.metric}"
    opening = f"Winner, with the {extreme}" if has_won else capitalised(extreme)
    clauses = [f"{opening}: {_with_mean(best, ranking.metric)}"]
    if tied := [rival for rival in rivals if rival.standing == "tied"]:
        clauses.append(_tie_clause(ranking, tied))
    if behind := [rival for rival in rivals if rival.standing != "tied"]:
        clauses.append(_runner_up_clause(behind[0], ranking.metric))
    return Statement("good" if has_won else "plain", "; ".join(clauses) + ".")


def _only_setting(setting: Setting) -> Statement:
    means = {name: setting.mean(name) for name in headline_of(setting.records)}
    figures = ", ".join(f"{name} {mean_text(mean)}" for name, mean in means.items() if mean)
    count = setting.mean_time()["count"]
    seeds = f", over {count} seeds" if count > 1 else ""
    return Statement("plain", f"{shorten(setting.name)} reaches {figures}{seeds}.")


def _trade_off_with_time(ranking: MetricRanking) -> str:
    times = [entry.setting.seconds for entry in ranking.entries]
    span = units.interval([min(times), max(times)])
    if max(times) < _SAME_TIME * min(times):
        return f"All took about the same time, {span}."
    if all(has_one_call(entry.setting.records) for entry in ranking.entries):
        return f"{ONE_CALL_EACH}; they took {span}."
    front = [entry.setting for entry in unbeaten(ranking)]
    if len(front) == 1:
        return f"Best on both {ranking.metric} and time: {shorten(front[0].label)}, {units.duration(front[0].seconds)}."
    names = [f"{setting.label} in {units.duration(setting.seconds)}" for setting in reversed(front)]
    return f"A better {ranking.metric} costs time. The best choices are {some_of(names)}."


def quality_statements(rankings: Sequence[MetricRanking], leading: bool) -> list[Statement]:
    """Where quality is `leading`, the first ranking names the winner. Elsewhere only real differences are said."""
    statements = [
        _best(ranking, names_the_winner=leading and ranking is rankings[0])
        for ranking in rankings
        if ranking.has_rivals and (leading or not ranking.is_close)
    ]
    statements = at_most(statements, "metrics", "ranked by `best --metric`")
    if not leading:
        return statements
    settings = {entry.setting.id: entry.setting for ranking in rankings for entry in ranking.entries}
    statements += [_only_setting(group[0]) for group in by_workload(settings.values()) if len(group) == 1]
    if rankings[0].has_rivals and rankings[0].metric != TIME:
        statements.append(Statement("plain", _trade_off_with_time(rankings[0])))
    if not all(setting.first["verified"] for setting in settings.values()):
        statements.append(Statement("aside", NO_CHECK))
    return statements
