"""Warnings about a reconstruction that ran correctly, but does not explain the data."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from workloads.imaging.measurements import COUNTS_NOISE
from workloads.imaging.ptychography.geometry import ORIENTATIONS
from workloads.imaging.ptychography.scan_file import ScanFile
from workloads.imaging.refining import Scan, score_orientations

RISE = 1.1  # times the least residual so far
FAR_ABOVE = 3  # times the floor
LEAST_RESIDUAL = 1e-3  # a fit this close gets no warning, however little noise there is
CLEARLY_BETTER = 0.8  # of the given orientation's residual
LEAST_VIEWS = 4  # to tell orientations apart


class Fit(NamedTuple):
    residuals: Sequence[float]  # at the start and after each iteration
    floor: float
    refined: Collection[str]

    def is_above(self, times_floor: float) -> bool:
        return self.residuals[-1] > max(times_floor * self.floor, LEAST_RESIDUAL)


def _poor_fit(fit: Fit, is_measured: bool) -> str | None:
    """Below the floor a rise means nothing: the solver has only fitted less of the noise."""
    last, least = fit.residuals[-1], min(fit.residuals)
    missing = [word for word in ("probe", "positions") if word not in fit.refined and is_measured]
    more = f"workload.refine=[{','.join([*fit.refined, *missing])}]" if missing else None
    if last > RISE * least and fit.is_above(1):
        cure = f"try {more}" if more else "try fewer unknowns" if fit.refined else "raise workload.damping"
        cure = f"Check the geometry, or {cure}" if is_measured else cure.capitalize()
        return f"The residual rose from {least:.3g} to {last:.3g}, so the solver is not converging. {cure}."
    if fit.is_above(FAR_ABOVE):
        cure = " or ".join(filter(None, ["more iterations", more or ("more probe_modes" if is_measured else None)]))
        return f"The residual of {last:.3g} stays far above the noise floor of {fit.floor:.3g}. Try {cure}."
    return None


def _noisy_share(scan: Scan) -> float:
    """Of the floor's variance. It counts 0.25 for each pixel, but the root of a rare count varies only by its mean."""
    mean = sum(np.square(pattern, dtype=float) for pattern in scan.amplitudes) / scan.views
    return float(np.mean(np.minimum(mean / COUNTS_NOISE, 1)))


def _better_orientation(fit: Fit, scan: Scan, file: ScanFile) -> str | None:
    """From short trials of all eight on the middle of the scan."""
    best, *_ = scores = score_orientations(scan, "probe" in fit.refined, file.pixel or (1.0, 1.0))
    given = next(score for score in scores if score.is_given)
    if not best.residual < CLEARLY_BETTER * given.residual:
        return None
    signs = np.diag([-1 if best.rows_negated else 1, -1 if best.columns_negated else 1])
    whole = ORIENTATIONS[file.orientation] @ (signs[::-1] if best.swapped else signs)
    name = next(name for name, matrix in ORIENTATIONS.items() if np.array_equal(matrix, whole))
    return (
        f"The scan fits better in another orientation, with {best.words}: a short trial gave a residual of "
        f"{best.residual:.2g} against {given.residual:.2g}. Set workload.scan_orientation={name}."
    )


def warnings(fit: Fit, scan: Scan, file: ScanFile | None) -> dict[str, str]:
    """As text metrics."""
    found = {"warning_residual": _poor_fit(fit, is_measured=file is not None)}
    if file and scan.views >= LEAST_VIEWS and fit.is_above(_noisy_share(scan) ** 0.5 if file.are_counts else 1):
        found["warning_orientation"] = _better_orientation(fit, scan, file)
    return {name: text for name, text in found.items() if text}
