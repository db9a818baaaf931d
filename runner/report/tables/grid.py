"""A table of text, apart from how it is laid out."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from runner.support.text import markdown_text

WINNER = "★ "  # stands before a number
_NUMERIC = re.compile(r"[-+\d★]|unknown|not finite|baseline|$")


class GridColumn(NamedTuple):
    header: str
    cells: list[str]


@dataclass
class Grid:
    headers: list[str]
    rows: list[list[str]]
    title: str = ""
    note: str = ""  # stands below it

    @classmethod
    def of_columns(cls, columns: list[GridColumn], title: str = "", note: str = "") -> Self:
        rows = zip(*(column.cells for column in columns), strict=True)
        return cls([column.header for column in columns], list(map(list, rows)), title, note)

    def numeric_columns(self) -> list[bool]:
        """Which columns to align right. The first never is, since it names the rows."""
        columns = range(len(self.headers))
        return [column > 0 and all(_NUMERIC.match(row[column]) for row in self.rows) for column in columns]

    def markdown(self) -> str:
        headers = list(map(markdown_text, self.headers))
        rule = ["---:" if numeric else "---" for numeric in self.numeric_columns()]
        rows = [list(map(markdown_text, row)) for row in self.rows]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in [headers, rule, *rows])
        return f"{table}\n\n{markdown_text(self.note)}" if self.note else table
