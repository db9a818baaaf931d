"""The tuned simulator on a GPU: all sets and inputs in one launch for each level."""

from pathlib import Path
from typing import Any

import numpy as np

from backends import Array, Backend
from backends.cuda import WARP, Launch, blocks_for
from workloads.base import Host, complex_of
from workloads.photonics.edges import MODE_BITS, MODE_MASK, SIZE
from workloads.photonics.layout import Layout
from workloads.photonics.reference import normalise, normalise_adjoint
from workloads.photonics.tables import Tables, tables_for

SOURCE = Path(__file__).with_name("circuit.cu")
THREADS = 128
MESH_THREADS = 256  # at most; any kernel's registers allow so many
UNROLL = 8  # as in circuit.cu


def _pieces(tables: Tables, level: int, length: int) -> Host:
    """The level's blocks, cut to `length` outcomes. Each is packed like an edge: its block, and its first outcome."""
    numbers = np.arange(*tables.first_blocks[level : level + 2])
    counts = -(-tables.blocks[numbers, SIZE] // length)
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(numbers, counts) << MODE_BITS | within * length


def _tail_parents(tables: Tables, modes: int) -> Host:
    """`[edge, tail]`, with 0 for none. A block's tails have under 2¹⁵ parents in all, so an edge fits 32 bits."""
    edges = tables.tail_parents.T
    return np.where(edges & MODE_MASK < modes, edges, 0).astype(np.int32)


def _tail_children(tables: Tables, modes: int) -> Host:
    """`[mode, tail]` is the child's position, or 0 for none. So all threads of a warp work on one mode."""
    edges = tables.tail_children
    positions = np.zeros((modes + 1, len(edges)), np.int32)
    positions[edges & MODE_MASK, np.arange(len(edges))[:, None]] = edges >> MODE_BITS
    return positions[:modes]


class CudaSimulator:
    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit, tables, complex_type = layout.circuit, tables_for(layout), complex_of(layout.dtype)
        rows, lanes, modes, photons = layout.rows, layout.lanes, circuit.modes, circuit.photons
        self._layout, self._backend = layout, backend
        self._module = module = backend.cuda_module(SOURCE, layout.dtype)

        positions, copies = int(tables.starts[-1]), max(min(256 // rows, 32), 1)
        amplitudes = backend.zeros((layout.groups, positions, lanes), complex_type)
        amplitudes[:, 0] = 1
        light, grad = (backend.zeros((layout.sets, modes, layout.pitch // 2), complex_type) for _ in range(2))
        sums = (backend.zeros((copies, photons, modes, 2, rows), "float64"), copies)
        blocks, weights = backend.asarray(tables.blocks), (backend.asarray(tables.weights), circuit.outputs)
        shape = (rows, layout.batch, modes, photons, layout.pitch // 2)
        levels = (*shape, lanes, positions, amplitudes)

        def over_level(name: str, level: int, *rest: Any) -> Launch:
            pieces = _pieces(tables, level, UNROLL * WARP // lanes)
            grid = blocks_for(layout.groups * len(pieces), THREADS // WARP)
            where = (blocks, backend.asarray(pieces), len(pieces), level)
            return module.prepare(name, grid, THREADS, *levels, light, *where, *rest)

        def over_rows(name: str, *rest: Any) -> Launch:
            threads = min(WARP * blocks_for(modes * photons, WARP), MESH_THREADS)
            mesh = (circuit.meshes, circuit.cell_angles, circuit.inputs, light)
            return module.prepare(name, rows, threads, *shape, *mesh, *rest)

        def edges(heads: Host, tails: Host) -> tuple[Array, Array, int]:
            return backend.asarray(heads), backend.asarray(tails), tails.shape[1]

        down = (*edges(tables.parents, _tail_parents(tables, modes)), *weights)
        up = (*edges(tables.children, _tail_children(tables, modes)), circuit.space == "unbunched", *sums)
        parts = blocks_for(circuit.outputs, THREADS // lanes)
        self._mesh_forward = over_rows("mesh_forward", backend.asarray(circuit.sources))
        self._forward = [over_level("slos_forward", level + 1, *down) for level in range(photons)]
        self._seed = module.prepare("slos_seed", layout.groups * parts, THREADS, *levels, parts, *weights)
        self._backward = [over_level("slos_backward", level, *up) for level in reversed(range(photons))]
        self._mesh_backward = over_rows("mesh_backward", grad, *sums)

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout, backend, circuit = self._layout, self._backend, self._layout.circuit
        with backend.operation("mesh"):
            self._given = (backend.native(angles), backend.native(inputs))
            self._module.run([self._mesh_forward], *self._given)
        with backend.operation("slos"):
            result = backend.empty((layout.sets, layout.batch, circuit.outputs), layout.dtype)
            self._module.run(self._forward, result)
            if circuit.space == "unbunched":
                result, self._totals = normalise(result, backend)
        return result

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        layout, backend, circuit = self._layout, self._backend, self._layout.circuit
        with backend.operation("slos adjoint"):
            if circuit.space == "unbunched":
                grad = normalise_adjoint(grad, probabilities, self._totals, backend)
            self._module.run([self._seed], grad)
            self._module.run(self._backward)
        with backend.operation("mesh adjoint"):
            grads = (
                backend.zeros((layout.sets, *circuit.angle_shape), layout.dtype),
                backend.zeros((layout.batch, circuit.inputs), layout.dtype),
            )
            self._module.run([self._mesh_backward], *self._given, *grads)
        return grads
