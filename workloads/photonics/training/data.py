"""The real images: scikit-learn's digits or the user's own, from 0 to 1, and split for training and scoring."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.files.image_arrays import read_image_arrays
from workloads.files.image_sets import ImageSet, Label
from workloads.files.picture_folders import read_picture_folder
from workloads.files.pictures import resized_plane

DIGIT_SHAPE = (1, 8, 8)
DIGIT_COUNT = 183  # the commonest digit has that many images
MOST_SCORED = 500  # the scores take every pair, so their cost grows with the square of this
_FEWEST = 4  # the energy distance needs two images on either side of the split


class RealImages(NamedTuple):
    """Arrays `(count, channels, height, width)` of values from 0 to 1."""

    training: Host
    held_out: Host  # a quarter, which training never sees
    scored: Host  # both kinds, for the SSIM


def _resized(images: Host, shape: tuple[int, ...]) -> Host:
    planes = images.reshape(-1, *images.shape[2:])
    resized = [resized_plane(plane, *shape[1:]) for plane in planes]
    return np.reshape(resized, (-1, *shape))


def split(images: Host, shape: tuple[int, ...]) -> RealImages:
    """The split is the same for every seed, so that replicates are scored alike."""
    if images.shape[1:] != shape:
        images = _resized(images, shape)
    shuffled = images[np.random.default_rng(0).permutation(len(images))]
    held = min(max(len(images) // 4, 2), MOST_SCORED)
    return RealImages(shuffled[held:], shuffled[:held], shuffled[:MOST_SCORED])


def digits(digit: Label) -> Host:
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


def _black_and_white(name: str, found: ImageSet, notes: list[str]) -> tuple[float, float]:
    """The generator's brightest pixel is always 1, so the file's is taken as white, whatever its units."""
    if found.darkest == found.brightest:
        raise ValueError(
            f"{name}: every pixel is {found.darkest:g}, so there is nothing to learn. Check how it was saved"
        )
    if found.darkest >= 0 and 0.5 < found.brightest <= 1:
        return 0, 1
    black = min(found.darkest, 0)
    notes.append(f"Took {black:g} as black and {found.brightest:g} as white in {name}.")
    return black, found.brightest


def read_images(name: str, digit: Label, asked: tuple[int, ...] | None) -> ImageFile:
    """Read a NumPy file or a folder of pictures. `asked` is the `image_shape` that the user gave, if any."""
    read = read_picture_folder if Path(name).expanduser().is_dir() else read_image_arrays
    found = read(name, digit, asked)
    count = len(found.images)
    if count < _FEWEST:
        counted = "1 image" if count == 1 else f"{count} images"
        which = f" with the label {digit}" if found.is_chosen_by_label else ""
        raise ValueError(
            f"{name}: it has only {counted}{which}. Give at least {_FEWEST}: some are kept from training, to score it"
        )
    notes = list(found.notes)
    black, white = _black_and_white(name, found, notes)
    if count > MOST_SCORED:
        notes.append(f"The scores use a fixed choice of {MOST_SCORED} of the {count:,} images in {name}.")
    return ImageFile(found.images, black, white, notes, found.reading_bytes)
