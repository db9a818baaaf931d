"""What a study found, in words. The terminal, the page and MLflow all say these."""

from collections import Counter
from collections.abc import Iterator, Sequence

from runner.analysis.quality import headline_contests, is_about_quality
from runner.analysis.ranking import Entry, rank
from runner.analysis.replicates import TIME, Setting, has_one_call, replicated
from runner.analysis.revisions import History, Step, histories
from runner.analysis.same_work import resolved_params, same_work_groups, without_repeated_work
from runner.analysis.trends import Growth, Reign, growths, reigns, setting_keys, setting_of
from runner.report import search
from runner.report.merits import merits
from runner.report.seeds import mean_text
from runner.report.wording import MOST_STATEMENTS, ONE_CALL_EACH, Statement, at_most, shorten, some_of
from runner.study import axes
from runner.study.schema import GOOD, Record, Results, Search, measured, total_of
from runner.support import units
from runner.support.text import printable

_MOST_STEPS = 6
_LONGEST_REASON = 200
_BY_CHANCE = "with one process a case, that may be chance"
_WENT_WRONG = {"incorrect": "gave a wrong answer", "timeout": "timed out", "out_of_memory": "ran out of memory"}


def headline(results: Results) -> str:
    counts = Counter[str](case["status"] for case in results["cases"])
    counts["not run"] = results["planned"] - len(results["cases"])
    tallies = (f"{count:,} {status}" for status, count in counts.items() if count)
    return f"{units.count(results['planned'], 'case')}: {', '.join(tallies)}"


def failures(cases: list[Record]) -> list[Statement]:
    """Each reason once. Skips are among them only if nothing ran."""
    nothing_ran = all(case["status"] == "skipped" for case in cases)
    names: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        if case["status"] not in GOOD or nothing_ran:
            names.setdefault((case["status"], case["reason"] or ""), []).append(case["name"])
    statements = [
        Statement("bad", f"{some_of(who)} {_WENT_WRONG.get(status, status)}: {shorten(reason, _LONGEST_REASON)}")
        for (status, reason), who in names.items()
    ]
    return at_most(statements, "reasons", "in the report's notes")


def warnings(cases: list[Record]) -> list[Statement]:
    names: dict[str, list[str]] = {}
    for case in cases:
        for text in case.get("warnings", []):
            names.setdefault(text, []).append(case["name"])
    statements = [Statement("warning", f"Warning for {some_of(who)}: {text}") for text, who in names.items()]
    return at_most(statements, "warnings", "among the notes")


def step_text(history: History, step: Step) -> str:
    """Such as `1a2b3c4 is 12% slower than 9f8e7d6 (1.10–1.14×): its subject`."""
    ratio, revision = step.ratio.value, step.record.get("revision")
    name, previous = (axes.revision_name(record["params"]["revision"]) for record in (step.record, step.previous))
    change = f"{ratio - 1:.0%} slower" if ratio > 1 else f"{1 / ratio - 1:.0%} faster"
    text = f"{name} is {change} than {previous} ({units.ratio_interval(step.ratio.interval)}×)"
    text += f" for {history.label}" if history.label else ""
    return f"{text}: {revision['subject'].rstrip('.')}" if revision and revision["subject"] else text


def _steps(found: list[History]) -> list[Statement]:
    steps = [(history, step) for history in found for step in history.steps]
    if not steps:
        tested = any(ratio.interval for history in found for ratio in history.ratios[1:])
        untested = "With one process a case, no step between revisions can be told from chance."
        return [Statement("plain", "The time did not step between any two revisions." if tested else untested)]
    steps.sort(key=lambda pair: -pair[1].ratio.value)
    statements = [
        Statement("bad" if step.ratio.value > 1 else "good", f"{step_text(history, step)}.") for history, step in steps
    ]
    return at_most(statements, "steps", "in the report's table of steps", _MOST_STEPS)


def _winner(best: Entry, others: list[Entry]) -> str:
    text = f"Fastest: {shorten(best.record['name'])}, {units.duration(best.median_s)}"
    if tied := [entry.record["name"] for entry in others if entry.tied]:
        text += f"; tied with {some_of(tied)}"
    if beaten := next((entry for entry in others if not entry.tied), None):
        text += f"; {beaten.to_best.value:.2f}× as fast as {shorten(beaten.record['name'])}"
        text += f"; {_BY_CHANCE}" if beaten.standing == "untested" else ""
    return text + "."


