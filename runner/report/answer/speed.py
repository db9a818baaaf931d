"""Which setting is the fastest, or where there are no rivals, how the time grows."""

from collections import Counter

from runner.analysis.ranking import Entry, rank
from runner.analysis.replicates import TIME, Setting, has_one_call, has_rough_memory, replicated
from runner.analysis.trends import Growth, Winner, growths, setting_keys, setting_of, winners
from runner.report.wording import (
    MOST_STATEMENTS,
    NO_CHECK,
    ONE_CALL_EACH,
    Statement,
    at_most,
    mean_text,
    shorten,
    some_of,
)
from runner.study import axes
from runner.study.schema import Record, Results, is_rankable, measured, total_of
from runner.support import units

_BY_CHANCE = "each case ran in only one process, so that may be chance"


def _fastest_for_one_problem(entries: list[Entry]) -> str:
    best, *rivals = entries
    text = f"Fastest: {shorten(best.record['name'])}, {units.duration(best.median_s)}"
    if tied := [entry.record["name"] for entry in rivals if entry.tied]:
        text += f"; tied with {some_of(tied)}"
    if beaten := next((entry for entry in rivals if not entry.tied), None):
        text += f"; {beaten.to_best.value:.2f}× as fast as {shorten(beaten.record['name'])}"
        if beaten.standing == "untested":
            text += f"; {_BY_CHANCE}"
    return f"{text}."


def _problems_won(winner: Winner, rankings: list[list[Entry]], varied: list[str]) -> str:
    """Such as `all 14 values of dim`, or `2 of 14 values of dim (dim=500, dim=700)`."""
    keys = axes.varying([axes.problem_of(entries[0].record) for entries in rankings], varied)
    noun = f"values of {axes.short(keys[0])}" if len(keys) == 1 and keys != ["workload"] else "problems"
    if len(winner.rankings) == len(rankings):
        return f"both {noun}" if len(rankings) == 2 else f"all {len(rankings):,} {noun}"
    problems = [axes.label(entries[0].record["params"], keys) for entries in winner.rankings]
    return f"{len(problems):,} of {len(rankings):,} {noun} ({some_of(problems)})"


def _fastest_for_several_problems(winner: Winner, problems: str, keys: list[str]) -> str:
    """The rival that it names is the closest of those that were beaten everywhere."""
    ties = Counter[str]()
    leads: dict[str, list[float]] = {}  # by rival, its time over the winner's for each problem
    is_untested = False
    for entries in winner.rankings:
        own = next(entry for entry in entries if setting_of(entry, keys) == winner.setting)
        for entry in entries:
            if entry is own:
                continue
            if entry is entries[0] or entry.tied:
                ties[setting_of(entry, keys)] += 1
            else:
                leads.setdefault(setting_of(entry, keys), []).append(entry.to_best.value / own.to_best.value)
                is_untested = is_untested or entry.standing == "untested"

    text = f"Fastest: {shorten(winner.setting)}, for {problems}"
    if ties:
        counts = [f"{name} in {count:,}" for name, count in ties.most_common()]
        text += f"; tied with {some_of(counts)}"
    if beaten := [name for name in leads if name not in ties]:
        closest = min(beaten, key=lambda name: min(leads[name]))
        least = f"{min(leads[closest]):.2f}"
        most = f"{max(leads[closest]):.2f}"
        lead = least if least == most else f"{least} to {most}"
        text += f"; {lead}× as fast as {shorten(closest)}"
    if is_untested:
        text += f"; {_BY_CHANCE}"
    return f"{text}."


def _no_winner(rankings: list[list[Entry]]) -> Statement:
    times = [f"{entry.record['name']} took {units.duration(entry.median_s)}" for entry in rankings[0]]
    figures = f": {some_of(times)}" if len(rankings) == 1 else ""
    return Statement("plain", f"{ONE_CALL_EACH}{figures}. measure.processes=5 repeats the calls.")


def _fastest(rankings: list[list[Entry]], varied: list[str]) -> list[Statement]:
    if all(has_one_call([entry.record]) for entries in rankings for entry in entries):
        return [_no_winner(rankings)]
    keys = setting_keys(rankings)
    statements = []
    for winner in winners(rankings):
        if len(winner.rankings) == 1:
            text = _fastest_for_one_problem(winner.rankings[0])
        else:
            text = _fastest_for_several_problems(winner, _problems_won(winner, rankings, varied), keys)
        statements.append(Statement("good", text))
    return at_most(statements, "winners", "named by the command `best`")


def _growth(growth: Growth, varied: list[str]) -> Statement:
    keys = varied
    if growth.label:  # it has what the two cases share
        keys = [key for key in varied if growth.first["params"].get(key) != growth.last["params"].get(key)]

    def name(case: Record) -> str:
        return shorten(axes.label(case["params"], keys) or case["name"])

    interval = f" ({units.ratio_interval(growth.ratio.interval)}×)" if growth.ratio.interval else ""
    text = f"{name(growth.last)} takes {units.number(growth.ratio.value)}×{interval} as long as {name(growth.first)}"
    text += f", which takes {units.duration(total_of(growth.first)['median_s'])}"
    text += "." if interval else "; each case ran in only one process, so there is no interval."
    return Statement("plain", f"With {shorten(growth.label)}, {text}" if growth.label else text)


def _growths(results: Results) -> list[Statement]:
    found = growths(results)
    if len(found) <= MOST_STATEMENTS:
        return [_growth(growth, results["axes"]) for growth in found]
    steepest = max(found, key=lambda growth: growth.ratio.value)
    flattest = min(found, key=lambda growth: growth.ratio.value)
    return [
        _growth(steepest, results["axes"]),
        _growth(flattest, results["axes"]),
        Statement("aside", f"Of the plot's {len(found):,} lines, those two grow the most and the least."),
    ]


def _only_case(case: Record) -> Statement:
    total = total_of(case)
    text = f"{shorten(case['name'])} takes {units.duration(total['median_s'])}"
    if total["interval_s"]:
        text += f" (95% interval: {units.interval(total['interval_s'])})"
    if peak := case["memory"]["peak_bytes"]:
        roughly = "roughly " if has_rough_memory([case]) else ""
        text += f", with a peak of {roughly}{units.size(peak)}"
    return Statement("plain", f"{text}.")


def _only_setting(setting: Setting) -> Statement:
    mean = setting.mean_time()
    seeds = units.count(mean["count"], "seed")
    return Statement("plain", f"{shorten(setting.name)} takes {mean_text(mean, TIME)}, over {seeds}.")


def _unranked(cases: list[Record]) -> list[Statement]:
    having_rivals = [case for rivals in axes.group_by_problem(cases) if len(rivals) > 1 for case in rivals]
    count = sum(not is_rankable(case) for case in having_rivals)
    return (
        [Statement("aside", f"Not ranked, since no check verified them: {units.count(count, 'case')}.")]
        if count
        else []
    )


def speed_statements(results: Results, with_growth: bool) -> list[Statement]:
    """`with_growth` says how the time grows if no case has a rival."""
    cases = measured(results["cases"])
    if len(cases) == 1:
        return [_only_case(cases[0])]
    settings = replicated(results)
    if len(settings) == 1:
        return [_only_setting(settings[0])]
    statements = []
    if rankings := [entries for entries in rank(cases) if len(entries) > 1]:
        statements = _fastest(rankings, results["axes"])
        if not all(entries[0].record["verified"] for entries in rankings):
            statements.append(Statement("aside", NO_CHECK))
    elif with_growth:
        statements = _growths(results)
    return statements + _unranked(cases)
