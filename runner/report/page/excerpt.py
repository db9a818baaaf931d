"""A study as a notebook shows it: the answer, the main plot and the table, in HTML that needs no script."""

import base64
from importlib.util import find_spec
from pathlib import Path

from runner.report.answer.study import answer, status_counts
from runner.report.page.render import templates
from runner.report.tables.cases import summary
from runner.report.tables.grid import Grid
from runner.report.tables.search import trials_grid
from runner.report.tables.seeds import over_seeds
from runner.study.schema import Results
from runner.support.paths import short
from runner.support.text import printable

_MOST_ROWS = 20


def _main_plot(results: Results, folder: Path) -> str | None:
    """The PNG file that the study drew, in base 64."""
    if not ((folder / "plots").is_dir() and find_spec("matplotlib")):
        return None
    from runner.report.images.files import main_plot

    path = main_plot(results, folder)
    return base64.b64encode(path.read_bytes()).decode() if path else None


def _grid(results: Results) -> Grid | None:
    """The most condensed table that the study has."""
    if not results["cases"]:
        return None
    grids = trials_grid(results) or over_seeds(results) or [summary(results)]
    return grids[0]


def excerpt(results: Results, folder: Path) -> str:
    template = templates().get_template("excerpt.html")
    html = template.render(
        title=results["title"],
        answer=answer(results),
        plot=_main_plot(results, folder),
        grid=_grid(results),
        most_rows=_MOST_ROWS,
        tally=status_counts(results),
        folder=short(folder),
    )
    return printable(html)