def _where(reign: Reign, rankings: list[list[Entry]], first: list[str]) -> str:
    """Such as `all 14 values of dim`, or `2 of 14 values of dim (dim=500, dim=700)`."""
    keys = axes.varying([axes.problem_of(entries[0].record) for entries in rankings], first)
    noun = f"values of {axes.short(keys[0])}" if len(keys) == 1 and keys != ["workload"] else "problems"
    if len(reign.rankings) == len(rankings):
        return f"both {noun}" if len(rankings) == 2 else f"all {len(rankings):,} {noun}"
    problems = [axes.label(entries[0].record["params"], keys) for entries in reign.rankings]
    return f"{len(problems):,} of {len(rankings):,} {noun} ({some_of(problems)})"


def _reign(reign: Reign, where: str, keys: list[str]) -> str:
    """The rival that it names is the closest of those that were beaten everywhere."""
    ties, margins, untested = Counter[str](), dict[str, list[float]](), False
    for entries in reign.rankings:
        own = next(entry for entry in entries if setting_of(entry, keys) == reign.setting)
        for entry in entries:
            if entry.standing in ("slower", "untested"):
                margins.setdefault(setting_of(entry, keys), []).append(entry.to_best.value / own.to_best.value)
                untested |= entry.standing == "untested"
            elif entry is not own:
                ties[setting_of(entry, keys)] += 1
    text = f"Fastest: {shorten(reign.setting)}, for {where}"
    if ties:
        text += f"; tied with {some_of([f'{name} in {count:,}' for name, count in ties.most_common()])}"
    if beaten := [name for name in margins if name not in ties]:
        closest = min(beaten, key=lambda name: min(margins[name]))
        span = " to ".join(dict.fromkeys(f"{pick(margins[closest]):.2f}" for pick in (min, max)))
        text += f"; {span}× as fast as {shorten(closest)}"
    return text + (f"; {_BY_CHANCE}." if untested else ".")


def _no_winner(rankings: list[list[Entry]]) -> Statement:
    times = [f"{entry.record['name']} took {units.duration(entry.median_s)}" for entry in rankings[0]]
    figures = f": {some_of(times)}" if len(rankings) == 1 else ""
    return Statement("plain", f"{ONE_CALL_EACH}{figures}. measure.processes=5 repeats the calls.")


def _winners(rankings: list[list[Entry]], first: list[str]) -> list[Statement]:
    if all(has_one_call([entry.record]) for entries in rankings for entry in entries):
        return [_no_winner(rankings)]
    keys = setting_keys(rankings)
    texts = [
        _reign(reign, _where(reign, rankings, first), keys)
        if len(reign.rankings) > 1
        else _winner(reign.rankings[0][0], reign.rankings[0][1:])
        for reign in reigns(rankings)
    ]
    return at_most([Statement("good", text) for text in texts], "winners", "named by the command `best`")


def _growth(growth: Growth, varied: list[str]) -> Statement:
    pair = growth.first["params"], growth.last["params"]
    keys = [key for key in varied if not growth.label or pair[0].get(key) != pair[1].get(key)]
    first, last = (shorten(axes.label(case["params"], keys) or case["name"]) for case in (growth.first, growth.last))
    interval = f" ({units.ratio_interval(growth.ratio.interval)}×)" if growth.ratio.interval else ""
    text = f"{last} takes {units.number(growth.ratio.value)}×{interval} as long as {first}"
    text += f", which takes {units.duration(total_of(growth.first)['median_s'])}"
    text += "." if interval else "; one process a case gives no interval."
    return Statement("plain", f"With {shorten(growth.label)}, {text}" if growth.label else text)


def _growths(results: Results) -> Iterator[Statement]:
    found = growths(results)
    many = len(found) > MOST_STATEMENTS
    for growth in [pick(found, key=lambda growth: growth.ratio.value) for pick in (max, min)] if many else found:
        yield _growth(growth, results["axes"])
    if many:
        yield Statement("aside", f"Those are the steepest and the flattest of the sweep's {len(found):,} lines.")


