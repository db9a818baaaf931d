"""The report: one HTML file that needs nothing beside it, and reads without its script."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING

from runner.analysis.revisions import histories
from runner.report import annotations, search, shapes, table
from runner.report.overlay import Overlay
from runner.report.plots import RowPlot
from runner.report.seeds import over_seeds
from runner.report.sentences import answer, headline, remarks
from runner.report.table import Grid
from runner.report.wording import short_names, shorten
from runner.study import axes
from runner.study.schema import GOOD, Results
from runner.support import units
from runner.support.storage import write_text
from runner.support.text import printable
from workloads.base import Host

if TYPE_CHECKING:
    from jinja2 import Environment

    from runner.report.gallery import Gallery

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
    from runner.report.pictures import png  # which needs matplotlib, as all pictures do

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
    environment.globals |= {"shapes": shapes, "annotations": annotations}
    environment.filters |= {"shorten": shorten, "short_names": short_names, "data_uri": _data_uri, "svg_uri": _svg_uri}
    environment.tests["rows"] = lambda plot: isinstance(plot, RowPlot)
    return environment


def write_page(path: Path, results: Results, gallery: "Gallery | None", overlay: Overlay | None = None) -> None:
    cases, studies = results["cases"], overlay.studies if overlay else [results]
    found = [] if overlay else histories(results)
    page = (
        templates()
        .get_template("page.html")
        .render(
            title=results["title"],
            answer=overlay.answer() if overlay else answer(results),
            tallies=[comparison.tally() for comparison in overlay.comparisons] if overlay else [headline(results)],
            gallery=gallery,
            comparisons=overlay.comparisons if overlay else [],
            summary=table.page_summary(results, ranked=not overlay and not found),
            over_seeds=over_seeds(results),
            row_classes=[case["status"] if case["status"] in GOOD else "bad" for case in cases],
            grids=[
                *([] if overlay else search.trials_grid(results)),
                *table.steps(found),
                *table.pivots(results),
                *table.memory(results),
            ],
            remarks=remarks(cases),
            logs=[case for case in cases if case["status"] not in GOOD and case.get("log_tail")],
            studies=studies,
            best_trial=None if overlay else search.command(results),
            environment=_environments(studies),
        )
    )
    write_text(path, printable(page) + "\n")
