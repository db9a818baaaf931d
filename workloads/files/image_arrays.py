"""Many images in one NumPy file, perhaps with their labels."""

import math
import re

import numpy as np

from workloads.base import Conflict, Host, shape_text
from workloads.files.arrays import ArrayFile
from workloads.files.image_sets import ImageSet, Label, matching_label

_IMAGE_KEYS = ("images", "x", "x_train", "data", "image", "imgs", "train_images", "images_train", "train_x")
_LABEL_KEYS = ("labels", "target", "y", "y_train")
# An array with such a name holds labels only if it has a class for each image.
_LIKELY_LABEL_KEY = re.compile(
    r"(train(ing)?[_ -]?)?(labels?|lbls?|targets?|class(es)?|categor(y|ies)|digits?|ys?)([_ -]?(ids?|train(ing)?))?"
)
_CLASS_NAME_KEYS = ("target_names", "class_names", "label_names", "classes")
_CHANNELS = (1, 3)
_LEAST_PICTURE_SIDE = 16  # a smaller array whose last axis has 4 values is a stack of images rather than RGBA
_CLEARLY = 2  # the factor by which one roughness must exceed another to count as evidence
_MOST_COMPARED = 256  # entries along each axis, when the roughness is taken


def _numbers(file: ArrayFile, key: str) -> Host:
    return file.get(key, ["any"] * max(len(file.shape_of(key)), 1))


def _image_key(file: ArrayFile) -> str:
    keys = [key for key in file.arrays if key not in _LABEL_KEYS]
    if len(keys) == 1:
        return keys[0]
    for key in _IMAGE_KEYS:
        if key in file:
            return key
    keys = [key for key in keys if not _LIKELY_LABEL_KEY.fullmatch(key) and key not in _CLASS_NAME_KEYS]
    if len(keys) != 1:
        raise file.fault(f"it needs an array 'images', but holds {', '.join(file.arrays)}. Rename one")
    return keys[0]


def _roughness(array: Host, axis: int, step: int = 1) -> float:
    """The mean difference of values that lie `step` apart along an axis. Neighbouring pixels differ least."""
    part = array[(slice(_MOST_COMPARED + step),) * array.ndim]
    part = np.moveaxis(part, axis, 0).astype(np.float32)
    return float(np.mean(np.abs(part[step:] - part[:-step]))) if len(part) > step else 0.0


def _from_rows(file: ArrayFile, rows: Host, asked: tuple[int, ...] | None, notes: list[str]) -> Host:
    count, pixels = rows.shape
    if asked and math.prod(asked) == pixels:
        return rows.reshape(count, *asked)
    side = math.isqrt(pixels)
    # In a flattened image, values that lie `side` apart are neighbours. In one picture, they are far apart.
    is_one_picture = _roughness(rows, 1, side) > _CLEARLY * max(_roughness(rows, 0), _roughness(rows, 1))
    if side**2 != pixels or count == pixels or is_one_picture:
        raise file.fault(
            f"its array of shape {rows.shape} could be one picture, or {count} images of {pixels} pixels. "
            "Save many images as (count, height, width), or give each row's shape as workload.image_shape"
        )
    notes.append(f"Read the {count:,} rows of {file.name} as images of {side}x{side}.")
    return rows.reshape(count, 1, side, side)


def _first_axis_is_in_doubt(stack: Host) -> bool:
    """Whether `(count, height, width)` could as well be `(height, width, colours)` or `(height, width, count)`."""
    first, second, last = stack.shape
    if first == second != last:
        return True
    could_be_colours = last in _CHANNELS or (last == 4 and min(first, second) >= _LEAST_PICTURE_SIDE)
    could_be_count = last > 2 * max(first, second) and max(first, second) <= 3 * min(first, second)
    if second == last or not (could_be_colours or could_be_count):
        return False
    return _roughness(stack, 0) <= _CLEARLY * max(_roughness(stack, 1), _roughness(stack, 2))


def _from_stack(file: ArrayFile, stack: Host, asked: tuple[int, ...] | None, notes: list[str]) -> Host:
    count, height, width = stack.shape
    if asked == (1, height, width):
        return stack[:, None]
    if _first_axis_is_in_doubt(stack):
        if asked == (1, count, height) and width > 4:
            notes.append(f"Took the last axis of {file.name} to count its {width:,} images, as image_shape implies.")
            return np.moveaxis(stack, -1, 0)[:, None]
        raise file.fault(
            f"its array of shape {stack.shape} looks as if its last axis counts the images, or the colours of one. "
            f"Save it as (count, height, width), or confirm with workload.image_shape={shape_text((height, width))}"
        )
    if height != width:
        notes.append(f"Read {file.name} as {count:,} images of {height}x{width}.")
    return stack[:, None]


