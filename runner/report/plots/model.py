"""What a plot shows, apart from how it is drawn: lines or rows of marks, on scales."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from runner.report.plots.scales import AxisScale, value_scale
from runner.report.wording import short_names

# Okabe and Ito's palette, which people with colour blindness can tell apart, and then darker shades for bars.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
GREY = "#999999"
_SHADES = ("#003F63", "#7A3500", "#005740", "#7A4864")
COLOURS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#000000", GREY, *_SHADES)
MOST_LINES = 8
MOST_PANELS = 12
MOST_ROWS = 60
_DOT_LENGTH = 0.03  # as a share of an axis
_LONGEST_LABEL = 48
_LONGEST_ROW_LABEL = 72
_Item = TypeVar("_Item")


class Mark(NamedTuple):
    """One plotted value."""

    value: float
    interval: Sequence[float] | None
    tip: str  # its exact values, in words
    x: float = 0
    size: float = 1  # of its dot, relative to the usual
    badge: str = ""  # a number beside it, which a caption explains
    colour: str = BLUE  # in a row; on a line it has the line's
    needs_label: bool = False  # whether the line's label must be put before its tip


class PlotLine(NamedTuple):
    label: str
    colour: str
    marks: list[Mark]
    joined: bool = True  # or else its marks are only dots


class Panel(NamedTuple):
    title: str
    lines: list[PlotLine]


class Row(NamedTuple):
    label: str
    marks: list[Mark]
    text: str  # beside it


@dataclass
class Plot:
    name: str  # of its files
    title: str
    scale: AxisScale  # of the marks' values
    level: float | None = field(default=None, kw_only=True)  # a value at which a rule is drawn
    floors: list[float] = field(default_factory=list, kw_only=True)  # values at which a dashed rule is drawn
    notes: list[str] = field(default_factory=list, kw_only=True)  # how to read it, and what it leaves out

    def marks(self) -> list[Mark]:
        raise NotImplementedError

    def interval_notes(self, kind: str = "95% intervals") -> list[str]:
        """A caption that speaks of bars only if the reader can see one."""
        intervals = [mark.interval for mark in self.marks() if mark.interval]
        lengths = [self.scale.place(high) - self.scale.place(low) for low, high in intervals]
        if not any(lengths):
            return []
        return [f"Bars are {kind}." if max(lengths) > _DOT_LENGTH else f"The dots hide their {kind}."]


@dataclass
class LinePlot(Plot):
    x_scale: AxisScale
    panels: list[Panel]
    dots: bool = True
    bands: bool = False  # whether the intervals along a line are filled in, or else drawn as bars

    def marks(self) -> list[Mark]:
        return [mark for panel in self.panels for line in panel.lines for mark in line.marks]


@dataclass
class RowPlot(Plot):
    """A row of dots for each label. With `bars`, each mark's interval is filled instead.

    Dots are the rule, since a bar has no start on a logarithmic axis.
    """

    rows: list[Row]
    legend: dict[str, str]  # the colour of each label
    bars: bool = False

    def __post_init__(self) -> None:
        labels = short_names([row.label for row in self.rows], _LONGEST_ROW_LABEL)
        self.rows = [row._replace(label=label) for row, label in zip(self.rows, labels, strict=True)]

    def marks(self) -> list[Mark]:
        return [mark for row in self.rows for mark in row.marks]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def spread(items: Sequence[_Item], most: int) -> list[_Item]:
    """At most so many of the items, evenly spaced from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(index * (len(items) - 1) / max(most - 1, 1))] for index in range(most)]


def scale_of(marks: Iterable[Mark], unit: str, also: Sequence[float] = ()) -> AxisScale:
    """A scale that holds the marks, and `also` those values. A very wide interval may run off it."""
    values = list(also)
    for mark in marks:
        values.append(mark.value)
        if mark.interval:
            lowest, highest = sorted((mark.value / 1.5, mark.value * 1.5))  # more would flatten all else
            values += [max(mark.interval[0], lowest), min(mark.interval[1], highest)]
    return value_scale(values, unit)


def stacked(layers: Sequence[list[Mark]]) -> list[list[Mark]]:
    """Each layer's dots are smaller than those under it, so that equal values do not hide each other."""
    if len(layers) < 2 or any(mark.size != 1 for marks in layers for mark in marks):
        return list(layers)
    sizes = [1.45 - 0.6 * index / (len(layers) - 1) for index in range(len(layers))]
    return [[mark._replace(size=size) for mark in marks] for size, marks in zip(sizes, layers, strict=True)]


def _panels(groups: Mapping[str, Mapping[str, list[Mark]]]) -> list[Panel]:
    """A label keeps its colour across panels, if there are colours enough."""
    every = list(dict.fromkeys(label for lines in groups.values() for label in lines))
    short = dict(zip(every, short_names(every, _LONGEST_LABEL), strict=True))
    panels = []
    for title, lines in zip(short_names(list(groups), _LONGEST_LABEL), groups.values(), strict=True):
        labels = list(lines)
        panel_count = math.ceil(len(labels) / MOST_LINES)
        size = math.ceil(len(labels) / panel_count)
        size += size % 2  # so that the partners of two studies stay together
        for start in range(0, len(labels), size):
            own = labels[start : start + size]
            order = every if len(every) <= MOST_LINES else own
            layers = zip(own, stacked([lines[name] for name in own]), strict=True)
            drawn = [PlotLine(short[name], colour(order.index(name)), marks) for name, marks in layers]
            panels.append(Panel(title, drawn))
    return panels


def line_plot(
    name: str,
    title: str,
    unit: str,
    x_scale: AxisScale,
    groups: Mapping[str, Mapping[str, list[Mark]]],
    dots: bool = True,
) -> LinePlot:
    """`groups` has the lines' marks by panel and label. A panel with too many lines becomes several."""
    panels = _panels(groups)
    shown = spread(panels, MOST_PANELS)
    scale = scale_of((mark for panel in shown for line in panel.lines for mark in line.marks), unit)
    plot = LinePlot(name, title, scale, x_scale, shown, dots, level=1 if unit == "×" else None)
    if len(shown) < len(panels):
        plot.notes.append(f"{len(shown)} of {len(panels):,} panels, evenly chosen. The tables have every case.")
    return plot
