"""The report: one HTML file that needs nothing beside it, and reads without its script."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.analysis.quality import headline_rankings, is_about_quality
from runner.analysis.replicates import replicated
from runner.analysis.revisions import histories
from runner.report.answer.caveats import remarks
from runner.report.answer.search import best_trial_command
from runner.report.answer.study import answer, status_counts
from runner.report.conditions import conditions
from runner.report.overlay import Overlay
from runner.report.page import shapes
from runner.report.plots import annotations
from runner.report.plots.model import RowPlot
from runner.report.tables.cases import memory, page_summary, pivots
from runner.report.tables.grid import WINNER, Grid
from runner.report.tables.history import steps_grid
from runner.report.tables.search import trials_grid
from runner.report.tables.seeds import over_seeds, ranking_grid
from runner.report.wording import short_names, shorten
from runner.study import axes
from runner.study.schema import GOOD, Results
from runner.support import units
from runner.support.storage import write_text
from runner.support.text import printable
from workloads.base import Host

if TYPE_CHECKING:
    from jinja2 import Environment

    from runner.report.plots.gallery import Gallery

_TEMPLATES = Path(__file__).with_name("templates")


def _environments(studies: list[Results]) -> Grid:
    facts = [axes.flatten(study["environment"]) | {"started": study["started"]} for study in studies]
    keys = dict.fromkeys(key for fact in facts for key, value in fact.items() if value is not None)

    def text(key: str, value: object) -> str:
        if key == "memory_bytes" and isinstance(value, int):
            return units.size(value)
        return "" if value is None else axes.text(value)

    rows = [[key.removesuffix("_bytes"), *(text(key, fact.get(key)) for fact in facts)] for key in keys]
    return Grid(["fact", *(study["name"] for study in studies)], rows, "Environment")


def _data_uri(pixels: Host) -> str:
    from runner.report.plots.pictures import png  # which needs matplotlib, as all pictures do

    return f"data:image/png;base64,{base64.b64encode(png(pixels)).decode()}"


def _svg_uri(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode(errors='replace')).decode()}"


def templates() -> "Environment":
    from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        bytecode_cache=FileSystemBytecodeCache(),  # in the temporary folder; compiling takes longer than a page
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.globals |= {"shapes": shapes, "annotations": annotations, "WINNER": WINNER}
    environment.filters |= {"shorten": shorten, "short_names": short_names, "data_uri": _data_uri, "svg_uri": _svg_uri}
    environment.tests["rows"] = lambda plot: isinstance(plot, RowPlot)
    return environment


def _rankings(results: Results) -> list[Grid]:
    """A table with the winner in its first row, unless the table of means over seeds is one."""
    if "search" in results:
        return trials_grid(results, score_first=True)
    rankings = headline_rankings(results)
    if replicated(results) or not is_about_quality(rankings) or not rankings[0].has_rivals:
        return []
    return [ranking_grid(rankings[0], f"ranked by {rankings[0].metric}")]


def _about_one_study(results: Results) -> dict[str, Any]:
    found = histories(results)
    return {
        "studies": [results],
        "answer": answer(results),
        "tallies": [status_counts(results)],
        "comparisons": [],
        "summary": page_summary(results, ranked=not found),
        "rankings": _rankings(results),
        "grids": steps_grid(found),
        "best_trial": best_trial_command(results),
    }


def _about_several_studies(overlay: Overlay) -> dict[str, Any]:
    return {
        "studies": overlay.studies,
        "answer": overlay.answer(),
        "tallies": [comparison.tally() for comparison in overlay.comparisons if not comparison.differs_in_work],
        "comparisons": overlay.comparisons,
        "summary": page_summary(overlay.results, ranked=False),
        "rankings": [],
        "grids": [],
        "best_trial": None,
    }


def _placed_plots(gallery: "Gallery | None", is_one_case: bool) -> dict[str, Any]:
    """The plot of a single time is one dot, so it gives its place to a drawing."""
    if gallery is None or not gallery.plots:
        return {"main_plot": None, "more_plots": []}
    first = gallery.plots[0]
    main = None if is_one_case and gallery.drawings and isinstance(first, RowPlot) else first
    more = [plot for plot in gallery.plots if plot is not main and plot is not gallery.main_curve]
    return {"main_plot": main, "more_plots": more}


def write_page(path: Path, results: Results, gallery: "Gallery | None", overlay: Overlay | None = None) -> None:
    """With an overlay, `results` are those of all its studies together."""
    cases = results["cases"]
    content = _about_several_studies(overlay) if overlay else _about_one_study(results)
    content["grids"] += [*pivots(results), *memory(results)]
    template = templates().get_template("page.html")
    page = template.render(
        **content,
        title=results["title"],
        conditions=conditions(results),
        gallery=gallery,
        **_placed_plots(gallery, is_one_case=len(cases) == 1),
        over_seeds=over_seeds(results),
        row_classes=[case["status"] if case["status"] in GOOD else "bad" for case in cases],
        remarks=remarks(cases),
        logs=[case for case in cases if case["status"] not in GOOD and case.get("log_tail")],
        environment=_environments(content["studies"]),
    )
    write_text(path, printable(page) + "\n")