def _with_channels(file: ArrayFile, array: Host, asked: tuple[int, ...] | None, notes: list[str]) -> Host:
    """The array as `(count, channels, height, width)`. A layout that can be read in two ways needs `image_shape`."""
    if array.ndim == 2:
        return _from_rows(file, array, asked, notes)
    if array.ndim == 3:
        return _from_stack(file, array, asked, notes)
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


def _holds_classes(file: ArrayFile, key: str, count: int) -> bool:
    """Whether an array sorts `count` images into several classes, by text or by whole numbers."""
    shape = file.shape_of(key)
    if len(shape) not in (1, 2) or count not in (shape[0], math.prod(shape)):
        return False
    array = file.arrays[key]
    is_whole = array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.array_equal(array, np.round(array)))
    return (is_whole or array.dtype.kind in "SU") and len(np.unique(array)) > 1


def _label_key(file: ArrayFile, image_key: str, count: int, wanted: int | str) -> str | None:
    for key in _LABEL_KEYS:
        if key in file:
            return key
    candidates = [key for key in file.arrays if key != image_key and _holds_classes(file, key, count)]
    likely = [key for key in candidates if _LIKELY_LABEL_KEY.fullmatch(key)]
    if len(likely) == 1:
        return likely[0]
    if likely or (candidates and wanted):
        named = " or ".join(f"'{key}'" for key in likely or candidates)
        raise file.fault(f"its labels could be {named}. Rename them to 'labels', or set workload.digit=null")
    return None


def _as_text(values: Host) -> list[str]:
    if values.dtype.kind == "S":
        return [value.decode(errors="replace") for value in values.tolist()]
    if values.dtype.kind == "U":
        return values.tolist()
    return [f"{value:.17g}" for value in values.tolist()]


def _class_names(file: ArrayFile, classes: Host) -> list[str] | None:
    """The names that the file lists for its numbered classes, as scikit-learn's `target_names` does."""
    if classes.dtype.kind not in "iuf" or classes.min() < 0 or not np.array_equal(classes, np.round(classes)):
        return None
    for key in _CLASS_NAME_KEYS:
        if key in file and file.arrays[key].dtype.kind in "SU" and file.arrays[key].size > classes.max():
            return _as_text(file.get_as_stored(key).ravel()[classes.astype(int)])
    return None


def _has_label(file: ArrayFile, key: str, count: int, wanted: int | str) -> Host:
    """For each image, whether it has the wanted label."""
    labels = file.get_as_stored(key) if file.arrays[key].dtype.kind in "SU" else _numbers(file, key)
    if labels.size != count:
        raise file.fault(
            f"'{key}' has shape {labels.shape}, but must hold a number for each of {count} images, or a name. "
            "Convert one-hot labels with argmax"
        )
    classes = np.unique(labels)
    names = _as_text(classes)
    if isinstance(wanted, str) and wanted not in names:
        names = _class_names(file, classes) or names
    return labels.ravel() == classes[names.index(matching_label(file.name, names, wanted))]


def read_image_arrays(name: str, wanted: Label, asked: tuple[int, ...] | None) -> ImageSet:
    """The images with the wanted label, or all if the file has no labels. `asked` is the user's `image_shape`."""
    file = ArrayFile(name)
    notes: list[str] = []
    image_key = _image_key(file)
    every = _with_channels(file, _numbers(file, image_key), asked, notes)
    images = every
    if wanted is not None:
        label_key = _label_key(file, image_key, len(every), wanted)
        if label_key is not None:
            images = every[_has_label(file, label_key, len(every), wanted)]
        elif isinstance(wanted, str):
            raise Conflict(f"{name} has no 'labels', so none is digit={wanted}. Set workload.digit=null for all images")
        elif wanted:
            notes.append(f"digit={wanted} had no effect: {name} has no 'labels'.")
    return ImageSet(
        images,
        darkest=float(every.min()),
        brightest=float(every.max()),
        is_chosen_by_label=images is not every,
        notes=notes + file.notes_on_unused(),
        reading_bytes=file.nbytes,
    )
