"""Plots and pictures as matplotlib figures.

They are laid out here, in inches from the top left, since a layout engine would take as long as the drawing.
"""

import math
import textwrap
import unicodedata
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from runner.report.annotations import ArrowField, ScaleBar, aspect_of, scale_bar
from runner.report.pictures import Sheet, Strip
from runner.report.plots import BLUE, COLOURS, LinePlot, Panel, Plot, RowPlot
from runner.report.wording import shorten
from runner.support.text import printable

SETTINGS: Any = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,  # a user's dollar signs stay dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "lumibench",
}
_MARKERS = dict(zip(COLOURS, "os^Dv<>ph*XP", strict=True))
_LETTER, _LINE, _EDGE = 0.08, 0.2, 0.15  # inches: a letter's width, a line's height, the margin
_WIDTH, _PANEL_WIDTH = 7.0, 4.4


def _inches(text: str) -> float:
    return _LETTER * sum(1.7 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


class _Canvas:
    """A figure that is filled from the top down, and gets its height at the end."""

    def __init__(self, width: float) -> None:
        self.width, self.top = width, _EDGE
        self._figure, self._from_top = Figure(), Affine2D()
        self._transform = self._from_top + self._figure.dpi_scale_trans
        self._boxes: list[tuple[Axes, tuple[float, float, float, float]]] = []

    def text(self, left: float, top: float, text: str, **style: Any) -> None:
        self._figure.text(left, top, printable(text), transform=self._transform, verticalalignment="top", **style)

    def paragraph(self, text: str, **style: Any) -> None:
        text = printable(text)
        letters = (self.width - 2 * _EDGE) * len(text) / (_inches(text) or 1) / (1.12 if "weight" in style else 1)
        for line in textwrap.wrap(text, max(int(letters), 1)):
            self.text(_EDGE, self.top, line, **style)
            self.top += _LINE

    def legend(self, left: float, top: float, width: float, colours: dict[str, str], bars: bool = False) -> float:
        """Returns where it ends."""
        x = left
        for label, colour in colours.items():
            if x > left and x + 0.2 + _inches(label) > left + width:
                x, top = left, top + _LINE
            marker = "s" if bars else _MARKERS[colour]
            self._figure.add_artist(
                Line2D([x + 0.06], [top + 0.06], marker=marker, color=colour, transform=self._transform)
            )
            self.text(x + 0.18, top, label)
            x += 0.35 + _inches(label)
        return top + _LINE if colours else top

    def scale_bar(self, left: float, top: float, picture_width: float, bar: ScaleBar) -> None:
        end = left + bar.share * picture_width
        style: Any = {"color": "black", "linewidth": 3, "solid_capstyle": "butt", "transform": self._transform}
        self._figure.add_artist(Line2D([left, end], [top + 0.1] * 2, **style))
        self.text(end + 0.06, top + 0.04, bar.text)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        self._boxes.append((axes := self._figure.add_axes((0, 0, 1, 1)), (left, top, width, height)))
        return axes

    def finish(self, notes: list[str]) -> Figure:
        for note in notes:
            self.paragraph(note, color="#555555")
        whole = self.top + _EDGE / 2
        self._figure.set_size_inches(self.width, whole)
        self._from_top.scale(1, -1).translate(0, whole)
        for axes, (left, top, width, height) in self._boxes:
            axes.set_position((left / self.width, 1 - (top + height) / whole, width / self.width, height / whole))
        return self._figure


def _draw_panel(axes: Axes, plot: LinePlot, panel: Panel, width: float) -> None:
    x_of, y_of = plot.x_scale.place, plot.scale.place
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=printable(plot.x_scale.title))
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if plot.x_scale.slanted else {}
    axes.set_xticks(*zip(*plot.x_scale.ticks(int(width / _LETTER)), strict=True), **slant)
    axes.set_yticks(*zip(*plot.scale.ticks(), strict=True))
    axes.grid()
    if plot.level is not None:
        axes.axhline(y_of(plot.level), color="black", linewidth=0.8)
    for line in panel.lines:
        xs, ys = [x_of(mark.x) for mark in line.marks], [y_of(mark.value) for mark in line.marks]
        axes.plot(xs, ys, color=line.colour, linewidth=1.3 * line.joined, clip_on=False)
        if bars := [(x_of(mark.x), *map(y_of, mark.interval)) for mark in line.marks if mark.interval]:
            axes.vlines(*zip(*bars, strict=True), color=line.colour, linewidth=1)
        if plot.dots:
            areas = [22 * mark.size**2 for mark in line.marks]
            axes.scatter(xs, ys, areas, line.colour, marker=_MARKERS[line.colour], zorder=3, clip_on=False)
        for x, y, mark in zip(xs, ys, line.marks, strict=True):
            if mark.badge:
                circle = {"boxstyle": "circle", "facecolor": "white", "linewidth": 0.6}
                axes.annotate(mark.badge, (x, y), (-14, 8), textcoords="offset points", bbox=circle, fontsize=8)


