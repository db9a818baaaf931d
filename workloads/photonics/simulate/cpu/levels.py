"""SLOS's buffers, and the calls of its kernels."""

import numpy as np

from backends.fft import aligned_zeros
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import SIZE, Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.cpu import norms, slos, slos_adjoint
from workloads.photonics.simulate.cpu.amplitudes import TopLevel
from workloads.photonics.simulate.cpu.groups import LevelBuffers
from workloads.photonics.simulate.cpu.norms import SCALE, SHIFT
from workloads.photonics.simulate.cpu.schedule import WORTH_SHARING, Schedule


def _offsets(layout: Layout, tables: Tables) -> Host:
    """How far each level lies from its positions. A top level that covers the lowest ones starts the buffer."""
    offsets = np.zeros(layout.circuit.photons + 1, np.int64)
    if layout.covered_levels:
        top_start, top_end = tables.starts[-2:]
        offsets[:-1] = top_end - top_start - tables.starts[layout.covered_levels]
        offsets[-1] = -top_start
    return offsets


def _allocate(layout: Layout, tables: Tables, threads: int, parts: int) -> LevelBuffers:
    def padded(reals: int) -> int:
        """Whole cache lines are read past the end of a block, so rows end with a spare line of zeros."""
        return (int(reals) // layout.line + 2) * layout.line

    modes = layout.circuit.modes
    outcome_reals = 2 * layout.lanes
    bundle = layout.line * outcome_reals  # the top level is read in such pieces, also past the last group's end
    longest_block = tables.blocks[:, SIZE].max() * outcome_reals
    column = 2 * (modes + 1) * layout.line  # the extra mode stays zero, for padding edges
    offsets = _offsets(layout, tables)
    outcomes = (tables.starts[1:] + offsets).max()
    all_groups = layout.groups * padded(outcomes * outcome_reals)
    amplitudes = aligned_zeros((all_groups + bundle,), layout.dtype)[:all_groups]
    return LevelBuffers(
        light=aligned_zeros((layout.sets, modes, layout.pitch), layout.dtype),
        amplitudes=amplitudes.reshape(layout.groups, -1),
        offsets=offsets,
        scratch=aligned_zeros((threads, 3, padded(max(longest_block, 2 * bundle, column))), layout.dtype),
        totals=np.zeros((parts, layout.rows)),
    )


class Levels:
    """Goes from `light` to the rows of the result, and from their gradient to `grad_light`."""

    def __init__(self, layout: Layout, tables: Tables, threads: int) -> None:
        circuit = layout.circuit
        top = circuit.photons
        # The adjoint's step at the top starts from probabilities. For amplitudes, `TopLevel.seed` takes its place.
        highest = top - 1 if circuit.amplitudes else top
        schedule = Schedule(layout, tables, threads)
        self._upward = schedule.upward(top)
        self._refilling = schedule.upward(layout.covered_levels - 1)
        self._before_refilling = schedule.downward(highest, top - 1) if self._refilling else []
        self._downward = schedule.downward(top - 2 if self._refilling else highest, 0)
        parts = schedule.parts
        buffers = _allocate(layout, tables, threads, parts)
        self.light = buffers.light
        self.grad_light = np.zeros((parts, *buffers.light.shape))
        width = (0,) * (2 * layout.lanes)  # see groups.py
        self._arguments = (width, tuple(tables), tuple(buffers))

        self._normalises = circuit.space == "unbunched" and not circuit.amplitudes
        self._row_tasks = threads if layout.rows * circuit.outputs > layout.line * WORTH_SHARING else 1
        self._top = TopLevel(layout, tables, buffers, self._row_tasks) if circuit.amplitudes else None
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
        for tasks, job in self._before_refilling:
            slos_adjoint.backward(tasks, job, *self._arguments, gradients)
        for tasks, job in self._refilling:  # these end below the top, and so write no probabilities
            slos.forward(tasks, job, *self._arguments, out)
        for tasks, job in self._downward:
            slos_adjoint.backward(tasks, job, *self._arguments, gradients)
