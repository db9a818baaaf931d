"""A case's pictures, sorted into strips that share a colour scale, so that a result can be held against the truth."""

import io
import math
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image as Bitmap

from runner.report.plots.annotations import ArrowField, arrow_field
from runner.report.plots.model import LinePlot, Mark, line_plot
from runner.report.plots.scales import number_axis
from runner.study.pictures import decode_picture
from runner.study.schema import Image, Record
from workloads.base import Host

_MOST_DOTS = 200


class PictureStrip(NamedTuple):
    """Images that share a colour scale."""

    images: list[Image]
    low: float
    high: float
    colours: str  # the name of a colour map
    unit: str

    def pixels(self, image: Image) -> Host:
        """Red, green and blue bytes. What has no value is white."""
        shares = ((decode_picture(image) - self.low) / (self.high - self.low or 1)).clip(0, 1)
        if shares.ndim == 3:
            return (255 * np.nan_to_num(shares, nan=1)).astype(np.uint8)
        return colormaps[self.colours].with_extremes(bad="white")(shares, bytes=True)[..., :3]

    def ramp(self) -> Host:
        """The colour scale, as one row of pixels."""
        return colormaps[self.colours](np.linspace(0, 1, 128)[None], bytes=True)[..., :3]

    def ends(self) -> list[str]:
        return [f"{value:.3g} {self.unit}".strip() for value in (self.low, self.high)]


class PictureSheet(NamedTuple):
    """All the pictures of one case."""

    case: Record
    strips: list[PictureStrip]
    arrows: list[ArrowField]
    lines: LinePlot | None


def png(pixels: Host) -> bytes:
    """A PNG file. It has a palette if the colours are few enough, as a colour map's are, for a third of the size."""
    bitmap = Bitmap.fromarray(np.ascontiguousarray(pixels))
    if bitmap.getcolors(256):
        bitmap = bitmap.quantize(256)
    file = io.BytesIO()
    bitmap.save(file, "png")
    return file.getvalue()


def _shape(image: Image) -> tuple[int, ...]:
    return tuple(image["shape"][:2])


def _strip(images: list[Image]) -> PictureStrip:
    low = min(image["range"][0] for image in images)
    high = max(image["range"][1] for image in images)
    if images[0]["kind"] != "phase":
        return PictureStrip(images, low, high, "gray", "")
    wraps_around = high - low > 6
    return PictureStrip(images, low, high, "twilight" if wraps_around else "viridis", "rad")


def _strips(images: list[Image]) -> list[PictureStrip]:
    """Images of one kind and one shape share a strip, so a probe does not share its object's.

    An image named `difference` takes the scale of the amplitudes, on which a small difference is black. A scale of
    its own would show only noise.
    """
    amplitudes = [image for image in images if image["kind"] == "amplitude"]
    differences = [image for image in images if image["name"] == "difference"] if amplitudes else []
    others = [image for image in images if image not in differences]
    shapes = dict.fromkeys(map(_shape, [*amplitudes, *images]))
    strips = []
    for shape, kind in product(shapes, ("amplitude", "phase", "image")):
        if alike := [image for image in others if image["kind"] == kind and _shape(image) == shape]:
            strips.append(_strip(alike))
    for image in differences:
        named: Image = {**image, "name": f"difference, at most {image['range'][1]:.2g}"}
        strips.append(PictureStrip([named], 0, strips[0].high, "gray", ""))
    return strips


def _marks(values: list[float]) -> list[Mark]:
    finite = [(index, value) for index, value in enumerate(values) if value is not None and math.isfinite(value)]
    return [Mark(value, None, f"index {index}, value: {value:.4g}", index, needs_label=True) for index, value in finite]


def _lines(case: Record) -> LinePlot | None:
    """One plot of all the pictures that have a single axis."""
    values = {picture["name"]: picture["values"] for picture in case["pictures"] if picture["kind"] == "line"}
    if not values:
        return None
    count = max(map(len, values.values()))
    lines = {name: _marks(line) for name, line in values.items()}
    return line_plot("", "", "", number_axis(range(count), "index"), {"": lines}, dots=count <= _MOST_DOTS)


def picture_sheet(case: Record) -> PictureSheet:
    strips = _strips([picture for picture in case["pictures"] if picture["kind"] in ("image", "amplitude", "phase")])
    arrows = [arrow_field(picture) for picture in case["pictures"] if picture["kind"] == "arrows"]
    return PictureSheet(case, strips, arrows, _lines(case))
