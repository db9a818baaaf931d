"""NumPy files: `.npz` and `.npy`, plain or compressed with bzip2, gzip or xz."""

import bz2
import gzip
import io
import lzma
import math
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from workloads.base import Host

MAX_UNPACKED_BYTES = 4 * 2**30
BARE = ""  # the name of the one array in a .npy file
TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NPY_MAGIC = b"\x93NUMPY"
_PACKERS: dict[bytes, Callable[..., Any]] = {b"BZh": bz2.open, b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_FORMATS_READ = (
    "Only NumPy's .npz and .npy files are read, plain or compressed with bzip2, gzip or xz, and for ptychography "
    "plain CXI files"
)
# The first bytes of other formats in which arrays are kept, with their names and a call that loads them.
_FOREIGN = {
    (b"\x89HDF",): ("an HDF5 file", "h5py.File"),
    (b"MATLAB 7.3",): ("a MATLAB 7.3 file", "h5py.File"),
    (b"MATLAB",): ("a MATLAB file", "scipy.io.loadmat"),
    (b"SIMPLE  =",): ("a FITS file", "astropy.io.fits.getdata"),
    (b"CDF\x01", b"CDF\x02"): ("a NetCDF file", "scipy.io.netcdf_file"),
    TIFF_MAGICS: ("a TIFF file", "tifffile.imread"),
}


class TooLarge(ValueError):
    """A file that unpacks to more than the limit."""


def existing_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise ValueError(f"{name} {problem}. Give the path of a file, absolute or from {Path.cwd()}")
    return path


def check_unpacked_size(path: Path, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_UNPACKED_BYTES
    if size > limit:
        raise TooLarge(f"{path} unpacks to more than the limit of {limit / 2**30:g} GiB. Crop or bin the data")


def is_numpy_file(name: str) -> bool:
    with existing_file(name).open("rb") as file:
        return file.read(8).startswith((_NPY_MAGIC, b"PK", *_PACKERS))


def largest_part(array: Host) -> float:
    """The largest magnitude of any real or imaginary part, or NaN, found without a temporary array."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    return float(np.max([abs(float(end)) for part in parts for end in (part.min(initial=0), part.max(initial=0))]))


def _foreign_format(path: Path, start: bytes) -> ValueError:
    for magics, (name, loader) in _FOREIGN.items():
        if start.startswith(magics):
            return ValueError(
                f"{path} is {name}. {_FORMATS_READ}: load its arrays with {loader}, and write them with numpy.savez"
            )
    what = "is not a NumPy file" if start else "is empty"
    return ValueError(f"{path} {what}. {_FORMATS_READ}: write its arrays with numpy.savez")


def _declared_size(path: Path, key: str, stream: IO[bytes]) -> int:
    """The bytes that an array's header announces, read before anything is allocated."""
    try:
        first = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    except ValueError as error:
        raise zipfile.BadZipFile from error
    if dtype.hasobject:
        raise ValueError(
            f"{path}: {key or 'the array'} holds pickled Python objects, which are never loaded. "
            "Save it as a plain numeric array"
        )
    return math.prod(shape) * dtype.itemsize


def _unpack(path: Path, source: IO[bytes], target: IO[bytes]) -> None:
    while chunk := source.read(2**22):
        if target.tell() == 0 and _NPY_MAGIC in chunk[:512]:
            header = io.BytesIO(chunk[chunk.index(_NPY_MAGIC) :])
            check_unpacked_size(path, _declared_size(path, "its first array", header))
        target.write(chunk)
        check_unpacked_size(path, target.tell())
    target.seek(0)


def _read(path: Path, file: IO[bytes]) -> dict[str, Host]:
    start = file.read(16)
    file.seek(0)
    members: dict[str, IO[bytes]] = {}
    if start.startswith(_NPY_MAGIC):
        members = {BARE: file}
    elif start.startswith(b"PK"):
        archive = zipfile.ZipFile(file)
        members = {name[:-4]: archive.open(name) for name in archive.namelist() if name.endswith(".npy")}
    if not members:
        raise _foreign_format(path, start)
    check_unpacked_size(path, sum(_declared_size(path, key, stream) for key, stream in members.items()))
    arrays = {}
    for key, stream in members.items():
        stream.seek(0)
        try:
            array = arrays[key] = np.lib.format.read_array(stream, allow_pickle=False)
        except ValueError as error:
            raise zipfile.BadZipFile from error
        array.flags.writeable = False
    return arrays


@lru_cache(maxsize=1)
def _load(path: Path, *version: int) -> dict[str, Host]:
    """`version` is whatever changes when the file does, so that the cache is not used then."""
    try:
        with path.open("rb") as file:
            start = file.read(8)
            file.seek(0)
            for magic, opener in _PACKERS.items():
                if start.startswith(magic):
                    with opener(file) as source, tempfile.TemporaryFile() as unpacked:
                        _unpack(path, source, unpacked)
                        return _read(path, unpacked)
            return _read(path, file)
    except PermissionError:
        raise ValueError(f"{path} may not be read. Check its permissions") from None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError):
        raise ValueError(f"{path} is cut short or damaged. Copy it again, or write it with numpy.savez") from None


class ArrayFile:
    """The arrays of one file, by lower-case name."""

    def __init__(self, name: str, arrays: dict[str, Host] | None = None) -> None:
        path = existing_file(name)
        status = path.stat()
        self.name = name
        self._stored = arrays or _load(path, status.st_ino, status.st_mtime_ns, status.st_size)
        self.arrays = {key.strip().lower(): array for key, array in self._stored.items()}
        self._used: set[str] = set()

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._stored.values())

    def __contains__(self, key: str) -> bool:
        return key in self.arrays

    def fault(self, text: str) -> ValueError:
        return ValueError(f"{self.name}: {text}")

    def notes_on_unused(self) -> list[str]:
        """A note that names the arrays that `get` was never asked for, if there are any."""
        unused = ", ".join(f"'{key}'" for key in self._stored if key.strip().lower() not in self._used)
        return [f"Did not use {unused} in {self.name}."] if unused else []

    def _only_array(self, key: str, wanted: str) -> Host:
        spellings = [f"'{name}'" for name in self._stored if name.strip().lower() == key]
        if not spellings:
            held = ", ".join(name or "one unnamed array" for name in self.arrays)
            raise self.fault(f"it needs an array '{key}' of shape {wanted}, but holds {held}")
        if len(spellings) > 1:
            raise self.fault(f"{' and '.join(spellings)} both stand for '{key}', as case is ignored. Keep one")
        self._used.add(key)
        return self.arrays[key]

    def get(self, key: str, shape: Sequence[int | str], complex_ok: bool = False, finite: bool = True) -> Host:
        """An array of this shape, where a word stands for any length.

        Leading axes of length 1 are dropped or added as needed.
        """
        wanted = f"({', '.join(map(str, shape))})"
        array = stored = self._only_array(key, wanted)
        label = f"'{key}'" if key != BARE else "its array"
        if array.dtype.kind not in ("biufc" if complex_ok else "biuf"):
            raise self.fault(f"{label} must hold {'' if complex_ok else 'real '}numbers, not {array.dtype}")
        while array.ndim > len(shape) and len(array) == 1:
            array = array[0]
        array = np.reshape(array, (1,) * (len(shape) - array.ndim) + array.shape)
        sides = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(isinstance(want, int) and want != have for want, have in sides):
            raise self.fault(f"{label} has shape {stored.shape}, but must have shape {wanted}")
        if 0 in array.shape[: max(array.ndim - 1, 1)]:  # only rows may be empty, as with no latent values
            raise self.fault(f"{label} is empty; it must have shape {wanted}")
        if finite:
            self.require_finite(label, array)
        return array

    def get_as_stored(self, key: str) -> Host:
        """An array of any shape and type, text included."""
        return self._only_array(key, "(any)")

    def require_finite(self, label: str, array: Host) -> None:
        if not math.isfinite(largest_part(array)) and not np.isfinite(array).all():
            where = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
            raise self.fault(f"{label} holds NaN or infinity, first at {where}. Replace those values")
