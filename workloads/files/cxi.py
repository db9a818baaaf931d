"""Scans in the CXI format: HDF5 with fixed names, in SI units. Its specification is at https://github.com/cxidb/CXI."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backends.machine import memory_limit
from workloads.base import Host, shape_text
from workloads.files import hdf5
from workloads.files.arrays import existing_file
from workloads.files.cxi_entry import CxiEntry
from workloads.files.cxi_geometry import GeometryReader
from workloads.files.hdf5 import Unreadable
from workloads.files.quantities import PLANCK_TIMES_LIGHT

if TYPE_CHECKING:
    import h5py

MAX_FRAMES = 10**6
MAX_BYTES = 2**40  # of patterns; below this, the runner's memory guard decides on the machine that runs the case
MAX_STORED_MODES = 1024  # of a probe
HAS_SIGNAL = 0x1000  # the one bit of a mask that does not make a pixel bad
_NOTABLE_FLICKER = 0.05  # the standard deviation of the light's strength, over its mean
_MOST_LISTED = 8


class Detector(NamedTuple):
    """What a detector recorded, in the file's own types."""

    patterns: Host  # (frames, h, w)
    mask: Host | None = None  # True where a pixel is bad: (h, w), or (frames, h, w)
    dark: Host | None = None  # (h, w)
    gain: float = 1.0  # counts for one photon


def require_probe_shape(name: str, shape: tuple[int, ...], frame: tuple[int, ...]) -> None:
    """Check the shape that a file declares for its probe, before the probe is read."""
    if shape[-2:] != frame:
        raise Unreadable(f"{name} has shape {shape}, but must have shape (modes, {frame[0]}, {frame[1]})")
    modes = math.prod(shape[:-2])
    if modes > MAX_STORED_MODES:
        raise Unreadable(f"{name} declares {modes:,} modes, and at most {MAX_STORED_MODES:,} are read. Keep fewer")


def _axes(data: "h5py.Dataset") -> list[str]:
    return [axis.strip() for axis in hdf5.text_attribute(data, "axes").split(":")]


def _patterns(entry: CxiEntry) -> "h5py.Dataset":
    data = entry.dataset("data")
    if data is None:
        held = ", ".join(list(entry.file)[:_MOST_LISTED]) or "nothing"
        raise Unreadable(
            f"it is an HDF5 file, but has no patterns at {entry.places('data')[0]}, as CXI does; it holds {held}. "
            "Load its arrays with h5py, and write them to an .npz file with numpy.savez"
        )
    axes = _axes(data)
    if "module_identifier" in axes:
        raise Unreadable(
            f"{data.name} keeps the detector's modules apart, by module_identifier. Assemble them into whole frames"
        )
    if {"x", "y"} <= set(axes) and axes[-1] == "translation":
        raise Unreadable(f"{data.name} has the axes {':'.join(axes)}. Store it with the frames first")
    if data.ndim < 3 or not data.size or min(data.shape[-2:]) < 2:
        raise Unreadable(f"{data.name} has shape {data.shape}, but must have shape (frames, height, width)")
    size = math.prod(data.shape) * data.dtype.itemsize
    frames = math.prod(data.shape[:-2])
    if size > MAX_BYTES or frames > MAX_FRAMES or (hdf5.is_hollow(data) and size > memory_limit()):
        raise Unreadable(
            f"{data.name} declares {frames:,} frames of {shape_text(data.shape[-2:])}, or {size / 2**30:,.1f} GiB, "
            "which is more than fits in memory. Crop or bin the frames, or keep fewer"
        )
    hdf5.require_stored(data)
    return data


def _note_flicker(entry: CxiEntry) -> None:
    """The patterns may have been corrected for it already, so it is not applied."""
    for key in ("pulse_energy", "attenuator_transmission"):
        for path, values in entry.all_readable(key).items():
            if values.std() > _NOTABLE_FLICKER * values.mean() > 0:
                entry.notes.append(
                    f"{path} varies by {values.std() / values.mean():.0%}. "
                    "Unless the patterns are corrected for that, add flux to workload.refine."
                )


