"""A plot's geometry for the page: SVG paths in a square of side 100, which the browser stretches to any width."""

from collections.abc import Iterable
from typing import NamedTuple

from runner.report.plots.annotations import ArrowField
from runner.report.plots.model import BLUE, LinePlot, Mark, Panel, PlotLine, Row, RowPlot

_DOT = 7  # pixels
Tip = tuple[float, float, str]  # where a mark is, and what it says


class Stroke(NamedTuple):
    """An SVG path. Its width is in pixels, so a stretched square keeps its dots round."""

    kind: str  # its class in page.css
    colour: str
    width: float
    path: str


class SvgDrawing(NamedTuple):
    strokes: list[Stroke]
    tips: list[Tip]
    badges: list[Tip]


def _percent(share: float) -> float:
    return round(100 * share, 2)


def _dots(colour: str, dots: Iterable[tuple[float, float, Mark]]) -> list[Stroke]:
    """A stroke for each size. A dot is a very short line with round ends."""
    paths: dict[int, list[str]] = {}
    for x, y, mark in dots:
        paths.setdefault(round(_DOT * mark.size), []).append(f"M{x} {y}h.001")
    return [Stroke("dots", colour, width, "".join(path)) for width, path in paths.items()]


def _add_line(drawing: SvgDrawing, plot: LinePlot, line: PlotLine) -> None:
    def y_of(value: float) -> float:
        return _percent(1 - plot.scale.place(value))

    points = [(_percent(plot.x_scale.place(mark.x)), y_of(mark.value), mark) for mark in line.marks]
    if line.joined and points:
        path = "M" + "L".join(f"{x} {y}" for x, y, _ in points)
        drawing.strokes.append(Stroke("line", line.colour, 1.8, path))
    spans = [(x, y_of(mark.interval[0]), y_of(mark.interval[1])) for x, _, mark in points if mark.interval]
    if plot.bands and spans:
        outline = [f"{x} {low}" for x, low, _ in spans] + [f"{x} {high}" for x, _, high in reversed(spans)]
        drawing.strokes.insert(0, Stroke("band", line.colour, 0, f"M{'L'.join(outline)}Z"))  # under all lines
    else:
        drawing.strokes.append(Stroke("line", line.colour, 1.2, "".join(f"M{x} {a}V{b}" for x, a, b in spans)))
    if plot.dots:
        drawing.strokes.extend(_dots(line.colour, points))
    for x, y, mark in points:
        drawing.tips.append((x, y, f"{line.label}\n{mark.tip}".strip() if mark.needs_label else mark.tip))
        if mark.badge:
            drawing.badges.append((x, y, mark.badge))


def arrow_strokes(field: ArrowField) -> list[Stroke]:
    arrows = [[f"{_percent(x)} {_percent(y / field.aspect)}" for x, y in arrow] for arrow in field.strokes.tolist()]
    starts = Stroke("dots", "#000000", 2.5, "".join(f"M{arrow[0]}h.001" for arrow in arrows))
    return [starts, Stroke("line", BLUE, 1.2, "".join(f"M{'L'.join(arrow)}" for arrow in arrows))]


def panel_drawing(plot: LinePlot, panel: Panel) -> SvgDrawing:
    drawing = SvgDrawing([], [], [])
    for line in panel.lines:
        _add_line(drawing, plot, line)
    return drawing


def row_drawing(plot: RowPlot, row: Row) -> SvgDrawing:
    drawing = SvgDrawing([], [], [])
    for mark in row.marks:
        x = _percent(plot.scale.place(mark.value))
        if mark.interval:
            start, end = (_percent(plot.scale.place(bound)) for bound in mark.interval)
            drawing.strokes.append(Stroke("line", mark.colour, 16 if plot.bars else 1.5, f"M{start} 50H{end}"))
        if not plot.bars:
            drawing.strokes.extend(_dots(mark.colour, [(x, 50, mark._replace(size=1.3 * mark.size))]))
        drawing.tips.append((x, 50, mark.tip))
    return drawing
