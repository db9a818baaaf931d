"""Short fits to the middle of a scan, which settle what descent cannot: the probe's defocus, and the scan's axes."""

import math
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from backends import Backend
from backends.numpy_backend import NumpyBackend
from workloads.base import Host
from workloads.imaging.refining.scan import Kernel, Options, Scan
from workloads.imaging.refining.schedule import Schedule
from workloads.imaging.refining.solver import Solver
from workloads.imaging.refining.start import defocused_probe, first_estimate, mean_pattern, near_field_probe

VIEWS = 32
BATCHES = 4  # more would favour small probes, whose residual is less noisy
RADII = (0, -0.06, 0.06, -0.12, 0.12, -0.18, 0.18)  # of the far-field probes that are tried
PROBE_ITERATIONS = 4
ORIENTATION_ITERATIONS = 8


def central_part(scan: Scan) -> Scan:
    """The views nearest to the one in the middle of the scan, which overlap each other most."""
    middle = scan.positions[np.argmin(np.hypot(*(scan.positions - scan.positions.mean(axis=0)).T))]
    views = np.argsort(np.hypot(*(scan.positions - middle).T), kind="stable")[:VIEWS]
    valid = scan.valid[views] if scan.valid is not None and scan.valid.shape == scan.amplitudes.shape else scan.valid
    part = replace(scan, amplitudes=scan.amplitudes[views], valid=valid, start=None, truth=None)
    return _placed(part, scan.positions[views])


def _placed(scan: Scan, positions: Host) -> Scan:
    """On the least object that holds these positions."""
    positions = positions - np.rint(positions.min(axis=0))
    return replace(scan, positions=positions, shape=tuple(int(n) for n in np.rint(positions.max(axis=0)) + scan.frame))


def _short_fits(part: Scan, probes: list[Host], options: Options, backend: Backend) -> list[float]:
    """The residual that each probe leads to."""
    starts = [first_estimate(part, probe, options.probe_modes) for probe in probes]
    solver = Solver(part, options, backend, seed=0)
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
    """The scan's own, or else a guess from its mean pattern. A far-field pattern does not show the probe's defocus."""
    probes = _candidates(scan)
    if len(probes) == 1:
        return probes[0]
    options = Options(PROBE_ITERATIONS, ("probe",), kernel=kernel)
    return probes[np.argmin(_short_fits(central_part(scan), probes, options, backend))]


class Orientation(NamedTuple):
    """The positions' two columns are swapped first, and then negated."""

    swapped: bool
    rows_negated: bool
    columns_negated: bool
    residual: float = math.nan

    @property
    def is_given(self) -> bool:
        return not (self.swapped or self.rows_negated or self.columns_negated)

    @property
    def words(self) -> str:
        negated = " and ".join(["rows"] * self.rows_negated + ["columns"] * self.columns_negated)
        parts = ["rows and columns swapped"] * self.swapped + [f"{negated} negated"] * bool(negated)
        return ", then ".join(parts) or "as given"

    def apply(self, positions: Host, pixel: tuple[float, float] = (1.0, 1.0)) -> Host:
        """The least row and column become 0. A swap keeps lengths, so it needs the shape of the object's pixel."""
        turned = (positions * pixel)[:, ::-1] / pixel if self.swapped else positions
        turned = turned * np.where([self.rows_negated, self.columns_negated], -1, 1)
        return turned - turned.min(axis=0)


def score_orientations(scan: Scan, refine_probe: bool, pixel: tuple[float, float] = (1.0, 1.0)) -> list[Orientation]:
    """All eight, the best first. In the far field, a probe that is not known hides whether both axes are negated."""
    part, backend = central_part(scan), NumpyBackend(threads=1)
    options = Options(ORIENTATION_ITERATIONS, ("probe",) if refine_probe else (), kernel="reference").settled(part)
    scored = []
    for way in (Orientation(*flags) for flags in product((False, True), repeat=3)):
        turned = _placed(part, way.apply(part.positions, pixel))
        probe = first_probe(turned, "reference", backend)
        scored.append(way._replace(residual=_short_fits(turned, [probe], options, backend)[0]))
    return sorted(scored, key=lambda way: way.residual)
