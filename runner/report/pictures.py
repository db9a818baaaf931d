"""A case's pictures, sorted into strips that share a colour scale, so that a result can be held against the truth."""

import io
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image as Bitmap

from runner.report.annotations import ArrowField, arrow_field
from runner.report.details import step_marks
from runner.report.plots import LinePlot, line_plot
from runner.report.scales import number_axis
from runner.study.pictures import decode_picture
from runner.study.schema import Image, Record
from workloads.base import Host

_MOST_DOTS = 200


class Strip(NamedTuple):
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


class Sheet(NamedTuple):
    case: Record
    strips: list[Strip]
    arrows: list[ArrowField]
    lines: LinePlot | None


def png(pixels: Host) -> bytes:
    """With a palette, which holds all of a colour map in a third of the size."""
    file = io.BytesIO()
    bitmap = Bitmap.fromarray(np.ascontiguousarray(pixels))
    (bitmap.quantize(256) if bitmap.getcolors(256) else bitmap).save(file, "png")
    return file.getvalue()


def _strips(images: list[Image]) -> list[Strip]:
    """A `difference` takes the scale of the amplitudes, on which a small one is black. Its own would show noise."""
    amplitudes, strips = [image for image in images if image["kind"] == "amplitude"], []
    differences = [image for image in images if image["name"] == "difference" and amplitudes]
    shapes = dict.fromkeys(tuple(image["shape"][:2]) for image in [*amplitudes, *images])  # a probe is not its object
    for shape, kind in product(shapes, ("amplitude", "phase", "image")):
        alike = (image for image in images if image["kind"] == kind and tuple(image["shape"][:2]) == shape)
        if group := [image for image in alike if image not in differences]:
            low, high = min(image["range"][0] for image in group), max(image["range"][1] for image in group)
            colours = "gray" if kind != "phase" else "twilight" if high - low > 6 else "viridis"
            strips.append(Strip(group, low, high, colours, "rad" if kind == "phase" else ""))
    for image in differences:
        named: Image = {**image, "name": f"difference, at most {image['range'][1]:.2g}"}
        strips.append(Strip([named], 0, strips[0].high, "gray", ""))
    return strips


def sheet(case: Record) -> Sheet:
    strips = _strips([picture for picture in case["pictures"] if picture["kind"] in ("image", "amplitude", "phase")])
    arrows = [arrow_field(picture) for picture in case["pictures"] if picture["kind"] == "arrows"]
    values = {picture["name"]: picture["values"] for picture in case["pictures"] if picture["kind"] == "line"}
    if not values:
        return Sheet(case, strips, arrows, None)
    count = max(map(len, values.values()))
    lines = {name: step_marks(line, "index", "value") for name, line in values.items()}
    axis = number_axis(range(count), "index")
    return Sheet(case, strips, arrows, line_plot("", "", "", axis, {"": lines}, dots=count <= _MOST_DOTS))
