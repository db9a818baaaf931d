"""What the four imaging workloads share: fields, trial, check, metrics and pictures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from backends import Array, Backend
from workloads.base import (
    TOLERANCE,
    Conflict,
    Host,
    Outputs,
    Phase,
    Precision,
    complex_of,
    expect_small,
    parse_shape,
    require_range,
    shape_text,
)
from workloads.files.pictures import read_picture
from workloads.imaging.measurements import COUNTS_VARIANCE, MAX_SIDE, Measurements, ZeroFrequency
from workloads.imaging.problem import Problem, Settings, complex_normal, solve_plainly
from workloads.imaging.quality import best_turn, convergence
from workloads.imaging.solver import Solver, steps_class
from workloads.imaging.state import State

DEFAULT_NOISE = 1e-4
MIN_SIDE = 8


@dataclass
class ImagingTrial:
    problem: Problem
    solver: Solver
    iterations: int

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("solve"):
            x = self.solver.solve(self.iterations)
        return {"object": x + 0}


@dataclass
class Imaging:
    image_shape: str | int | Sequence[int] = "512x512"
    iterations: int = 100
    noise_variance: float = DEFAULT_NOISE
    damping: float = 0.3
    variance_cap: float | None = None
    object: str | None = None
    object_phase: str | None = None
    kernel: Literal["tuned", "reference"] = "tuned"
    dtype: Precision = "float32"
    input: str | None = None
    zero_frequency: ZeroFrequency = "auto"

    presentation: ClassVar[dict[str, Any]] = {"settings": ["kernel"], "step": "iteration"}

    def __post_init__(self) -> None:
        require_range(self, 1, math.inf, "iterations")
        require_range(self, 0, 1e12, "noise_variance")
        require_range(self, 0, 0.9999, "damping")
        if self.variance_cap is not None:
            require_range(self, 1e-6, math.inf, "variance_cap")
        self.shape = parse_shape(self.image_shape, 2)
        self._notes: list[str] = []
        if self.input is not None:
            if self.object or self.object_phase:
                raise Conflict("input holds finished measurements, so object and object_phase cannot apply. Give one")
            file = Measurements(self.input, self.zero_frequency)
            if (stored := file.noise_variance()) is not None:
                self.noise_variance = stored
            elif file.are_counts and self.noise_variance == DEFAULT_NOISE:
                self.noise_variance = COUNTS_VARIANCE
            self.shape, self._notes = self._read(file).shape, file.notes
            for key in ("truth", "start"):
                file.object_array(key, self.shape)
        elif not MIN_SIDE <= min(self.shape) <= max(self.shape) <= MAX_SIDE:
            raise ValueError(f"image_shape must have sides from {MIN_SIDE} to {MAX_SIDE}; got {shape_text(self.shape)}")
        self.image_shape = shape_text(self.shape)
        if self.object_phase is not None:
            read_picture(self.object_phase, (64, 64))
        if self.object is not None and not read_picture(self.object, (64, 64)).any():
            raise ValueError(f"{self.object} is black or transparent all over, so there is no object to recover")

    def _read(self, file: Measurements) -> Problem:
        """The model's arrays from a file. It also sets the model's counts."""
        raise NotImplementedError

    def _generate(self, rng: np.random.Generator) -> Problem:
        """The default model."""
        raise NotImplementedError

    def _sizes(self) -> tuple[int, int, int]:
        """Pixels in all views, pixels in all masks, and further arrays of the object's size."""
        raise NotImplementedError

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        return complex_normal(rng, self.shape) / np.sqrt(problem.precision)

    def _draw_object(self, rng: np.random.Generator) -> Host:
        return complex_normal(rng, self.shape)

    def _object(self, rng: np.random.Generator) -> Host:
        if self.object is None and self.object_phase is None:
            return self._draw_object(rng)
        amplitude = read_picture(self.object, self.shape) if self.object else np.ones(self.shape)
        phase = np.pi * (read_picture(self.object_phase, self.shape) - 0.5) if self.object_phase else 0
        return amplitude * np.exp(1j * phase)

    def problem(self, rng: np.random.Generator) -> Problem:
        start = None
        if self.input is None:
            problem = self._generate(rng)
            problem.truth = self._object(rng) * (1 if problem.support is None else problem.support)
            problem.measure(rng, self.noise_variance, self.dtype)
        else:
            file = Measurements(self.input, self.zero_frequency)
            problem = self._read(file)
            problem.amplitudes, start = file.amplitudes(), file.object_array("start", self.shape)
            problem.truth = file.object_array("truth", self.shape)
        kind = complex_of(self.dtype)
        return replace(
            problem,
            noise_variance=self.noise_variance,
            start=np.asarray(self._draw_start(problem, rng) if start is None else start, kind),
            truth=None if problem.truth is None else np.asarray(problem.truth, kind),
        )

    def notes(self) -> list[str]:
        return self._notes

    def load_kernels(self, backend: Backend) -> None:
        steps_class(self.kernel, backend)

    def memory_estimate(self, backend: Backend) -> int:
        (views, masks, planes), pixels = self._sizes(), math.prod(self.shape)
        real = np.dtype(self.dtype).itemsize
        results = (backend.library == "torch") * (1 + backend.on_gpu)  # of torch's FFT, which is never in place
        working = 7 * views + masks + pixels if self.kernel == "reference" else 2 * views * results
        on_device = real * (5 * views + 2 * masks + (7 + 2 * planes) * pixels + working)
        return on_device if backend.on_gpu else on_device + real * (views + 2 * masks + (4 + 2 * planes) * pixels)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ImagingTrial:
        problem = self.problem(rng)
        state = State(problem, Settings(self.damping, self.variance_cap), backend, self.dtype)
        return ImagingTrial(problem, Solver(state, self.kernel), self.iterations)

    def check(
        self, outputs: Outputs, trial: ImagingTrial, backend: Backend, rng: np.random.Generator
    ) -> dict[str, float]:
        """Two iterations against plain float64 NumPy.

        They begin near the problem's start, not on it: a flat start has frequencies that are exactly dark,
        whose phase is rounding noise in any implementation.
        """
        if not np.isfinite(outputs["object"]).all():
            raise AssertionError("the object holds NaN or infinity")
        problem, solver = trial.problem, trial.solver
        nudge = 0.1 * complex_normal(rng, self.shape) / np.sqrt(problem.precision)
        start = (problem.start + nudge).astype(problem.start.dtype)
        actual = backend.to_numpy(solver.solve(2, backend.asarray(start)))
        expected = solve_plainly(problem, solver.state.settings, start, 2)
        error = np.sqrt(np.sum(np.abs(actual - expected) ** 2) / np.sum(np.abs(expected) ** 2))
        return {"check_error": expect_small("object after two iterations", error, TOLERANCE[self.dtype])}

    def metrics(self, trial: ImagingTrial, backend: Backend, timings: Mapping[str, float]) -> dict[str, Any]:
        with backend.breakdown() as seconds:
            trial.solver.solve(min(self.iterations, 20))
        return convergence(trial.solver, trial.problem, self.iterations) | {
            "time_per_iteration_s": timings["solve"] / self.iterations,
            "fft_share": seconds["fft"] / sum(seconds.values()),
        }

    def images(self, outputs: Outputs, trial: ImagingTrial) -> dict[str, Host]:
        """Cut to the pixels that the data determine; the others are NaN, which is drawn blank."""
        problem, x = trial.problem, outputs["object"]
        region = problem.region()
        box = tuple(slice(where.min(), where.max() + 1) for where in np.nonzero(region))
        if problem.reference is None:
            x = x * best_turn(x[region], np.ones(1) if problem.truth is None else problem.truth[region])
        shown = {"recovered": x, "true": problem.truth}
        return {name: np.where(region, image, np.nan)[box] for name, image in shown.items() if image is not None}
