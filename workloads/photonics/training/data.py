"""The real images: scikit-learn's digits or the user's file, from 0 to 1, and split for training and scoring."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workloads.base import Conflict, Host, shape_text
from workloads.files.arrays import ArrayFile

DIGIT_SHAPE, DIGIT_COUNT = (1, 8, 8), 183  # the commonest digit has that many images
MOST_SCORED = 500  # the scores take every pair, so their cost grows with the square of this
_FEWEST = 4  # the energy distance needs two images on either side of the split
_IMAGE_NAMES, _LABEL_NAMES = ("images", "x", "x_train", "data"), ("labels", "target", "y", "y_train")
_CHANNELS = (1, 3)


class RealImages(NamedTuple):
    """Arrays `(count, channels, height, width)` of values from 0 to 1."""

    training: Host
    held_out: Host  # a quarter, which training never sees
    scored: Host  # both kinds, for the SSIM


def _resized(images: Host, shape: tuple[int, ...]) -> Host:
    from PIL import Image

    planes = (Image.fromarray(plane) for plane in images.reshape(-1, *images.shape[2:]))
    resized = [np.asarray(plane.resize((shape[2], shape[1]), Image.Resampling.BILINEAR)) for plane in planes]
    return np.reshape(resized, (-1, *shape))


def split(images: Host, shape: tuple[int, ...]) -> RealImages:
    """The split is the same for every seed, so that replicates are scored alike."""
    if images.shape[1:] != shape:
        images = _resized(images, shape)
    shuffled = images[np.random.default_rng(0).permutation(len(images))]
    held = min(max(len(images) // 4, 2), MOST_SCORED)
    return RealImages(shuffled[held:], shuffled[:held], shuffled[:MOST_SCORED])


def digits(digit: int) -> Host:
    """From the Optdigits set of E. Alpaydin and C. Kaynak, whose pixels count from 0 to 16."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    return (pixels[labels == digit] / 16).astype(np.float32).reshape(-1, *DIGIT_SHAPE)


@dataclass
class ImageFile:
    """The user's images, as they are stored, with what was assumed about them."""

    stored: Host  # (count, channels, height, width)
    black: float
    white: float
    notes: list[str]
    file_bytes: int

    def images(self) -> Host:
        return (np.subtract(self.stored, self.black, dtype=float) / (self.white - self.black)).astype(np.float32)


def _stored_array(file: ArrayFile, key: str) -> Host:
    return file.get(key, ["any"] * max(file.arrays[key].ndim, 1))


def _image_key(file: ArrayFile) -> str:
    others = [key for key in file.arrays if key not in _LABEL_NAMES]
    key = others[0] if len(others) == 1 else next((key for key in _IMAGE_NAMES if key in file), None)
    if key is None:
        raise file.fault(f"it needs an array 'images', but holds {', '.join(file.arrays)}. Rename one")
    return key


def _from_rows(file: ArrayFile, rows: Host, asked: tuple[int, ...] | None) -> Host:
    count, pixels = rows.shape
    side = math.isqrt(pixels)
    if asked and math.prod(asked) == pixels:
        return rows.reshape(count, *asked)
    if side**2 != pixels or count == pixels:
        raise file.fault(
            f"its array of shape {rows.shape} could be one picture, or {count} images of {pixels} pixels. "
            "Save many images as (count, height, width), or give each row's shape as workload.image_shape"
        )
    return rows.reshape(count, 1, side, side)


def _with_channels(file: ArrayFile, array: Host, asked: tuple[int, ...] | None) -> Host:
    """As `(count, channels, height, width)`. A layout that can be read in two ways needs `image_shape`."""
    if array.ndim == 2:
        return _from_rows(file, array, asked)
    if array.ndim == 3:
        if array.shape[0] == array.shape[1] != array.shape[2] and asked != (1, *array.shape[1:]):
            raise file.fault(
                f"its array of shape {array.shape} looks as if its last axis counts the images, or the colours of one. "
                f"Save it as (count, height, width), or confirm with workload.image_shape={shape_text(array.shape[1:])}"
            )
        return array[:, None]
    if array.ndim == 4:
        readings = [way for way in (array, np.moveaxis(array, -1, 1)) if way.shape[1] in _CHANNELS]
        if len(readings) == 1:
            return readings[0]
        if array.shape[1:] == asked:
            return array
    raise file.fault(
        f"its array has shape {array.shape}, but must have shape (count, height, width), "
        "perhaps with 1 or 3 channels before the height or after the width"
    )


def _chosen(file: ArrayFile, images: Host, digit: int, notes: list[str]) -> Host:
    """The images with this label, or all if there are no labels."""
    key = next((key for key in _LABEL_NAMES if key in file), None)
    if key is None:
        notes += [f"digit={digit} had no effect: {file.name} has no 'labels'."] if digit else []
        return images
    labels = _stored_array(file, key)
    if labels.size != len(images):
        raise file.fault(f"'{key}' has shape {labels.shape}, but must hold a number for each of {len(images)} images")
    if digit not in labels:
        present = ", ".join(f"{label:g}" for label in np.unique(labels)[:10])
        raise Conflict(f"{file.name} has no image with the label digit={digit}. Its labels start with {present}")
    return images[labels.ravel() == digit]


def _black_and_white(file: ArrayFile, images: Host, notes: list[str]) -> tuple[float, float]:
    """The generator's brightest pixel is always 1, so the file's is taken as white, whatever its units."""
    darkest, brightest = float(images.min()), float(images.max())
    if darkest == brightest:
        raise file.fault(f"every pixel is {darkest:g}, so there is nothing to learn. Check how it was saved")
    if darkest >= 0 and 0.5 < brightest <= 1:
        return 0, 1
    notes.append(f"Took {min(darkest, 0):g} as black and {brightest:g} as white in {file.name}.")
    return min(darkest, 0), brightest


def read_images(name: str, digit: int, asked: tuple[int, ...] | None) -> ImageFile:
    """`asked` is the `image_shape` that the user gave, if any."""
    file, notes = ArrayFile(name), list[str]()
    every = _with_channels(file, _stored_array(file, _image_key(file)), asked)
    images = _chosen(file, every, digit, notes)
    if len(images) < _FEWEST:
        which = "" if images is every else f" with the label {digit}"
        raise file.fault(
            f"it has only {len(images)} image{'s' * (len(images) > 1)}{which}. "
            f"Give at least {_FEWEST}: some are kept from training, to score it"
        )
    black, white = _black_and_white(file, every, notes)
    if len(images) > MOST_SCORED:
        notes.append(f"The scores use a fixed choice of {MOST_SCORED} of the {len(images):,} images in {name}.")
    return ImageFile(images, black, white, notes + file.notes_on_unused(), file.nbytes)
