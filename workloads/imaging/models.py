"""The four forward models: their default problems, and what they take from a file."""

import math
from dataclasses import dataclass

import numpy as np

from workloads.base import Conflict, Host, complex_of, require_range
from workloads.imaging.measurements import Measurements
from workloads.imaging.problem import Problem, complex_normal
from workloads.imaging.workload import Imaging

GOLDEN_ANGLE = 2.39996
PROBE_SIDE = 128


def _distance(shape: tuple[int, ...], right: float = 0, up: float = 0) -> Host:
    """From a point near the middle, all in units of the shorter side."""
    rows, columns = ((np.arange(n) - n // 2) / min(shape) for n in shape)
    return np.hypot(rows[:, None] + up, columns - right)


def _phase_masks(rng: np.random.Generator, count: int, shape: tuple[int, ...], dtype: str) -> Host:
    masks = np.empty((count, *shape), complex_of(dtype))
    for mask in masks:
        mask[...] = np.exp(2j * np.pi * rng.random(shape))
    return masks


def _smooth_field(rng: np.random.Generator, shape: tuple[int, ...], length: float) -> Host:
    """Blurred noise from 0 to 1."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    blur = np.exp(-2 * (np.pi * length * frequency) ** 2)
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape)) * blur, shape)
    return (field - field.min()) / np.ptp(field)


@dataclass
class Holography(Imaging):
    damping: float = 0.0

    def _model(self, support: Host, reference: Host) -> Problem:
        clear = np.broadcast_to(np.float32(1), (1, *support.shape))
        return Problem.unscanned(clear, support=support, reference=reference)

    def _generate(self, rng: np.random.Generator) -> Problem:
        reference = complex_normal(rng, self.shape) * (_distance(self.shape, -0.2, -0.2) <= 0.2)
        return self._model(_distance(self.shape, 0.2, 0.2) <= 0.2, reference.astype(complex_of(self.dtype)))

    def _read(self, file: Measurements) -> Problem:
        file.require_views(1)
        return self._model(file.lit("support", file.shape) != 0, file.lit("reference", file.shape))

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        return np.zeros(self.shape)

    def _sizes(self) -> tuple[int, int, int]:
        return math.prod(self.shape), math.prod(self.shape), 1


@dataclass
class RandomCDI(Imaging):
    layers: int = 2

    def __post_init__(self) -> None:
        require_range(self, 1, math.inf, "layers")
        super().__post_init__()

    def _model(self, masks: Host, support: Host) -> Problem:
        return Problem.unscanned(masks[:1], later_masks=list(masks[1:]), support=support)

    def _generate(self, rng: np.random.Generator) -> Problem:
        return self._model(_phase_masks(rng, self.layers, self.shape, self.dtype), _distance(self.shape) <= 0.3)

    def _read(self, file: Measurements) -> Problem:
        file.require_views(1)
        masks = file.lit("masks", ("layers", *file.shape))
        if not np.allclose(np.abs(masks[1:]), 1, atol=1e-3):
            raise file.fault("'masks' after the first must have modulus 1, since the solver takes them as unitary")
        self.layers = len(masks)
        return self._model(masks, file.lit("support", file.shape) != 0)

    def _sizes(self) -> tuple[int, int, int]:
        return math.prod(self.shape), math.prod(self.shape), self.layers - 1


@dataclass
class CodedDiffraction(Imaging):
    measurements: int = 4

    def __post_init__(self) -> None:
        require_range(self, 1, math.inf, "measurements")
        super().__post_init__()

    def _generate(self, rng: np.random.Generator) -> Problem:
        return Problem.unscanned(_phase_masks(rng, self.measurements, self.shape, self.dtype))

    def _read(self, file: Measurements) -> Problem:
        self.measurements = file.views
        support = file.lit("support", file.shape) != 0 if "support" in file else None
        return Problem.unscanned(file.lit("masks", (file.views, *file.shape)), support=support)

    def _sizes(self) -> tuple[int, int, int]:
        return self.measurements * math.prod(self.shape), self.measurements * math.prod(self.shape), 0


@dataclass
class Ptychography(Imaging):
    variance_cap: float | None = 1.0
    scans: int = 40

    def __post_init__(self) -> None:
        require_range(self, 1, 10**6, "scans")
        super().__post_init__()
        if self.input is None:
            self._probe_shape: tuple[int, ...] = (min(PROBE_SIDE, min(self.shape) // 2),) * 2
            self._spiral()

    def _spiral(self) -> Host:
        side, number = self._probe_shape[0], np.arange(self.scans)
        points = 10 * side / PROBE_SIDE * np.sqrt(number) * np.exp(1j * GOLDEN_ANGLE * number)
        positions = np.rint(np.stack([points.imag, points.real], axis=1)).astype(np.int64)
        positions += [(n - side) // 2 for n in self.shape]
        if len(outside := np.flatnonzero(((positions < 0) | (positions + side > self.shape)).any(axis=1))):
            raise Conflict(
                f"scans={self.scans} spiral outside the object: image_shape={self.image_shape} holds "
                f"{outside[0]}. Lower scans or enlarge the image"
            )
        return positions

    def _generate(self, rng: np.random.Generator) -> Problem:
        probe = np.exp(-0.5 * (np.maximum(_distance(self._probe_shape) - 0.2, 0) / (0.05 * 0.2)) ** 2)
        return Problem(self.shape, probe[None], self._spiral(), scanned=True)

    def _read(self, file: Measurements) -> Problem:
        probe, (positions, shape) = file.lit("probe", file.shape).astype(complex), file.scan()
        if file.are_counts:
            probe *= np.sqrt(file.mean_power / np.sum(np.abs(probe) ** 2))
            file.notes.append("Took the data as photon counts, and scaled the probe to a pattern's mean power.")
        self.scans, self._probe_shape = file.views, file.shape
        return Problem(shape, probe[None], positions, scanned=True)

    def _draw_start(self, problem: Problem, rng: np.random.Generator) -> Host:
        return np.ones(self.shape)

    def _draw_object(self, rng: np.random.Generator) -> Host:
        amplitude, phase = (_smooth_field(rng, self.shape, self._probe_shape[0] / 32) for _ in range(2))
        return (0.4 + 0.6 * amplitude) * np.exp(1j * np.pi * (phase - 0.5))

    def _sizes(self) -> tuple[int, int, int]:
        return self.scans * math.prod(self._probe_shape), math.prod(self._probe_shape), 0
