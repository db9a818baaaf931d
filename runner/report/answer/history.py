"""At which revisions the time stepped."""

from runner.analysis.revisions import History, RevisionStep
from runner.analysis.verdicts import times_as_fast
from runner.report.wording import Statement, at_most, joined, revision_of
from runner.support import units

_MOST_STEPS = 6


def step_text(history: History, step: RevisionStep) -> str:
    """Such as `1a2b3c4 is 12% slower than 9f8e7d6 (1.10–1.14×): its subject`.

    If revisions before the step could not be timed, any of them may be the cause. All are named then, and no subject.
    """
    ratio = step.ratio.value
    candidates = [revision_of(record) for record in (*step.skipped, step.record)]
    bounds = step.ratio.interval
    if ratio > 1:
        change = f"{ratio - 1:.0%} slower than"
    else:
        change = f"{times_as_fast(ratio)} as"
        bounds = bounds and [1 / bounds[1], 1 / bounds[0]]
    text = f"{joined(candidates, 'or')} is {change} {revision_of(step.previous)} ({units.ratio_interval(bounds)}×)"
    if history.label:
        text += f" for {history.label}"
    if step.skipped:
        return f"{text}; {joined(candidates[:-1], 'and')} could not be timed"
    revision = step.record.get("revision")
    if revision and revision["subject"]:
        text += f": {revision['subject'].rstrip('.')}"
    return text


def history_statements(histories: list[History]) -> list[Statement]:
    """The steps, from the worst slowdown on."""
    steps = [(history, step) for history in histories for step in history.steps]
    if steps:
        steps.sort(key=lambda pair: -pair[1].ratio.value)
        statements = [
            Statement("bad" if step.ratio.value > 1 else "good", f"{step_text(history, step)}.")
            for history, step in steps
        ]
        return at_most(statements, "steps", "in the report's table of steps", _MOST_STEPS)
    if any(ratio.interval for history in histories for ratio in history.ratios[1:]):
        return [Statement("plain", "No revision is measurably slower or faster than the one before.")]
    return [Statement("plain", "Each case ran in only one process, so any change between revisions may be chance.")]
