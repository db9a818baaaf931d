"""The table of the steps in a history."""

from runner.analysis.revisions import History, RevisionStep
from runner.report.tables.grid import Grid
from runner.report.wording import joined, revision_of
from runner.support import units


def _row(step: RevisionStep) -> list[str]:
    name = step.record["name"]
    subject = step.record["revision"]["subject"] if "revision" in step.record else ""
    if step.skipped:  # any of those may be the cause
        name = joined([record["name"] for record in (*step.skipped, step.record)], "or")
        subject = f"{joined(list(map(revision_of, step.skipped)), 'and')} could not be timed"
    ratio = step.ratio
    return [name, revision_of(step.previous), f"{ratio.value:.2f}×", units.ratio_interval(ratio.interval), subject]


def steps_grid(histories: list[History]) -> list[Grid]:
    rows = [_row(step) for history in histories for step in history.steps]
    return [Grid(["case", "against", "time", "interval", "subject"], rows, "steps")] if rows else []
