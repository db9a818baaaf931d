"""Draw a study's plots and HTML page again. Given several studies, compare each with the first."""

import os
from importlib.util import find_spec
from pathlib import Path

from runner.commands.arguments import Parser, parse_threshold
from runner.commands.sources import find_results
from runner.report import console
from runner.report.answer.study import answer
from runner.report.overlay import overlay
from runner.report.page.render import write_page
from runner.study.folder import RESULTS, folder_of
from runner.study.schema import Results
from runner.support import units
from runner.support.errors import UserError


def _named(study: Results, source: Path) -> Results:
    """A study goes by the name that its folder or file has now, since the user may have renamed it."""
    path = Path(os.path.abspath(source.expanduser()))
    if not path.exists():  # an MLflow run
        return study
    is_a_copy = path.is_file() and path.name != RESULTS
    return {**study, "name": path.stem if is_a_copy else folder_of(path).name}


def main(arguments: list[str]) -> int:
    parser = Parser("report", __doc__)
    parser.add_argument("studies", nargs="+", help="study folders, results.json files or MLflow run ids")
    text = "the folder to write to (default: the study's own, or report/ for several studies or an MLflow run)"
    parser.add_argument("--output", "--out", "-o", type=Path, help=text)
    text = "also write each plot as a PDF that is as wide as one column of a paper"
    parser.add_argument("--pdf", action="store_true", help=text)
    text = "the smallest change between studies that counts as slower or faster (default: 5%%)"
    parser.add_argument("--threshold", default="5%", help=text)
    parser.add_tracking_uri()
    args = parser.parse_intermixed_args(arguments)
    threshold = parse_threshold(args.threshold)
    studies = [find_results(source, args.tracking_uri) for source in args.studies]
    if find_spec("matplotlib") is None:
        raise UserError("report draws with matplotlib. Run pip install matplotlib.")
    from runner.report.images.files import draw_study

    first = Path(args.studies[0])
    own_folder = folder_of(first) if len(studies) == 1 and first.exists() else None
    folder = args.output or own_folder or Path("report")
    studies = [_named(study, Path(source)) for study, source in zip(studies, args.studies, strict=True)]
    several = overlay(studies, threshold) if len(studies) > 1 else None
    results = several.results if several else studies[0]
    gallery = draw_study(results, folder, several, reuse=False, pdf=args.pdf)
    write_page(folder / "report.html", results, gallery, several)
    console.show_answer(several.answer() if several else answer(results))
    plots = units.count(len(gallery.plots) + len(gallery.sheets), "plot")
    console.say(f"Wrote {folder / 'report.html'}, and {plots} in {folder / 'plots'}.")
    return 0
