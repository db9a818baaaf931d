"""The plots of a search: how its best score improved, and the score against each key of its space."""

from collections.abc import Callable, Iterator

from runner.analysis.replicates import TIME
from runner.analysis.trials import Scored, best_so_far, in_order, ranked
from runner.report.plots.model import BLUE, RED, LinePlot, Mark, Panel, Plot, PlotLine, scale_of
from runner.report.plots.scales import AxisScale, log_axis, name_axis, number_axis
from runner.report.wording import score_text, shorten, trial_label
from runner.study import axes
from runner.study.schema import Search
from runner.support import units

_MOST_KEYS = 8


def _mark(search: Search, entry: Scored, x: float) -> Mark:
    trial, score = entry
    tip = f"Trial {trial['number']}: {shorten(trial_label(trial))}\n{search['metric']}: {score_text(search, score)}"
    return Mark(score, None, tip, x)


def _plot(search: Search, name: str, title: str, x_scale: AxisScale, lines: list[PlotLine]) -> Plot:
    scale = scale_of((mark for line in lines for mark in line.marks), "s" if search["metric"] == TIME else "")
    notes = [f"{'Higher' if search['direction'] == 'maximize' else 'Lower'} is better."]
    if unscored := len(search["history"]) - len(in_order(search)):
        notes.append(f"Left out: {units.count(unscored, 'trial')} without a score.")
    return LinePlot(name, title, scale, x_scale, [Panel("", lines)], notes=[" ".join(notes)])


def _progress(search: Search) -> Plot:
    """The line steps at each trial that beat all before it."""
    trials = [_mark(search, entry, entry.trial["number"]) for entry in in_order(search)]
    steps: list[Mark] = []
    for own, (_, best) in zip(trials, best_so_far(search), strict=True):
        if steps:
            steps.append(steps[-1]._replace(x=own.x, size=0))
        if not steps or best != steps[-1].value:
            steps.append(own._replace(size=1.3))
    lines = [PlotLine("trial", BLUE, trials, joined=False), PlotLine("best so far", RED, steps)]
    x_scale = number_axis([trial["number"] for trial in search["history"]], "trial")
    return _plot(search, "search", f"{search['metric']} by trial", x_scale, lines)


def _axis(search: Search, key: str) -> tuple[AxisScale, Callable[[object], float]]:
    """An axis over the key's whole range, so that what was not tried shows, and a value's place on it."""
    values = search["space"][key]
    title = axes.short(key)
    if isinstance(values, list):
        names = list(map(axes.text, values))
        return name_axis(names, title), lambda value: names.index(axes.text(value))
    low, high = values["low"], values["high"]
    if values["log"]:
        axis = log_axis(low, high, title)
    else:
        samples = [low + (high - low) * share / 16 for share in range(17)]  # too many for each to get a tick
        axis = number_axis([round(value) for value in samples] if isinstance(low, int) else samples, title)
    return axis, lambda value: float(str(value))


def _score_by_key(search: Search, key: str) -> Plot:
    x_scale, x_of = _axis(search, key)
    best, *others = (_mark(search, entry, x_of(entry.trial["values"][key])) for entry in ranked(search))
    lines = [
        PlotLine("trial", BLUE, others, joined=False),
        PlotLine("best", RED, [best._replace(size=1.5)], joined=False),
    ]
    return _plot(search, f"search_{axes.short(key)}", f"{search['metric']} by {axes.short(key)}", x_scale, lines)


def search_charts(search: Search) -> Iterator[Plot]:
    if in_order(search):
        yield _progress(search)
        yield from (_score_by_key(search, key) for key in list(search["space"])[:_MOST_KEYS])
