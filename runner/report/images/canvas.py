"""A matplotlib figure that is laid out by hand, in inches from the top left.

A layout engine would take as long as the drawing.
"""

import textwrap
import unicodedata
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from runner.report.plots.annotations import ScaleBar
from runner.report.plots.model import COLOURS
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
    "pdf.fonttype": 42,  # TrueType, since publishers refuse the default, Type 3
}
# A figure for one column of a paper is 3.3 inches wide and has 8-point text. It is laid out like any other, only
# narrower, and then shrunk by as much as its text is.
COLUMN_SETTINGS: Any = {"font.size": 8}
_COLUMN_ZOOM = COLUMN_SETTINGS["font.size"] / SETTINGS["font.size"]
_COLUMN_WIDTH = 3.3 / _COLUMN_ZOOM
MARKERS = dict(zip(COLOURS, "os^Dv<>ph*XP", strict=True))
LETTER_WIDTH = 0.08
LINE_HEIGHT = 0.2
MARGIN = 0.15
_BOLD_WIDENING = 1.12


def text_width(text: str) -> float:
    return LETTER_WIDTH * sum(1.7 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def wrapped(text: str, width: float) -> list[str]:
    """The text in lines that are no wider than `width`."""
    text = printable(text)
    letters = width * len(text) / (text_width(text) or 1)
    return textwrap.wrap(text, max(int(letters), 1))


class Canvas:
    """A figure that is filled from the top down, and gets its height at the end."""

    def __init__(self, width: float, is_column: bool = False) -> None:
        """A column has its own width, and must be drawn under `COLUMN_SETTINGS`."""
        self.is_column = is_column
        self.width = _COLUMN_WIDTH if is_column else width
        self.top = MARGIN  # where the next thing goes
        self._figure = Figure()
        self._from_top = Affine2D()
        self._transform = self._from_top + self._figure.dpi_scale_trans
        self._boxes: list[tuple[Axes, tuple[float, float, float, float]]] = []

    def text(self, left: float, top: float, text: str, **style: Any) -> None:
        self._figure.text(left, top, printable(text), transform=self._transform, verticalalignment="top", **style)

    def paragraph(self, text: str, **style: Any) -> None:
        width = self.width - 2 * MARGIN
        if "weight" in style:
            width /= _BOLD_WIDENING
        for line in wrapped(text, width):
            self.text(MARGIN, self.top, line, **style)
            self.top += LINE_HEIGHT

    def legend(self, left: float, top: float, width: float, colours: dict[str, str], bars: bool = False) -> float:
        """Draw a legend in as many lines as it needs, and return its lower edge."""
        x = left
        for label, colour in colours.items():
            if x > left and x + 0.2 + text_width(label) > left + width:
                x = left
                top += LINE_HEIGHT
            marker = "s" if bars else MARKERS[colour]
            dot = Line2D([x + 0.06], [top + 0.06], marker=marker, color=colour, transform=self._transform)
            self._figure.add_artist(dot)
            for index, line in enumerate(wrapped(label, width - 0.18)):
                if index:
                    top += LINE_HEIGHT
                self.text(x + 0.18, top, line)
            x += 0.35 + text_width(label)
        return top + LINE_HEIGHT if colours else top

    def scale_bar(self, left: float, top: float, picture_width: float, bar: ScaleBar) -> None:
        end = left + bar.share * picture_width
        style: Any = {"color": "black", "linewidth": 3, "solid_capstyle": "butt", "transform": self._transform}
        self._figure.add_artist(Line2D([left, end], [top + 0.1] * 2, **style))
        self.text(end + 0.06, top + 0.04, bar.text)

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        axes = self._figure.add_axes((0, 0, 1, 1))  # `finish` moves it, once the figure's height is known
        self._boxes.append((axes, (left, top, width, height)))
        return axes

    def finish(self, notes: list[str]) -> Figure:
        for note in notes:
            self.paragraph(note, color="#555555")
        whole = self.top + MARGIN / 2
        zoom = _COLUMN_ZOOM if self.is_column else 1
        self._figure.set_size_inches(zoom * self.width, zoom * whole)
        self._from_top.scale(1, -1).translate(0, whole).scale(zoom)
        for axes, (left, top, width, height) in self._boxes:
            axes.set_position((left / self.width, 1 - (top + height) / whole, width / self.width, height / whole))
        return self._figure
