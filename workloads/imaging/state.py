"""The solver's arrays on the device, with the centring shifts folded into the data.

Shifting before an FFT only turns the phases of its result, which the measurement update carries along
unchanged. Shifting after it only reorders the amplitudes. So the loop needs plain FFTs alone.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from backends import Array, Backend
from workloads.base import Host, complex_of
from workloads.imaging.damping import FIRST_SCHEDULE
from workloads.imaging.problem import Problem

TINY = 1e-12  # the least amplitude |p| and variance q
LEAST_VARIANCE = 1e-10  # of a prediction; if TINY made the posterior's larger than this, the solve would diverge
LEAST_SHARE = 0.01  # of a posterior's precision that a message keeps
OUTSIDE_SUPPORT = 1e10  # the prior's precision λ there
NEGLIGIBLE = 1e-15  # of the masks' maximum; squares of less would be denormal in float32, and very slow

# The columns of `State.precisions`, which has a row for each view.
POSTERIOR = 0  # t, of the object's prediction of the view
GAMMA = 1  # γ, of the message s to the object
TAU = 2  # τ, of the message p to the detector

Damping: TypeAlias = float | Literal["auto"]


@dataclass(frozen=True)
class Settings:
    damping: Damping  # d
    variance_cap: float | None

    @property
    def adapts(self) -> bool:
        return self.damping == "auto"

    @property
    def cap(self) -> float:
        return float(self.variance_cap or math.inf)


def _first_masks(problem: Problem, complex_type: np.dtype[np.complexfloating]) -> Host:
    masks = np.array(problem.masks, complex_type, order="C")
    least = NEGLIGIBLE * max(np.abs(mask).max() for mask in masks)
    for mask in masks:
        mask[np.abs(mask) <= least] = 0
    return masks


def _later_mask(problem: Problem, layer: int, gain: float) -> Host:
    """A later mask in the order of an FFT, divided by the gain of the FFT before it."""
    mask = np.fft.ifftshift(problem.later_masks[layer]).astype(complex, copy=False)
    if layer == 0:
        # The shift that the first FFT lacks turns frequency k by 2π k (n // 2) / n. Another FFT follows, so it matters.
        row_turns, column_turns = (np.exp(2j * np.pi * (np.arange(n) * (n // 2) % n) / n) for n in problem.shape)
        for row, turn in zip(mask, row_turns, strict=True):
            row *= turn * column_turns
    mask /= gain
    return mask


def _amplitudes(problem: Problem) -> Host:
    """The amplitudes in the order of an FFT. Bad pixels are NaN, so that the loop need not read a mask."""
    amplitudes = np.fft.ifftshift(problem.amplitudes, axes=(1, 2))
    if problem.bad_pixels is not None:
        np.copyto(amplitudes, np.nan, where=np.fft.ifftshift(problem.bad_pixels, axes=(-2, -1)))
    return amplitudes


def _start_precisions(problem: Problem, prior: Host, patches: list[tuple[slice, slice]]) -> Host:
    """`t = τ = 1 / ⟨w / λ⟩` and `γ = 0`."""
    precisions = np.zeros((len(patches), 3))
    for view, patch in enumerate(patches):
        weight = np.abs(problem.masks[view % len(problem.masks)].astype(complex)) ** 2
        precisions[view, [POSTERIOR, TAU]] = 1 / np.mean(weight / prior[patch])
    return precisions


class State:
    """All arrays of one solver. A propagation leaves its result in `plan.data`, `plan.gain` times too large."""

    def __init__(self, problem: Problem, settings: Settings, backend: Backend, dtype: str) -> None:
        """The arrays that need temporaries come first, so that set-up takes no more memory than a trial."""
        complex_type = complex_of(dtype)
        _, height, width = problem.amplitudes.shape
        self.backend = backend
        self.settings = settings
        self.dtype = dtype
        self.noise_variance = problem.noise_variance
        self.patches = [(slice(r, r + height), slice(c, c + width)) for r, c in problem.positions.tolist()]
        self.positions = backend.asarray(problem.positions, np.int64)
        self._set_prior(problem)
        self.masks = backend.asarray(_first_masks(problem, complex_type))
        self.plan = backend.fft_plan(problem.amplitudes.shape, complex_type)
        self.later_masks = [
            backend.asarray(_later_mask(problem, layer, self.plan.gain), complex_type)
            for layer in range(len(problem.later_masks))
        ]
        self.amplitudes = backend.asarray(_amplitudes(problem), dtype)
        self.has_bad_pixels = problem.bad_pixels is not None
        self.has_reference = problem.reference is not None
        self.reference = backend.asarray(problem.reference if self.has_reference else [[0]], complex_type)
        self.start = backend.asarray(problem.start, complex_type)

        self.x = backend.zeros(problem.shape, complex_type)
        self.messages = backend.zeros(problem.amplitudes.shape, complex_type)  # s, in the object's plane
        self.precisions = backend.zeros((len(self.patches), 3), np.float64)
        self._first_schedule = backend.asarray(FIRST_SCHEDULE, np.float64)
        self.schedule = backend.asarray(FIRST_SCHEDULE, np.float64)  # of the damping

    def _set_prior(self, problem: Problem) -> None:
        prior = np.ones(problem.shape) if problem.support is None else np.where(problem.support, 1, OUTSIDE_SUPPORT)
        self.prior = self.backend.asarray(prior, self.dtype)  # λ
        self._start_precisions = self.backend.asarray(_start_precisions(problem, prior, self.patches))

    def reset(self, start: Array) -> None:
        """With no message yet and `t = τ`, the first prediction is the start's own wave."""
        self.x[...] = start
        self.messages[...] = 0
        self.precisions[...] = self._start_precisions
        self.schedule[...] = self._first_schedule
