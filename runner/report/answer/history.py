"""At which revisions the time stepped."""

from runner.analysis.revisions import History, RevisionStep
from runner.report.wording import Statement, at_most, joined, revision_of
from runner.support import units

_MOST_STEPS = 6


def step_text(history: History, step: RevisionStep) -> str:
    """Such as `1a2b3c4 is 12% slower than 9f8e7d6 (1.10–1.14×): its subject`.

    If revisions before the step could not be timed, any of them may be the cause. All are named then, and no subject.
    """
    ratio = step.ratio.value
    candidates = [revision_of(record) for record in (*step.skipped, step.record)]
    change = f"{ratio - 1:.0%} slower" if ratio > 1 else f"{1 / ratio - 1:.0%} faster"
    interval = units.ratio_interval(step.ratio.interval)
    text = f"{joined(candidates, 'or')} is {change} than {revision_of(step.previous)} ({interval}×)"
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
        return [Statement("plain", "The time did not step between any two revisions.")]
    return [Statement("plain", "With one process a case, no step between revisions can be told from chance.")]
