"""Text and tables in the Markdown of MLflow's UI."""

import re

from runner.report.tables.grid import Grid
from runner.support.text import single_line
from runner.tracking.client import LONGEST_TAG

_GAP = "&emsp;"  # the UI leaves none between a table's cells, or below it
_NO_BREAK = "\N{NO-BREAK SPACE}"
_BEFORE_ARROW = re.compile(" (?=[↓↑])")
# What the UI would take for markup, a formula, an emoji, a mention, a link or a list.
_SIGNS = re.compile(r"[\\`*\[\]<>|&~#@$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=\S)|(?<=www)\.|^[-+=]|^\d(?=\d*\. )")


def text(plain: str) -> str:
    """The text with its signs as character references, since the UI shows the backslash of some escapes."""
    return _SIGNS.sub(lambda sign: f"&#{ord(sign[0])};", single_line(plain))


def bold(plain: str) -> str:
    return f"**{text(plain)}**"


def table(grid: Grid) -> str:
    """A cell's gap is on its last line only. So a figure must not wrap, nor may a header's arrow leave its name."""

    def line(cells: list[str]) -> str:
        return "|" + f"{_GAP}|".join(cells) + "|"

    lines = [line([_BEFORE_ARROW.sub(_NO_BREAK, text(header)) for header in grid.headers])]
    lines.append("|" + ":--|" * len(grid.headers))
    are_figures = grid.numeric_columns()
    for row in grid.rows:
        cells = zip(map(text, row), are_figures, strict=True)
        lines.append(line([cell.replace(" ", _NO_BREAK) if is_figure else cell for cell, is_figure in cells]))
    return "\n".join(lines) + f"\n\n{_GAP}"


def within_a_tag(paragraphs: list[str], where: str) -> str:
    """As many paragraphs as fit. `where` says where the others are."""
    joined = "\n\n".join(paragraphs)
    kept = len(paragraphs)
    while len(joined) > LONGEST_TAG:
        kept -= 1
        joined = "\n\n".join([*paragraphs[:kept], f"The rest does not fit here; see {where}."])
    return joined
