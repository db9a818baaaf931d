"""Plots and pictures as matplotlib figures. All lengths are in inches."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from runner.report.images.canvas import LETTER_WIDTH, LINE_HEIGHT, MARGIN, MARKERS, Canvas, text_width, wrapped
from runner.report.plots.annotations import ArrowField, aspect_of, scale_bar
from runner.report.plots.model import BLUE, LinePlot, Panel, Plot, PlotLine, RowPlot
from runner.report.plots.pictures import PictureSheet, PictureStrip
from runner.report.plots.scales import Tick
from runner.report.wording import shorten
from runner.support.text import printable

_WIDTH = 7.0
_PANEL_WIDTH = 4.4
_ROW_HEIGHT = 0.3
_HALF_LETTER = 0.06  # in height
_FLOOR: Any = {"color": "black", "linewidth": 0.8, "linestyle": "--"}


def _places_and_labels(ticks: list[Tick]) -> tuple[list[float], list[str]]:
    return [tick.place for tick in ticks], [tick.text for tick in ticks]


def _draw_line(axes: Axes, plot: LinePlot, line: PlotLine) -> None:
    xs = [plot.x_scale.place(mark.x) for mark in line.marks]
    ys = [plot.scale.place(mark.value) for mark in line.marks]
    axes.plot(xs, ys, color=line.colour, linewidth=1.3 if line.joined else 0, clip_on=False)
    bars = [(x, *map(plot.scale.place, mark.interval)) for x, mark in zip(xs, line.marks, strict=True) if mark.interval]
    if bars:
        places, lows, highs = zip(*bars, strict=True)
        if plot.bands:
            axes.fill_between(places, lows, highs, color=line.colour, alpha=0.18, linewidth=0)
        else:
            axes.vlines(places, lows, highs, color=line.colour, linewidth=1)
    if plot.dots:
        areas = [22 * mark.size**2 for mark in line.marks]
        axes.scatter(xs, ys, areas, line.colour, marker=MARKERS[line.colour], zorder=3, clip_on=False)
    for x, y, mark in zip(xs, ys, line.marks, strict=True):
        if mark.badge:
            circle = {"boxstyle": "circle", "facecolor": "white", "linewidth": 0.6}
            axes.annotate(mark.badge, (x, y), (-14, 8), textcoords="offset points", bbox=circle, fontsize=7.5)


def _draw_panel(axes: Axes, plot: LinePlot, panel: Panel, width: float) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=printable(plot.x_scale.title))
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if plot.x_scale.slanted else {}
    axes.set_xticks(*_places_and_labels(plot.x_scale.ticks(int(width / LETTER_WIDTH))), **slant)
    axes.set_yticks(*_places_and_labels(plot.scale.ticks()))
    axes.grid()
    if plot.level is not None:
        axes.axhline(plot.scale.place(plot.level), color="black", linewidth=0.8)
    for floor in plot.floors:
        axes.axhline(plot.scale.place(floor), **_FLOOR)
    for line in panel.lines:
        _draw_line(axes, plot, line)


def _columns(plot: Plot) -> int:
    panels = len(plot.panels) if isinstance(plot, LinePlot) else 1
    return 2 if panels == 4 else min(panels, 3)


def _draw_heading(canvas: Canvas, panel: Panel, left: float, width: float) -> float:
    """Draw a panel's title and legend, and return their lower edge."""
    top = canvas.top + 0.05
    for line in wrapped(panel.title, width):
        canvas.text(left, top, line, weight="bold")
        top += LINE_HEIGHT
    return canvas.legend(left, top, width, {line.label: line.colour for line in panel.lines if line.label})


