"""The workload `ptychography`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

import numpy as np

from backends import Backend
from workloads import Arrows, Conflict, Metrics, Presentation, Scaled
from workloads.base import Host, Outputs, require_range
from workloads.imaging.measurements import COUNTS_NOISE
from workloads.imaging.problem import Problem
from workloads.imaging.ptychography import simulation
from workloads.imaging.ptychography.diagnosis import Fit, warnings
from workloads.imaging.ptychography.geometry import ScanOrientation, ScanUnit
from workloads.imaging.ptychography.scan_file import FileFields, Propagation, ScanFile
from workloads.imaging.ptychography.solvers import (
    ScanSolver,
    ScanTask,
    ScanTrial,
    SolverName,
    choose_solver,
    problem_of,
)
from workloads.imaging.refining import Refinable, RefiningOptions, Scan
from workloads.imaging.state import Settings
from workloads.imaging.workload import Imaging

MAX_MODES = 64
REFINABLE: tuple[Refinable, ...] = get_args(Refinable)


def parse_refine(value: str | Sequence[str] | None) -> tuple[Refinable, ...]:
    """Read a list, or one text of words with commas between them. The order does not matter."""
    words = value.strip("[] ").split(",") if isinstance(value, str) else value or ()
    asked = {str(word).strip().lower() for word in words} - {""}
    unknown = sorted(asked - set(REFINABLE))
    if unknown:
        raise ValueError(f"refine must be a list from {', '.join(REFINABLE)}; got {', '.join(unknown)}")
    return tuple(word for word in REFINABLE if word in asked)


@dataclass
class Ptychography(Imaging):
    """Diffraction patterns of overlapping patches of the object, all lit by one probe.

        y_b² = flux_b · Σ_m |D(probe_m · x[patch_b])|² + background, with noise on y_b

    `D` is the centred FFT in the far field, and the angular spectrum in the near field.

    Args:
        scans: The number of patches.
        input: A CXI or `.npz` file. Without it, a soft disc follows a Fermat spiral, and what is refined starts wrong.
        refine: What to recover besides the object: a list from `probe`, `positions`, `background` and `flux`.
        probe_modes: The number of mutually incoherent modes. `None` takes the input's own, and else 1.
        propagation: `far` or `near`.
        focus_distance: Metres from the focus to the sample, for a cone beam in the near field.
        solver: `ep` is expectation propagation, which `auto` takes unless something needs `refining`.
        scan_unit: The unit of the input's positions. `auto` takes the format's, unless only another makes sense.
        scan_orientation: Swaps the positions' two axes, and then flips them.
        credit: The data's authors, for the report.
        scan_rotation: Degrees by which the positions are turned after `scan_orientation`, anticlockwise as drawn.
        The other fields are those of `Imaging`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> workload = Ptychography(image_shape=64, scans=12, iterations=5, refine=["probe"], kernel="reference")
        >>> {name: array.shape for name, array in run_once(workload, NumpyBackend().open()).items()}
        {'object': (64, 64), 'probe': (1, 32, 32), 'positions': (12, 2)}
    """

    variance_cap: float | None = 1.0
    scans: int = 40
    refine: Sequence[str] | str | None = ()
    probe_modes: int | None = None
    propagation: Propagation = "far"
    focus_distance: float | None = None
    solver: SolverName = "auto"
    scan_unit: ScanUnit = "auto"
    scan_orientation: ScanOrientation = "as_given"
    credit: str | None = None
    scan_rotation: float = 0.0

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel", "solver"],
        "step": "iteration",
        "headline": {"residual": "minimize", "residual_floor": None},
        "curves_against_time": ["residual"],
        "error_metrics": ["nmse", "residual"],
        "precision_field": "dtype",
    }

    def __post_init__(self) -> None:
        require_range(self, 1, 10**6, "scans")
        require_range(self, -360, 360, "scan_rotation")
        if self.probe_modes is not None:
            require_range(self, 1, MAX_MODES, "probe_modes")
        if self.focus_distance is not None and not 0 < self.focus_distance < math.inf:
            raise ValueError(f"focus_distance must be a positive number of metres; got {self.focus_distance}")
        self._refine = parse_refine(self.refine)
        self._near = self.propagation == "near"
        self._file: ScanFile | None = None
        super().__post_init__()
        self.probe_modes = self.probe_modes or 1
        self._modes = self.probe_modes
        self._solver_class = choose_solver(self.solver, self._refine, self._modes, self._near)
        self._note_choices()

    def _settle_simulation(self) -> None:
        super()._settle_simulation()
        side = min(simulation.PROBE_SIDE, min(self.shape) // 2)
        self._frame: tuple[int, ...] = (side, side)
        self._spiral = simulation.spiral(self.scans, side, self.shape)
        is_outside = (self._spiral < 0) | (self._spiral + side > self.shape)
        outside = np.flatnonzero(is_outside.any(axis=1))
        if outside.size:
            raise Conflict(
                f"scans={self.scans} spiral outside the object: image_shape={self.image_shape} holds "
                f"{outside[0]}. Lower scans or enlarge the image"
            )

    def _take_sizes(self, name: str) -> ScanFile:
        file = ScanFile(name, FileFields(*(getattr(self, field) for field in FileFields._fields)))
        self._file = file
        self.shape = file.shape
        self.scans = file.views
        self._frame = file.frame
        self.probe_modes = self.probe_modes or max(file.modes, 1)
        if self.probe_modes > file.modes:
            held = f"only {file.modes} of {self.probe_modes} probe modes" if file.modes else "no probe"
            if self.solver == "ep":
                raise Conflict(f"solver=ep cannot recover a probe, and {name} has {held}. Set solver=auto")
            self._refine = parse_refine([*self._refine, "probe"])
            file.notes.append(f"As {name} has {held}, the solver starts from a guess and refines the probe.")
        elif self.probe_modes < file.modes:
            file.notes.append(f"Used the first {self.probe_modes} of the {file.modes} probe modes in {name}.")
        return file

    @property
    def _solver(self) -> ScanSolver:
        task = ScanTask(
            source=self,
            file=self._file,
            options=RefiningOptions(self.iterations, self._refine, self._modes, self.kernel, self.dtype),
            ep_settings=Settings(self.damping, self.variance_cap),
            views=self.scans,
            frame=self._frame,
            shape=self.shape,
            floor_variance=self._floor_variance(),
        )
        return self._solver_class(task)

    def _idle_fields(self) -> dict[str, str]:
        """The fields that have no effect on this case, each with the reason."""
        idle = {}
        if self._file is None:
            names = ("focus_distance", "scan_unit", "scan_orientation", "scan_rotation")
            idle = dict.fromkeys(names, "without workload.input")
        elif not self._near:
            idle = {"focus_distance": "unless workload.propagation=near"}
        return idle | dict.fromkeys(self._solver_class.idle_fields, f"on the {self._solver_class.name} solver")

    def _note_choices(self) -> None:
        for name, reason in self._idle_fields().items():
            if getattr(self, name) != getattr(type(self), name):
                self._notes.append(f"{name}={getattr(self, name)} has no effect {reason}.")
        self._notes += self._solver.notes()
        if self.credit:
            self._notes.append(f"Data: {self.credit}")

    def _generate(self, rng: np.random.Generator) -> Problem:
        return Problem(self.shape, simulation.soft_disc(self._frame)[None], self._spiral, scanned=True)

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        return np.ones(self.shape)

    def _draw_object(self, rng: np.random.Generator) -> Host:
        return simulation.smooth_object(rng, self.shape, self._frame[0])

    def _measured(self, name: str) -> tuple[Problem, Host | None]:
        scan = self.scan(np.random.default_rng(0))
        return problem_of(scan), scan.start

    def _floor_variance(self) -> float:
        """The variance of the data's noise. That of photon counts is known, whatever the solver is told."""
        return COUNTS_NOISE if self._file and self._file.are_counts else self.noise_variance or 0.0

    def scan(self, rng: np.random.Generator) -> Scan:
        """The measurements, and what is known of how they were taken."""
        if self._file:
            return self._file.scan(self._modes, self._floor_variance())
        flaws = simulation.Flaws(self._refine, self._modes, self._near, self._floor_variance())
        return simulation.flawed_scan(self._object(rng), self._spiral, self._frame, flaws, self.dtype, rng)

    def notes(self) -> list[str]:
        return self._notes + (self._file.late_notes if self._file else [])

    def resolved(self) -> dict[str, Any]:
        values = super().resolved()
        values |= {"refine": list(self._refine), "solver": self._solver_class.name, "probe_modes": self._modes}
        if self._file:
            values["scan_unit"] = self._file.scan_unit
        return values | {name: getattr(type(self), name) for name in (*self._idle_fields(), "credit")}

    def _trial_bytes(self, backend: Backend) -> int:
        return self._solver.trial_bytes(backend)

    def _worker_bytes(self, backend: Backend) -> int:
        return self._solver.worker_bytes(backend)

    def unsupported(self, backend: Backend) -> str | None:
        return self._solver.unsupported(backend)

    def load_kernels(self, backend: Backend) -> None:
        self._solver.load_kernels(backend)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ScanTrial:  # type: ignore[override]
        return self._solver.prepare(backend, rng)

    def check(self, outputs: Outputs, trial: ScanTrial, rng: np.random.Generator) -> Metrics:
        return self._solver.check(outputs, trial, rng)

    def metrics(self, outputs: Outputs, trial: ScanTrial, backend: Backend, timings: Mapping[str, float]) -> Metrics:
        found: dict[str, Any] = dict(self._solver.metrics(outputs, trial, timings))
        fit = Fit(found["residual"], found["residual_floor"], self._refine)
        found |= warnings(fit, self._solver.scan_of(trial), self._file)
        if self._file:
            found |= self._file.warnings
            found |= {f"note_{number}": note for number, note in enumerate(self._file.late_notes)}
        return found

    def images(self, outputs: Outputs, trial: ScanTrial) -> Mapping[str, Host | Scaled | Arrows]:
        return self._solver.pictures(outputs, trial)
