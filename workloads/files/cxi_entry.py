"""The first entry of a CXI file: where its fields lie, and reading the small ones in SI units."""

import math
import re
from typing import TYPE_CHECKING

import numpy as np

from workloads.base import Host, some_of
from workloads.files import hdf5
from workloads.files.hdf5 import Unreadable
from workloads.files.quantities import ENERGIES, LENGTHS, factor_of

if TYPE_CHECKING:
    import h5py

ENTRY = "/entry_1"
_MAIN_DATA = f"{ENTRY}/data_1"
_SAMPLE = f"{ENTRY}/sample_1"
_FIRST_DETECTOR = f"{ENTRY}/instrument_1/detector_1"
_MOST_VALUES = 2**23  # in a field of the geometry
_MOST_PROBE_VALUES = 2**26
_MOST_UNNAMED = 9  # values in a dataset that is left unused without a note
_UNITLESS = ("probe", "counts_per_joule", "orientation", "pulse_energy", "attenuator_transmission")


def _numbered_groups(file: "h5py.File", parent: str, kind: str) -> list[str]:
    """The paths of the groups such as `detector_1` and `detector_2` in `parent`, by their numbers."""
    import h5py

    group = hdf5.find(file, parent)
    names = [name for name in group if re.fullmatch(rf"{kind}_\d+", name)] if isinstance(group, h5py.Group) else []
    return [f"{parent.rstrip('/')}/{name}" for name in sorted(names, key=lambda name: (len(name), name))]


def _dataset_if_readable(file: "h5py.File", path: str) -> "h5py.Dataset | None":
    import h5py

    try:
        found = hdf5.find(file, path)
    except ValueError:  # a broken link to something that may not be needed
        return None
    return found if isinstance(found, h5py.Dataset) else None


def _recording_detectors(file: "h5py.File", detectors: list[str]) -> list[str]:
    """Those of several detectors that may have recorded the main data."""
    main = _dataset_if_readable(file, f"{_MAIN_DATA}/data")
    frames = {detector: _dataset_if_readable(file, f"{detector}/data") for detector in detectors}
    if main is None:
        return [detector for detector, data in frames.items() if data is not None][:1]
    linked = [detector for detector, data in frames.items() if data is not None and data == main]
    alike = [detector for detector, data in frames.items() if data is not None and data.shape == main.shape]
    without_data = [detector for detector, data in frames.items() if data is None]

    def has_geometry(detector: str) -> bool:
        fields = (_dataset_if_readable(file, f"{detector}/{key}") for key in ("distance", "corner_position"))
        return any(field is not None for field in fields)

    for candidates in (linked or alike, without_data):
        placed = list(filter(has_geometry, candidates))
        if placed:
            return placed
    return linked or alike or detectors


