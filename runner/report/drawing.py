"""Writing a study's figures to its plots folder."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from runner.report.figures import SETTINGS, plot_figure, sheet_figure
from runner.report.fonts import make_legible
from runner.report.gallery import Gallery, gallery
from runner.report.overlay import Overlay
from runner.report.pictures import sheet
from runner.study.schema import Record, Results
from runner.support.storage import replacing, write_text

_HEADER_BYTES = 2048  # a file's metadata lies within so many


def _signature(stem: str) -> str:
    """In each file's metadata. It holds the name, so that a copy which the user has renamed is theirs."""
    return f"lumibench ({stem})"


def _signed(path: Path, stem: str) -> bool:
    if path.suffix not in (".png", ".svg") or not path.is_file():
        return False
    with path.open("rb") as file:
        return _signature(stem).encode(errors="replace") in file.read(_HEADER_BYTES)


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings(action="ignore"):  # an SVG's viewer has the glyphs
        yield


def _save_svg(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": _signature(path.stem)})


def _save_png(figure: Figure, path: Path, stem: str) -> None:
    box = "tight" if make_legible(figure) else None
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=150, bbox_inches=box, metadata={"Software": _signature(stem)})


def _stem(name: str, taken: set[str]) -> str:
    """A file name that is not yet taken, and now is."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:80] or "plot"
    while stem in taken:
        stem += f"_{len(taken)}"
    taken.add(stem)
    return stem


def draw_pictures(case: Record, path: Path) -> None:
    if all(picture["kind"] == "drawing" for picture in case["pictures"]):
        return
    with _style():
        _save_png(sheet_figure(sheet(case)), path, _stem(f"pictures_{case['name']}", set()))


def main_plot(results: Results, folder: Path) -> Path | None:
    """Its PNG file, if `draw_study` has written one."""
    paths = (folder / "plots" / f"{_stem(plot.name, set())}.png" for plot in gallery(results).plots[:1])
    return next(filter(Path.is_file, paths), None)


def draw_study(results: Results, folder: Path, overlay: Overlay | None = None, reuse: bool = True) -> Gallery:
    """Plots that an earlier call left are removed. With `reuse`, the pictures in the cases' folders are copied."""
    plots, shown, stems = folder / "plots", gallery(results, overlay), set[str]()
    with _style():
        for plot in shown.plots:
            figure, stem = plot_figure(plot, results["title"]), _stem(plot.name, stems)
            _save_svg(figure, plots / f"{stem}.svg")
            _save_png(figure, plots / f"{stem}.png", stem)
        for pictures in shown.sheets:
            stem = _stem(f"pictures_{pictures.case['name']}", stems)
            if reuse and _signed(drawn := folder / "cases" / pictures.case["id"] / "pictures.png", stem):
                with replacing(plots / f"{stem}.png") as file:
                    file.write(drawn.read_bytes())
            else:
                _save_png(sheet_figure(pictures), plots / f"{stem}.png", stem)
    for case, drawing in shown.drawings:
        stem = _stem(f"drawing_{drawing['name']}_{case['name']}", stems)
        write_text(plots / f"{stem}.svg", drawing["svg"].replace("<svg", f"<!-- {_signature(stem)} --><svg", 1))
    for path in plots.glob("*"):
        if path.stem not in stems and _signed(path, path.stem):
            path.unlink()
    return shown
