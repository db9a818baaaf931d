"""The geometry that a CXI file states: the light, the detector's place and tilt, and the sample's moves.

CXI's origin is where the beam meets the sample, and `z` runs along the beam. A detector is given by the corner of its
first pixel and by its basis, whose two rows are the step to the next row of pixels and the step to the next column.
"""

import math
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.files.cxi_entry import CxiEntry
from workloads.files.hdf5 import Unreadable
from workloads.files.quantities import ENERGIES, PLANCK_TIMES_LIGHT, wavelength_of

_BEAM = np.array([0.0, 0.0, 1.0])
_USUAL_DIRECTIONS = np.array([[0.0, -1, 0], [-1, 0, 0]])  # of the basis, where the file gives none
_AGREEMENT = 0.01  # the share by which two statements of one quantity may differ
_FEW_FRAMES = 0.05  # the share of the frames whose readings may be glitches
_LEAST_TILT = 0.5  # degrees; less shortens a pixel by under 4e-5
_MOST_DISTORTION = 1.0  # pixels, at the edge of a pattern
_SPLIT_THE_SCAN = "Split the scan into files in which it is constant, or store one value if this is only noise"


class DetectorGeometry(NamedTuple):
    distance: float  # along the light's way to the detector
    basis: Host  # (2, 3), as the light sees it: without the parts along its way
    beam_centre: Host | None  # the row and column at which the direct beam arrives, if that is known


def _degrees_between(normal: Host, way: Host) -> float:
    return math.degrees(math.acos(min(abs(float(normal @ way)), 1)))