def _columns(plot: Plot) -> int:
    count = len(plot.panels) if isinstance(plot, LinePlot) else 1
    return 1 if count == 1 else 2 if count in (2, 4) else 3


def _draw_lines(canvas: _Canvas, plot: LinePlot) -> None:
    columns = _columns(plot)
    cell, height = (canvas.width - _EDGE) / columns, 3.0 if columns == 1 else 2.2
    indent = _EDGE + 0.15 + max(_inches(tick.text) for tick in plot.scale.ticks())
    below = 0.6 + (0.7 * max(map(_inches, plot.x_scale.labels.values())) if plot.x_scale.slanted else 0)
    for start in range(0, len(plot.panels), columns):
        panels, ends = plot.panels[start : start + columns], []
        for column, panel in enumerate(panels):
            left, top = column * cell + _EDGE, canvas.top + 0.05
            if panel.title:
                canvas.text(left, top, panel.title, weight="bold")
            legend = {line.label: line.colour for line in panel.lines if line.label}
            ends.append(canvas.legend(left, top + _LINE * bool(panel.title), cell - _EDGE, legend))
        top, width = max(ends) + 0.1, cell - indent - 0.1
        for column, panel in enumerate(panels):
            _draw_panel(canvas.axes(column * cell + indent, top, width, height), plot, panel, width)
        canvas.top = top + height + below


def _row_margins(plot: RowPlot) -> tuple[float, float]:
    """The room for the labels on the left, and for the values on the right."""
    left, right = (max(map(_inches, texts)) for texts in zip(*((r.label, r.text) for r in plot.rows), strict=True))
    return left + 0.3, right + 0.35


def _draw_rows(canvas: _Canvas, plot: RowPlot) -> None:
    top = canvas.legend(_EDGE, canvas.top + 0.05, canvas.width - 2 * _EDGE, plot.legend, plot.bars) + 0.1
    (left, right), pitch, x_of = _row_margins(plot), 0.3, plot.scale.place
    width, height = canvas.width - left - right, pitch * len(plot.rows)
    axes = canvas.axes(left, top, width, height)
    axes.set(xlim=(0, 1), ylim=(len(plot.rows) - 0.5, -0.5), yticks=[])
    axes.set_xticks(*zip(*plot.scale.ticks(int(width / _LETTER)), strict=True))
    axes.grid()
    if plot.level is not None:
        axes.axvline(x_of(plot.level), color="black", linewidth=0.8)
    for y, row in enumerate(plot.rows):
        canvas.text(left - 0.1, top + pitch * y + 0.09, row.label, horizontalalignment="right")
        canvas.text(left + width + 0.15, top + pitch * y + 0.09, row.text)
    for colour in dict.fromkeys(mark.colour for row in plot.rows for mark in row.marks):
        marks = [(y, mark) for y, row in enumerate(plot.rows) for mark in row.marks if mark.colour == colour]
        if spans := [(y, *map(x_of, mark.interval)) for y, mark in marks if mark.interval]:
            axes.hlines(*zip(*spans, strict=True), color=colour, linewidth=14 if plot.bars else 1.2)
        if not plot.bars:
            xs, ys, areas = zip(*((x_of(mark.value), y, 30 * mark.size**2) for y, mark in marks), strict=True)
            axes.scatter(xs, ys, areas, colour, marker=_MARKERS[colour], zorder=3, clip_on=False)
    canvas.top = top + height + 0.4