class CxiFile:
    """Making one reads only the header: the shapes, the geometry, the positions and any probe.

    Attributes:
        arrays: The header, under the names that it would have in an `.npz` file. `scan` is the probe's place on the
            sample in metres, down the detector's columns and along its rows: the negative of the sample's
            translation, projected on the basis vectors.
        depth: How far the sample moves along the light's way during the scan, in the units of `scan`.
        skew: The degrees by which the detector's rows and columns miss a right angle, as the light sees them.
        notes: What was assumed or left unused.
        warnings: What may make the result wrong.
    """

    def __init__(self, name: str) -> None:
        self._path = existing_file(name)
        with hdf5.opened(self._path) as file:
            entry = CxiEntry(file)
            self.notes = entry.notes
            self.warnings = entry.warnings
            data = _patterns(entry)
            self.shape: tuple[int, ...] = (math.prod(data.shape[:-2]), *data.shape[-2:])
            self.nbytes: int = data.size * data.dtype.itemsize
            geometry = GeometryReader(entry, self.shape)
            self.arrays = self._read_geometry(geometry, rows_run_along_x=_axes(data)[-2:] == ["x", "y"])
            self._read_probe(entry)
            self._check_planes(entry.dataset("mask"), any_count=False)
            self._check_planes(entry.dataset("data_dark"), any_count=True)
            self._gain = self._read_gain(geometry, name)
            _note_flicker(entry)
            unused = entry.unused()
        if unused:
            more = f" and {len(unused) - _MOST_LISTED} more" if len(unused) > _MOST_LISTED else ""
            self.notes.append(f"Did not use {', '.join(unused[:_MOST_LISTED])}{more} in {name}.")

    def _read_geometry(self, geometry: GeometryReader, rows_run_along_x: bool) -> dict[str, Host]:
        wavelength = geometry.wavelength()
        detector = geometry.detector(rows_run_along_x)
        translation = geometry.translation()
        geometry.require_one_orientation()
        pixel = np.linalg.norm(detector.basis, axis=1)
        down, across = directions = detector.basis / pixel[:, None]
        self.skew = math.degrees(math.asin(min(abs(float(down @ across)), 1)))
        self.depth = float(np.ptp(translation @ np.cross(down, across)))
        arrays = {
            "wavelength": np.array(wavelength),
            "distance": np.array(detector.distance),
            "detector_pixel_size": pixel,
            "scan": -translation @ directions.T,
        }
        if detector.beam_centre is not None:
            arrays["beam_centre"] = detector.beam_centre
        return arrays

    def _read_probe(self, entry: CxiEntry) -> None:
        dataset = entry.dataset("probe")
        if dataset is not None:
            require_probe_shape(dataset.name, dataset.shape, self.shape[1:])
            self.arrays["probe"] = np.asarray(entry.values("probe"))

    def _read_gain(self, geometry: GeometryReader, name: str) -> float:
        per_joule = geometry.number("counts_per_joule")
        if per_joule is None:
            return 1.0
        gain = abs(per_joule) * PLANCK_TIMES_LIGHT / float(self.arrays["wavelength"])
        if not 1e-3 < gain < 1e6:
            self.notes.append(f"Did not use counts_per_joule in {name}, which makes a photon {gain:.3g} counts.")
            return 1.0
        self.notes.append(f"Took {gain:.3g} counts as one photon, by counts_per_joule in {name}.")
        return gain

    def _check_planes(self, dataset: "h5py.Dataset | None", any_count: bool) -> None:
        """A mask or dark frame has one plane or one for each frame, unless `any_count` allows any number."""
        if dataset is None:
            return
        planes = math.prod(dataset.shape[:-2])
        count_fits = planes > 0 if any_count else planes in (1, self.shape[0])
        if dataset.shape[-2:] != self.shape[1:] or not count_fits:
            raise Unreadable(f"{dataset.name} has shape {dataset.shape}, but the frames have shape {self.shape[1:]}")
        hdf5.require_stored(dataset)
        if planes > self.shape[0]:
            hdf5.require_written(dataset)
        self.nbytes += math.prod(dataset.shape) * dataset.dtype.itemsize

    def read_detector(self) -> Detector:
        """Read all of the patterns. Several dark frames are averaged."""
        planes = (-1, *self.shape[1:])
        with hdf5.opened(self._path) as file:
            entry = CxiEntry(file)
            patterns = _patterns(entry)[()].reshape(planes)
            mask = entry.dataset("mask")
            if mask is not None:
                bits = mask[()].reshape(planes)
                mask = (bits != 0) & (bits != np.int64(HAS_SIGNAL))
                mask = mask if len(mask) > 1 else mask[0]
            dark = entry.dataset("data_dark")
            if dark is not None:
                dark = dark[()].reshape(planes).mean(axis=0, dtype=float)
        return Detector(patterns, mask, dark, self._gain)
