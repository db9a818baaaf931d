"""Writing a study's figures to its plots folder."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from runner.report.images.canvas import COLUMN_SETTINGS, SETTINGS
from runner.report.images.fonts import make_legible
from runner.report.images.layout import plot_figure, sheet_figure
from runner.report.overlay import Overlay
from runner.report.plots.gallery import Gallery, gallery
from runner.report.plots.pictures import PictureSheet, picture_sheet
from runner.study.schema import Record, Results
from runner.support.storage import replacing, write_text

_HEADER_BYTES = 2048  # the metadata of a PNG or SVG file lies within so many


def _signature(stem: str) -> str:
    """What marks a file as ours, in its metadata. It holds the name, so a copy that the user has renamed is theirs."""
    return f"lumibench ({stem})"


def _signed(path: Path, stem: str) -> bool:
    if path.suffix not in (".png", ".svg", ".pdf") or not path.is_file():
        return False
    if path.suffix == ".pdf":  # its metadata is near its end, and has a backslash before each bracket
        return re.sub(r"[()]", r"\\\g<0>", _signature(stem)).encode(errors="replace") in path.read_bytes()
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


def _save_pdf(draw: Callable[[], Figure], path: Path, wanted: bool) -> None:
    """One that we wrote earlier is drawn again even if it is not `wanted`, so that it never shows old results."""
    if not (wanted or _signed(path, path.stem)):
        return
    metadata = {"CreationDate": None, "Creator": _signature(path.stem)}
    with matplotlib.rc_context(COLUMN_SETTINGS), replacing(path) as file:
        figure = draw()
        box = "tight" if make_legible(figure) else None
        figure.savefig(file, format="pdf", dpi=300, bbox_inches=box, metadata=metadata)


def _stem(name: str, taken: set[str]) -> str:
    """A file name that is not among those `taken`, to which it is then added."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:80] or "plot"
    while stem in taken:
        stem += f"_{len(taken)}"
    taken.add(stem)
    return stem


def draw_pictures(case: Record, path: Path) -> None:
    if all(picture["kind"] == "drawing" for picture in case["pictures"]):
        return
    with _style():
        _save_png(sheet_figure(picture_sheet(case)), path, _stem(f"pictures_{case['name']}", set()))


def main_plot(results: Results, folder: Path) -> Path | None:
    """The PNG file of the study's main plot, if `draw_study` has written one."""
    plots = gallery(results).plots
    if not plots:
        return None
    path = folder / "plots" / f"{_stem(plots[0].name, set())}.png"
    return path if path.is_file() else None


def _save_sheet(sheet: PictureSheet, folder: Path, stem: str, reuse: bool) -> None:
    path = folder / "plots" / f"{stem}.png"
    drawn_before = folder / "cases" / sheet.case["id"] / "pictures.png"
    has_own_scales = sheet.strips == picture_sheet(sheet.case).strips  # and not those of its rivals
    if reuse and has_own_scales and _signed(drawn_before, stem):
        with replacing(path) as file:
            file.write(drawn_before.read_bytes())
    else:
        _save_png(sheet_figure(sheet), path, stem)


def draw_study(
    results: Results, folder: Path, overlay: Overlay | None = None, reuse: bool = True, pdf: bool = False
) -> Gallery:
    """Plots that an earlier call left are removed. With `reuse`, the pictures in the cases' folders are copied."""
    plots = folder / "plots"
    shown = gallery(results, overlay)
    stems: set[str] = set()
    with _style():
        for plot in shown.plots:
            figure = plot_figure(plot, results["title"])
            stem = _stem(plot.name, stems)
            _save_svg(figure, plots / f"{stem}.svg")
            _save_png(figure, plots / f"{stem}.png", stem)
            _save_pdf(partial(plot_figure, plot, results["title"], is_column=True), plots / f"{stem}.pdf", pdf)
        for sheet in shown.sheets:
            stem = _stem(f"pictures_{sheet.case['name']}", stems)
            _save_sheet(sheet, folder, stem, reuse)
            _save_pdf(partial(sheet_figure, sheet, is_column=True), plots / f"{stem}.pdf", pdf)
    for case, drawing in shown.drawings:
        stem = _stem(f"drawing_{drawing['name']}_{case['name']}", stems)
        write_text(plots / f"{stem}.svg", drawing["svg"].replace("<svg", f"<!-- {_signature(stem)} --><svg", 1))
    for path in plots.glob("*"):
        if path.stem not in stems and _signed(path, path.stem):
            path.unlink()
    return shown
