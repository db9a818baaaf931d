"""The two solvers' trials as the workload sees them: their problems in each other's terms, and their pictures."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from backends import Array
from workloads import Arrows, Phase, Scaled
from workloads.base import Host, Outputs
from workloads.imaging.problem import Problem
from workloads.imaging.ptychography.geometry import Pixel
from workloads.imaging.quality import best_turn
from workloads.imaging.refining import RefiningTrial, Scan
from workloads.imaging.workload import ImagingTrial, object_pictures

ScanTrial: TypeAlias = ImagingTrial | RefiningTrial

MOST_MODES_SHOWN = 4


@dataclass
class MeasuredTrial(ImagingTrial):
    """Expectation propagation on a file. Its outputs also show the probe and positions that were taken from it."""

    def __call__(self, phase: Phase) -> dict[str, Array]:
        state = self.solver.state
        return super().__call__(phase) | {"probe": state.masks + 0, "positions": state.positions + 0}


def problem_of(scan: Scan) -> Problem:
    """For expectation propagation, which takes whole pixels and one known probe in the far field."""
    if scan.probe is None or len(scan.probe) > 1 or scan.near_field:
        raise ValueError("Only a far-field scan with one known probe is a Problem. Call scan() in place of problem()")
    corners, bad = np.rint(scan.positions).astype(np.int64), None if scan.valid is None else ~scan.valid
    return Problem(
        scan.shape, scan.probe, corners, amplitudes=scan.amplitudes, truth=scan.truth, scanned=True, bad_pixels=bad
    )


def scan_of(trial: ScanTrial) -> Scan:
    if isinstance(trial, RefiningTrial):
        return trial.scan
    problem, bad = trial.problem, trial.problem.bad_pixels
    valid = None if bad is None else ~bad
    return Scan(problem.amplitudes, problem.positions.astype(float), problem.shape, valid, problem.masks)


def _with_modes(images: dict[str, Host], probe: Host) -> dict[str, Host]:
    power = np.sum(np.abs(probe) ** 2, axis=(1, 2))
    if len(probe) == 1:
        return images | {"probe": probe[0]}
    shown = np.argsort(-power)[:MOST_MODES_SHOWN]
    return images | {f"probe mode {mode + 1} ({power[mode] / power.sum():.0%})": probe[mode] for mode in shown}


def pictures(outputs: Outputs, trial: ScanTrial, pixel: Pixel | None) -> dict[str, Host | Scaled | Arrows]:
    """The object, the probe unless it is the generated disc, and how the positions moved."""
    scan, x = scan_of(trial), outputs["object"]
    if isinstance(trial, RefiningTrial):
        images = object_pictures(trial.aligned(outputs), scan.truth, trial.region(outputs))
    else:
        region = trial.problem.region()
        images = object_pictures(x, trial.problem.truth, region, best_turn(x, trial.problem, region))
    if "probe" in outputs:
        images = _with_modes(images, outputs["probe"])
    pixel = scan.near_field.pixel if scan.near_field else pixel
    shown: dict[str, Host | Scaled | Arrows] = {k: Scaled(v, pixel) if pixel else v for k, v in images.items()}
    if isinstance(trial, RefiningTrial) and "positions" in trial.options.refine:
        shown["positions"] = Arrows(scan.positions, outputs["positions"], pixel)
    return shown
