"""A study as a notebook shows it: the answer, the main plot and the table, in HTML that needs no script."""

import base64
from importlib.util import find_spec
from pathlib import Path

from runner.report import table
from runner.report.page import templates
from runner.report.sentences import answer, headline
from runner.study.schema import Results
from runner.support.paths import short

_MOST_ROWS = 20


def _main_plot(results: Results, folder: Path) -> str | None:
    """The PNG file that the study drew, in base 64."""
    if not ((folder / "plots").is_dir() and find_spec("matplotlib")):
        return None
    from runner.report.drawing import main_plot

    path = main_plot(results, folder)
    return base64.b64encode(path.read_bytes()).decode() if path else None


def excerpt(results: Results, folder: Path) -> str:
    return (
        templates()
        .get_template("excerpt.html")
        .render(
            title=results["title"],
            answer=answer(results),
            plot=_main_plot(results, folder),
            grid=table.summary(results) if results["cases"] else None,
            most_rows=_MOST_ROWS,
            tally=headline(results),
            folder=short(folder),
        )
    )
