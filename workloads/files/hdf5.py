"""HDF5 files through h5py, with the faults that the library passes over or words obscurely."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workloads.files.arrays import existing_file

if TYPE_CHECKING:
    import h5py

_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAGIC_OFFSETS = (0, 512, 1024, 2048, 4096)  # a user block may come first
_MOST_LINKS = 16  # that HDF5 follows in a row
_SHRINKS_AT_MOST = 1000  # by compression; a file that stores less of a dataset only declares it
_HARMLESS_BYTES = 2**24  # so much may be read, however little of it is stored


class Unreadable(ValueError):
    """A fault of an HDF5 file, in words that follow its name."""


def is_hdf5_file(name: str) -> bool:
    """Whether a file is HDF5. MATLAB's files do not count, though since version 7.3 they are HDF5 inside."""
    try:
        with existing_file(name).open("rb") as file:
            start = file.read(_MAGIC_OFFSETS[-1] + len(_MAGIC))
    except PermissionError:
        raise ValueError(f"{name} may not be read. Check its permissions") from None
    others = (b"MATLAB", b"PK", b"\x93NUMPY")
    return not start.startswith(others) and any(start.startswith(_MAGIC, offset) for offset in _MAGIC_OFFSETS)


def _why_not_opened(error: OSError) -> str:
    if "truncated file" in str(error):
        return "is an HDF5 file that is cut short. Copy it again, or wait until it is fully written"
    if isinstance(error, BlockingIOError) or "already open for write" in str(error):
        return "is an HDF5 file that is still open for writing. Close it in the other program, or read a copy"
    return (
        "starts as an HDF5 file, but is damaged: h5py cannot open it. Copy it again, or write its arrays to an "
        ".npz file with numpy.savez"
    )


@contextmanager
def opened(path: Path) -> Iterator["h5py.File"]:
    import h5py
    import hdf5plugin  # noqa: F401  # registers the detectors' compression filters

    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise ValueError(f"{path} {_why_not_opened(error)}") from None
    try:
        with file:
            yield file
    except Unreadable as error:
        raise ValueError(f"{path}: {error}") from None
    except (OSError, RuntimeError, KeyError) as error:
        raise ValueError(f"{path} is damaged: h5py cannot read it ({error}). Copy it again") from None


def _linked_file(name: str, owner: "h5py.File", variable: str, user: str) -> Path:
    """Where HDF5 finds a file that `owner` names: at an absolute path, under a prefix, beside `owner`, or here."""
    path = Path(name)
    beside = Path(owner.filename).parent
    relative = Path(path.name) if path.is_absolute() else path
    prefixes = [prefix.replace("${ORIGIN}", str(beside)) for prefix in os.getenv(variable, "").split(":") if prefix]
    places = [Path(folder, relative) for folder in (*prefixes, str(beside), ".")]
    if path.is_absolute():
        places.insert(0, path)
    for place in places:
        if place.is_file():
            return place
    raise Unreadable(f"{user} points to the external file {name}, which is missing. Put it at {beside / relative}")


def find(file: "h5py.File", path: str, links: int = 0) -> "h5py.Dataset | h5py.Group | None":
    """What lies at the path, or nothing. A link that leads nowhere is a fault, not an absence."""
    import h5py

    node = file
    for part in filter(None, path.split("/")):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        if links > _MOST_LINKS:
            raise Unreadable(f"the links at {path} run in a circle. Mend them")
        here = f"{node.name.rstrip('/')}/{part}"
        if isinstance(link, h5py.SoftLink):
            target = link.path if link.path.startswith("/") else f"{node.name}/{link.path}"
            if find(node.file, target, links + 1) is None:
                raise Unreadable(f"{here} is a link to {link.path}, which is missing. Mend the link")
        elif isinstance(link, h5py.ExternalLink):
            with opened(_linked_file(link.filename, node.file, "HDF5_EXT_PREFIX", here)) as other:
                if find(other, link.path, links + 1) is None:
                    raise Unreadable(f"it lacks {link.path}, to which {here} of {node.file.filename} is a link")
        node = node[part]
    return node


