"""Scans in the CXI format: HDF5 with fixed names, in SI units. Its specification is at https://github.com/cxidb/CXI."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backends.machine import memory_limit
from workloads.base import Host, shape_text
from workloads.files import hdf5
from workloads.files.arrays import existing_file
from workloads.files.hdf5 import Unreadable
from workloads.files.quantities import ENERGIES, LENGTHS, PLANCK_TIMES_LIGHT, factor_of, wavelength_of

if TYPE_CHECKING:
    import h5py

MAX_FRAMES = 10**6
MAX_BYTES = 2**40  # of patterns; below this, the runner's memory guard decides on the machine that runs the case
HAS_SIGNAL = 0x1000  # the one bit of a mask that does not make a pixel bad
_MOST_SMALL = 2**26  # values in an array that counts as part of the header
_SHRINKS_AT_MOST = 1000  # by compression; a file that stores less of its patterns only declares them

_DETECTOR, _SOURCE = "/entry_1/instrument_1/detector_1", "/entry_1/instrument_1/source_1"
_PLACES = {
    "data": ("/entry_1/data_1/data", f"{_DETECTOR}/data"),
    "translation": (
        "/entry_1/data_1/translation",
        "/entry_1/sample_1/geometry_1/translation",
        f"{_DETECTOR}/translation",
    ),
    "wavelength": (f"{_SOURCE}/wavelength", "/entry_1/sample_1/beam_1/incident_wavelength"),
    "energy": (
        f"{_SOURCE}/energy",
        "/entry_1/sample_1/beam_1/incident_energy",
        "/entry_1/instrument_1/monochromator_1/energy",
    ),
    "probe": (f"{_SOURCE}/probe", f"{_SOURCE}/illumination", f"{_DETECTOR}/probe", "/entry_1/data_1/probe"),
}


class Detector(NamedTuple):
    """What it recorded, in the file's own types."""

    patterns: Host  # (frames, h, w)
    mask: Host | None = None  # True where a pixel is bad: (h, w), or (frames, h, w)
    dark: Host | None = None  # (h, w)
    gain: float = 1.0  # counts for one photon


class _Entry:
    """The first entry of an open file, by the last parts of its datasets' names."""

    def __init__(self, file: "h5py.File") -> None:
        self.file = file
        self.used: set[h5py.Dataset] = set()

    def dataset(self, key: str) -> "h5py.Dataset | None":
        import h5py

        for path in _PLACES.get(key, (f"{_DETECTOR}/{key}",)):
            if isinstance(found := hdf5.find(self.file, path), h5py.Dataset) and found.shape is not None:
                if found.dtype.kind not in ("biufc" if key == "probe" else "biuf"):
                    raise Unreadable(f"{path} must hold real numbers, not {found.dtype}")
                self.used.add(found)
                return found
        return None

    def values(self, key: str) -> Host | None:
        """A small array, in SI units if it names others."""
        if (dataset := self.dataset(key)) is None:
            return None
        if not 0 < dataset.size <= _MOST_SMALL:
            raise Unreadable(f"{dataset.name} declares the shape {dataset.shape}, which is empty or too large")
        hdf5.require_stored(dataset)
        values = np.asarray(dataset[()], np.result_type(dataset.dtype, float))
        if not np.isfinite(values).all():
            where = tuple(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist())
            raise Unreadable(f"{dataset.name} holds NaN or infinity, first at {where}. Replace those values")
        if key in ("probe", "counts_per_joule") or not (unit := hdf5.text_attribute(dataset, "units")):
            return values
        known = ENERGIES if key == "energy" else LENGTHS
        if (factor := factor_of(unit, known)) is None:
            raise Unreadable(f"{dataset.name} has the units '{unit}'. Those known are {', '.join(known)}")
        return values * factor

    def number(self, key: str) -> float | None:
        """The median, if each frame has its own. Writers leave 0 for what they do not know."""
        values = self.values(key)
        return None if values is None else float(np.median(values)) or None

    def unused(self) -> list[str]:
        """Arrays only: an entry has many words and single numbers that nothing needs."""
        import h5py

        names: list[str] = []

        def visit(name: str, node: object) -> None:
            if isinstance(node, h5py.Dataset) and (node.size or 0) > 9 and node not in self.used:
                names.append(f"/{name}")

        self.file.visititems(visit)
        return names


