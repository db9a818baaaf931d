"""The solver's steps on the CPU: fused kernels around the backend's FFTs, on chunks of views that stay in cache.

The FFTs' gains are folded into the ramps and the transfer function. Where all positions are whole pixels, the ramps
are flat and the probe needs no transforms.
"""

from collections.abc import Callable

import numpy as np

from backends import Array
from backends.fft import aligned_zeros
from backends.threads import use_threads
from workloads.base import Host
from workloads.imaging.refining import kernels
from workloads.imaging.refining.state import DARK, DIM, SUMS, PlacedViews, RefiningState, Unknown


class TunedDescent:
    def __init__(self, state: RefiningState) -> None:
        self._state = state
        self._tasks = use_threads(state.backend.thread_count)
        self._per_gain = state.plan.gain**-2  # undoes a pair of transforms
        self._probes = aligned_zeros(self._waves().shape, state.dtype)
        self._source, self._probe_pull = aligned_zeros((2, 1, *state.probe.value.shape), state.complex_type)
        self._sums = np.zeros((self._tasks, state.chunk, SUMS))
        self._no_sums = np.zeros((self._tasks, state.chunk, 0))
        self._object = self._planes(state.object)
        self._background = self._planes(state.background)
        self._probe_weight = self._reals(state.probe.weight)
        detector = kernels.DetectorArrays(
            amplitudes=self._reals(state.amplitudes),
            valid=self._reals(state.valid),
            per_gain=self._per_gain if state.transfer is None else 1.0,
            refines_background="background" in state.refine,
        )
        self._detector = tuple(detector)
        if state.transfer is not None:
            transfer = state.backend.native(state.transfer)[None, None] * self._per_gain
            self._there = transfer.view(state.dtype)
            self._back = transfer.conj().view(state.dtype)

    def _reals(self, array: Array) -> Host:
        """An array's memory, in which a complex number is two reals."""
        return self._state.backend.native(array).view(self._state.dtype)

    def _planes(self, unknown: Unknown) -> kernels.Fields:
        return tuple(self._reals(array) for array in (unknown.value, unknown.velocity, unknown.pull, unknown.weight))

    def _waves(self) -> Host:
        """The plan's buffer. It is looked up each time, since a transform may leave its result in a new array."""
        return self._reals(self._state.plan.buffer)

    def _fft(self, transform: Callable[[], None]) -> None:
        with self._state.backend.operation("fft"):
            transform()

    def _transform_probe(self, source: Host, target: Host, transform: Callable[[], None]) -> None:
        state = self._state
        if state.shifts:
            state.backend.native(state.probe_plan.data)[...] = source
            self._fft(transform)
            source = state.backend.native(state.probe_plan.data)
        target[...] = source

    def gather(self, placed: PlacedViews) -> Host:
        state = self._state
        native = self._state.backend.native
        sums = np.zeros((len(placed.views), SUMS))
        self._transform_probe(native(state.probe.value), self._source, state.probe_plan.forward)
        self._probe_pull.fill(0)
        for first in range(0, len(sums), state.chunk):
            part = slice(first, first + state.chunk)
            self._gather_chunk(PlacedViews(*(field[part] for field in placed)), sums[part])
        if "probe" in state.refine:
            self._transform_probe(self._probe_pull[0], native(state.probe.pull), state.probe_plan.inverse)
        return sums

    def _gather_chunk(self, placed: PlacedViews, sums: Host) -> None:
        state = self._state
        tasks = self._tasks
        plan = self._state.plan
        real = self._state.dtype
        factors = placed.brightness * (self._per_gain if state.shifts else 1)
        ramps = (placed.down * factors[:, None]).view(real), placed.across.view(real)
        self._sums.fill(0)
        self._waves()[len(sums) :] = 0  # a batch's last chunk may not fill the plan

        kernels.modulate(tasks, self._waves(), self._source.view(real), ramps, True)
        if state.shifts:
            self._fft(plan.inverse)
        x = self._object[0]
        flux = placed.brightness**2
        kernels.illuminate(tasks, self._waves(), self._probes, x, placed.corners, flux, self._probe_weight)
        self._visit_detector(placed)
        moves = self._sums if "positions" in state.refine else self._no_sums
        kernels.pull_object(tasks, self._waves(), self._probes, placed.corners, state.frame[1], self._object, moves)
        if "probe" in state.refine:
            if state.shifts:
                self._fft(plan.forward)
            kernels.pull_probe(tasks, self._waves(), ramps, self._probe_pull.view(real))
        np.sum(self._sums[:, : len(sums)], axis=0, out=sums)

    def _visit_detector(self, placed: PlacedViews) -> None:
        """Turn `ψ` into `Δ = Dᴴ(q D ψ)`."""
        plan = self._state.plan
        is_near = self._state.transfer is not None
        self._fft(plan.forward)
        if is_near:
            self._filter(self._there, placed.down.conj(), placed.across.conj())
            self._fft(plan.inverse)
        kernels.compare(self._tasks, self._waves(), placed.views, self._detector, self._background, self._sums)
        if is_near:
            self._fft(plan.forward)
            self._filter(self._back, placed.down, placed.across)
        self._fft(plan.inverse)

    def _filter(self, transfer: Host, down: Host, across: Host) -> None:
        real = self._state.dtype
        kernels.modulate(self._tasks, self._waves(), transfer, (down.view(real), across.view(real)), False)

    def descend(self, unknown: Unknown, length: float, momentum: float) -> None:
        least = DIM * float(self._reals(unknown.weight).max()) + DARK
        kernels.descend(self._tasks, self._planes(unknown), float(length), float(momentum), least)