def _draw_lines(canvas: Canvas, plot: LinePlot) -> None:
    columns = 1 if canvas.is_column else _columns(plot)
    cell = (canvas.width - MARGIN) / columns
    indent = MARGIN + 0.15 + max(text_width(tick.text) for tick in plot.scale.ticks())
    width = cell - indent - 0.1
    height = 3.0 if columns == 1 and not canvas.is_column else 2.2
    room_below = 0.6
    if plot.x_scale.slanted:
        room_below += 0.7 * max(map(text_width, plot.x_scale.labels.values()))
    for start in range(0, len(plot.panels), columns):
        panels = list(enumerate(plot.panels[start : start + columns]))
        edges = [_draw_heading(canvas, panel, column * cell + MARGIN, cell - MARGIN) for column, panel in panels]
        top = max(edges) + 0.1
        for column, panel in panels:
            _draw_panel(canvas.axes(column * cell + indent, top, width, height), plot, panel, width)
        canvas.top = top + height + room_below


def _row_margins(plot: RowPlot) -> tuple[float, float]:
    """The room for the labels on the left, and for the values on the right."""
    left = max(text_width(row.label) for row in plot.rows)
    right = max(text_width(row.text) for row in plot.rows)
    return left + 0.3, right + 0.35


def _draw_row_marks(axes: Axes, plot: RowPlot, heights: list[float], colour: str) -> None:
    marks = [
        (y, mark) for y, row in zip(heights, plot.rows, strict=True) for mark in row.marks if mark.colour == colour
    ]
    if spans := [(y, *map(plot.scale.place, mark.interval)) for y, mark in marks if mark.interval]:
        places, lows, highs = zip(*spans, strict=True)
        axes.hlines(places, lows, highs, color=colour, linewidth=12 if plot.bars else 1.2)
    if not plot.bars:
        xs = [plot.scale.place(mark.value) for _, mark in marks]
        ys = [y for y, _ in marks]
        areas = [30 * mark.size**2 for _, mark in marks]
        axes.scatter(xs, ys, areas, colour, marker=MARKERS[colour], zorder=3, clip_on=False)


def _label_rows_beside(canvas: Canvas, plot: RowPlot, left: float) -> list[float]:
    """Write each row's label to its left, and return how far down each row lies."""
    heights = [canvas.top + _ROW_HEIGHT * (index + 0.5) for index in range(len(plot.rows))]
    for row, height in zip(plot.rows, heights, strict=True):
        canvas.text(left - 0.1, height - _HALF_LETTER, row.label, horizontalalignment="right")
    return heights


def _label_rows_above(canvas: Canvas, plot: RowPlot, left: float) -> list[float]:
    """The same for a column, which has no room beside a row."""
    heights = []
    top = canvas.top
    for row in plot.rows:
        for line in wrapped(row.label, canvas.width - left - MARGIN):
            canvas.text(left + 0.05, top, line, bbox={"facecolor": "white", "linewidth": 0, "pad": 0})  # hides rules
            top += 0.16
        heights.append(top + 0.1)
        top += 0.24
    return heights


def _draw_rows(canvas: Canvas, plot: RowPlot) -> None:
    canvas.top = canvas.legend(MARGIN, canvas.top + 0.05, canvas.width - 2 * MARGIN, plot.legend, plot.bars) + 0.1
    left, right = _row_margins(plot)
    if canvas.is_column:
        left = 2 * MARGIN
        heights = _label_rows_above(canvas, plot, left)
    else:
        heights = _label_rows_beside(canvas, plot, left)
    width = canvas.width - left - right
    bottom = heights[-1] + _ROW_HEIGHT / 2
    axes = canvas.axes(left, canvas.top, width, bottom - canvas.top)
    axes.set(xlim=(0, 1), ylim=(bottom, canvas.top), yticks=[])
    axes.set_xticks(*_places_and_labels(plot.scale.ticks(int(width / LETTER_WIDTH))))
    axes.grid()
    if plot.level is not None:
        axes.axvline(plot.scale.place(plot.level), color="black", linewidth=0.8)
    for floor in plot.floors:
        axes.axvline(plot.scale.place(floor), **_FLOOR)
    for row, height in zip(plot.rows, heights, strict=True):
        canvas.text(left + width + 0.15, height - _HALF_LETTER, row.text)
    for colour in dict.fromkeys(mark.colour for row in plot.rows for mark in row.marks):
        _draw_row_marks(axes, plot, heights, colour)
    canvas.top = bottom + 0.4