def _require_filters(dataset: "h5py.Dataset") -> None:
    import h5py

    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise Unreadable(
                f"{dataset.name} is compressed with filter {code} ({name.decode(errors='replace') or 'unnamed'}), "
                "which neither h5py nor hdf5plugin has. Set HDF5_PLUGIN_PATH to the folder of its plug-in"
            )


def _last_index(selection: "h5py.h5s.SpaceID") -> tuple[int, ...]:
    """The last index of a source's mapped part. It is empty if the mapping takes whatever the source holds."""
    import h5py

    if selection.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return ()
    if selection.is_regular_hyperslab() and any(h5py.h5s.UNLIMITED in p for p in selection.get_regular_hyperslab()):
        return ()
    return selection.get_select_bounds()[1]


def _require_sources(dataset: "h5py.Dataset", depth: int) -> None:
    import h5py

    user = f"the virtual dataset {dataset.name}"
    if depth > _MOST_LINKS:
        raise Unreadable(f"{user} is its own source. Write it again")
    for mapped, name, path, selection in dataset.virtual_sources():
        if "%b" in name + path:  # a numbered series, which ends at the first one missing
            continue
        name = dataset.file.filename if name == "." else name.replace("%%", "%")
        with opened(_linked_file(name, dataset.file, "HDF5_VDS_PREFIX", user)) as other:
            source = find(other, path)
            if not isinstance(source, h5py.Dataset):
                raise Unreadable(f"it lacks {path}, which is a source of {user} in {dataset.file.filename}")
            last = _last_index(selection)
            too_few = bool(_last_index(mapped)) and mapped.get_select_npoints() > source.size
            if too_few or any(index >= size for index, size in zip(last, source.shape, strict=False)):
                raise Unreadable(f"{path} is cut short: its shape {source.shape} is less than {user} takes from it")
            require_stored(source, depth + 1)


def _require_raw_files(dataset: "h5py.Dataset") -> None:
    """Unlike other external files, these are sought only under a prefix, or else in the working directory."""
    prefix = os.getenv("HDF5_EXTFILE_PREFIX", "").replace("${ORIGIN}", str(Path(dataset.file.filename).parent))
    left = dataset.size * dataset.dtype.itemsize
    for name, offset, size in dataset.external or ():
        path = Path(prefix, name)
        taken = min(size, left)
        if taken and not (path.is_file() and path.stat().st_size >= offset + taken):
            state = "cut short" if path.is_file() else "missing"
            raise Unreadable(f"{dataset.name} is kept in the external file {path.absolute()}, which is {state}")
        left -= taken


def require_stored(dataset: "h5py.Dataset", depth: int = 0) -> None:
    """Check that a dataset's files and filters are there. HDF5 would give a fill value for missing parts."""
    if dataset.is_virtual:
        _require_sources(dataset, depth)
    else:
        _require_filters(dataset)
        _require_raw_files(dataset)


def is_hollow(dataset: "h5py.Dataset") -> bool:
    """Whether the file stores far too little for the dataset's declared size, or for that of one of its chunks."""
    declared = max(math.prod(dataset.shape), math.prod(dataset.chunks or ())) * dataset.dtype.itemsize
    if dataset.is_virtual:
        return not dataset.virtual_sources()
    return declared > _SHRINKS_AT_MOST * dataset.id.get_storage_size()


def require_written(dataset: "h5py.Dataset") -> None:
    """Refuse a large dataset that is only declared, which would take its whole size in memory when it is read."""
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    if size > _HARMLESS_BYTES and is_hollow(dataset):
        raise Unreadable(
            f"{dataset.name} declares the shape {dataset.shape}, or {size / 2**20:,.0f} MiB, but next to nothing was "
            "written to it. Write it whole, or remove it"
        )


def text_attribute(dataset: "h5py.Dataset", key: str) -> str:
    """Writers store text as `str`, as bytes, or as an array of one of those."""
    parts = np.ravel(dataset.attrs.get(key, "")).tolist()
    return ":".join(part.decode(errors="replace") if isinstance(part, bytes) else str(part) for part in parts).strip()
