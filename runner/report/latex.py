"""Text and tables as LaTeX that needs no package but booktabs."""

import re
import unicodedata

from runner.report.tables.grid import Grid
from runner.support.text import single_line


def _greek(letter: str) -> str:
    """pdflatex has Greek letters only in formulas, where they go by their names."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


_COMMANDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, LaTeX would read these two as part of the line break before it
    "*": "{*}",
    "µ": r"$\mu$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}
_COMMANDS |= {letter: f"\\{letter}" for letter in "_%&#${}"}
_COMMANDS |= {letter: _greek(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"}


def latex_text(text: str) -> str:
    """LaTeX that prints the text as it is."""
    escaped = single_line(text).translate(str.maketrans(_COMMANDS))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def comment(text: str) -> str:
    return f"% {single_line(text)}"


def tabular(grid: Grid, text_columns: int) -> str:
    """The cells must be LaTeX already. The first columns are text, and the others are aligned right."""

    def line(cells: list[str]) -> str:
        return f"{' & '.join(cells)} \\\\"

    alignment = "l" * text_columns + "r" * (len(grid.headers) - text_columns)
    lines = [comment(text) for text in (grid.title, grid.note) if text]
    lines += [f"\\begin{{tabular}}{{{alignment}}}", r"\toprule", line(grid.headers), r"\midrule"]
    lines += map(line, grid.rows)
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)