def _lacks(what: str, *keys: str) -> Unreadable:
    places = " or ".join(_PLACES.get(key, (f"{_DETECTOR}/{key}",))[0] for key in keys)
    return Unreadable(f"its geometry lacks {what}. Store {places}, in SI units")


def _patterns(entry: _Entry) -> "h5py.Dataset":
    if (data := entry.dataset("data")) is None:
        held = ", ".join(list(entry.file)[:8]) or "nothing"
        raise Unreadable(
            f"it is an HDF5 file, but has no patterns at {_PLACES['data'][0]}, as CXI does; it holds {held}. "
            "Load its arrays with h5py, and write them to an .npz file with numpy.savez"
        )
    if "module_identifier" in hdf5.text_attribute(data, "axes"):
        raise Unreadable(f"{data.name} keeps the detector's modules apart. Assemble them into whole frames")
    if data.ndim < 3 or not data.size or min(data.shape[-2:]) < 2:
        raise Unreadable(f"{data.name} has shape {data.shape}, but must have shape (frames, height, width)")
    size, frames = math.prod(data.shape) * data.dtype.itemsize, math.prod(data.shape[:-2])
    hollow = not data.is_virtual and size > _SHRINKS_AT_MOST * data.id.get_storage_size()
    if size > MAX_BYTES or frames > MAX_FRAMES or (hollow and size > memory_limit()):
        raise Unreadable(
            f"{data.name} declares {frames:,} frames of {shape_text(data.shape[-2:])}, or {size / 2**30:,.1f} GiB, "
            "which is more than fits in memory. Crop or bin the frames, or keep fewer"
        )
    hdf5.require_stored(data)
    return data


def _distance(entry: _Entry) -> float:
    distance, corner = entry.number("distance"), entry.values("corner_position")
    if distance is None and corner is not None and corner.size % 3 == 0:
        distance = float(np.median(corner.reshape(-1, 3)[:, 2]))
    if not distance:
        raise _lacks("the detector's distance", "distance", "corner_position")
    return abs(distance)


def _basis(entry: _Entry) -> Host:
    """`(2, 3)`: the step to the next row, and that to the next column. Some writers store its transpose."""
    basis, sizes = entry.values("basis_vectors"), [entry.number(f"{axis}_pixel_size") for axis in "yx"]
    if basis is None:
        basis = np.array([[0.0, -1, 0], [-1, 0, 0]])
    elif basis.shape[-2:] not in ((2, 3), (3, 2)):
        raise Unreadable(f"{_DETECTOR}/basis_vectors has shape {basis.shape}, but must have shape (2, 3)")
    basis = basis.reshape(-1, *basis.shape[-2:])[0]
    basis = basis if len(basis) == 2 else basis.T
    if np.linalg.matrix_rank(basis[:, :2]) < 2:
        raise Unreadable(f"{_DETECTOR}/basis_vectors do not span a plane across the beam: {basis.tolist()}")
    if not np.allclose(np.linalg.norm(basis, axis=1), 1, atol=0.01):
        return basis
    if None in sizes:  # the vectors give only the directions
        raise _lacks("the detector's pixel size", "xy"[sizes[0] is None] + "_pixel_size", "basis_vectors")
    along_y = np.abs(basis[:, 1]) >= np.abs(basis[:, 0])
    return basis * np.where(along_y, *np.abs(np.array(sizes, float)))[:, None]


def _translation(entry: _Entry, frames: int) -> Host:
    """`(frames, 3)`. Some writers store its transpose, or leave out `z`."""
    if (given := entry.values("translation")) is None:
        raise _lacks("the scan's positions", "translation")
    for values in (given, np.moveaxis(np.atleast_1d(given), 0, -1)):
        if values.ndim > 1 and values.shape[-1] in (2, 3) and values.size == frames * values.shape[-1]:
            return np.pad(values.reshape(frames, -1), ((0, 0), (0, 3 - values.shape[-1])))
    raise Unreadable(f"its translation has shape {given.shape}, but its {frames} frames need shape ({frames}, 3)")