def _alone(case: Record) -> Statement:
    total = total_of(case)
    interval = f" (95% interval: {units.interval(total['interval_s'])})" if total["interval_s"] else ""
    memory = f", with a peak of {units.size(peak)}" if (peak := case["memory"]["peak_bytes"]) else ""
    return Statement("plain", f"{shorten(case['name'])} takes {units.duration(total['median_s'])}{interval}{memory}.")


def _searched(found: Search) -> list[Statement]:
    verdict = Statement("good" if found["best"] else "bad", search.verdict(found))
    return [verdict, *(Statement("aside", text) for text in search.asides(found))]


def _over_seeds(setting: Setting) -> Statement:
    mean = setting.mean_time()
    seeds = units.count(mean["count"], "seed")
    return Statement("plain", f"{shorten(setting.name)} takes {mean_text(mean, TIME)}, over {seeds}.")


def _speed(results: Results, with_growth: bool) -> list[Statement]:
    cases = measured(results["cases"])
    if len(cases) == 1:
        return [_alone(cases[0])]
    if len(settings := replicated(results)) == 1:
        return [_over_seeds(settings[0])]
    contests = [entries for entries in rank(cases) if len(entries) > 1]
    statements = _winners(contests, results["axes"]) if contests else list(_growths(results)) if with_growth else []
    if unranked := sum(not c["verified"] for rivals in axes.group_by_problem(cases) if rivals[1:] for c in rivals):
        statements.append(Statement("aside", f"Not ranked, for want of a check: {units.count(unranked, 'case')}."))
    return statements


def _findings(results: Results) -> list[Statement]:
    if "search" in results:
        tunes_time = results["search"]["metric"] == TIME and any(entries[1:] for entries in rank(results["cases"]))
        return _searched(results["search"]) + (_speed(results, with_growth=False) if tunes_time else [])
    if found := histories(results):
        return _steps(found)
    contests = headline_contests(results)
    if is_about_quality(contests):
        return merits(contests, leading=True) + _speed(results, with_growth=False)
    return _speed(results, with_growth=True) + merits(contests, leading=False)


def same_work(results: Results) -> list[Statement]:
    """Which cases only look different. Replicates share a statement."""
    texts = []
    for group in same_work_groups(measured(results["cases"])):
        keys = axes.varying([case["params"] for case in group])
        labels = [axes.label(case["params"], keys) or "the default" for case in group]
        resolved = axes.label(resolved_params(group[0]), keys) or "the default"
        shared_keys = [key for key in results["axes"] if key not in (*keys, "seed")]
        shared = axes.label(group[0]["params"], shared_keys)
        text = f"Same work: {some_of(labels)} each resolve to {shorten(resolved)}"
        if shared:
            text += f", with {shorten(shared)}"
        texts.append(f"{text}. Any difference between them is noise.")
    statements = [Statement("plain", text) for text in dict.fromkeys(texts)]
    return at_most(statements, "groups of cases", "the same work too")


def answer(results: Results) -> list[Statement]:
    """A few statements, to be shown whole: failures and warnings, then what got slower, what won or how times grow."""
    statements = failures(results["cases"]) + warnings(results["cases"]) + same_work(results)
    statements += _findings(without_repeated_work(results))
    return [Statement(tone, printable(text)) for tone, text in statements]


def remarks(cases: list[Record], but_for: Sequence[Statement] = ()) -> list[tuple[str, list[str]]]:
    """Each reason and note once, with the cases that it is about: failures, then skips, then the rest.

    A failure's reason or a warning that `but_for` gives in full is left out.
    """
    told = tuple(statement.text for statement in but_for if statement.tone == "bad")
    warned = {statement.text for statement in but_for if statement.tone == "warning"}
    found: dict[str, list[str]] = {}
    for case in sorted(cases, key=lambda case: (case["status"] == "ok", case["status"] == "skipped")):
        untold = case["reason"] and not any(text.endswith(f": {case['reason']}") for text in told)
        texts = [f"{case['status']}, {case['reason']}"] if untold else []
        if case["contended"] and case["status"] == "ok":
            texts.append("Timed without taking turns (measure.lock=false).")
        for text in texts + [note for note in case["notes"] if not any(w.endswith(f": {note}") for w in warned)]:
            found.setdefault(text, []).append(case["name"])
    return list(found.items())
