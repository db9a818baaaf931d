"""From a scan's positions as they were saved to pixels of the object: pixel size, units and orientation."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from workloads.base import Conflict, Host
from workloads.files.quantities import LENGTH_NAMES, LENGTHS, wavelength_of
from workloads.imaging.measurements import MAX_SIDE, ImagingFile
from workloads.imaging.refining import NearField
from workloads.imaging.refining.previews import rotated

ScanUnit: TypeAlias = Literal["auto", "pixel", "m", "mm", "um", "nm"]
ScanOrientation: TypeAlias = Literal[
    "as_given",
    "flip_rows",
    "flip_columns",
    "flip_both",
    "swap",
    "swap_flip_rows",
    "swap_flip_columns",
    "swap_flip_both",
]
Pixel: TypeAlias = tuple[float, float]  # its height and width, in metres

LEAST_SPAN = 1 / 16  # of a frame; a scan that covers less stays on one spot
USUAL_STEP = 1 / 8  # of a frame, between neighbouring positions
CLEARLY_ODDER = 1.5  # a unit is ruled out if its `_oddness` is so many times that of the likeliest one
_UNIT_NAMES = {"pixel": "pixels", **LENGTH_NAMES}
_GEOMETRY = "'wavelength' (or 'energy'), 'distance' and 'detector_pixel_size'"
_MOST_METRES = {"wavelength": 1e-2, "distance": 50.0, "pixel_size": 1e-2}  # a larger number is in other units
# A position (row, column) is multiplied by these from the right: the axes are swapped first, and then flipped.
ORIENTATIONS = {
    "as_given": np.array([[1, 0], [0, 1]]),
    "flip_rows": np.array([[-1, 0], [0, 1]]),
    "flip_columns": np.array([[1, 0], [0, -1]]),
    "flip_both": np.array([[-1, 0], [0, -1]]),
    "swap": np.array([[0, 1], [1, 0]]),
    "swap_flip_rows": np.array([[0, 1], [-1, 0]]),
    "swap_flip_columns": np.array([[0, -1], [1, 0]]),
    "swap_flip_both": np.array([[0, -1], [-1, 0]]),
}


def _metres(file: ImagingFile, key: str) -> Pixel:
    """A pixel's height and width. A single length is given twice."""
    is_pair = "pixel" in key and math.prod(file.shape_of(key)) == 2
    values = np.resize(file.get(key, (2,) if is_pair else ()), 2).astype(float)
    most = next(most for name, most in _MOST_METRES.items() if key.endswith(name))
    if not 0 < values.min() <= values.max() <= most:
        raise file.fault(f"its {key.replace('_', ' ')} of {values[0]:g} cannot be in metres. Store it in SI units")
    return float(values[0]), float(values[1])


def _wavelength(file: ImagingFile) -> float:
    if "wavelength" in file:
        return _metres(file, "wavelength")[0]
    energy = float(file.get("energy", ()))
    try:
        return wavelength_of(energy, file.notes)
    except ValueError as error:
        raise file.fault(str(error)) from None


def _size_text(pixel: Pixel) -> str:
    unit = "nm" if max(pixel) < LENGTHS["um"] else "um"
    return " by ".join(dict.fromkeys(f"{side / LENGTHS[unit]:.4g} {unit.replace('u', 'µ')}" for side in pixel))


def read_optics(
    file: ImagingFile, frame: tuple[int, ...], near: bool, focus_distance: float | None
) -> tuple[Pixel | None, NearField | None]:
    """The object's pixel, if the file tells it: `λ z / (N · pixel)` in the far field, and `pixel / M` in the near."""
    pixel_key = "detector_pixel_size" if "detector_pixel_size" in file else "pixel_size"
    has_geometry = ("wavelength" in file or "energy" in file) and "distance" in file and pixel_key in file
    if not has_geometry:
        if near:
            raise Conflict(f"propagation=near needs the geometry: store {_GEOMETRY} in {file.name}, in SI units")
        stated_pixel = _metres(file, "object_pixel_size") if "object_pixel_size" in file else None
        return stated_pixel, None
    wavelength = _wavelength(file)
    distance = _metres(file, "distance")[0]
    pixel = _metres(file, pixel_key)
    if near:
        near_field = NearField.of_detector(wavelength, distance, pixel, focus_distance)
        file.notes.append(f"In the near field, the object's pixel is {_size_text(near_field.pixel)}.")
        return near_field.pixel, near_field
    pixel = wavelength * distance / (frame[0] * pixel[0]), wavelength * distance / (frame[1] * pixel[1])
    file.notes.append(
        f"Took the patterns in {file.name} as far-field ones, so the object's pixel is {_size_text(pixel)}. For the "
        "near field, set workload.propagation=near, and with a cone beam workload.focus_distance."
    )
    return pixel, None


