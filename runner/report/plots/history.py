"""The plot of a history: the time at each revision, with the steps numbered and named."""

from itertools import pairwise

from runner.analysis.revisions import History
from runner.analysis.stats import Ratio
from runner.report.answer.history import step_text
from runner.report.plots.model import Mark, Plot, PlotLine, line_plot
from runner.report.plots.scales import name_axis
from runner.report.wording import revision_of, shorten, some_of
from runner.study.schema import Record
from runner.support import units

_MOST_NAMED = 12


def _pieces(line: PlotLine) -> list[PlotLine]:
    """The line, broken wherever a revision has no time. Only the first piece stands in the legend."""
    pieces = [line._replace(marks=line.marks[:1])]
    for previous, mark in pairwise(line.marks):
        if mark.x > previous.x + 1:
            pieces.append(line._replace(label="", marks=[]))
        pieces[-1].marks.append(mark)
    return pieces


def _mark(record: Record, ratio: Ratio, place: int, badge: str) -> Mark:
    subject = shorten(record["revision"]["subject"]) if "revision" in record else ""
    tip = f"{revision_of(record)} {subject}\n{ratio.value:.3f}× ({units.ratio_interval(ratio.interval, 3)})"
    return Mark(ratio.value, ratio.interval, tip, place, badge=badge, needs_label=True)


def history_chart(histories: list[History]) -> Plot:
    steps = [(history, step) for history in histories for step in history.steps]
    badges = {}
    notes = []
    for number, (history, step) in enumerate(steps[:_MOST_NAMED], 1):
        badges[step.record["id"]] = str(number)
        notes.append(f"{number}. {shorten(step_text(history, step), 240)}.")
    if len(steps) > _MOST_NAMED:
        notes.append(f"The other {len(steps) - _MOST_NAMED} are in the report's table of steps.")
    if gaps := list(dict.fromkeys(revision_of(record) for history in histories for record in history.gaps)):
        notes.append(f"The line has a gap at {some_of(gaps)}, which could not be timed.")

    cases = [record for history in histories for record in (*history.records, *history.gaps)]
    cases.sort(key=lambda record: record["id"])
    places = {name: index for index, name in enumerate(dict.fromkeys(map(revision_of, cases)))}
    lines: dict[str, list[Mark]] = {}
    for history in histories:
        lines[history.label] = [
            _mark(record, ratio, places[revision_of(record)], badges.get(record["id"], ""))
            for record, ratio in zip(history.records, history.ratios, strict=True)
        ]
    title = f"Time relative to {revision_of(histories[0].records[0])}"
    plot = line_plot("history", title, "×", name_axis(list(places), "revision"), {"": lines})
    for panel in plot.panels:
        panel.lines[:] = [piece for line in panel.lines for piece in _pieces(line)]
    plot.notes += notes + plot.interval_notes()
    return plot
