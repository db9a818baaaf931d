"""A headline metric against time, with the settings that nothing beats on both."""

from runner.analysis.quality import Contest, Placing, seconds_of, unbeaten
from runner.analysis.replicates import TIME
from runner.report.plots import BLUE, GREY, Line, LinePlot, Mark, Panel, Plot, scale_of
from runner.report.scales import value_scale
from runner.report.seeds import mean_text
from runner.report.wording import shorten

_MOST_NAMED = 8


def _figures(placing: Placing, metric: str) -> str:
    return f"{metric} {mean_text(placing.mean)} in {mean_text(placing.setting.mean_time(), TIME)}"


def quality_against_time(found: Contest) -> Plot:
    """Few settings are all numbered and named; of many, the best of the unbeaten."""
    front, metric = unbeaten(found), found.metric
    on_front = {placing.setting.first["id"] for placing in front}
    beaten = [placing for placing in found.placings if placing.setting.first["id"] not in on_front]
    named = found.placings if len(found.placings) <= _MOST_NAMED else front[::-1][:_MOST_NAMED]
    badges = {placing.setting.first["id"]: str(number) for number, placing in enumerate(named, 1)}

    def mark(placing: Placing) -> Mark:
        setting, mean = placing.setting, placing.mean
        tip, badge = f"{shorten(setting.label)}\n{_figures(placing, metric)}", badges.get(setting.first["id"], "")
        return Mark(mean["mean"], mean["interval"], tip, seconds_of(setting), size=1.3, badge=badge)

    lines = [Line("beaten", GREY, list(map(mark, beaten)), joined=False)] if beaten else []
    lines.append(Line("nothing is better and quicker", BLUE, list(map(mark, front))))
    marks = [mark for line in lines for mark in line.marks]
    seconds = value_scale([mark.x for mark in marks], "s")
    seconds.title = "time"
    title = f"{metric} against time ({'lower' if found.direction == 'minimize' else 'higher'} is better)"
    notes = [
        f"{n}. {shorten(placing.setting.label)}: {_figures(placing, metric)}." for n, placing in enumerate(named, 1)
    ]
    notes += ["Dots are means over seeds, and bars are 95% intervals."] * any(mark.interval for mark in marks)
    return LinePlot(f"{metric}_against_time", title, scale_of(marks, ""), seconds, [Panel("", lines)], notes=notes)
