"""The launches of one layout, prepared once: all sets and inputs in one launch for each level.

A launch holds only tables that no kernel writes to. All other arrays it knows by name, and each pass brings its own.
"""

from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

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

PassArrays: TypeAlias = dict[str, Array]
_VALUES = ("angles", "inputs")
_GRADIENTS = ("grad_angles", "grad_inputs")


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
    amplitudes: str


class _LevelArguments(NamedTuple):
    lights: str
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
    """The launches of optics.cu."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        complex_type = complex_of(layout.dtype)
        module = backend.cuda_module(Path(__file__).with_name("optics.cu"), layout.dtype)
        modes = circuit.modes
        photons = circuit.photons
        pitch = layout.pitch // 2
        light = (layout.batch, modes, photons, pitch, circuit.inputs, "light")
        sources = (backend.asarray(circuit.sources), backend.asarray(circuit.entrance, layout.dtype))
        back = ("grad_light", *_VALUES, *_GRADIENTS)

        def over_rows(name: str, *rest: Any) -> Launch:
            return module.prepare(name, layout.rows, threads_for(modes * photons), *light, *rest)

        if circuit.is_mesh:  # its kernels work out each cell's place, which spares the reads of a table
            self.forward = over_rows("mesh_forward", circuit.meshes, circuit.cell_angles, *sources, *_VALUES)
            self.backward = over_rows("mesh_backward", circuit.meshes, circuit.cell_angles, *back)
            return
        tables = column_tables(circuit)
        matrices, inverses, adjoints = (backend.asarray(entries, complex_type) for entries in tables.matrices)
        forms = backend.asarray(tables.linear_forms, layout.dtype)
        columns, runs, turns = map(backend.asarray, (tables.columns, tables.runs, tables.turns))
        elements = (circuit.weights, len(tables.columns) - 1, columns, runs, turns, forms, "spares")
        self.forward = over_rows("elements_forward", *elements, matrices, *sources, *_VALUES)
        self.backward = over_rows("elements_backward", *elements, inverses, adjoints, *back)


class CudaKernels:
    """Queues a simulator's passes on the caller's arrays. It keeps nothing of a pass, so many may share it."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        self._layout = layout
        self._backend = backend
        self._optics = _CudaOptics(layout, backend)
        self._module = backend.cuda_module(Path(__file__).with_name("slos.cu"), layout.dtype)
        self._copies = max(min(256 // layout.rows, 32), 1)  # with few rows, many warps would add to the same sums
        self._is_normalised = circuit.space == "unbunched" and not circuit.amplitudes
        self._prepare_levels(layout, build_tables(layout, on_gpu=True))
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
        self._amplitude_shape = (layout.groups, positions, lanes)
        self._light_shape = (layout.sets, modes, shape.pitch)
        amplitudes = _AmplitudeArguments(lanes, positions, "amplitudes")
        sums = ("sums", self._copies)
        blocks = backend.asarray(tables.blocks)
        result = _ResultArguments(backend.asarray(tables.bunching), circuit.outputs, int(circuit.amplitudes))

        def over_level(name: str, number: int, edges: _EdgeArguments, *rest: Any) -> Launch:
            pieces = _pieces(tables, number, UNROLL * WARP // lanes)
            grid = blocks_for(layout.groups * len(pieces), THREADS // WARP)
            level = _LevelArguments("light", blocks, backend.asarray(pieces), len(pieces), number)
            return prepare(name, grid, THREADS, *shape, *amplitudes, *level, *edges, *rest)

        def upload(heads: Host, tails: Host) -> _EdgeArguments:
            return _EdgeArguments(backend.asarray(heads), backend.asarray(tails), tails.shape[1])

        parents = upload(tables.parents, _tail_parents(tables, modes))
        children = upload(tables.children, _tail_children(tables, modes))
        gap = int(circuit.space == "unbunched")
        parts = blocks_for(circuit.outputs, THREADS // lanes)

        self._upward = [over_level("slos_forward", k + 1, parents, *result, "result") for k in range(photons)]
        seed = (*shape, *amplitudes, *result, parts, "totals", "shifts", "grad")
        self._downward = [prepare("slos_seed", layout.groups * parts, THREADS, *seed)]
        self._downward += [over_level("slos_backward", k, children, gap, *sums) for k in reversed(range(photons))]
        counts = (layout.sets * circuit.weight_count, layout.batch * circuit.inputs)
        grid = blocks_for(rows * modes * photons, THREADS)
        gather = (*shape, *sums, "grad_light", *counts, *_GRADIENTS)
        self._downward.append(prepare("slos_gather", grid, THREADS, *gather))

    def _prepare_norms(self, rows: int, outputs: int) -> None:
        prepare = self._module.prepare
        parts = blocks_for(outputs, 16 * MOST_THREADS)

        def over_parts(name: str, *arrays: str) -> Launch:
            return prepare(name, rows * parts, threads_for(outputs), parts, outputs, *arrays)

        clear = prepare("clear_norms", blocks_for(rows, THREADS), THREADS, rows, "totals", "shifts")
        divide = [over_parts(name, "totals", "result") for name in ("add_totals", "normalise")]
        self._upward = [clear, *self._upward, *divide]
        self._downward.insert(0, over_parts("add_shifts", "shifts", "grad", "result"))

    def forward_room(self) -> PassArrays:
        """New arrays for a forward pass to work in. Its backward pass needs them too, and uses their values up."""
        layout = self._layout
        circuit = layout.circuit
        empty = self._backend.empty
        complex_type = complex_of(layout.dtype)
        room = {
            "light": empty(self._light_shape, complex_type),
            "amplitudes": empty(self._amplitude_shape, complex_type),
        }
        room["amplitudes"][:, 0] = 1  # c₀
        if not circuit.is_mesh:
            room["spares"] = empty((layout.rows, 2, circuit.modes, circuit.photons), complex_type)
        if self._is_normalised:
            room["totals"] = empty((layout.rows,), "float64")
            room["shifts"] = empty((layout.rows,), "float64")
        return room

    def backward_room(self) -> PassArrays:
        """The further arrays of a backward pass, with `grad_angles` and `grad_inputs` for its results."""
        layout = self._layout
        circuit = layout.circuit
        backend = self._backend
        room = {
            "sums": backend.zeros((self._copies, circuit.photons, circuit.modes, 2, layout.rows), "float64"),
            "grad_light": backend.empty(self._light_shape, complex_of(layout.dtype)),
            "grad_angles": backend.empty((layout.sets, *circuit.angle_shape), layout.dtype),
            "grad_inputs": backend.empty((layout.batch, circuit.inputs), layout.dtype),
        }
        if not self._is_normalised:
            room["shifts"] = backend.zeros((layout.rows,), "float64")
            room["totals"] = room["shifts"] + 1
        return room

    def new_result(self) -> Array:
        layout = self._layout
        return self._backend.empty((layout.sets, layout.batch, *layout.circuit.result_shape), layout.dtype)

    def forward(self, arrays: PassArrays) -> None:
        """From `angles` and `inputs` to `result`, in a `forward_room`."""
        with self._backend.operation("mesh"):
            self._module.run([self._optics.forward], **arrays)
        with self._backend.operation("slos"):
            self._module.run(self._upward, **arrays)

    def backward(self, arrays: PassArrays) -> None:
        """From `grad` and all arrays of a forward pass, in a `backward_room`."""
        with self._backend.operation("slos adjoint"):
            self._module.run(self._downward, **arrays)
        with self._backend.operation("mesh adjoint"):
            self._module.run([self._optics.backward], **arrays)
