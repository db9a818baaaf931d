"""A folder of pictures as a data set. The name of a subfolder is the label of all the pictures below it."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workloads.base import Conflict, Host, shape_text, some_of
from workloads.files.arrays import MAX_UNPACKED_BYTES, FileTooLarge
from workloads.files.image_sets import ImageSet, Label, matching_label
from workloads.files.pictures import LUMA, ColourPicture, resized_plane

_SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm"}
# What file managers and archivers leave in a folder, and what a study leaves in the working directory.
_LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "multirun", "mlartifacts", "mlruns"}
_MOST_NOTES = 3  # on single pictures


class FolderListing(NamedTuple):
    """Paths from the folder, in the order of their names, where 2 comes before 10."""

    pictures: list[Path]
    other_files: list[Path]


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if part.isdecimal() else part for part in parts], path.name


def _files_below(folder: Path, parents: tuple[Path, ...] = ()) -> list[Path]:
    """Links are followed, unless they lead back to one of the `parents`."""
    real = folder.resolve()
    if real in parents:
        return []
    files = []
    for path in sorted(folder.iterdir(), key=_natural_order):
        if not path.name.startswith(".") and path.name not in _LITTER:
            files += _files_below(path, (*parents, real)) if path.is_dir() else [path]
    return files


def list_folder(folder: Path) -> FolderListing:
    """All files below a folder, apart from hidden ones."""
    try:
        files = [path.relative_to(folder) for path in _files_below(folder)]
    except PermissionError as error:
        raise ValueError(f"{error.filename} may not be read. Check its permissions") from None
    return FolderListing(
        pictures=[path for path in files if path.suffix.lower() in _SUFFIXES],
        other_files=[path for path in files if path.suffix.lower() not in _SUFFIXES],
    )


def _with_label(name: str, pictures: list[Path], wanted: int | str, notes: list[str]) -> list[Path]:
    loose = [path for path in pictures if len(path.parts) == 1]
    labelled = [path for path in pictures if len(path.parts) > 1]
    if not labelled:
        if wanted != 0:  # 0 is the default, so the user may not have asked for any label
            raise Conflict(
                f"{name} has no subfolders with pictures, so none has the label digit={wanted}. "
                "Set workload.digit=null for all images"
            )
        return pictures
    deeper = [path for path in labelled if len(path.parts) > 2 and path.parts[1] == str(wanted)]
    advice = f"For the pictures a level below, set workload.input={Path(name, deeper[0].parts[0])}" if deeper else ""
    labels = list(dict.fromkeys(path.parts[0] for path in labelled))
    label = matching_label(name, labels, wanted, advice)
    if loose:
        notes.append(f"Did not use {some_of(map(str, loose))} in {name}, which no subfolder gives a label.")
    return [path for path in labelled if path.parts[0] == label]


def _depth_factor(picture: ColourPicture, first: ColourPicture, names: str) -> float:
    """What brings a picture to the units of the first, as from 16 bits to 8."""
    if picture.white is None and first.white is None:
        return 1
    if picture.white is None or first.white is None:
        raise ValueError(f"{names} have no common white, as only one holds unsigned whole numbers. Save them alike")
    return first.white / picture.white


def _require_room(path: Path, count: int, shape: tuple[int, ...]) -> None:
    if 4 * count * math.prod(shape) > MAX_UNPACKED_BYTES:
        raise FileTooLarge(
            f"{count:,} pictures of {shape_text(shape)}, such as {path}, take over {MAX_UNPACKED_BYTES / 2**30:g} GiB. "
            "Set a smaller workload.image_shape, or keep fewer"
        )


def _fitted(planes: Host, asked: tuple[int, ...]) -> Host:
    """The planes at the asked size, and grey if one channel is asked for."""
    if asked[0] == 1 and len(planes) == 3:
        planes = np.tensordot(LUMA, planes, axes=1)[None]
    if planes.shape[1:] != asked[1:]:
        planes = np.stack([resized_plane(plane, *asked[1:]) for plane in planes])
    return planes


def _notes_on_fitting(shapes: list[tuple[int, ...]], asked: tuple[int, ...]) -> list[str]:
    notes = []
    other_sizes = dict.fromkeys(shape_text(shape[1:]) for shape in shapes if shape[1:] != asked[1:])
    if other_sizes:
        notes.append(f"Resized the pictures of {some_of(other_sizes)} to {shape_text(asked[1:])}.")
    if asked[0] == 1 and any(shape[0] == 3 for shape in shapes):
        notes.append(f"Made the pictures grey. To keep their colours, set image_shape=3x{shape_text(asked[1:])}.")
    return notes


@lru_cache(maxsize=1)
def _read_pictures(paths: tuple[Path, ...], asked: tuple[int, ...] | None, _versions: object) -> ImageSet:
    """Each picture is resized as soon as it is read. `_versions` changes when a file does, and so voids the cache."""
    first = ColourPicture(str(paths[0]))
    images: list[Host] = []
    shapes: list[tuple[int, ...]] = []
    notes: list[str] = []
    darkest = math.inf
    brightest = -math.inf
    for path in paths:
        picture = ColourPicture(str(path)) if images else first
        planes = picture.planes * np.float32(_depth_factor(picture, first, f"{paths[0]} and {path}"))
        if asked is None and planes.shape[1:] != first.planes.shape[1:]:
            raise ValueError(
                f"{paths[0]} is {shape_text(first.planes.shape[1:])}, but {path} is {shape_text(planes.shape[1:])}. "
                "Give the size to which all are resized, such as workload.image_shape=16x16"
            )
        _require_room(path, len(paths), asked or planes.shape)
        darkest = min(darkest, float(planes.min()))
        brightest = max(brightest, float(planes.max()))
        images.append(_fitted(planes, asked) if asked else planes)
        shapes.append(planes.shape)
        notes += picture.notes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"Parts of more pictures were left out in the same ways: {len(notes):,} times in all."]
    if asked:
        notes += _notes_on_fitting(shapes, asked)
    shape = asked if asked and asked[0] == 3 else max(image.shape for image in images)
    stack = np.stack([np.broadcast_to(image, shape) for image in images])  # grey among colour gets three channels
    stack.flags.writeable = False
    decoding_bytes = 64 * max(math.prod(shape[1:]) for shape in shapes)  # a few copies of the largest, as floats
    return ImageSet(stack, darkest, brightest, False, notes, 2 * stack.nbytes + decoding_bytes)


def _version(path: Path) -> tuple[int, ...]:
    if not path.is_file():
        raise ValueError(f"{path} is a broken link, or no ordinary file. Mend it or remove it")
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_picture_folder(name: str, wanted: Label, asked: tuple[int, ...] | None) -> ImageSet:
    """The pictures with the wanted label, or all if there are no subfolders. `asked` is the user's `image_shape`."""
    folder = Path(name).expanduser()
    listing = list_folder(folder)
    others = some_of(map(str, listing.other_files))
    if not listing.pictures:
        raise ValueError(
            f"{name} holds no pictures{', only ' + others if others else ''}. "
            "Give a folder of PNG, JPEG or TIFF files, or an .npy or .npz file"
        )
    notes = [f"Did not use {others} in {name}: only pictures are read."] if others else []
    chosen = listing.pictures if wanted is None else _with_label(name, listing.pictures, wanted, notes)
    paths = tuple(folder / path for path in chosen)
    found = _read_pictures(paths, asked, tuple(map(_version, paths)))
    return found._replace(is_chosen_by_label=chosen is not listing.pictures, notes=notes + found.notes)
