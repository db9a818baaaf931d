"""The plot of a history: the time at each revision, with the steps numbered and named."""

from itertools import pairwise

from runner.analysis.revisions import History
from runner.report.plots import Line, Mark, Plot, line_plot
from runner.report.scales import name_axis
from runner.report.sentences import step_text
from runner.report.wording import shorten, some_of
from runner.study import axes
from runner.study.schema import Record
from runner.support import units

_MOST_NAMED = 12


def _name(record: Record) -> str:
    return axes.revision_name(record["params"]["revision"])


def _pieces(line: Line) -> list[Line]:
    """The line, broken wherever a revision has no time. Only the first piece stands in the legend."""
    pieces = [line._replace(marks=line.marks[:1])]
    for previous, mark in pairwise(line.marks):
        if mark.x > previous.x + 1:
            pieces.append(line._replace(label="", marks=[]))
        pieces[-1].marks.append(mark)
    return pieces


def history_chart(histories: list[History]) -> Plot:
    steps = [(history, step) for history in histories for step in history.steps]
    badges = {step.record["id"]: str(number) for number, (_, step) in enumerate(steps[:_MOST_NAMED], 1)}
    cases = [record for history in histories for record in (*history.records, *history.gaps)]
    cases.sort(key=lambda record: record["id"])
    places = {name: index for index, name in enumerate(dict.fromkeys(map(_name, cases)))}
    lines: dict[str, list[Mark]] = {}
    for history in histories:
        for record, ratio in zip(history.records, history.ratios, strict=True):
            subject = shorten(record["revision"]["subject"]) if "revision" in record else ""
            tip = f"{_name(record)} {subject}\n{ratio.value:.3f}× ({units.ratio_interval(ratio.interval, 3)})"
            mark = Mark(ratio.value, ratio.interval, tip, places[_name(record)], badge=badges.get(record["id"], ""))
            lines.setdefault(history.label, []).append(mark._replace(needs_label=True))
    title = f"Time relative to {_name(histories[0].records[0])}"
    plot = line_plot("history", title, "×", name_axis(list(places), "revision"), {"": lines})
    for panel in plot.panels:
        panel.lines[:] = [piece for line in panel.lines for piece in _pieces(line)]
    plot.notes += [f"{n}. {shorten(step_text(*pair), 240)}." for n, pair in enumerate(steps[:_MOST_NAMED], 1)]
    if len(steps) > _MOST_NAMED:
        plot.notes.append(f"The other {len(steps) - _MOST_NAMED} are in the report's table of steps.")
    if gaps := list(dict.fromkeys(_name(record) for history in histories for record in history.gaps)):
        plot.notes.append(f"The line has a gap at {some_of(gaps)}, which could not be timed.")
    plot.notes.append("Bars are 95% intervals.")
    return plot
