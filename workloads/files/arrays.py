"""NumPy files: `.npz` and `.npy`, plain or compressed with bzip2, gzip or xz."""

import bz2
import gzip
import io
import lzma
import math
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from workloads.base import Host

MAX_UNPACKED_BYTES = 4 * 2**30
BARE = ""  # the name of the one array in a .npy file
TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ALWAYS_READ_BYTES = 2**24
_USUAL_COMPRESSION = 100  # an array that is larger than its file by more than this factor is read only when needed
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


class FileTooLarge(ValueError):
    """A file that unpacks to more than the limit."""


TooLarge = FileTooLarge  # the name that released programs use


def existing_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise ValueError(f"{name} {problem}. Give the path of a file, absolute or from {Path.cwd()}")
    return path


def check_unpacked_size(path: Path, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_UNPACKED_BYTES
    if size > limit:
        raise FileTooLarge(f"{path} unpacks to more than the limit of {limit / 2**30:g} GiB. Crop or bin the data")


def is_numpy_file(name: str) -> bool:
    with existing_file(name).open("rb") as file:
        return file.read(8).startswith((_NPY_MAGIC, b"PK", *_PACKERS))


def largest_part(array: Host) -> float:
    """The largest magnitude of any real or imaginary part, or NaN, found without a temporary array."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    ends = [float(end) for part in parts for end in (part.min(initial=0), part.max(initial=0))]
    return float(np.max(np.abs(ends)))


def _foreign_format(path: Path, start: bytes) -> ValueError:
    for magics, (name, loader) in _FOREIGN.items():
        if start.startswith(magics):
            return ValueError(
                f"{path} is {name}. {_FORMATS_READ}: load its arrays with {loader}, and write them with numpy.savez"
            )
    what = "is not a NumPy file" if start else "is empty"
    return ValueError(f"{path} {what}. {_FORMATS_READ}: write its arrays with numpy.savez")


class _Header(NamedTuple):
    """What a file declares of an array. It is read before anything is allocated."""

    shape: tuple[int, ...]
    nbytes: int


def _read_header(path: Path, key: str, stream: IO[bytes]) -> _Header:
    try:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    except ValueError as error:
        raise zipfile.BadZipFile from error
    if dtype.hasobject:
        raise ValueError(
            f"{path}: {key or 'the array'} holds pickled Python objects, which are never loaded. "
            "Save it as a plain numeric array"
        )
    return _Header(shape, math.prod(shape) * dtype.itemsize)


def _unpack(path: Path, source: IO[bytes], target: IO[bytes]) -> None:
    while chunk := source.read(2**22):
        if target.tell() == 0 and _NPY_MAGIC in chunk[:512]:
            header = io.BytesIO(chunk[chunk.index(_NPY_MAGIC) :])
            check_unpacked_size(path, _read_header(path, "its first array", header).nbytes)
        target.write(chunk)
        check_unpacked_size(path, target.tell())
    target.seek(0)


def _streams(path: Path, file: IO[bytes]) -> dict[str, IO[bytes]]:
    start = file.read(16)
    file.seek(0)
    streams: dict[str, IO[bytes]] = {}
    if start.startswith(_NPY_MAGIC):
        streams = {BARE: file}
    elif start.startswith(b"PK"):
        archive = zipfile.ZipFile(file)
        streams = {name[:-4]: archive.open(name) for name in archive.namelist() if name.endswith(".npy")}
    if not streams:
        raise _foreign_format(path, start)
    return streams


@contextmanager
def _opened(path: Path) -> Iterator[dict[str, IO[bytes]]]:
    """A stream for each array of a file, which is unpacked first if it is compressed as a whole."""
    try:
        with path.open("rb") as file:
            start = file.read(8)
            file.seek(0)
            opener = next((opener for magic, opener in _PACKERS.items() if start.startswith(magic)), None)
            if opener is None:
                yield _streams(path, file)
            else:
                with opener(file) as source, tempfile.TemporaryFile() as unpacked:
                    _unpack(path, source, unpacked)
                    yield _streams(path, unpacked)
    except PermissionError:
        raise ValueError(f"{path} may not be read. Check its permissions") from None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError):
        raise ValueError(f"{path} is cut short or damaged. Copy it again, or write it with numpy.savez") from None


def _read_array(stream: IO[bytes]) -> Host:
    stream.seek(0)
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        raise zipfile.BadZipFile from error
    array.flags.writeable = False
    return array


@dataclass
class _Member:
    """One array of a file. One that is far larger than the file is read only when it is needed."""

    path: Path
    key: str  # as the file spells it
    header: _Header
    array: Host | None

    def read(self) -> Host:
        if self.array is None:
            with _opened(self.path) as streams:
                self.array = _read_array(streams[self.key])
        return self.array


@lru_cache(maxsize=1)
def _load(path: Path, file_size: int, *version: int) -> list[_Member]:
    """`version` is whatever changes when the file does, so that the cache is not used then."""
    most_at_once = max(_ALWAYS_READ_BYTES, _USUAL_COMPRESSION * file_size)
    with _opened(path) as streams:
        headers = {key: _read_header(path, key, stream) for key, stream in streams.items()}
        check_unpacked_size(path, sum(header.nbytes for header in headers.values()))
        return [
            _Member(path, key, header, _read_array(streams[key]) if header.nbytes <= most_at_once else None)
            for key, header in headers.items()
        ]


def _plain_key(key: str) -> str:
    return key.strip().lower()


class _Arrays(Mapping[str, Host]):
    """The arrays of a file, by lower-case name."""

    def __init__(self, members: list[_Member]) -> None:
        self.members = {_plain_key(member.key): member for member in members}

    def __getitem__(self, key: str) -> Host:
        return self.members[key].read()

    def __contains__(self, key: object) -> bool:
        return key in self.members

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)


class ArrayFile:
    """The arrays of one file, by lower-case name. `arrays` may give them, if another reader has read the file."""

    def __init__(self, name: str, arrays: dict[str, Host] | None = None) -> None:
        path = existing_file(name)
        status = path.stat()
        self.name = name
        if arrays:
            self._members = [_Member(path, key, _Header(a.shape, a.nbytes), a) for key, a in arrays.items()]
        else:
            self._members = _load(path, status.st_size, status.st_ino, status.st_mtime_ns)
        self.arrays = _Arrays(self._members)
        self._used: set[str] = set()

    @property
    def nbytes(self) -> int:
        """The size of the arrays that have been read."""
        return sum(member.header.nbytes for member in self._members if member.array is not None)

    def __contains__(self, key: str) -> bool:
        return key in self.arrays

    def shape_of(self, key: str) -> tuple[int, ...]:
        """An array's declared shape, for which it need not be read."""
        return self.arrays.members[key].header.shape

    def fault(self, text: str) -> ValueError:
        return ValueError(f"{self.name}: {text}")

    def notes_on_unused(self) -> list[str]:
        """A note that names the arrays that `get` was never asked for, if there are any."""
        unused = ", ".join(f"'{member.key}'" for member in self._members if _plain_key(member.key) not in self._used)
        return [f"Did not use {unused} in {self.name}."] if unused else []

    def _claim(self, key: str, wanted: str) -> None:
        """Check that exactly one array has this name, and count it as used."""
        spellings = [f"'{member.key}'" for member in self._members if _plain_key(member.key) == key]
        if not spellings:
            held = ", ".join(name or "one unnamed array" for name in self.arrays)
            raise self.fault(f"it needs an array '{key}' of shape {wanted}, but holds {held}")
        if len(spellings) > 1:
            raise self.fault(f"{' and '.join(spellings)} both stand for '{key}', as case is ignored. Keep one")
        self._used.add(key)

    def get(self, key: str, shape: Sequence[int | str], complex_ok: bool = False, finite: bool = True) -> Host:
        """An array of this shape, where a word stands for any length.

        Leading axes of length 1 are dropped or added as needed.
        """
        wanted = f"({', '.join(map(str, shape))})"
        self._claim(key, wanted)
        label = f"'{key}'" if key != BARE else "its array"
        sides = self.shape_of(key)
        while len(sides) > len(shape) and sides[0] == 1:
            sides = sides[1:]
        sides = (1,) * (len(shape) - len(sides)) + sides
        pairs = zip(shape, sides, strict=False)
        if len(sides) != len(shape) or any(isinstance(want, int) and want != have for want, have in pairs):
            raise self.fault(f"{label} has shape {self.shape_of(key)}, but must have shape {wanted}")
        array = self.arrays[key].reshape(sides)
        if array.dtype.kind not in ("biufc" if complex_ok else "biuf"):
            kind = "numbers" if complex_ok else "real numbers"
            raise self.fault(f"{label} must hold {kind}, not {array.dtype}")
        if 0 in array.shape[: max(array.ndim - 1, 1)]:  # only rows may be empty, as with no latent values
            raise self.fault(f"{label} is empty; it must have shape {wanted}")
        if finite:
            self.require_finite(label, array)
        return array

    def get_as_stored(self, key: str) -> Host:
        """An array of any shape and type, text included."""
        self._claim(key, "(any)")
        return self.arrays[key]

    def require_finite(self, label: str, array: Host) -> None:
        if not math.isfinite(largest_part(array)) and not np.isfinite(array).all():
            where = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
            raise self.fault(f"{label} holds NaN or infinity, first at {where}. Replace those values")