class GeometryReader:
    """Reads the geometry of a scan whose patterns have this `shape`: `(frames, height, width)`."""

    def __init__(self, entry: CxiEntry, shape: tuple[int, ...]) -> None:
        self._entry = entry
        self._frames = shape[0]
        self._frame = np.array(shape[1:])
        # A relative change of distance, wavelength or pixel moves a pattern's edge by this share of half the frame.
        self._tolerance = min(_AGREEMENT, 2 * _MOST_DISTORTION / self._frame.max())

    def _require_constant(self, what: str, deviations: Host, tolerance: float, extent: str) -> None:
        """One model serves all frames, so the geometry must not change. A few odd readings may be glitches."""
        odd = np.count_nonzero(deviations > tolerance)
        if odd > _FEW_FRAMES * deviations.size:
            raise Unreadable(f"{what} changes during the scan, {extent}. {_SPLIT_THE_SCAN}")
        if odd:
            self._entry.warnings.append(
                f"{what} differs in {odd} of its {deviations.size} readings, {extent}. Took the median for all frames. "
                "If those readings are true, remove their frames."
            )

    def _constant(self, what: str, values: Host) -> float | None:
        """The median of a quantity's readings. Writers leave 0 for what they do not know."""
        known = values[values != 0]
        median = float(np.median(known)) if known.size else 0.0
        if not median:
            return None
        extent = f"from {known.min():.6g} to {known.max():.6g}"
        self._require_constant(what, np.abs(known / median - 1), self._tolerance, extent)
        return median

    def _path(self, key: str) -> str:
        dataset = self._entry.dataset(key)
        return key if dataset is None else dataset.name

    def number(self, key: str) -> float | None:
        """A field that has one value, or the same for each frame."""
        values = self._entry.values(key)
        return None if values is None else self._constant(self._path(key), values)

    def wavelength(self) -> float:
        wavelength = self.number("wavelength")
        energy = self.number("energy")
        if wavelength is None:
            if energy is None:
                raise self._entry.lacks("the wavelength or the energy", "wavelength", "energy")
            try:
                wavelength = wavelength_of(energy, self._entry.notes)
            except ValueError as error:
                raise Unreadable(str(error)) from None
        agreeing = {
            "wavelength": [wavelength],
            "energy": [PLANCK_TIMES_LIGHT / wavelength / unit for unit in ENERGIES.values()],
        }
        for key, expected in agreeing.items():
            for index, (path, values) in enumerate(self._entry.all_readable(key).items()):
                stated = self._constant(path, values) if index else float(np.median(values))
                if stated and not any(math.isclose(stated, value, rel_tol=_AGREEMENT) for value in expected):
                    self._entry.notes.append(
                        f"Used the wavelength of {wavelength:.4g} m, though the {key} of {stated:.4g} differs ({path})."
                    )
        return wavelength

    def _stated_basis(self) -> Host | None:
        """Some writers store its transpose, or a basis for each frame."""
        stated = self._entry.values("basis_vectors")
        if stated is None:
            return None
        path = self._path("basis_vectors")
        if stated.shape[-2:] not in ((2, 3), (3, 2)):
            raise Unreadable(f"{path} has shape {stated.shape}, but must have shape (2, 3)")
        bases = stated.reshape(-1, *stated.shape[-2:])
        if bases.shape[1] == 3:
            bases = bases.swapaxes(1, 2)
        bases = bases[bases.any(axis=(1, 2))] if bases.any() else bases
        basis = np.median(bases, axis=0)
        changes = np.abs(bases - basis).max(axis=(1, 2)) / (np.abs(basis).max() or 1)
        self._require_constant(path, changes, self._tolerance, f"by up to {changes.max():.1%}")
        if np.linalg.matrix_rank(basis) < 2:
            raise Unreadable(f"{path} do not span a plane: {basis.tolist()}")
        return basis

    def _basis(self, rows_run_along_x: bool) -> Host:
        basis = self._stated_basis()
        height = self.number("y_pixel_size")
        width = self.number("x_pixel_size")
        if basis is None:
            basis = _USUAL_DIRECTIONS[::-1] if rows_run_along_x else _USUAL_DIRECTIONS
        lengths = np.linalg.norm(basis, axis=1)
        if not np.allclose(lengths, 1, atol=0.01):
            if height and width and not np.allclose(sorted(lengths), sorted([height, width]), _AGREEMENT, atol=0):
                self._entry.notes.append(
                    f"Used the pixel of basis_vectors, {lengths[0]:.4g} by {lengths[1]:.4g} m, though "
                    f"y_pixel_size and x_pixel_size are {height:.4g} and {width:.4g} m."
                )
            return basis
        if height is None or width is None:  # the vectors give only the directions
            missing = "y_pixel_size" if height is None else "x_pixel_size"
            raise self._entry.lacks("the detector's pixel size", missing, "basis_vectors")
        along_y = np.abs(basis[:, 1]) >= np.abs(basis[:, 0])
        return basis * np.where(along_y, abs(height), abs(width))[:, None]

    def _corner(self, pixel: float) -> Host | None:
        """Some writers store one for each frame, in either order of the axes."""
        stated = self._entry.values("corner_position")
        if stated is None or not stated.any():
            return None
        path = self._path("corner_position")
        if stated.size % 3:
            self._entry.notes.append(f"Did not use {path}, whose shape {stated.shape} is not that of x, y and z.")
            return None
        is_transposed = stated.ndim == 2 and stated.shape[0] == 3 != stated.shape[1]
        corners = stated.T if is_transposed else stated.reshape(-1, 3)
        corners = corners[corners.any(axis=1)]
        corner = np.median(corners, axis=0)
        moves = np.abs(corners - corner)[:, :2].max(axis=1) / pixel
        self._require_constant(path, moves, 0.5, f"by up to {moves.max():.3g} pixels")
        self._constant(f"The z of {path}", corners[:, 2])
        return corner

    def detector(self, rows_run_along_x: bool) -> DetectorGeometry:
        basis = self._basis(rows_run_along_x)
        corner = self._corner(np.linalg.norm(basis, axis=1).min())
        stated_distance = abs(self.number("distance") or 0)
        normal = np.cross(*basis)
        normal /= np.linalg.norm(normal)
        tilt = _degrees_between(normal, _BEAM)
        closest = 0.0 if corner is None else abs(float(corner @ normal))
        if not (stated_distance or closest):
            raise self._entry.lacks("the detector's distance", "distance", "corner_position")
        beam_centre = None if corner is None else self._beam_centre(corner, basis)

        if tilt < _LEAST_TILT:
            distance = self._chosen_distance(stated_distance, closest, closest)
            if corner is not None and beam_centre is None:
                self._entry.notes.append(
                    "corner_position puts the beam off the detector, as if the frames were cropped. "
                    "Took the patterns as centred."
                )
            return DetectorGeometry(distance, basis, beam_centre)
        if corner is None or not closest:
            self._entry.warnings.append(
                f"basis_vectors turn the detector by {tilt:.3g}° from the beam, and no corner_position says where it "
                "stands. Took it to face the sample, as on an arm. If it is tilted in the beam, store corner_position."
            )
            return DetectorGeometry(stated_distance, basis, None)

        # The light goes along the beam if that meets the detector, and else to the detector's middle.
        middle = corner + self._frame / 2 @ basis
        way = _BEAM if beam_centre is not None else middle / np.linalg.norm(middle)
        distance = self._chosen_distance(stated_distance, closest, closest / abs(float(normal @ way)))
        self._require_little_perspective(basis, way, distance, _degrees_between(normal, way))
        return DetectorGeometry(distance, basis - np.outer(basis @ way, way), beam_centre)

    def _beam_centre(self, corner: Host, basis: Host) -> Host | None:
        """Solves `corner + (row + ½, column + ½) · basis = (0, 0, z)`. None if the beam misses the detector."""
        if np.linalg.matrix_rank(basis[:, :2]) < 2:
            return None
        from_corner = np.linalg.solve(basis[:, :2].T, -corner[:2])
        return from_corner - 0.5 if ((from_corner >= 0) & (from_corner <= self._frame)).all() else None

    def _chosen_distance(self, stated: float, closest: float, along_the_way: float) -> float:
        """`distance` is meant to be the closest one, but writers also give the one along the light's way."""
        if not stated:
            return along_the_way
        if not closest or math.isclose(stated, along_the_way, rel_tol=_AGREEMENT):
            return stated
        if math.isclose(stated, closest, rel_tol=_AGREEMENT):
            return along_the_way
        self._entry.notes.append(
            f"Used the distance of {stated:.4g} m, though corner_position implies {closest:.4g} m."
        )
        return stated

    def _require_little_perspective(self, basis: Host, way: Host, distance: float, tilt: float) -> None:
        """A tilted detector's far edge shrinks by the share of the distance by which it lies further away."""
        half = self._frame / 2
        distortion = half.max() * float(half @ np.abs(basis @ way)) / distance
        if distortion > _MOST_DISTORTION:
            raise Unreadable(
                f"basis_vectors tilt the detector by {tilt:.3g}°, which distorts the patterns by up to "
                f"{distortion:.2g} pixels. Resample them on a detector that faces the sample, or crop them"
            )
        if tilt >= _LEAST_TILT:
            self._entry.notes.append(
                f"basis_vectors tilt the detector by {tilt:.3g}°. Used its pixels as the light sees them."
            )

    def translation(self) -> Host:
        """`(frames, 3)`. Some writers store its transpose, or leave out `z`."""
        given = self._entry.values("translation")
        if given is None:
            raise self._entry.lacks("the scan's positions", "translation")
        frames = self._frames
        for values in (given, np.moveaxis(np.atleast_1d(given), 0, -1)):
            if values.ndim > 1 and values.shape[-1] in (2, 3) and values.size == frames * values.shape[-1]:
                return np.pad(values.reshape(frames, -1), ((0, 0), (0, 3 - values.shape[-1])))
        raise Unreadable(f"its translation has shape {given.shape}, but its {frames} frames need shape ({frames}, 3)")

    def require_one_orientation(self) -> None:
        """A fixed one is harmless, since `translation` is in the beam's coordinates and not the sample's."""
        for path, stated in self._entry.all_readable("orientation").items():
            if stated.size % 6 == 0:
                is_transposed = stated.ndim == 2 and stated.shape[0] == 6 != stated.shape[1]
                cosines = stated.T if is_transposed else stated.reshape(-1, 6)
                degrees = np.degrees(np.abs(cosines - np.median(cosines, axis=0)).max(axis=1))
                self._require_constant(path, degrees, _LEAST_TILT, f"by {degrees.max():.3g}° or more")
