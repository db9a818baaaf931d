"""The launches of one layout, prepared once: all sets and inputs in one launch for each level."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from backends import Array, Backend
from backends.cuda import WARP, Launch, blocks_for
from workloads.base import Host, complex_of
from workloads.photonics.simulate.blocks.edges import MODE_BITS, MODE_MASK, SIZE, Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.blocks.tables import build_tables
from workloads.photonics.simulate.gpu.columns import column_tables

THREADS = 128
MOST_THREADS = 256  # any kernel's registers allow so many
UNROLL = 8  # as in slos.cu


# The lists of parameters that slos.cu defines under the same names.
class _ShapeArguments(NamedTuple):
    rows: int
    batch: int
    modes: int
    photons: int
    pitch: int


class _AmplitudeArguments(NamedTuple):
    lanes: int
    positions: int
    amplitudes: Array


class _LevelArguments(NamedTuple):
    lights: Array
    blocks: Array
    pieces: Array
    piece_count: int
    level: int


class _EdgeArguments(NamedTuple):
    heads: Array
    tails: Array
    tail_rows: int


class _ResultArguments(NamedTuple):
    bunching: Array
    outputs: int
    is_complex: int


def _pieces(tables: Tables, level: int, length: int) -> Host:
    """The level's blocks, cut to `length` outcomes. Each is packed like an edge: its block, and its first outcome."""
    numbers = np.arange(*tables.first_blocks[level : level + 2])
    counts = (tables.blocks[numbers, SIZE] + length - 1) // length
    first_pieces = counts.cumsum() - counts
    within = np.arange(counts.sum()) - np.repeat(first_pieces, counts)  # each piece's number within its block
    return np.repeat(numbers, counts) << MODE_BITS | within * length


def _tail_parents(tables: Tables, modes: int) -> Host:
    """The edges as `[edge, tail]`, with 0 for none. A block's tails have under 2¹⁵ parents, so 32 bits do."""
    edges = tables.tail_parents.T
    return np.where(edges & MODE_MASK < modes, edges, 0).astype(np.int32)


def _tail_children(tables: Tables, modes: int) -> Host:
    """`[mode, tail]` is the child's position, or 0 for none. So all threads of a warp work on one mode."""
    edges = tables.tail_children
    positions = np.zeros((modes + 1, len(edges)), np.int32)
    positions[edges & MODE_MASK, np.arange(len(edges))[:, None]] = edges >> MODE_BITS
    return positions[:modes]


def threads_for(count: int) -> int:
    """Whole warps, for a block that shares `count` items."""
    return min(WARP * blocks_for(count, WARP), MOST_THREADS)