def plot_figure(plot: Plot, study: str, is_column: bool = False) -> Figure:
    """A column is for a paper, so its title leaves out the study's."""
    needed = sum(_row_margins(plot)) + 3.5 if isinstance(plot, RowPlot) else _PANEL_WIDTH * _columns(plot)
    canvas = Canvas(max(_WIDTH, needed), is_column)
    canvas.paragraph(plot.title if is_column else f"{shorten(study)}: {plot.title}", weight="bold")
    if isinstance(plot, LinePlot):
        _draw_lines(canvas, plot)
    elif isinstance(plot, RowPlot):
        _draw_rows(canvas, plot)
    return canvas.finish(plot.notes)


def _draw_strip(canvas: Canvas, strip: PictureStrip, columns: int) -> None:
    cell = (canvas.width - MARGIN) / columns
    tallest = max(0.2, *map(aspect_of, strip.images))
    most_height = 1.7 if canvas.is_column else 3.3  # so that a column of four strips fits on a page
    side = min(cell - MARGIN, most_height / min(tallest, 1))
    height = side * min(tallest, 1.2)
    row_height = height + 0.3
    if any(map(scale_bar, strip.images)):
        row_height += LINE_HEIGHT
    for index, image in enumerate(strip.images):
        row, column = divmod(index, columns)
        left = MARGIN + column * cell
        top = canvas.top + 0.05 + row * row_height
        canvas.text(left, top, shorten(image["name"], int(cell / LETTER_WIDTH)))
        axes = canvas.axes(left, top + LINE_HEIGHT, side, height)
        axes.imshow(strip.pixels(image), interpolation="nearest", extent=(0, 1, 0, aspect_of(image)))
        axes.set_anchor("NW")
        axes.set_axis_off()
        if bar := scale_bar(image):
            width = min(side, height / aspect_of(image))
            canvas.scale_bar(left, top + LINE_HEIGHT + width * aspect_of(image), width, bar)
    canvas.top += 0.05 + math.ceil(len(strip.images) / columns) * row_height
    _draw_colour_scale(canvas, strip)


def _draw_colour_scale(canvas: Canvas, strip: PictureStrip) -> None:
    low, high = strip.ends()
    left = MARGIN + text_width(low) + 0.1
    canvas.text(MARGIN, canvas.top, low)
    canvas.text(left + 1.6, canvas.top, high)
    ramp = canvas.axes(left, canvas.top, 1.5, 0.13)
    ramp.imshow(strip.ramp(), aspect="auto")
    ramp.set(xticks=[], yticks=[])
    canvas.top += 0.3


def _draw_arrows(canvas: Canvas, field: ArrowField) -> None:
    canvas.paragraph(field.caption)
    width = min(3.3 / max(field.aspect, 0.5), canvas.width - 2 * MARGIN)
    axes = canvas.axes(MARGIN, canvas.top, width, width * field.aspect)
    axes.set(xlim=(0, 1), ylim=(field.aspect, 0), xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#dde2e8")
    axes.scatter(field.strokes[:, 0, 0], field.strokes[:, 0, 1], 4, "black", linewidths=0)
    axes.add_collection(LineCollection(list(field.strokes), colors=BLUE, linewidths=0.9))
    canvas.scale_bar(MARGIN, canvas.top + width * field.aspect, width, field.bar)
    canvas.top += width * field.aspect + 0.35


def sheet_figure(sheet: PictureSheet, is_column: bool = False) -> Figure:
    canvas = Canvas(_WIDTH, is_column)
    canvas.paragraph(shorten(sheet.case["name"], 150), weight="bold")
    longest_strip = max((len(strip.images) for strip in sheet.strips), default=1)
    for strip in sheet.strips:
        _draw_strip(canvas, strip, columns=min(longest_strip, 2 if is_column else 4))
    for field in sheet.arrows:
        _draw_arrows(canvas, field)
    if sheet.lines:
        _draw_lines(canvas, sheet.lines)
    return canvas.finish(sheet.lines.notes if sheet.lines else [])
