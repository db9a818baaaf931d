"""The solver's steps on the CPU: the fused kernels, with all their buffers made once."""

import numpy as np

from backends import Array
from backends.fft import CACHE_LINE, aligned_zeros, padded_zeros
from backends.threads import use_threads
from workloads.base import Host
from workloads.imaging import kernels, object_kernels
from workloads.imaging.damping import adapt_step
from workloads.imaging.state import GAMMA, POSTERIOR, TAU, State


def _as_pairs(state: State, array: Array) -> Host:
    """A complex array's memory as reals."""
    return state.backend.native(array).view(state.dtype)


def _first_equal_rows(plane: Host) -> Host:
    """For each row, the first of the run of equal rows that it belongs to."""
    differs = np.r_[True, (plane[1:] != plane[:-1]).any(axis=1)]
    return np.maximum.accumulate(np.arange(len(plane)) * differs)


def _variance_rows(state: State) -> Host:
    """For each row of the object, the first row that has the same `P`.

    Where every view lights the whole object evenly, but for rounding, `P` varies only with the prior.
    """
    masks = state.backend.native(state.masks)
    rounding = 4 * np.finfo(state.dtype).eps
    covers_object = masks.shape[1:] == state.x.shape
    if covers_object and all(np.ptp(modulus) <= rounding * modulus.max() for modulus in map(np.abs, masks)):
        return _first_equal_rows(state.backend.native(state.prior))
    return np.arange(state.x.shape[0])


def _coverage(state: State, tasks: int) -> object_kernels.Coverage:
    native = state.backend.native
    rows = state.x.shape[0]
    _, height, width = state.amplitudes.shape
    positions = native(state.positions)
    tops, lefts = positions.T
    object_row = (tops[:, None] + np.arange(height)).ravel()  # of each row of each view
    covering = np.argsort(object_row, kind="stable") // height
    firsts = np.searchsorted(np.sort(object_row), np.arange(rows + 1))
    spans = np.zeros((rows, 2), np.int64)
    for row in np.unique(object_row):
        corners = lefts[covering[firsts[row] : firsts[row + 1]]]
        spans[row] = corners.min(), corners.max() + width
    bounds = np.searchsorted(firsts, np.arange(tasks + 1) * len(covering) // tasks)  # equal shares of the views
    bounds[-1] = rows
    mask_rows = _first_equal_rows(native(state.masks).reshape(-1, width))
    reference_rows = _first_equal_rows(native(state.reference)) if state.has_reference else np.zeros(height, np.int64)
    variance_rows = _variance_rows(state)
    repeats = np.bincount(variance_rows, minlength=rows)
    return object_kernels.Coverage(
        positions, covering, firsts, spans, bounds, mask_rows, reference_rows, variance_rows, repeats
    )


class TunedSteps:
    def __init__(self, state: State) -> None:
        native = state.backend.native
        count, height, width = state.amplitudes.shape
        rows, columns = state.x.shape
        self._state = state
        self._tasks = use_threads(state.backend.thread_count)
        self._later_masks = [_as_pairs(state, mask) for mask in state.later_masks]
        self._amplitudes, self._prior, self._schedule = map(native, (state.amplitudes, state.prior, state.schedule))
        views = kernels.Views(
            precisions=native(state.precisions),
            factors=np.zeros((count, len(kernels.FACTORS)), state.dtype),
            sums=padded_zeros((self._tasks, count + 1), np.float64),
            pixels=height * width,
            gain=state.plan.gain,
            noise_variance=float(state.noise_variance),
        )
        arrays = object_kernels.ObjectArrays(
            x=_as_pairs(state, state.x),
            variance=aligned_zeros((rows, columns), state.dtype),
            messages=_as_pairs(state, state.messages),
            masks=_as_pairs(state, state.masks),
            reference=_as_pairs(state, state.reference)[: height if state.has_reference else 0],
            scratch=padded_zeros((self._tasks, 2 * columns + CACHE_LINE), state.dtype),
        )
        coverage = _coverage(state, self._tasks)
        self._precisions = views.precisions
        self._factors = views.factors
        self._masks = arrays.masks
        self._variance = arrays.variance
        self._scratch = arrays.scratch
        self._views = tuple(views)
        self._arrays = tuple(arrays)
        self._coverage = tuple(coverage)
        # The pixels that no view covers hold the start at first, and must become 0 once.
        self._whole_rows = tuple(coverage._replace(spans=np.tile([0, columns], (rows, 1))))
        self._next_coverage = self._whole_rows

    def _waves(self) -> Host:
        """The plan's buffer. It is looked up each time, since a transform may leave its result in a new array."""
        return self._state.backend.native(self._state.plan.buffer).view(self._factors.dtype)

    def _light(self, of_wave: Host | float, of_message: Host | float) -> None:
        self._factors[:, kernels.OF_WAVE] = of_wave
        self._factors[:, kernels.OF_MESSAGE] = of_message
        object_kernels.combine(self._tasks, self._waves(), self._factors, self._arrays, self._coverage, False)

    def illuminate(self) -> None:
        self._light(1, 0)

    def predict(self) -> None:
        t, gamma, tau = (self._precisions[:, column] for column in (POSTERIOR, GAMMA, TAU))
        self._light(t / tau, gamma / tau)
        self._next_coverage = self._whole_rows
        self._scratch.fill(0)  # a solve that diverged may have left NaN beyond the spans

    def modulate(self, layer: int, conjugate: bool) -> None:
        kernels.modulate(self._tasks, self._waves(), self._later_masks[layer], -1.0 if conjugate else 1.0)

    def measure(self) -> None:
        settings = self._state.settings
        kernels.measure(self._tasks, self._waves(), self._amplitudes, self._views, settings.cap, settings.adapts)

    def reduce(self) -> None:
        kernels.plan_messages(self._views, self._schedule)
        object_kernels.weigh(self._tasks, self._views, self._coverage, self._masks, self._prior, self._variance)
        kernels.plan_predictions(self._views)
        if self._state.settings.adapts:
            adapt_step(np, self._schedule)

    def combine(self) -> None:
        object_kernels.combine(self._tasks, self._waves(), self._factors, self._arrays, self._next_coverage, True)
        self._next_coverage = self._coverage