class CxiEntry:
    """The fields of an open file, by the last parts of their paths.

    Attributes:
        detector: The path of the detector that recorded the patterns.
        notes: What was assumed or left unused.
        warnings: What may make the result wrong.
    """

    def __init__(self, file: "h5py.File") -> None:
        self.file = file
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._used: set[h5py.Dataset] = set()
        self.detector = self._find_detector()
        instrument = self.detector.rpartition("/")[0]
        source = f"{instrument}/source_1"
        if hdf5.find(file, source) is None:
            source = f"{ENTRY}/instrument_1/source_1"
        self._places = {
            "data": (f"{_MAIN_DATA}/data", f"{self.detector}/data"),
            "translation": (
                f"{_MAIN_DATA}/translation",
                f"{_SAMPLE}/geometry_1/translation",
                f"{self.detector}/translation",
            ),
            "orientation": (f"{_MAIN_DATA}/orientation", f"{_SAMPLE}/geometry_1/orientation"),
            "wavelength": (f"{source}/wavelength", f"{_SAMPLE}/beam_1/incident_wavelength"),
            "energy": (f"{source}/energy", f"{_SAMPLE}/beam_1/incident_energy", f"{instrument}/monochromator_1/energy"),
            "probe": (f"{source}/probe", f"{source}/illumination", f"{self.detector}/probe", f"{_MAIN_DATA}/probe"),
            "pulse_energy": (f"{source}/pulse_energy",),
            "attenuator_transmission": (f"{instrument}/attenuator_1/attenuator_transmission",),
        }
        self._note_further_groups(instrument)

    def _find_detector(self) -> str:
        instruments = _numbered_groups(self.file, ENTRY, "instrument")
        detectors = [path for parent in instruments for path in _numbered_groups(self.file, parent, "detector")]
        if len(detectors) < 2:
            return detectors[0] if detectors else _FIRST_DETECTOR
        chosen, *rivals = _recording_detectors(self.file, detectors) or detectors[:1]
        others = some_of(path for path in detectors if path != chosen)
        self.notes.append(f"Used the geometry of {chosen}, and not that of {others}.")
        if rivals:
            self.warnings.append(
                f"Took {chosen} as the detector that recorded the patterns, but it could be {some_of(rivals)}. "
                f"Make {_MAIN_DATA}/data a link to the right detector's data."
            )
        return chosen

    def _note_further_groups(self, instrument: str) -> None:
        for parent, kind in (("/", "entry"), (ENTRY, "sample"), (instrument, "source")):
            further = [path for path in _numbered_groups(self.file, parent, kind) if not path.endswith("_1")]
            if further:
                self.notes.append(f"Did not use {some_of(further)}: only the first {kind} is read.")

    def places(self, key: str) -> tuple[str, ...]:
        """Where a field may lie. The first place that holds it counts."""
        return self._places.get(key, (f"{self.detector}/{key}",))

    def lacks(self, what: str, *keys: str) -> Unreadable:
        places = " or ".join(self.places(key)[0] for key in keys)
        return Unreadable(f"its geometry lacks {what}. Store {places}, in SI units")

    def _dataset_at(self, path: str, key: str) -> "h5py.Dataset | None":
        import h5py

        found = hdf5.find(self.file, path)
        if not isinstance(found, h5py.Dataset) or found.shape is None:
            return None
        if found.dtype.kind not in ("biufc" if key == "probe" else "biuf"):
            raise Unreadable(f"{path} must hold real numbers, not {found.dtype}")
        return found

    def dataset(self, key: str) -> "h5py.Dataset | None":
        for path in self.places(key):
            found = self._dataset_at(path, key)
            if found is not None:
                self._used.add(found)
                return found
        return None

    def values(self, key: str) -> Host | None:
        """A small array, converted to SI units if it names others."""
        dataset = self.dataset(key)
        return None if dataset is None else _read_small(dataset, key)

    def all_readable(self, key: str) -> dict[str, Host]:
        """A field's values in each of its places, for a cross-check. What cannot be read is passed over."""
        found = {}
        for path in self.places(key):
            try:
                dataset = self._dataset_at(path, key)
                if dataset is not None:
                    found[path] = _read_small(dataset, key)
            except ValueError:
                continue
        return found

    def unused(self) -> list[str]:
        """The arrays that were never asked for. An entry also has many words and single numbers that nothing needs."""
        import h5py

        names: list[str] = []

        def visit(name: str, node: object) -> None:
            if isinstance(node, h5py.Dataset) and node not in self._used:
                is_detectors_geometry = f"/{name}".startswith(f"{self.detector}/geometry_1/")
                if (node.size or 0) > _MOST_UNNAMED or is_detectors_geometry:
                    names.append(f"/{name}")

        self.file.visititems(visit)
        return names


def _read_small(dataset: "h5py.Dataset", key: str) -> Host:
    most = _MOST_PROBE_VALUES if key == "probe" else _MOST_VALUES
    if not 0 < math.prod(dataset.shape) <= most:
        raise Unreadable(f"{dataset.name} declares the shape {dataset.shape}, which is empty or too large")
    hdf5.require_stored(dataset)
    hdf5.require_written(dataset)
    values = np.asarray(dataset[()], np.result_type(dataset.dtype, float))
    if not np.isfinite(values).all():
        where = tuple(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist())
        raise Unreadable(f"{dataset.name} holds NaN or infinity, first at {where}. Replace those values")
    unit = "" if key in _UNITLESS else hdf5.text_attribute(dataset, "units")
    if not unit:
        return values
    known = ENERGIES if key == "energy" else LENGTHS
    factor = factor_of(unit, known)
    if factor is None:
        raise Unreadable(f"{dataset.name} has the units '{unit}'. Those known are {', '.join(known)}")
    return values * factor
