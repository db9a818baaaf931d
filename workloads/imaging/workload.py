"""What the four imaging workloads share: their fields, and making their problem from a file or a generator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

import numpy as np

from backends import Backend
from workloads import Arrows, Conflict, Metrics, Presentation, Scaled
from workloads.base import Host, Outputs, Precision, complex_of, parse_shape, require_range, shape_text
from workloads.files.pictures import Picture
from workloads.imaging.footprint import Footprint
from workloads.imaging.measurements import DEFAULT_NOISE, MAX_SIDE, ImagingFile, Measurements, ZeroFrequency
from workloads.imaging.problem import Problem, complex_normal, polar
from workloads.imaging.solver import Solver, steps_class
from workloads.imaging.state import Damping, Settings, State
from workloads.imaging.trial import ImagingTrial

MIN_SIDE = 8
MAX_COUNT = 10**9  # of iterations, layers or measurements


@dataclass
class Imaging:
    """Recovers a complex object `x` from amplitudes `y = |A x + c| + noise`; a subclass says what `A` and `c` are.

    Args:
        image_shape: The object's height and width.
        iterations: The number of iterations of expectation propagation, whose equations are in solver.py.
            All are timed as one solve.
        noise_variance: The variance of the noise on the amplitudes. `None` takes the input's own if it has one,
            else 0.25 for photon counts, and else 1e-4.
        damping: The share of its old value that a message keeps, or `auto`, which adapts it to the misfit.
        variance_cap: The limit on a posterior variance, as a multiple of the prediction's.
        object: A picture for the object's amplitude.
        object_phase: A picture for its phase.
        kernel: `tuned` is numba or CUDA C, and `reference` is plain array code.
        dtype: The precision of real numbers, which complex ones follow.
        input: An `.npz` file with measurements, which also sets the sizes.
        zero_frequency: Where zero frequency lies in that file's patterns.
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

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel"],
        "step": "iteration",
        "error_metrics": ["nmse", "residual"],
        "precision_field": "dtype",
    }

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
        self._warnings: dict[str, str] = {}
        self._zero_frequency: ZeroFrequency = "auto"
        self._file_bytes = 0
        self._picture_bytes = 0
        self._bad_planes = 0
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
        self._bad_planes = file.bad_planes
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
        self._warnings = file.warnings
        self._zero_frequency = file.zero_frequency
        self._file_bytes = file.nbytes

    def _read(self, file: Measurements) -> Problem:
        """Read the model's arrays from a file, and set the model's counts from them."""
        raise NotImplementedError

    def _generate(self, rng: np.random.Generator) -> Problem:
        """Generate the model that is used without a file."""
        raise NotImplementedError

    def _footprint(self) -> Footprint:
        raise NotImplementedError

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        """Draw the first estimate from the prior."""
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
        problem.amplitudes = file.amplitudes()
        problem.bad_pixels = file.bad_pixels()
        problem.truth = file.object_array("truth", self.shape)
        return problem, file.object_array("start", self.shape)

    def problem(self, rng: np.random.Generator) -> Problem:
        variance = self.noise_variance or 0.0
        start = None
        if self.input is None:
            problem = self._simulated(rng, variance)
        else:
            problem, start = self._measured(self.input)
        if start is None:
            start = self._draw_start(problem, rng)
        problem.noise_variance = variance
        problem.start = np.asarray(start, complex_of(self.dtype))
        return problem

    def notes(self) -> list[str]:
        return self._notes

    def resolved(self) -> dict[str, Any]:
        place = "centre" if self._zero_frequency == "center" else self._zero_frequency
        return {"zero_frequency": place, "noise_variance": self.noise_variance}

    def load_kernels(self, backend: Backend) -> None:
        steps_class(self.kernel, backend)

    def _trial_bytes(self, backend: Backend) -> int:
        return replace(self._footprint(), bad_planes=self._bad_planes).trial(self.kernel, backend)

    def _worker_bytes(self, backend: Backend) -> int:
        return replace(self._footprint(), bad_planes=self._bad_planes).worker(self.kernel, backend)

    def memory_estimate(self, backend: Backend) -> int:
        return max(self._trial_bytes(backend), 0 if backend.on_gpu else self._picture_bytes)

    def worker_memory(self, backend: Backend) -> int:
        return max(self._worker_bytes(backend), self._picture_bytes) + self._file_bytes

    def prepare(self, backend: Backend, rng: np.random.Generator) -> ImagingTrial:
        problem = self.problem(rng)
        state = State(problem, Settings(self.damping, self.variance_cap), backend, self.dtype)
        return ImagingTrial(problem, Solver(state, self.kernel), self.iterations)

    def check(self, outputs: Outputs, trial: ImagingTrial, rng: np.random.Generator) -> Metrics:
        return trial.check(outputs, self.iterations, rng)

    def metrics(self, outputs: Outputs, trial: ImagingTrial, backend: Backend, timings: Mapping[str, float]) -> Metrics:
        return {**trial.metrics(outputs, self.iterations, timings), **self._warnings}

    def images(self, outputs: Outputs, trial: ImagingTrial) -> Mapping[str, Host | Scaled | Arrows]:
        return trial.pictures(outputs)
