"""What the four imaging workloads share: fields, trial, check, metrics and pictures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

import numpy as np

from backends import Array, Backend
from workloads import Arrows, Conflict, Metrics, Phase, Presentation, Scaled
from workloads.base import Host, Outputs, Precision, complex_of, parse_shape, require_range, shape_text
from workloads.files.pictures import Picture
from workloads.imaging.check import check_solve
from workloads.imaging.footprint import Footprint
from workloads.imaging.measurements import DEFAULT_NOISE, MAX_SIDE, ImagingFile, Measurements, ZeroFrequency
from workloads.imaging.problem import Problem, complex_normal, polar
from workloads.imaging.quality import best_turn, convergence
from workloads.imaging.solver import Solver, steps_class
from workloads.imaging.state import Damping, Settings, State

MIN_SIDE = 8
MAX_COUNT = 10**9  # of iterations, layers or measurements
PROFILED_ITERATIONS = 20  # for `fft_share`


@dataclass
class ImagingTrial:
    problem: Problem
    solver: Solver
    iterations: int

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("solve"):
            x = self.solver.solve(self.iterations)
        return {"object": x + 0}  # a copy, in every library


@dataclass
class Imaging:
    """Recovers a complex object `x` from amplitudes `y = |A x + c| + noise`; a subclass says what `A` and `c` are.

    Args:
        image_shape: The object's height and width.
        iterations: Of expectation propagation, whose equations are in solver.py. All are timed as one solve.
        noise_variance: Of the amplitudes. `None` takes the input's own, 0.25 for photon counts, and else 1e-4.
        damping: The share of its old value that a message keeps, or `auto`, which adapts it to the misfit.
        variance_cap: The limit on a posterior variance, as a multiple of the prediction's.
        object: A picture for the object's amplitude.
        object_phase: A picture for its phase.
        kernel: `tuned` is numba or CUDA C, and `reference` is plain array code.
        dtype: The precision of real numbers, which complex ones follow.
        input: An `.npz` file with measurements, which also sets the sizes.
        zero_frequency: Where it lies in that file's patterns.
    """

    image_shape: str | int | Sequence[int] = "512x512"
    iterations: int = 100
    noise_variance: float | None = None
    damping: Damping = 0.3
    variance_cap: float | None = None
    object: str | None = None
    object_phase: str | None = None
    kernel: Literal["tuned", "reference"] = "tuned"
    dtype: Precision = "float32"
    input: str | None = None
    zero_frequency: ZeroFrequency = "auto"

    presentation: ClassVar[Presentation] = {"settings": ["kernel"], "step": "iteration"}

    def __post_init__(self) -> None:
        require_range(self, 1, MAX_COUNT, "iterations")
        if self.damping != "auto":
            require_range(self, 0, 0.9999, "damping")
        if self.noise_variance is not None:
            require_range(self, 0, 1e12, "noise_variance")
        if self.variance_cap is not None:
            require_range(self, 1e-6, math.inf, "variance_cap")
        self.shape = parse_shape(self.image_shape, 2)
        self.image_shape = shape_text(self.shape)
        self._notes: list[str] = []
        self._file_bytes = self._picture_bytes = 0
        if self.input is None:
            self._settle_simulation()
        elif self.object or self.object_phase:
            raise Conflict("input holds finished measurements, so object and object_phase cannot apply. Give one")
        else:
            self._settle_from(self.input)

    def _settle_simulation(self) -> None:
        if not MIN_SIDE <= min(self.shape) <= max(self.shape) <= MAX_SIDE:
            raise ValueError(f"image_shape must have sides from {MIN_SIDE} to {MAX_SIDE}; got {self.image_shape}")
        if self.noise_variance is None:
            self.noise_variance = DEFAULT_NOISE
        if self.zero_frequency != "auto":
            self._notes.append(f"zero_frequency={self.zero_frequency} has no effect without workload.input.")
        for name in dict.fromkeys(name for name in (self.object, self.object_phase) if name is not None):
            picture = Picture(name)
            if name == self.object and not picture.brightness.any():
                raise ValueError(f"{name} is black or transparent all over, so there is no object to recover")
            self._notes += picture.notes
            self._picture_bytes = max(self._picture_bytes, picture.reading_bytes)

    def _take_sizes(self, name: str) -> ImagingFile:
        """Open the file, and set the shape and the model's counts from it."""
        file = Measurements(name, self.zero_frequency, self.dtype)
        self.shape = self._read(file).shape
        return file

    def _settle_from(self, input_name: str) -> None:
        asked = [(field.name, getattr(self, field.name), field.default) for field in fields(self)]
        file = self._take_sizes(input_name)
        self.image_shape = shape_text(self.shape)
        for name, value, default in asked:
            if value not in (getattr(self, name), default):
                file.notes.append(f"Took {name}={getattr(self, name)} from {file.name}, in place of {value}.")
        for key in ("truth", "start"):
            file.object_array(key, self.shape)
        stored = file.noise_variance()
        if self.noise_variance is None:
            self.noise_variance = file.usual_noise_variance() if stored is None else stored
        elif stored not in (None, self.noise_variance):
            file.notes.append(f"Used noise_variance={self.noise_variance:g} as asked, not {file.name}'s {stored:g}.")
        self._notes = file.notes + file.notes_on_unused()
        self._file_bytes = file.nbytes

    def _read(self, file: Measurements) -> Problem:
        """The model's arrays from a file. It also sets the model's counts."""
        raise NotImplementedError

    def _generate(self, rng: np.random.Generator) -> Problem:
        """The default model."""
        raise NotImplementedError

    def _footprint(self) -> Footprint:
        raise NotImplementedError

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        """From the prior."""
        return complex_normal(rng, self.shape) / np.sqrt(problem.prior_precision())

    def _draw_object(self, rng: np.random.Generator) -> Host:
        return complex_normal(rng, self.shape)

    def _object(self, rng: np.random.Generator) -> Host:
        if self.object is None and self.object_phase is None:
            return self._draw_object(rng)
        amplitude = Picture(self.object).resized(self.shape) if self.object else np.ones(self.shape)
        if self.object_phase is None:
            return amplitude.astype(complex)
        return polar(amplitude, np.pi * (Picture(self.object_phase).resized(self.shape) - 0.5))

    def _simulated(self, rng: np.random.Generator, noise_variance: float) -> Problem:
        problem = self._generate(rng)
        truth = self._object(rng)
        if problem.support is not None:
            truth *= problem.support
        problem.amplitudes = problem.measure(truth, noise_variance, rng, self.dtype)
        problem.truth = np.asarray(truth, complex_of(self.dtype))
        return problem

    def _measured(self, name: str) -> tuple[Problem, Host | None]:
        """The file's problem, and its start if it has one."""
        file = Measurements(name, self.zero_frequency, self.dtype)
        problem = self._read(file)
        problem.amplitudes, problem.bad_pixels = file.amplitudes(), file.bad_pixels()
        problem.truth = file.object_array("truth", self.shape)
        return problem, file.object_array("start", self.shape)

    def problem(self, rng: np.random.Generator) -> Problem:
        variance = self.noise_variance or 0.0
        problem, start = (self._simulated(rng, variance), None) if self.input is None else self._measured(self.input)
        problem.noise_variance = variance
        problem.start = np.asarray(self._draw_start(problem, rng) if start is None else start, complex_of(self.dtype))
        return problem

    def notes(self) -> list[str]:
        return self._notes

    def load_kernels(self, backend: Backend) -> None:
        steps_class(self.kernel, backend)

    def memory_estimate(self, backend: Backend) -> int:
        return max(self._footprint().trial(self.kernel, backend), 0 if backend.on_gpu else self._picture_bytes)

    def worker_memory(self, backend: Backend) -> int:
        return max(self._footprint().worker(self.kernel, backend), self._picture_bytes) + self._file_bytes

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ImagingTrial:
        problem = self.problem(rng)
        state = State(problem, Settings(self.damping, self.variance_cap), backend, self.dtype)
        return ImagingTrial(problem, Solver(state, self.kernel), self.iterations)

    def check(self, outputs: Outputs, trial: ImagingTrial, rng: np.random.Generator) -> Metrics:
        """`outputs` are those of the trial's latest call."""
        return {"check_error": check_solve(outputs["object"], trial.problem, trial.solver, self.iterations, rng)}

    def metrics(self, outputs: Outputs, trial: ImagingTrial, backend: Backend, timings: Mapping[str, float]) -> Metrics:
        with backend.breakdown() as seconds:
            trial.solver.solve(min(self.iterations, PROFILED_ITERATIONS))
        return {
            **convergence(outputs["object"], trial.problem, trial.solver, self.iterations),
            "time_per_iteration_s": timings["solve"] / self.iterations,
            "fft_share": seconds["fft"] / sum(seconds.values()),
        }

    def images(self, outputs: Outputs, trial: ImagingTrial) -> Mapping[str, Host | Scaled | Arrows]:
        problem, x = trial.problem, outputs["object"]
        region = problem.region()
        return object_pictures(x, problem.truth, region, best_turn(x, problem, region))


def object_pictures(x: Host, truth: Host | None, region: Host, turn: complex = 1) -> dict[str, Host]:
    """Cut to the pixels that the data determine; the others are NaN, which is drawn blank."""
    rows, columns = np.flatnonzero(region.any(axis=1)), np.flatnonzero(region.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    images = {"recovered": np.where(region[box], x[box], np.nan)}
    images["recovered"] *= turn
    if truth is not None:
        images["true"] = np.where(region[box], truth[box], np.nan)
        images["difference"] = np.abs(images["recovered"] - images["true"])
    return images
