"""A case's pictures, sorted into strips that share a colour scale, so that a result can be held against the truth."""

import io
import math
from collections.abc import Sequence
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
_WILD = 50  # times a picture's own range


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


def _strip(images: list[Image], rivals: Sequence[Image] = ()) -> PictureStrip:
    """Its colour scale also holds the `rivals`."""
    low = min(image["range"][0] for image in (*images, *rivals))
    high = max(image["range"][1] for image in (*images, *rivals))
    if images[0]["kind"] != "phase":
        return PictureStrip(images, low, high, "gray", "")
    wraps_around = high - low > 6
    return PictureStrip(images, low, high, "twilight" if wraps_around else "viridis", "rad")


def _span(image: Image) -> float:
    return image["range"][1] - image["range"][0]


def _namesakes(images: list[Image], rival_images: list[Image]) -> list[Image]:
    """The rivals' images of the same names. One with a wild range, as after a divergence, would flatten the rest."""
    names = {image["name"] for image in images}
    alike = [image for image in rival_images if image["name"] in names]
    widest = _WILD * max(map(_span, images)) or math.inf
    return [image for image in alike if _span(image) <= widest]


def _strips(images: list[Image], rival_images: list[Image]) -> list[PictureStrip]:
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
            strips.append(_strip(alike, _namesakes(alike, rival_images)))
    for image in differences:
        named: Image = {**image, "name": f"difference, at most {image['range'][1]:.2g}"}
        strips.append(PictureStrip([named], 0, strips[0].high, "gray", ""))
    return strips


def _marks(values: list[float], x_label: str) -> list[Mark]:
    finite = [(index, value) for index, value in enumerate(values) if value is not None and math.isfinite(value)]
    return [Mark(value, None, f"{x_label} {x}, value: {value:.4g}", x, needs_label=True) for x, value in finite]


def _lines(case: Record) -> LinePlot | None:
    """One plot of all the pictures that have a single axis."""
    pictures = [picture for picture in case["pictures"] if picture["kind"] == "line"]
    if not pictures:
        return None
    count = max(len(picture["values"]) for picture in pictures)
    x_label = " / ".join(dict.fromkeys(picture.get("x_label", "index") for picture in pictures))
    lines = {picture["name"]: _marks(picture["values"], x_label) for picture in pictures}
    plot = line_plot("", "", "", number_axis(range(count), x_label), {"": lines}, dots=count <= _MOST_DOTS)
    plot.notes += dict.fromkeys(picture["caption"] for picture in pictures if "caption" in picture)
    return plot


def _images(case: Record) -> list[Image]:
    return [picture for picture in case["pictures"] if picture["kind"] in ("image", "amplitude", "phase")]


def _have_one_subject(case: Record, other: Record) -> bool:
    return case["params"]["workload"] == other["params"]["workload"] and case["inputs"] == other["inputs"]


def picture_sheet(case: Record, beside: Sequence[Record] = ()) -> PictureSheet:
    """It shares its colour scales with those cases `beside` it that have its workload and its input files."""
    rival_images = [image for other in beside if _have_one_subject(case, other) for image in _images(other)]
    strips = _strips(_images(case), rival_images)
    arrows = [arrow_field(picture) for picture in case["pictures"] if picture["kind"] == "arrows"]
    return PictureSheet(case, strips, arrows, _lines(case))
