"""The plot of one study's times relative to another's."""

from runner.analysis.comparison import Finding
from runner.report.overlay import StudyComparison, times_as_long
from runner.report.plots.model import BLUE, GREEN, GREY, MOST_ROWS, RED, Mark, Plot, Row, RowPlot, scale_of
from runner.support import units

_COLOURS = {"slower": RED, "faster": GREEN, "same": BLUE, "inconclusive": GREY}


def _row(finding: Finding, ratio: float) -> Row:
    tip = f"{times_as_long(finding)}\n{units.duration(finding.before_s)} → {units.duration(finding.after_s)}"
    mark = Mark(ratio, finding.interval, tip, colour=_COLOURS[finding.verdict])
    return Row(finding.name, [mark], f"{units.number(ratio)}× {finding.verdict}")


def comparison_plot(comparison: StudyComparison, name: str) -> Plot | None:
    """None if no case has a time in both studies."""
    rows = [_row(finding, finding.ratio) for finding in comparison.verdicts.findings if finding.ratio is not None]
    if not rows:
        return None
    notes = ["Right of 1× is slower."]
    if len(rows) > MOST_ROWS:
        notes.append(f"The first {MOST_ROWS} of {len(rows):,}, regressions first. All are in the table of verdicts.")
    shown = rows[:MOST_ROWS]
    title = f"Time in {comparison.after} relative to {comparison.before}"
    plot = RowPlot(name, title, scale_of((row.marks[0] for row in shown), "×"), shown, {}, level=1, notes=notes)
    plot.notes += plot.interval_notes("95% intervals, which hold for all cases together")
    return plot
