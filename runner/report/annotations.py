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
    """To 1, 2 or 5 times a power of ten."""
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
    return _bar(image["shape"][1] * image["stride"] * image["pixel_size"][1]) if "pixel_size" in image else None


def _arrows(starts: Host, moves: Host) -> Host:
    """With points as complex numbers, a barb is the arrow turned by ±150° and shortened."""
    tips, barb = starts + moves, 0.3 * np.exp(5j * np.pi / 6)
    return np.stack([starts, tips, tips + moves * barb, tips, tips + moves * barb.conjugate()], axis=1)


def arrow_field(moves: Moves) -> ArrowField:
    """Arrows are magnified until nearly all are at most as long as their points are apart."""
    in_metres, (height, width) = "pixel_size" in moves, moves.get("pixel_size", (1, 1))
    before, after = (np.array(points) @ [1j * height, width] for points in (moves["before"], moves["after"]))
    lengths = np.abs(after - before)
    spacing = max(np.ptp(before.real), np.ptp(before.imag)) / math.sqrt(len(before))
    usual = np.percentile(lengths, 95) or lengths.max()
    factor = _round_down(spacing / usual) if 0 < usual < spacing else 1
    paths = _arrows(before, factor * (after - before))
    points = np.stack([paths.real, paths.imag], axis=-1)
    low, sides = points.min(axis=(0, 1)), np.ptp(points, axis=(0, 1))
    box = np.maximum(sides, sides.max() / 4) + 2 * _MARGIN * sides.max() if sides.any() else np.array([width, width])
    rms, most = (_length(value, in_metres) for value in (math.sqrt(np.mean(lengths**2)), lengths.max()))
    caption = f"{moves['name']}: moved {rms} rms, {most} at most" if lengths.any() else f"{moves['name']}: none moved"
    caption += f"; drawn {factor:,.0f}× as long" if factor > 1 else ""
    return ArrowField(caption, box[1] / box[0], (points - low + (box - sides) / 2) / box[0], _bar(box[0], in_metres))
