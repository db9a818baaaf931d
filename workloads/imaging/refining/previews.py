"""Short fits to the middle of a scan, which settle what descent cannot: the probe's defocus, and the scan's axes."""

import math
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from backends import Backend
from backends.numpy_backend import NumpyBackend
from workloads.base import Host
from workloads.imaging.refining.scan import Kernel, Refinable, RefiningOptions, Scan
from workloads.imaging.refining.schedule import Schedule
from workloads.imaging.refining.solver import RefiningSolver
from workloads.imaging.refining.start import defocused_probe, first_estimate, mean_pattern, near_field_probe

VIEWS = 32
BATCHES = 4  # more would favour small probes, whose residual is less noisy
RADII = (0, -0.06, 0.06, -0.12, 0.12, -0.18, 0.18)  # of the far-field probes that are tried
PROBE_ITERATIONS = 4
ORIENTATION_ITERATIONS = 8
ANGLE_STEPS = (24, 12, 6, 3, 2, 1)  # degrees; together they reach beyond half of a right angle
LEAST_ANGLE = 12  # degrees; if a step this small does not help either, the search for an angle ends


def central_part(scan: Scan) -> Scan:
    """The views nearest to the one in the middle of the scan, which overlap each other most."""
    middle = scan.positions[np.argmin(np.hypot(*(scan.positions - scan.positions.mean(axis=0)).T))]
    views = np.argsort(np.hypot(*(scan.positions - middle).T), kind="stable")[:VIEWS]
    valid = scan.valid[views] if scan.valid is not None and scan.valid.shape == scan.amplitudes.shape else scan.valid
    part = replace(scan, amplitudes=scan.amplitudes[views], valid=valid, start=None, truth=None)
    return _placed(part, scan.positions[views])


def _placed(scan: Scan, positions: Host) -> Scan:
    """The scan with these positions, on the smallest object that holds them."""
    positions = positions - np.rint(positions.min(axis=0))
    return replace(scan, positions=positions, shape=tuple(int(n) for n in np.rint(positions.max(axis=0)) + scan.frame))


def _short_fits(part: Scan, probes: list[Host], options: RefiningOptions, backend: Backend) -> list[float]:
    """The residual that each probe leads to."""
    starts = [first_estimate(part, probe, options.probe_modes) for probe in probes]
    solver = RefiningSolver(part, options, backend, seed=0)
    curves: list[float] = []
    for start in starts:
        solver.solve(start, Schedule(options.iterations, min(BATCHES, solver.batches), cooling=False), curves.append)
    return curves[options.iterations - 1 :: options.iterations]


def _candidates(scan: Scan) -> list[Host]:
    if scan.probe is not None:
        return [scan.probe]
    pattern = mean_pattern(scan)
    if scan.near_field is not None:
        return [near_field_probe(pattern, scan.near_field)]
    return [defocused_probe(pattern, radius) for radius in RADII]


def first_probe(scan: Scan, kernel: Kernel, backend: Backend) -> Host:
    """The scan's own probe, or else a guess from its mean pattern. In the far field, several defocuses are tried."""
    probes = _candidates(scan)
    if len(probes) == 1:
        return probes[0]
    options = RefiningOptions(PROBE_ITERATIONS, ("probe",), kernel=kernel)
    return probes[np.argmin(_short_fits(central_part(scan), probes, options, backend))]


def rotated(positions: Host, degrees: float, pixel: tuple[float, float]) -> Host:
    """Turn positions anticlockwise as drawn, with rows running downwards. Lengths are kept, also in an oblong pixel."""
    if not degrees:
        return positions
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return (positions * pixel) @ np.array([[cos, sin], [-sin, cos]]) / pixel


class Orientation(NamedTuple):
    """The positions' two columns are swapped first, then negated, and then turned by `degrees`."""

    swapped: bool
    rows_negated: bool
    columns_negated: bool
    residual: float = math.nan
    degrees: float = 0.0

    @property
    def is_given(self) -> bool:
        return not (self.swapped or self.rows_negated or self.columns_negated or self.degrees)

    @property
    def is_mirrored(self) -> bool:
        return (self.swapped + self.rows_negated + self.columns_negated) % 2 == 1

    @property
    def words(self) -> str:
        parts = []
        if self.swapped:
            parts.append("rows and columns swapped")
        if self.rows_negated and self.columns_negated:
            parts.append("rows and columns negated")
        elif self.rows_negated or self.columns_negated:
            parts.append("rows negated" if self.rows_negated else "columns negated")
        if self.degrees:
            parts.append(f"its positions turned by about {self.degrees:.0f}°")
        return ", then ".join(parts) or "as given"

    def apply(self, positions: Host, pixel: tuple[float, float] = (1.0, 1.0)) -> Host:
        """The least row and column become 0. A swap keeps lengths, so it needs the shape of the object's pixel."""
        turned = (positions * pixel)[:, ::-1] / pixel if self.swapped else positions
        turned = turned * np.where([self.rows_negated, self.columns_negated], -1, 1)
        turned = rotated(turned, self.degrees, pixel)
        return turned - turned.min(axis=0)


class OrientationTrials:
    """Short fits to the middle of a scan, each with its positions in another orientation."""

    def __init__(self, scan: Scan, refine_probe: bool, pixel: tuple[float, float]) -> None:
        self._part = central_part(scan)
        self._pixel = pixel
        self._probes: dict[tuple[bool, bool, bool], Host] = {}
        self._backend = NumpyBackend(threads=1)
        refine: tuple[Refinable, ...] = ("probe",) if refine_probe else ()
        self._options = RefiningOptions(ORIENTATION_ITERATIONS, refine, kernel="reference").settled(self._part)

    def _oriented(self, way: Orientation) -> Scan:
        return _placed(self._part, way.apply(self._part.positions, self._pixel))

    def _first_probe(self, way: Orientation) -> Host:
        """Guessing one takes several fits, so all angles of one swap and flip share it."""
        flags = way.swapped, way.rows_negated, way.columns_negated
        if flags not in self._probes:
            self._probes[flags] = first_probe(self._oriented(way), "reference", self._backend)
        return self._probes[flags]

    def _scored(self, way: Orientation) -> Orientation:
        (residual,) = _short_fits(self._oriented(way), [self._first_probe(way)], self._options, self._backend)
        return way._replace(residual=residual)

    def at_right_angles(self) -> list[Orientation]:
        """All eight swaps and flips, the best first."""
        ways = [Orientation(*flags) for flags in product((False, True), repeat=3)]
        return sorted(map(self._scored, ways), key=_residual)

    def best_turned(self, start: Orientation) -> Orientation:
        """Search the angles around a scored orientation, in ever smaller steps, for the one that fits best."""
        best = start
        for step in ANGLE_STEPS:
            neighbours = [best._replace(degrees=best.degrees + change) for change in (-step, step)]
            best = min(best, *map(self._scored, neighbours), key=_residual)
            if step <= LEAST_ANGLE and best is start:
                break
        return best


def _residual(way: Orientation) -> float:
    return way.residual


def score_orientations(scan: Scan, refine_probe: bool, pixel: tuple[float, float] = (1.0, 1.0)) -> list[Orientation]:
    """Score all eight swaps and flips, the best first. An unknown far-field probe hides a flip of both axes."""
    return OrientationTrials(scan, refine_probe, pixel).at_right_angles()
