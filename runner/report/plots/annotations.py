"""The geometry of scale bars and of arrow pictures, which the page and the image files share."""

import math
from typing import NamedTuple

import numpy as np

from runner.study.schema import Image, Moves
from runner.support import units
from workloads.base import Host

_LENGTH_UNITS = (("pm", 1e-12), ("nm", 1e-9), ("µm", 1e-6), ("mm", 1e-3), ("m", 1.0))
_BAR_SHARE = 0.4  # of a picture's width, at most
_MARGIN = 0.05


class ScaleBar(NamedTuple):
    share: float  # of the picture's width
    text: str


class ArrowField(NamedTuple):
    caption: str
    aspect: float  # height over width
    strokes: Host  # (n, 5, 2): each arrow as one path of x and y, in widths of the picture and from its top left
    bar: ScaleBar


def _round_down(value: float) -> float:
    """The value, rounded down to 1, 2 or 5 times a power of ten."""
    decade = 10.0 ** math.floor(math.log10(value))
    return max(factor * decade for factor in (1, 2, 5) if factor == 1 or factor * decade <= value)


def _length(value: float, in_metres: bool) -> str:
    name, size = units.unit_for(value * 1.0001, _LENGTH_UNITS) if in_metres else ("px", 1)
    return f"{value / size:.3g} {name}"


def _bar(width: float, in_metres: bool = True) -> ScaleBar:
    length = _round_down(_BAR_SHARE * width)
    return ScaleBar(length / width, _length(length, in_metres))


def aspect_of(image: Image) -> float:
    """Height over width, as the sample has them."""
    height, width = image.get("pixel_size", (1, 1))
    return image["shape"][0] * height / (image["shape"][1] * width)


def scale_bar(image: Image) -> ScaleBar | None:
    if "pixel_size" not in image:
        return None
    return _bar(image["shape"][1] * image["stride"] * image["pixel_size"][1])


def _arrows(starts: Host, moves: Host) -> Host:
    """With points as complex numbers, a barb is the arrow turned by ±150° and shortened."""
    tips = starts + moves
    barb = 0.3 * np.exp(5j * np.pi / 6)
    return np.stack([starts, tips, tips + moves * barb, tips, tips + moves * barb.conjugate()], axis=1)


def _magnification(starts: Host, lengths: Host) -> float:
    """The round factor that makes nearly all arrows at most as long as their points are apart."""
    spacing = max(np.ptp(starts.real), np.ptp(starts.imag)) / math.sqrt(len(starts))
    usual_length = np.percentile(lengths, 95) or lengths.max()
    return _round_down(spacing / usual_length) if 0 < usual_length < spacing else 1


def _caption(name: str, lengths: Host, in_metres: bool, magnification: float) -> str:
    if not lengths.any():
        return f"{name}: none moved"
    rms = _length(math.sqrt(np.mean(lengths**2)), in_metres)
    caption = f"{name}: moved {rms} rms, {_length(lengths.max(), in_metres)} at most"
    return f"{caption}; drawn {magnification:,.0f}× as long" if magnification > 1 else caption


def arrow_field(moves: Moves) -> ArrowField:
    in_metres = "pixel_size" in moves
    pixel_height, pixel_width = moves.get("pixel_size", (1, 1))
    as_complex = [1j * pixel_height, pixel_width]  # a row and a column become x + iy
    before = np.array(moves["before"]) @ as_complex
    after = np.array(moves["after"]) @ as_complex
    lengths = np.abs(after - before)
    magnification = _magnification(before, lengths)
    paths = _arrows(before, magnification * (after - before))

    points = np.stack([paths.real, paths.imag], axis=-1)
    corner = points.min(axis=(0, 1))
    extent = np.ptp(points, axis=(0, 1))
    if extent.any():  # the box has a margin, and no side under a quarter of the other
        box = np.maximum(extent, extent.max() / 4) + 2 * _MARGIN * extent.max()
    else:
        box = np.array([pixel_width, pixel_width])
    box_width, box_height = box
    return ArrowField(
        caption=_caption(moves["name"], lengths, in_metres, magnification),
        aspect=box_height / box_width,
        strokes=(points - corner + (box - extent) / 2) / box_width,
        bar=_bar(box_width, in_metres),
    )
