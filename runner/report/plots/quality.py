"""A headline metric against time, with the settings that nothing beats on both."""

from runner.analysis.quality import MetricRanking, RankedSetting, unbeaten
from runner.analysis.replicates import TIME
from runner.report.plots.floors import add_floors
from runner.report.plots.model import BLUE, GREY, LinePlot, Mark, Panel, Plot, PlotLine, scale_of
from runner.report.plots.scales import value_scale
from runner.report.wording import mean_text, shorten

_MOST_NAMED = 8


def _figures(entry: RankedSetting, metric: str) -> str:
    return f"{metric} {mean_text(entry.mean)} in {mean_text(entry.setting.mean_time(), TIME)}"


def _mark(entry: RankedSetting, metric: str, badges: dict[str, str]) -> Mark:
    tip = f"{shorten(entry.setting.label)}\n{_figures(entry, metric)}"
    badge = badges.get(entry.setting.id, "")
    return Mark(entry.mean["mean"], entry.mean["interval"], tip, entry.setting.seconds, size=1.3, badge=badge)


def quality_against_time(ranking: MetricRanking) -> Plot:
    """If the settings are few, all get a number and a caption. If they are many, the best of the unbeaten do."""
    metric, direction, entries = ranking
    front = unbeaten(ranking)
    on_front = {entry.setting.id for entry in front}
    beaten = [entry for entry in entries if entry.setting.id not in on_front]
    named = entries if len(entries) <= _MOST_NAMED else list(reversed(front))[:_MOST_NAMED]
    badges = {entry.setting.id: str(number) for number, entry in enumerate(named, 1)}

    lines = []
    if beaten:
        lines.append(
            PlotLine(
                "another is better and quicker", GREY, [_mark(entry, metric, badges) for entry in beaten], joined=False
            )
        )
    lines.append(PlotLine("best for its time", BLUE, [_mark(entry, metric, badges) for entry in front]))
    marks = [mark for line in lines for mark in line.marks]
    time_axis = value_scale([mark.x for mark in marks], "s")
    time_axis.title = "time"

    notes = [
        f"{badges[entry.setting.id]}. {shorten(entry.setting.label)}: {_figures(entry, metric)}." for entry in named
    ]
    if any(mark.interval for mark in marks):
        notes.append("Dots are means over seeds.")
    title = f"{metric} against time ({'lower' if direction == 'minimize' else 'higher'} is better)"
    plot = LinePlot(f"{metric}_against_time", title, scale_of(marks, ""), time_axis, [Panel("", lines)], notes=notes)
    add_floors(plot, metric, [entry.setting.first for entry in entries])
    plot.notes += plot.interval_notes()
    return plot
