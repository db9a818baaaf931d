"""Text and tables in the Markdown of MLflow's UI."""

import re

from runner.report.tables.grid import Grid
from runner.support.text import single_line
from runner.tracking.client import LONGEST_TAG

_GAP = "&emsp;"  # the UI leaves none between a table's cells, or below it
# What the UI would take for markup, a formula, an emoji, a mention, a link or a list.
_SIGNS = re.compile(r"[\\`*\[\]<>|&~#@$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=\S)|(?<=www)\.|^[-+=]|^\d(?=\d*\. )")


def text(plain: str) -> str:
    """The text with its signs as character references, since the UI shows the backslash of some escapes."""
    return _SIGNS.sub(lambda sign: f"&#{ord(sign[0])};", single_line(plain))


def bold(plain: str) -> str:
    return f"**{text(plain)}**"


def table(grid: Grid) -> str:
    """Names may wrap. Headers and figures stay on one line, so that no two of them can run together."""

    def line(cells: list[str], unbroken: list[bool]) -> str:
        texts = []
        for cell, is_unbroken in zip(cells, unbroken, strict=True):
            texts.append(text(cell).replace(" ", "\N{NO-BREAK SPACE}") if is_unbroken else text(cell))
        return "|" + f"{_GAP}|".join(texts) + "|"

    count = len(grid.headers)
    rows = [line(row, grid.numeric_columns()) for row in grid.rows]
    return "\n".join([line(grid.headers, [True] * count), "|" + ":--|" * count, *rows]) + f"\n\n{_GAP}"


def within_a_tag(paragraphs: list[str], where: str) -> str:
    """As many paragraphs as fit. `where` says where the others are."""
    joined = "\n\n".join(paragraphs)
    kept = len(paragraphs)
    while len(joined) > LONGEST_TAG:
        kept -= 1
        joined = "\n\n".join([*paragraphs[:kept], f"The rest does not fit here; see {where}."])
    return joined
