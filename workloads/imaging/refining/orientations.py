"""Which way round a scan's axes fit its patterns best."""

import math
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from backends.numpy_backend import NumpyBackend
from workloads.base import Host
from workloads.imaging.refining.model import Model, energies
from workloads.imaging.refining.scan import Options, Scan
from workloads.imaging.refining.solver import Solver
from workloads.imaging.refining.start import first_estimate

VIEWS = 32
ITERATIONS = 12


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
        negated = [
            name for name, is_negated in (("rows", self.rows_negated), ("columns", self.columns_negated)) if is_negated
        ]
        parts = ["rows and columns swapped"] * self.swapped + [f"{' and '.join(negated)} negated"] * bool(negated)
        return ", then ".join(parts) or "as given"

    def apply(self, positions: Host) -> Host:
        """The least row and column become 0."""
        turned = positions[:, ::-1] if self.swapped else positions
        turned = turned * np.where([self.rows_negated, self.columns_negated], -1, 1)
        return turned - turned.min(axis=0)


def central_part(scan: Scan) -> Scan:
    """The views nearest to the one in the middle of the scan, which overlap each other most."""
    middle = scan.positions[np.argmin(np.hypot(*(scan.positions - scan.positions.mean(axis=0)).T))]
    views = np.argsort(np.hypot(*(scan.positions - middle).T), kind="stable")[:VIEWS]
    valid = scan.valid[views] if scan.valid is not None and scan.valid.shape == scan.amplitudes.shape else scan.valid
    return replace(scan, amplitudes=scan.amplitudes[views], positions=scan.positions[views], valid=valid)


def short_fit(scan: Scan, positions: Host, refine_probe: bool) -> float:
    """The residual after a few iterations from a blank object, on positions that start at 0."""
    shape = tuple(int(n) for n in np.rint(positions.max(axis=0)) + scan.frame)
    scan = replace(scan, positions=positions, shape=shape, start=None, truth=None)
    options = Options(ITERATIONS, ("probe",) if refine_probe else (), kernel="reference").settled(scan)
    solver = Solver(scan, options, first_estimate(scan, options.probe_modes), NumpyBackend(threads=1), seed=0)
    return math.sqrt(Model(scan, solver.solve(ITERATIONS)).misfits().sum() / energies(scan).sum())


def score_orientations(scan: Scan, refine_probe: bool) -> list[Orientation]:
    """All eight, the best first. In the far field, a refined probe can hide that both axes are negated."""
    part = central_part(scan)
    ways = [Orientation(*flags) for flags in product((False, True), repeat=3)]
    scored = [way._replace(residual=short_fit(part, way.apply(part.positions), refine_probe)) for way in ways]
    return sorted(scored, key=lambda way: way.residual)