def _usual_step(positions: Host, frame: tuple[int, ...]) -> float:
    """The median distance to the nearest other position, in frames along the axis on which it is greater."""
    distinct = np.unique(positions, axis=0) / frame
    sample = distinct[:: max(len(distinct) // 64, 1)]
    return float(np.median([np.partition(np.abs(distinct - point).max(axis=1), 1)[1] for point in sample]))


def implausibility(positions: Host, frame: tuple[int, ...]) -> str | None:
    """Why these cannot be a scan's positions in pixels, if they cannot."""
    span = np.ptp(positions, axis=0)
    if len(positions) > 1 and (span < np.maximum(LEAST_SPAN * np.array(frame), 1)).all():
        return f"they span only {span.max():.2g} pixels, so all patches fall on the same place"
    step = _usual_step(positions, frame) if len(positions) > 3 else 0
    if step >= 1:
        return f"neighbours lie {step:.3g} frames apart, so the patches do not overlap"
    return None


class PlacedScan(NamedTuple):
    positions: Host  # (views, 2): the top-left corner of each patch, in pixels
    shape: tuple[int, ...]  # of the object
    unit: str  # in which the file's positions were taken to be


@dataclass
class Placement:
    """Where a file's patches lie in the object. `stated` is the unit that its format prescribes."""

    file: ImagingFile
    frame: tuple[int, ...]
    pixel: Pixel | None
    stated: str
    near: bool

    def _in_pixels(self, given: Host, unit: str) -> Host:
        if unit == "pixel":
            return given
        if self.pixel is None:
            raise Conflict(f"scan_unit={unit} needs the geometry: store {_GEOMETRY} in {self.file.name}, in SI units")
        return given * LENGTHS[unit] / self.pixel

    def _refusal(self, given: Host) -> ValueError:
        reason = implausibility(self._in_pixels(given, self.stated), self.frame)
        if self.pixel is None:
            cure = (
                "Their units may be metres, micrometres or nanometres: divide them by the object's pixel, or store "
                f"{_GEOMETRY}, in SI units, to have them converted"
            )
        else:
            optics = "workload.focus_distance" if self.near else "workload.propagation"
            cure = f"No other units fit the object's pixel of {_size_text(self.pixel)}: check the geometry and {optics}"
        return self.file.fault(
            f"if its positions are in {_UNIT_NAMES[self.stated]}, {reason}. {cure}. "
            f"workload.scan_unit={self.stated} takes them as they are"
        )

    def _oddness(self, given: Host, unit: str) -> float:
        """The factor by which the scan's step would differ from the usual one."""
        ratio = _usual_step(self._in_pixels(given, unit), self.frame) / USUAL_STEP
        return max(ratio, 1 / ratio)

    def _find_unit(self, given: Host) -> str:
        """The unit in which the patches overlap without coinciding. A pixel may be so near a unit that both fit."""
        units = dict.fromkeys([self.stated, *(LENGTH_NAMES if self.pixel else ())])
        fitting = [unit for unit in units if not implausibility(self._in_pixels(given, unit), self.frame)]
        if not fitting:
            raise self._refusal(given)
        if fitting[0] == "pixel" and fitting[1:] and (given % 1).any() and len(given) > 1:
            fitting.sort(key=lambda unit: self._oddness(given, unit))
            if self._oddness(given, fitting[1]) < CLEARLY_ODDER * self._oddness(given, fitting[0]):
                raise self.file.fault(
                    f"the units of its positions could be {' or '.join(_UNIT_NAMES[unit] for unit in fitting[:2])}. "
                    f"Set workload.scan_unit to {' or '.join(fitting[:2])}"
                )
        unit, *others = fitting
        if unit != self.stated or (others and unit == "pixel"):
            why = f"{_UNIT_NAMES[others[0]]} are less likely" if others else "in no other units do the patches overlap"
            self.file.notes.append(
                f"Took the positions in {self.file.name} as {_UNIT_NAMES[unit]}: {why}. "
                "workload.scan_unit overrides that."
            )
        return unit

    def _unit_of(self, given: Host, oriented: Host, known_shape: tuple[int, ...] | None) -> str:
        """Whole numbers that fit the file's own object are pixels."""
        if known_shape and (given % 1 == 0).all() and np.ptp(given, axis=0).max() < max(known_shape):
            return "pixel"
        return self._find_unit(oriented)

    def _known_shape(self) -> tuple[int, ...] | None:
        """The object's shape, if the file has a `truth` or a `start`."""
        for key in ("truth", "start"):
            if key in self.file:
                return self.file.get(key, ("rows", "columns"), complex_ok=True).shape
        return None

    def place(self, views: int, unit: str, orientation: str, degrees: float) -> PlacedScan:
        """The object has the shape of `truth` or `start`, and else that of the box around the patches."""
        file = self.file
        key = "scan" if "scan" in file and "positions" not in file else "positions"
        given = file.get(key, (views, 2)).astype(float)
        known_shape = self._known_shape()
        oriented = given @ ORIENTATIONS[orientation]
        if unit == "auto":
            unit = self._unit_of(given, oriented, known_shape)
        exact = rotated(self._in_pixels(oriented, unit), degrees, self.pixel or (1.0, 1.0))
        if key == "scan" or unit != "pixel":
            exact = exact - exact.min(axis=0)
        elif orientation != "as_given" or degrees:  # the box around them keeps its first corner
            first_corner = given.min(axis=0) @ np.abs(ORIENTATIONS[orientation])
            exact = exact - exact.min(axis=0) + (np.maximum(first_corner, 0) if degrees else first_corner)
        corners = np.rint(exact)
        ends = corners + self.frame
        shape = known_shape or tuple(int(side) for side in np.clip(ends.max(axis=0), self.frame, MAX_SIDE))
        outside = np.flatnonzero(((corners < 0) | (ends > shape)).any(axis=1))
        if outside.size:
            raise file.fault(
                f"scan {outside[0]} at {tuple(given[outside[0]].tolist())} puts the probe outside the object of "
                f"shape {shape}. '{key}' gives the top-left row and column of each patch, in {_UNIT_NAMES[unit]}"
            )
        return PlacedScan(exact, shape, unit)
