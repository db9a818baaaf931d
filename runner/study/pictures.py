"""A workload's pictures in a form small enough for `results.json`, so that it alone can redraw them."""

import base64
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from runner.study.schema import Image, Picture
from workloads.base import Host

MAX_SIDE = 320
MAX_POINTS = 1000
MAX_PICTURES = 12
_LONGEST_SVG = 10**6
_BLANK = 255  # stands for NaN


def _encode(name: str, array: Host, kind: Literal["image", "amplitude", "phase"]) -> Picture:
    """A line keeps its first values. An image is thinned out, and stored as compressed bytes with their range."""
    if array.ndim == 1:
        return {"name": name, "kind": "line", "values": array[:MAX_POINTS].astype(float).tolist()}
    stride = math.ceil(max(array.shape[:2]) / MAX_SIDE)
    array = array[::stride, ::stride].astype(float)
    finite = np.isfinite(array)
    outliers = 0 if kind == "image" else 0.5  # percent; a few wild pixels would flatten a reconstruction
    low, high = np.percentile(array[finite], [outliers, 100 - outliers]) if finite.any() else (0.0, 0.0)
    array = array.clip(low, high)
    span = (high - low) or 1
    scaled = np.rint((array - low) / span * (_BLANK - 1))
    levels = np.where(finite, scaled, _BLANK).astype(np.uint8)
    data = base64.b64encode(zlib.compress(levels.tobytes())).decode()
    return {
        "name": name,
        "kind": kind,
        "shape": list(levels.shape),
        "stride": stride,
        "range": [low, high],
        "data": data,
    }


def _of_array(name: str, array: Host) -> list[Picture]:
    is_colour = array.ndim == 3 and array.shape[2] == 3
    if not array.size or not (array.ndim in (1, 2) or is_colour):
        raise ValueError(f"images() gave '{name}' the shape {array.shape}; use (n,), (h, w) or (h, w, 3)")
    if np.iscomplexobj(array):
        amplitude = _encode(f"{name} amplitude", np.abs(array), "amplitude")
        phase = _encode(f"{name} phase", np.angle(array), "phase")
        return [amplitude, phase]
    return [_encode(name, array, "image")]


def _of_captioned(name: str, array: Host, caption: str, x_label: str) -> list[Picture]:
    if array.ndim != 1:
        raise ValueError(f"images() gave the captioned picture '{name}' the shape {array.shape}; use (n,)")
    lines = [picture for picture in _of_array(name, array) if picture["kind"] == "line"]
    return [{**line, "caption": caption, "x_label": x_label} for line in lines]


def _of_arrows(name: str, before: Host, after: Host) -> list[Picture]:
    if before.shape != after.shape or before.shape[1:] != (2,) or not before.size:
        raise ValueError(f"images() gave the arrows '{name}' the shapes {before.shape} and {after.shape}; use (n, 2)")
    ends = np.stack([before, after]).astype(float)
    ends = ends[:, np.isfinite(ends).all(axis=(0, 2))]
    stride = max(math.ceil(ends.shape[1] / MAX_POINTS), 1)
    starts, tips = ends[:, ::stride].tolist()
    return [{"name": name, "kind": "arrows", "before": starts, "after": tips}] if starts else []


def _of_drawing(name: str, svg: object) -> Picture:
    if not isinstance(svg, str) or "<svg" not in svg or len(svg) > _LONGEST_SVG:
        raise ValueError(f"images() must give the drawing '{name}' as the text of an SVG file, of at most 1 MB")
    return {"name": name, "kind": "drawing", "svg": svg}


def _pixel_size(name: str, size: Any) -> list[float]:
    sides = np.ravel(size).astype(float)
    if sides.size not in (1, 2) or not (np.isfinite(sides) & (sides > 0)).all():
        raise ValueError(f"images() gave '{name}' the pixel_size {size}; use one or two positive numbers of metres")
    return np.broadcast_to(sides, 2).tolist()


def encode_pictures(images: Mapping[str, Any] | None, to_numpy: Callable[[Any], Host] = np.asarray) -> list[Picture]:
    """Encode what a workload's `images()` returned.

    The kinds such as `Scaled` are recognised by their fields, since earlier revisions of `workloads` lack them.
    """
    if images is not None and not isinstance(images, Mapping):
        raise TypeError(f"images() returns a dict of named pictures, or None; got {type(images).__name__}")
    pictures = []
    for name, image in list((images or {}).items())[:MAX_PICTURES]:
        fields = getattr(image, "_fields", ())
        if "svg" in fields:
            own = [_of_drawing(str(name), image.svg)]
        elif "after" in fields:
            own = _of_arrows(str(name), to_numpy(image.before), to_numpy(image.after))
        elif "caption" in fields:
            own = _of_captioned(str(name), to_numpy(image.array), str(image.caption), str(image.x_label))
        else:
            own = _of_array(str(name), to_numpy(image.array if "pixel_size" in fields else image))
        for picture in own:
            if "pixel_size" in fields and image.pixel_size is not None and picture["kind"] not in ("line", "drawing"):
                picture["pixel_size"] = _pixel_size(name, image.pixel_size)
        pictures += own
    return pictures


def decode_picture(picture: Image) -> Host:
    data = zlib.decompress(base64.b64decode(picture["data"]))
    levels = np.frombuffer(data, np.uint8).reshape(picture["shape"])
    low, high = picture["range"]
    return np.where(levels == _BLANK, np.nan, low + levels * ((high - low) / (_BLANK - 1)))
