"""The solver's steps on the CPU: the fused kernels, with all their buffers made once."""

import math

import numpy as np

from backends import Array
from backends.fft import padded_zeros
from backends.jit import use_threads
from workloads.base import Host
from workloads.imaging import kernels
from workloads.imaging.state import State


def _coverage(positions: Host, patch: tuple[int, ...], rows: int) -> tuple[Host, Host, Host]:
    """For each row of the object: the columns that views cover, and those views as a range of one list."""
    row_of = (positions[:, :1] + np.arange(patch[0])).ravel()
    views = np.argsort(row_of, kind="stable") // patch[0]
    firsts = np.searchsorted(np.sort(row_of), np.arange(rows + 1))
    spans = np.zeros((rows, 2), np.int64)
    for row in np.unique(row_of):
        lefts = positions[views[firsts[row] : firsts[row + 1]], 1]
        spans[row] = lefts.min(), lefts.max() + patch[1]
    return spans, firsts, views


class TunedSteps:
    def __init__(self, state: State) -> None:
        self._state, native = state, state.backend.native
        self._tasks = use_threads(state.backend.thread_count)
        self._messages, self._x = self._pairs(state.messages), self._pairs(state.x)
        self._later_masks = [self._pairs(mask) for mask in state.later_masks]
        self._amplitudes, self._scalars = native(state.amplitudes), native(state.scalars)
        cap = state.settings.variance_cap
        self._cap = math.inf if cap is None else float(cap)
        self._constants = (state.plan.gain, float(state.noise_variance))

        (views, *patch), (rows, columns), positions = (self._amplitudes.shape, state.x.shape, native(state.positions))
        spans, firsts, covering = _coverage(positions, tuple(patch), rows)
        fixed = (self._pairs(state.masks), self._pairs(state.reference), state.has_reference, native(state.precision))
        self._model = (*fixed, positions, spans, firsts, covering)
        # Each task takes rows of the object with an equal share of the views' rows.
        self._bounds = np.searchsorted(firsts, np.arange(self._tasks + 1) * len(covering) // self._tasks)
        self._scratch = padded_zeros((self._tasks, columns), state.dtype)
        self._sums = padded_zeros((self._tasks, views), np.float64)
        self._factors = np.zeros((views, 4))
        self._stale = False

    def _pairs(self, array: Array) -> Host:
        return self._state.backend.native(array).view(self._state.dtype)

    def _arrays(self) -> tuple[Host, Host, Host]:
        return self._pairs(self._state.plan.buffer), self._messages, self._amplitudes

    def _pass_over_object(self, gather: bool) -> None:
        plan = self._state.plan
        buffers = (self._x, self._scratch, self._scalars, self._sums)
        kernels.combine(gather, self._bounds, self._pairs(plan.buffer), self._model, *buffers, plan.gain)

    def illuminate(self) -> None:
        use_threads(self._tasks)
        self._pass_over_object(gather=False)
        self._stale = True

    def modulate(self, layer: int, conjugate: bool) -> None:
        waves = self._pairs(self._state.plan.buffer)
        kernels.modulate(self._tasks, waves, self._later_masks[layer], -1.0 if conjugate else 1.0)

    def reduce(self) -> None:
        kernels.reduce(self._arrays(), self._scalars, self._sums, *self._constants, self._cap)

    def measure(self, damping: float) -> None:
        kernels.measure(self._arrays(), self._scalars, self._sums, self._factors, *self._constants, float(damping))

    def combine(self) -> None:
        if self._stale:  # the kernel never visits pixels that no view covers, and those hold the start
            self._x.fill(0)
            self._stale = False
        self._pass_over_object(gather=True)
