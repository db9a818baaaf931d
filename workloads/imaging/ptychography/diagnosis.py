"""Warnings about a reconstruction that ran correctly, but does not explain the data."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from workloads.imaging.measurements import COUNTS_NOISE
from workloads.imaging.ptychography.geometry import ORIENTATIONS
from workloads.imaging.ptychography.scan_file import ScanFile
from workloads.imaging.refining import Orientation, Scan
from workloads.imaging.refining.previews import OrientationTrials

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
    last = fit.residuals[-1]
    least = min(fit.residuals)
    unrefined = [word for word in ("probe", "positions") if word not in fit.refined and is_measured]
    refine_more = f"workload.refine=[{','.join([*fit.refined, *unrefined])}]"
    if last > RISE * least and fit.is_above(1):
        if unrefined:
            cure = f"try {refine_more}"
        elif fit.refined:
            cure = "try fewer unknowns"
        else:
            cure = "raise workload.damping"
        cure = f"Check the geometry, or {cure}" if is_measured else cure.capitalize()
        return f"The residual rose from {least:.3g} to {last:.3g}, so the solver is not converging. {cure}."
    if fit.is_above(FAR_ABOVE):
        cure = "more iterations"
        if is_measured:
            cure += f" or {refine_more}" if unrefined else " or more probe_modes"
        return f"The residual of {last:.3g} stays far above the noise floor of {fit.floor:.3g}. Try {cure}."
    return None


def _noisy_share(scan: Scan) -> float:
    """The share of the floor's variance that photon noise really has.

    The floor counts 0.25 for each pixel, but the root of a rare count varies only by the count's mean.
    """
    mean = sum(np.square(pattern, dtype=float) for pattern in scan.amplitudes) / scan.views
    return float(np.mean(np.minimum(mean / COUNTS_NOISE, 1)))


def _fields_for(way: Orientation, file: ScanFile) -> str:
    """The overrides that apply `way` on top of the orientation and rotation with which the file was read."""
    signs = np.diag([-1 if way.rows_negated else 1, -1 if way.columns_negated else 1])
    whole = ORIENTATIONS[file.orientation] @ (signs[::-1] if way.swapped else signs)
    orientation = next(name for name, matrix in ORIENTATIONS.items() if np.array_equal(matrix, whole))
    rotation = way.degrees + (-file.rotation if way.is_mirrored else file.rotation)
    overrides = []
    if orientation != file.orientation:
        overrides.append(f"workload.scan_orientation={orientation}")
    if rotation != file.rotation:
        overrides.append(f"workload.scan_rotation={rotation:g}")
    return " and ".join(overrides)


def _best_orientation(trials: OrientationTrials, scores: list[Orientation], given: Orientation) -> Orientation:
    """The best at a right angle, unless one at another angle is clearly better still."""
    unmirrored = next(way for way in scores if not way.is_mirrored)
    mirrored = next(way for way in scores if way.is_mirrored)
    is_upside_down = unmirrored.rows_negated and unmirrored.columns_negated
    if is_upside_down and not unmirrored.residual < CLEARLY_BETTER * given.residual:
        unmirrored = given  # an unknown probe hides the difference
    # Both are searched, since a striped sample that is turned can fit better mirrored than as it is.
    turned = min(map(trials.best_turned, (unmirrored, mirrored)), key=lambda way: way.residual)
    return turned if turned.residual < CLEARLY_BETTER * scores[0].residual else scores[0]


def _orientation_warning(fit: Fit, scan: Scan, file: ScanFile) -> str | None:
    trials = OrientationTrials(scan, "probe" in fit.refined, file.pixel or (1.0, 1.0))
    scores = trials.at_right_angles()
    given = next(way for way in scores if way.is_given)
    best = _best_orientation(trials, scores, given)
    if not best.residual < CLEARLY_BETTER * given.residual:
        return None
    return (
        f"The scan fits better in another orientation, with {best.words}: a short trial gave a residual of "
        f"{best.residual:.2g} against {given.residual:.2g}. Set {_fields_for(best, file)}."
    )


def warnings(fit: Fit, scan: Scan, file: ScanFile | None) -> dict[str, str]:
    """The warnings, as text metrics."""
    found = {"warning_residual": _poor_fit(fit, is_measured=file is not None)}
    if file and scan.views >= LEAST_VIEWS:
        explained_by_noise = _noisy_share(scan) ** 0.5 if file.are_counts else 1
        if fit.is_above(explained_by_noise):
            found["warning_orientation"] = _orientation_warning(fit, scan, file)
    return {name: text for name, text in found.items() if text}
