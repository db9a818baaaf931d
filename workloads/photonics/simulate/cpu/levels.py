"""SLOS's buffers, and how its work is shared between threads."""

from typing import NamedTuple

import numpy as np

from backends.fft import aligned_zeros
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import SIZE, Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.cpu import norms, slos, slos_adjoint
from workloads.photonics.simulate.cpu.amplitudes import TopLevel
from workloads.photonics.simulate.cpu.groups import LevelBuffers, LevelJob
from workloads.photonics.simulate.cpu.norms import SCALE, SHIFT

WORTH_SHARING = 4000  # roughly the vector operations that pay for calling on the other threads once


class _Call(NamedTuple):
    tasks: int
    job: tuple[int, ...]  # a `LevelJob`


def _schedule(layout: Layout, tables: Tables, threads: int) -> tuple[list[_Call], list[_Call]]:
    """The calls of the forward pass and of the adjoint.

    With enough groups each thread takes whole groups, which keeps them in its cache. Otherwise the threads
    share the edges into each level that is large enough: forward from that level, and back from the one below.
    """
    circuit = layout.circuit
    groups = layout.groups
    top = circuit.photons
    normalises = int(circuit.space == "unbunched")
    edges = [size * k for k, size in enumerate(np.diff(tables.starts).tolist())]
    idle_threads = -groups % threads  # while the last groups are worked on
    has_enough_groups = 5 * idle_threads <= groups
    large = [] if has_enough_groups else [k for k in range(2, top + 1) if edges[k] > 2 * WORTH_SHARING]
    first_shared = min(large, default=top + 1)
    tasks = min(threads, groups) if groups * sum(edges[:first_shared]) > WORTH_SHARING else 1

    def whole(first: int, last: int) -> _Call:
        return _Call(tasks, tuple(LevelJob(1, first, last, layout.batch, normalises)))

    def shared(level: int) -> _Call:
        return _Call(threads, tuple(LevelJob(threads, level, level, layout.batch, normalises)))

    upward = [whole(1, first_shared - 1), *map(shared, range(first_shared, top + 1))]
    # The adjoint's step at the top starts from probabilities. For amplitudes, `TopLevel.seed` takes its place.
    highest = top - 1 if circuit.amplitudes else top
    if not large:
        return upward, [whole(0, highest)]
    return upward, [*map(shared, range(highest, first_shared - 2, -1)), whole(0, first_shared - 2)]


def _allocate(layout: Layout, tables: Tables, threads: int, parts: int) -> LevelBuffers:
    def padded(reals: int) -> int:
        """Whole cache lines are read past the end of a block, so rows end with a spare line of zeros."""
        return (int(reals) // layout.line + 2) * layout.line

    modes = layout.circuit.modes
    outcome_reals = 2 * layout.lanes
    bundle = layout.line * outcome_reals  # the top level is read in such pieces, also past the last group's end
    longest_block = tables.blocks[:, SIZE].max() * outcome_reals
    column = 2 * (modes + 1) * layout.line  # the extra mode stays zero, for padding edges
    all_groups = layout.groups * padded(tables.starts[-1] * outcome_reals)
    amplitudes = aligned_zeros((all_groups + bundle,), layout.dtype)[:all_groups]
    return LevelBuffers(
        light=aligned_zeros((layout.sets, modes, layout.pitch), layout.dtype),
        amplitudes=amplitudes.reshape(layout.groups, -1),
        scratch=aligned_zeros((threads, 3, padded(max(longest_block, 2 * bundle, column))), layout.dtype),
        totals=np.zeros((parts, layout.rows)),
    )


class Levels:
    """Goes from `light` to the rows of the result, and from their gradient to `grad_light`."""

    def __init__(self, layout: Layout, tables: Tables, threads: int) -> None:
        circuit = layout.circuit
        self._upward, self._downward = _schedule(layout, tables, threads)
        parts = LevelJob(*self._upward[-1].job).parts
        buffers = _allocate(layout, tables, threads, parts)
        self.light = buffers.light
        self.grad_light = np.zeros((parts, *buffers.light.shape))
        width = (0,) * (2 * layout.lanes)  # see groups.py
        self._arguments = (width, tuple(tables), tuple(buffers))
        self._top = TopLevel(layout, tables, buffers.amplitudes) if circuit.amplitudes else None

        self._normalises = circuit.space == "unbunched" and not circuit.amplitudes
        self._row_tasks = threads if layout.rows * circuit.outputs > layout.line * WORTH_SHARING else 1
        self._totals = buffers.totals
        self._shifts = np.empty((self._row_tasks, layout.rows))
        self._norms = np.tile(np.array([0, 1], layout.dtype), (layout.rows, 1))  # Fock space's shift and scale
        self._tiny = float(np.finfo(layout.dtype).tiny)

    def forward(self, out: Host) -> None:
        # The kernel writes probabilities in any case; amplitudes then overwrite them.
        probabilities = out if self._top is None else out.reshape(2, len(out), -1)[0]
        if self._normalises:
            self._totals.fill(0)
        for tasks, job in self._upward:
            slos.forward(tasks, job, *self._arguments, probabilities)
        if self._top is not None:
            self._top.read(out)
        elif self._normalises:
            self._norms[:, SCALE] = 1 / np.maximum(self._totals.sum(axis=0), self._tiny)
            norms.scale_rows(self._row_tasks, out, self._norms)

    def backward(self, grad: Host, out: Host) -> None:
        """Add to `grad_light`. It uses up the last forward pass, which gave `out`."""
        if self._top is not None:
            self._top.seed(grad)
        elif self._normalises:
            norms.find_shifts(self._row_tasks, grad, out, self._shifts)
            self._norms[:, SHIFT] = self._shifts.sum(axis=0)
        gradients = (grad, self._norms, self.grad_light)  # a `slos_adjoint.LevelGradients`
        for tasks, job in self._downward:
            slos_adjoint.backward(tasks, job, *self._arguments, gradients)
