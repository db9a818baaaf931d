"""The workload `ptychography`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from backends import Backend
from workloads import Arrows, Conflict, Metrics, Presentation, Scaled
from workloads.base import Host, Outputs, require_range
from workloads.imaging import refining
from workloads.imaging.footprint import Footprint
from workloads.imaging.measurements import COUNTS_NOISE
from workloads.imaging.problem import Problem
from workloads.imaging.ptychography import simulation
from workloads.imaging.ptychography.diagnosis import Fit, warnings
from workloads.imaging.ptychography.fields import SolverName, needs_refining, parse_refine
from workloads.imaging.ptychography.geometry import ScanOrientation, ScanUnit
from workloads.imaging.ptychography.scan_file import Propagation, Reading, ScanFile
from workloads.imaging.ptychography.trials import MeasuredTrial, ScanTrial, pictures, problem_of, scan_of
from workloads.imaging.quality import residual_floor
from workloads.imaging.refining import RefiningTrial, Scan
from workloads.imaging.workload import Imaging

MAX_MODES = 64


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
        scan_unit: That of the input's positions. `auto` takes the format's own, unless only another makes sense.
        scan_orientation: Swaps the positions' two axes, and then flips them.
        credit: The data's authors, for the report.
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

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel", "solver"],
        "step": "iteration",
        "headline": {"residual": "minimize", "residual_floor": None},
        "curves_against_time": ["residual"],
    }

    def __post_init__(self) -> None:
        require_range(self, 1, 10**6, "scans")
        if self.probe_modes is not None:
            require_range(self, 1, MAX_MODES, "probe_modes")
        if self.focus_distance is not None and not 0 < self.focus_distance < math.inf:
            raise ValueError(f"focus_distance must be a positive number of metres; got {self.focus_distance}")
        self._refine, self._near = parse_refine(self.refine), self.propagation == "near"
        self._file: ScanFile | None = None
        super().__post_init__()
        self._modes = self.probe_modes = self.probe_modes or 1
        self._refining = needs_refining(self.solver, self._refine, self._modes, self._near)
        self._note_choices()

    def _settle_simulation(self) -> None:
        super()._settle_simulation()
        side = min(simulation.PROBE_SIDE, min(self.shape) // 2)
        self._frame: tuple[int, ...] = (side, side)
        self._spiral = simulation.spiral(self.scans, side, self.shape)
        if len(outside := np.flatnonzero(((self._spiral < 0) | (self._spiral + side > self.shape)).any(axis=1))):
            raise Conflict(
                f"scans={self.scans} spiral outside the object: image_shape={self.image_shape} holds "
                f"{outside[0]}. Lower scans or enlarge the image"
            )

    def _take_sizes(self, name: str) -> ScanFile:
        file = self._file = ScanFile(name, Reading(*(getattr(self, field) for field in Reading._fields)))
        self.shape, self.scans, self._frame = file.shape, file.views, file.frame
        self.probe_modes = self.probe_modes or max(file.modes, 1)
        if self.probe_modes > file.modes:
            lack = f"{name} has {f'only {file.modes} of {self.probe_modes} probe modes' if file.modes else 'no probe'}"
            if self.solver == "ep":
                raise Conflict(f"solver=ep cannot recover a probe, and {lack}. Set solver=auto")
            self._refine = parse_refine([*self._refine, "probe"])
            file.notes.append(f"As {lack}, the solver starts from a guess and refines the probe.")
        elif self.probe_modes < file.modes:
            file.notes.append(f"Used the first {self.probe_modes} of the {file.modes} probe modes in {name}.")
        return file

    def _note_choices(self) -> None:
        """Of values that have no effect here, and of what expectation propagation rounds."""
        idle = {
            "without workload.input": () if self._file else ("focus_distance", "scan_unit", "scan_orientation"),
            "unless workload.propagation=near": ("focus_distance",) if self._file and not self._near else (),
            "on the refining solver": ("damping", "variance_cap") if self._refining else (),
        }
        for reason, names in idle.items():
            changed = (name for name in names if getattr(self, name) != getattr(type(self), name))
            self._notes += [f"{name}={getattr(self, name)} has no effect {reason}." for name in changed]
        if self._file and not self._refining:
            exact = self._file.positions
            if (moved := np.abs(np.rint(exact) - exact).max()) >= 0.005:
                self._notes.append(f"Rounded the positions in {self.input} to whole pixels, by up to {moved:.2f}.")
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
        """Photon noise is what it is, whatever the solver is told."""
        return COUNTS_NOISE if self._file and self._file.are_counts else self.noise_variance or 0.0

    def scan(self, rng: np.random.Generator) -> Scan:
        """The measurements, and what is known of how they were taken."""
        if self._file:
            return self._file.scan(self._modes, self._floor_variance())
        flaws = simulation.Flaws(self._refine, self._modes, self._near, self._floor_variance())
        return simulation.flawed_scan(self._object(rng), self._spiral, self._frame, flaws, self.dtype, rng)

    def notes(self) -> list[str]:
        return self._notes + (self._file.late_notes if self._file else [])

    def _options(self) -> refining.Options:
        return refining.Options(self.iterations, self._refine, self._modes, self.kernel, self.dtype)

    def _footprint(self) -> Footprint:
        return Footprint(self.dtype, self.shape, self._frame, views=self.scans, bad_planes=self._bad_planes())

    def _refining_footprint(self) -> refining.Footprint:
        return refining.Footprint(self._options(), self.scans, self._frame, self.shape, self._bad_planes())

    def _bad_planes(self) -> int:
        return self._file.bad_planes if self._file else 0

    def memory_estimate(self, backend: Backend) -> int:
        solving = self._refining_footprint().trial(backend) if self._refining else super().memory_estimate(backend)
        return solving if backend.on_gpu else max(solving, self._picture_bytes)

    def worker_memory(self, backend: Backend) -> int:
        if not self._refining:
            return super().worker_memory(backend)
        return max(self._refining_footprint().worker(backend), self._picture_bytes) + self._file_bytes

    def unsupported(self, backend: Backend) -> str | None:
        return refining.unsupported(self.kernel, backend) if self._refining else None

    def load_kernels(self, backend: Backend) -> None:
        if self._refining:
            refining.load_kernels(self.kernel)
        else:
            super().load_kernels(backend)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ScanTrial:  # type: ignore[override]
        if self._refining:
            return RefiningTrial(self.scan(rng), self._options(), backend, rng)
        trial = super().prepare(backend, rng)
        return MeasuredTrial(trial.problem, trial.solver, trial.iterations) if self._file else trial

    def check(self, outputs: Outputs, trial: ScanTrial, rng: np.random.Generator) -> Metrics:
        return trial.check(outputs) if isinstance(trial, RefiningTrial) else super().check(outputs, trial, rng)

    def metrics(self, outputs: Outputs, trial: ScanTrial, backend: Backend, timings: Mapping[str, float]) -> Metrics:
        if isinstance(trial, RefiningTrial):
            found = dict(trial.metrics(outputs, timings))
        else:
            found = dict(super().metrics(outputs, trial, backend, timings))
            found["residual_floor"] = residual_floor(trial.problem, self._floor_variance())
        fit = Fit(cast("list[float]", found["residual"]), cast("float", found["residual_floor"]), self._refine)
        found |= warnings(fit, scan_of(trial), self._file)
        return found | {f"note_{n}": note for n, note in enumerate(self._file.late_notes if self._file else ())}

    def images(self, outputs: Outputs, trial: ScanTrial) -> Mapping[str, Host | Scaled | Arrows]:
        return pictures(outputs, trial, self._file.pixel if self._file else None)