class _CudaOptics:
    """The launches of optics.cu, with the light and its gradient."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        complex_type = complex_of(layout.dtype)
        module = backend.cuda_module(Path(__file__).with_name("optics.cu"), layout.dtype)
        modes = circuit.modes
        photons = circuit.photons
        pitch = layout.pitch // 2
        self.light = backend.zeros((layout.sets, modes, pitch), complex_type)
        self.grad = backend.zeros((layout.sets, modes, pitch), complex_type)
        light = (layout.batch, modes, photons, pitch, circuit.inputs, self.light)
        sources = (backend.asarray(circuit.sources), backend.asarray(circuit.entrance, layout.dtype))

        def over_rows(name: str, *rest: Any) -> Launch:
            return module.prepare(name, layout.rows, threads_for(modes * photons), *light, *rest)

        if circuit.is_mesh:  # its kernels work out each cell's place, which spares the reads of a table
            self.forward = over_rows("mesh_forward", circuit.meshes, circuit.cell_angles, *sources)
            self.backward = over_rows("mesh_backward", circuit.meshes, circuit.cell_angles, self.grad)
            return
        tables = column_tables(circuit)
        matrices, inverses, adjoints = (backend.asarray(entries, complex_type) for entries in tables.matrices)
        spares = backend.zeros((layout.rows, 2, modes, photons), complex_type)
        forms = backend.asarray(tables.linear_forms, layout.dtype)
        columns, runs, turns = map(backend.asarray, (tables.columns, tables.runs, tables.turns))
        elements = (circuit.weights, len(tables.columns) - 1, columns, runs, turns, forms, spares)
        self.forward = over_rows("elements_forward", *elements, matrices, *sources)
        self.backward = over_rows("elements_backward", *elements, inverses, adjoints, self.grad)


class CudaKernels:
    """Queues a simulator's passes on the caller's arrays. It allocates nothing, so a CUDA graph can record it."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        self._backend = backend
        self._optics = _CudaOptics(layout, backend)
        self._module = backend.cuda_module(Path(__file__).with_name("slos.cu"), layout.dtype)
        self._totals = backend.asarray(np.ones(layout.rows))
        self._shifts = backend.asarray(np.zeros(layout.rows))
        self._is_normalised = circuit.space == "unbunched" and not circuit.amplitudes
        self._prepare_levels(layout, build_tables(layout))
        if self._is_normalised:
            self._prepare_norms(layout.rows, circuit.outputs)

    def _prepare_levels(self, layout: Layout, tables: Tables) -> None:
        backend = self._backend
        prepare = self._module.prepare
        circuit = layout.circuit
        rows = layout.rows
        lanes = layout.lanes
        modes = circuit.modes
        photons = circuit.photons

        shape = _ShapeArguments(rows, layout.batch, modes, photons, layout.pitch // 2)
        positions = int(tables.starts[-1])
        values = backend.zeros((layout.groups, positions, lanes), complex_of(layout.dtype))
        values[:, 0] = 1  # c₀
        amplitudes = _AmplitudeArguments(lanes, positions, values)
        copies = max(min(256 // rows, 32), 1)  # with few rows, many warps would add to the same sums
        sums = backend.zeros((copies, photons, modes, 2, rows), "float64")
        blocks = backend.asarray(tables.blocks)
        result = _ResultArguments(backend.asarray(tables.bunching), circuit.outputs, int(circuit.amplitudes))

        def over_level(name: str, number: int, edges: _EdgeArguments, *rest: Any) -> Launch:
            pieces = _pieces(tables, number, UNROLL * WARP // lanes)
            grid = blocks_for(layout.groups * len(pieces), THREADS // WARP)
            level = _LevelArguments(self._optics.light, blocks, backend.asarray(pieces), len(pieces), number)
            return prepare(name, grid, THREADS, *shape, *amplitudes, *level, *edges, *rest)

        def upload(heads: Host, tails: Host) -> _EdgeArguments:
            return _EdgeArguments(backend.asarray(heads), backend.asarray(tails), tails.shape[1])

        parents = upload(tables.parents, _tail_parents(tables, modes))
        children = upload(tables.children, _tail_children(tables, modes))
        gap = int(circuit.space == "unbunched")
        parts = blocks_for(circuit.outputs, THREADS // lanes)

        self._upward = [over_level("slos_forward", k + 1, parents, *result) for k in range(photons)]
        seed = (*shape, *amplitudes, *result, parts, self._totals, self._shifts)
        self._seed = prepare("slos_seed", layout.groups * parts, THREADS, *seed)
        self._downward = [over_level("slos_backward", k, children, gap, sums, copies) for k in reversed(range(photons))]
        counts = (layout.sets * circuit.weight_count, layout.batch * circuit.inputs)
        grid = blocks_for(rows * modes * photons, THREADS)
        self._gather = prepare("slos_gather", grid, THREADS, *shape, sums, copies, self._optics.grad, *counts)

    def _prepare_norms(self, rows: int, outputs: int) -> None:
        prepare = self._module.prepare
        parts = blocks_for(outputs, 16 * MOST_THREADS)

        def over_parts(name: str, sums: Array) -> Launch:
            return prepare(name, rows * parts, threads_for(outputs), parts, outputs, sums)

        self._clear_norms = prepare("clear_norms", blocks_for(rows, THREADS), THREADS, rows, self._totals, self._shifts)
        self._upward += [over_parts("add_totals", self._totals), over_parts("normalise", self._totals)]
        self._add_shifts = over_parts("add_shifts", self._shifts)

    def forward(self, angles: Array, inputs: Array, result: Array) -> None:
        run = self._module.run
        operation = self._backend.operation
        with operation("mesh"):
            run([self._optics.forward], angles, inputs)
        with operation("slos"):
            if self._is_normalised:
                run([self._clear_norms])
            run(self._upward, result)

    def backward(self, given: tuple[Array, Array], result: Array, grad: Array, grads: tuple[Array, Array]) -> None:
        """Fill `grads` with the gradients for the angles and inputs that the last `forward` was `given`."""
        run = self._module.run
        operation = self._backend.operation
        with operation("slos adjoint"):
            if self._is_normalised:
                run([self._add_shifts], grad, result)
            run([self._seed], grad)
            run(self._downward)
            run([self._gather], *grads)
        with operation("mesh adjoint"):
            run([self._optics.backward], *given, *grads)