def plot_figure(plot: Plot, study: str) -> Figure:
    needed = sum(_row_margins(plot)) + 3.5 if isinstance(plot, RowPlot) else _PANEL_WIDTH * _columns(plot)
    canvas = _Canvas(max(_WIDTH, needed))
    canvas.paragraph(f"{shorten(study)}: {plot.title}", weight="bold")
    if isinstance(plot, LinePlot):
        _draw_lines(canvas, plot)
    elif isinstance(plot, RowPlot):
        _draw_rows(canvas, plot)
    return canvas.finish(plot.notes)


def _draw_strip(canvas: _Canvas, strip: Strip, columns: int) -> None:
    cell = (canvas.width - _EDGE) / columns
    tallest = max(0.2, *map(aspect_of, strip.images))
    side = min(cell - _EDGE, 3.3 / min(tallest, 1))
    height = side * min(tallest, 1.2)
    pitch = height + 0.3 + _LINE * any(map(scale_bar, strip.images))
    for index, image in enumerate(strip.images):
        left, top = _EDGE + index % columns * cell, canvas.top + 0.05 + index // columns * pitch
        canvas.text(left, top, shorten(image["name"], int(cell / _LETTER)))
        axes = canvas.axes(left, top + _LINE, side, height)
        axes.imshow(strip.pixels(image), interpolation="nearest", extent=(0, 1, 0, aspect_of(image)))
        axes.set_anchor("NW")
        axes.set_axis_off()
        if bar := scale_bar(image):
            width = min(side, height / aspect_of(image))
            canvas.scale_bar(left, top + _LINE + width * aspect_of(image), width, bar)
    canvas.top += 0.05 + math.ceil(len(strip.images) / columns) * pitch
    low, high = strip.ends()
    left = _EDGE + _inches(low) + 0.1
    canvas.text(_EDGE, canvas.top, low)
    canvas.text(left + 1.6, canvas.top, high)
    ramp = canvas.axes(left, canvas.top, 1.5, 0.13)
    ramp.imshow(strip.ramp(), aspect="auto")
    ramp.set(xticks=[], yticks=[])
    canvas.top += 0.3


def _draw_arrows(canvas: _Canvas, field: ArrowField) -> None:
    canvas.paragraph(field.caption)
    width = 3.3 / max(field.aspect, 0.5)
    axes = canvas.axes(_EDGE, canvas.top, width, width * field.aspect)
    axes.set(xlim=(0, 1), ylim=(field.aspect, 0), xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#dde2e8")
    axes.scatter(field.strokes[:, 0, 0], field.strokes[:, 0, 1], 4, "black", linewidths=0)
    axes.add_collection(LineCollection(list(field.strokes), colors=BLUE, linewidths=0.9))
    canvas.scale_bar(_EDGE, canvas.top + width * field.aspect, width, field.bar)
    canvas.top += width * field.aspect + 0.35


def sheet_figure(sheet: Sheet) -> Figure:
    canvas = _Canvas(_WIDTH)
    canvas.paragraph(shorten(sheet.case["name"], 150), weight="bold")
    for strip in sheet.strips:
        _draw_strip(canvas, strip, min(max(len(other.images) for other in sheet.strips), 4))
    for field in sheet.arrows:
        _draw_arrows(canvas, field)
    if sheet.lines:
        _draw_lines(canvas, sheet.lines)
    return canvas.finish(sheet.lines.notes if sheet.lines else [])