class CxiFile:
    """Making one reads only the header: the shapes, the geometry, the positions and any probe.

    Attributes:
        arrays: Those, under the names that they would have in an `.npz` file. `scan` is the probe's place on the
            sample in metres, down the detector's columns and along its rows: the negative of the sample's
            translation, projected on the basis vectors.
        notes: What was assumed or left unused.
    """

    def __init__(self, name: str) -> None:
        self._path = existing_file(name)
        self.notes: list[str] = []
        with hdf5.opened(self._path) as file:
            entry = _Entry(file)
            data = _patterns(entry)
            self.shape: tuple[int, ...] = (math.prod(data.shape[:-2]), *data.shape[-2:])
            self.nbytes: int = data.size * data.dtype.itemsize
            self.arrays = self._read_header(entry)
            for key in ("mask", "data_dark"):
                self._check_planes(entry.dataset(key), any_count=key == "data_dark")
            self._gain = self._read_gain(entry, name)
            if unused := entry.unused():
                more = f" and {len(unused) - 8} more" if len(unused) > 8 else ""
                self.notes.append(f"Did not use {', '.join(unused[:8])}{more} in {name}.")

    def _read_header(self, entry: _Entry) -> dict[str, Host]:
        basis = _basis(entry)
        pixel = np.linalg.norm(basis, axis=1)
        arrays = {
            "wavelength": np.array(self._read_wavelength(entry)),
            "distance": np.array(_distance(entry)),
            "detector_pixel_size": pixel,
            "scan": -_translation(entry, self.shape[0]) @ (basis / pixel[:, None]).T,
        }
        probe = entry.values("probe")
        return arrays if probe is None else arrays | {"probe": probe}

    def _read_wavelength(self, entry: _Entry) -> float:
        wavelength, energy = entry.number("wavelength"), entry.number("energy")
        if wavelength is None and energy is None:
            raise _lacks("the wavelength or the energy", "wavelength", "energy")
        if wavelength is None:
            try:
                return wavelength_of(energy or 0, self.notes)
            except ValueError as error:
                raise Unreadable(str(error)) from None
        for_it = PLANCK_TIMES_LIGHT / wavelength
        if energy and not any(math.isclose(energy * unit, for_it, rel_tol=0.01) for unit in ENERGIES.values()):
            self.notes.append(f"Used the wavelength of {wavelength:.4g} m, though the energy of {energy:.4g} differs.")
        return wavelength

    def _read_gain(self, entry: _Entry, name: str) -> float:
        if (per_joule := entry.number("counts_per_joule")) is None:
            return 1.0
        gain = abs(per_joule) * PLANCK_TIMES_LIGHT / float(self.arrays["wavelength"])
        if not 1e-3 < gain < 1e6:
            self.notes.append(f"Did not use counts_per_joule in {name}, which makes a photon {gain:.3g} counts.")
            return 1.0
        self.notes.append(f"Took {gain:.3g} counts as one photon, by counts_per_joule in {name}.")
        return gain

    def _check_planes(self, dataset: "h5py.Dataset | None", any_count: bool) -> None:
        if dataset is None:
            return
        planes = math.prod(dataset.shape[:-2])
        if dataset.shape[-2:] != self.shape[1:] or not (planes in (1, self.shape[0]) or (any_count and planes)):
            raise Unreadable(f"{dataset.name} has shape {dataset.shape}, but the frames have shape {self.shape[1:]}")
        hdf5.require_stored(dataset)
        self.nbytes += dataset.size * dataset.dtype.itemsize

    def read_detector(self) -> Detector:
        """All of the patterns. Several dark frames are averaged."""
        with hdf5.opened(self._path) as file:
            entry, planes = _Entry(file), (-1, *self.shape[1:])
            patterns = _patterns(entry)[()].reshape(planes)
            mask, dark = entry.dataset("mask"), entry.dataset("data_dark")
            if mask is not None:
                bits = mask[()].reshape(planes)
                mask = (bits != 0) & (bits != np.int64(HAS_SIGNAL))
            if dark is not None:
                dark = dark[()].reshape(planes).mean(axis=0, dtype=float)
        return Detector(patterns, mask if mask is None or len(mask) > 1 else mask[0], dark, self._gain)
