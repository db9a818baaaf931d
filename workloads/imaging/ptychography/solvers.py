"""The two solvers of `Ptychography`, behind the one interface that the workload uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from backends import Array, Backend
from workloads import Arrows, Conflict, Metrics, Phase, Scaled
from workloads.base import Host, Outputs
from workloads.imaging import refining
from workloads.imaging.footprint import Footprint
from workloads.imaging.problem import Problem
from workloads.imaging.ptychography.scan_file import ScanFile
from workloads.imaging.quality import residual_floor
from workloads.imaging.refining import RefiningFootprint, RefiningOptions, RefiningTrial, Scan
from workloads.imaging.solver import Solver, steps_class
from workloads.imaging.state import Settings, State
from workloads.imaging.trial import ImagingTrial, object_pictures

SolverName: TypeAlias = Literal["auto", "ep", "refining"]
ScanTrial: TypeAlias = ImagingTrial | RefiningTrial
Pictures: TypeAlias = dict[str, Host | Scaled | Arrows]

MOST_MODES_SHOWN = 4
NOTABLE_ROUNDING = 0.005  # pixels


class ScanSource(Protocol):
    """The measurements, in the terms of either solver."""

    def problem(self, rng: np.random.Generator) -> Problem: ...

    def scan(self, rng: np.random.Generator) -> Scan: ...


class ScanTask(NamedTuple):
    """What the workload asks of a solver."""

    source: ScanSource
    file: ScanFile | None
    options: RefiningOptions
    ep_settings: Settings
    views: int
    frame: tuple[int, ...]
    shape: tuple[int, ...]  # of the object
    floor_variance: float  # the noise from which `residual_floor` follows

    @property
    def bad_planes(self) -> int:
        return self.file.bad_planes if self.file else 0


class ScanSolver(Protocol):
    """Most methods are the workload's hooks of the same names. A `trial` is what the same solver's `prepare` gave."""

    name: ClassVar[SolverName]
    idle_fields: ClassVar[tuple[str, ...]]  # the workload's fields that have no effect on it

    def __init__(self, task: ScanTask) -> None: ...

    def notes(self) -> list[str]: ...

    def trial_bytes(self, backend: Backend) -> int: ...

    def worker_bytes(self, backend: Backend) -> int: ...

    def unsupported(self, backend: Backend) -> str | None: ...

    def load_kernels(self, backend: Backend) -> None: ...

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ScanTrial: ...

    def check(self, outputs: Outputs, trial: Any, rng: np.random.Generator) -> Metrics: ...

    def metrics(self, outputs: Outputs, trial: Any, timings: Mapping[str, float]) -> Metrics:
        """They include the curve `residual` and the number `residual_floor`."""

    def scan_of(self, trial: Any) -> Scan:
        """The scan that the trial fits."""

    def pictures(self, outputs: Outputs, trial: Any) -> Pictures: ...


def _with_probe_and_scale(images: dict[str, Host], outputs: Outputs, pixel: tuple[float, float] | None) -> Pictures:
    """Add the strongest modes of the probe, if it is among the outputs, and a scale bar, if the pixel is known."""
    probe = outputs.get("probe")
    if probe is not None and len(probe) == 1:
        images["probe"] = probe[0]
    elif probe is not None:
        power = np.sum(np.abs(probe) ** 2, axis=(1, 2))
        for mode in np.argsort(-power)[:MOST_MODES_SHOWN]:
            images[f"probe mode {mode + 1} ({power[mode] / power.sum():.0%})"] = probe[mode]
    return {name: Scaled(image, pixel) if pixel else image for name, image in images.items()}


@dataclass
class MeasuredTrial(ImagingTrial):
    """Expectation propagation on a file. Its outputs also show the probe and positions that were taken from it."""

    def __call__(self, phase: Phase) -> dict[str, Array]:
        state = self.solver.state
        return super().__call__(phase) | {"probe": state.masks + 0, "positions": state.positions + 0}


def problem_of(scan: Scan) -> Problem:
    """A scan in the terms of expectation propagation, which takes whole pixels and one known probe in the far field."""
    if scan.probe is None or len(scan.probe) > 1 or scan.near_field:
        raise ValueError("Only a far-field scan with one known probe is a Problem. Call scan() in place of problem()")
    corners = np.rint(scan.positions).astype(np.int64)
    bad = None if scan.valid is None else ~scan.valid
    return Problem(
        scan.shape, scan.probe, corners, amplitudes=scan.amplitudes, truth=scan.truth, scanned=True, bad_pixels=bad
    )


class ByExpectationPropagation:
    """Recovers the object alone, for one known probe in the far field."""

    name: ClassVar[SolverName] = "ep"
    idle_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, task: ScanTask) -> None:
        self._task = task
        self._kernel = task.options.kernel
        self._footprint = Footprint(task.options.dtype, task.shape, task.frame, task.views, bad_planes=task.bad_planes)

    def notes(self) -> list[str]:
        file = self._task.file
        if file is None:
            return []
        moved = np.abs(np.rint(file.positions) - file.positions).max()
        if moved < NOTABLE_ROUNDING:
            return []
        return [f"Rounded the positions in {file.name} to whole pixels, by up to {moved:.2f}."]

    def trial_bytes(self, backend: Backend) -> int:
        return self._footprint.trial(self._kernel, backend)

    def worker_bytes(self, backend: Backend) -> int:
        return self._footprint.worker(self._kernel, backend)

    def unsupported(self, backend: Backend) -> None:
        return None

    def load_kernels(self, backend: Backend) -> None:
        steps_class(self._kernel, backend)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ImagingTrial:
        task = self._task
        problem = task.source.problem(rng)
        state = State(problem, task.ep_settings, backend, task.options.dtype)
        trial_class = MeasuredTrial if task.file else ImagingTrial
        return trial_class(problem, Solver(state, self._kernel), task.options.iterations)

    def check(self, outputs: Outputs, trial: ImagingTrial, rng: np.random.Generator) -> Metrics:
        return trial.check(outputs, self._task.options.iterations, rng)

    def metrics(self, outputs: Outputs, trial: ImagingTrial, timings: Mapping[str, float]) -> Metrics:
        floor = residual_floor(trial.problem, self._task.floor_variance)
        return {**trial.metrics(outputs, self._task.options.iterations, timings), "residual_floor": floor}

    def scan_of(self, trial: ImagingTrial) -> Scan:
        problem = trial.problem
        valid = None if problem.bad_pixels is None else ~problem.bad_pixels
        return Scan(problem.amplitudes, problem.positions.astype(float), problem.shape, valid, problem.masks)

    def pictures(self, outputs: Outputs, trial: ImagingTrial) -> Pictures:
        file = self._task.file
        return _with_probe_and_scale(trial.pictures(outputs), outputs, file.pixel if file else None)


class ByRefining:
    """Recovers the object and whatever `refine` names, by gradient descent."""

    name: ClassVar[SolverName] = "refining"
    idle_fields: ClassVar[tuple[str, ...]] = ("damping", "variance_cap")

    def __init__(self, task: ScanTask) -> None:
        self._task = task
        self._footprint = RefiningFootprint(task.options, task.views, task.frame, task.shape, task.bad_planes)

    def notes(self) -> list[str]:
        return []

    def trial_bytes(self, backend: Backend) -> int:
        return self._footprint.trial(backend)

    def worker_bytes(self, backend: Backend) -> int:
        return self._footprint.worker(backend)

    def unsupported(self, backend: Backend) -> str | None:
        return refining.unsupported(self._task.options.kernel, backend)

    def load_kernels(self, backend: Backend) -> None:
        refining.load_kernels(self._task.options.kernel)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> RefiningTrial:
        return RefiningTrial(self._task.source.scan(rng), self._task.options, backend, rng)

    def check(self, outputs: Outputs, trial: RefiningTrial, rng: np.random.Generator) -> Metrics:
        return trial.check(outputs)

    def metrics(self, outputs: Outputs, trial: RefiningTrial, timings: Mapping[str, float]) -> Metrics:
        return trial.metrics(outputs, timings)

    def scan_of(self, trial: RefiningTrial) -> Scan:
        return trial.scan

    def pictures(self, outputs: Outputs, trial: RefiningTrial) -> Pictures:
        scan = trial.scan
        pixel = self._task.file.pixel if self._task.file else None
        if scan.near_field:
            pixel = scan.near_field.pixel
        images = object_pictures(trial.aligned(outputs), scan.truth, trial.region(outputs))
        pictures = _with_probe_and_scale(images, outputs, pixel)
        if "positions" in trial.options.refine:
            pictures["positions"] = Arrows(scan.positions, outputs["positions"], pixel)
        return pictures


def choose_solver(asked: SolverName, refine: Sequence[str], modes: int, near: bool) -> type[ScanSolver]:
    """Expectation propagation, unless the other solver is asked for or needed."""
    beyond_ep = []
    if refine:
        beyond_ep.append(f"refine {', '.join(refine)}")
    if modes > 1:
        beyond_ep.append(f"use {modes} probe modes")
    if near:
        beyond_ep.append("work in the near field")
    if asked == "ep" and beyond_ep:
        raise Conflict(f"solver=ep cannot {' or '.join(beyond_ep)}. Set solver=auto")
    return ByRefining if asked == "refining" or beyond_ep else ByExpectationPropagation
