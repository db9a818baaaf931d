"""The tuned simulator on a GPU: all sets and inputs in one launch for each level."""

from pathlib import Path
from typing import Any

from backends import Array, Backend
from backends.cuda import blocks_for
from workloads.base import complex_of
from workloads.photonics.layout import Layout
from workloads.photonics.reference import normalise, normalise_adjoint
from workloads.photonics.tables import tables_for

SOURCE = Path(__file__).with_name("circuit.cu")
THREADS = 128
WARPS = THREADS // 32


class CudaSimulator:
    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit, tables, complex_type = layout.circuit, tables_for(layout), complex_of(layout.dtype)
        self._layout, self._backend = layout, backend
        self._module = backend.cuda_module(SOURCE, layout.dtype)

        def upload(array: Any) -> Any:
            return backend.native(backend.asarray(array))

        self._sources, self._blocks, self._weights = map(upload, (circuit.sources, tables.blocks, tables.weights))
        self._down = (upload(tables.parents), upload(tables.tail_parents), tables.tail_parents.shape[1])
        self._up = (upload(tables.children), upload(tables.tail_children), tables.tail_children.shape[1])
        self._first_blocks = tables.first_blocks.tolist()

        positions, light_shape = int(tables.starts[-1]), (layout.sets, circuit.modes, layout.pitch // 2)
        amplitudes = backend.zeros((layout.groups, positions, layout.lanes), complex_type)
        amplitudes[:, 0] = 1
        copies = max(min(256 // layout.rows, 32), 1)
        self._light, self._grad = (backend.native(backend.zeros(light_shape, complex_type)) for _ in range(2))
        self._sums = (backend.native(backend.zeros((copies, *light_shape, 2), "float64")), copies)
        self._shape = (layout.rows, layout.batch, circuit.modes, circuit.photons, light_shape[-1])
        self._levels = (*self._shape, layout.lanes, positions, backend.native(amplitudes))

    def _launch_level(self, name: str, level: int, *rest: Any) -> None:
        first, end = self._first_blocks[level : level + 2]
        blocks = blocks_for(self._layout.groups * (end - first), WARPS)
        level_arguments = (self._light, self._blocks, first, end - first, level)
        self._module.launch(name, blocks, THREADS, *self._levels, *level_arguments, *rest)

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout, backend, circuit = self._layout, self._backend, self._layout.circuit
        with backend.operation("mesh"):
            arrays = (backend.native(angles), backend.native(inputs))
            self._mesh = (*self._shape, circuit.meshes, circuit.cell_angles, circuit.inputs, *arrays)
            self._module.launch("mesh_forward", layout.rows, THREADS, *self._mesh, self._sources, self._light)
        with backend.operation("slos"):
            result = backend.empty((layout.sets, layout.batch, circuit.outputs), layout.dtype)
            out = backend.native(result)
            for level in range(1, circuit.photons + 1):
                self._launch_level("slos_forward", level, *self._down, self._weights, circuit.outputs, out)
            if circuit.space == "unbunched":
                result, self._totals = normalise(result, backend)
        return result

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        layout, backend, circuit = self._layout, self._backend, self._layout.circuit
        with backend.operation("slos adjoint"):
            if circuit.space == "unbunched":
                grad = normalise_adjoint(grad, probabilities, self._totals, backend)
            blocks = blocks_for(layout.groups * layout.lanes * circuit.outputs, THREADS)
            self._module.launch("slos_seed", blocks, THREADS, *self._levels, self._weights, circuit.outputs, grad)
            for level in reversed(range(circuit.photons)):
                self._launch_level("slos_backward", level, *self._up, *self._sums)
        with backend.operation("mesh adjoint"):
            grads = (
                backend.zeros((layout.sets, *circuit.angle_shape), layout.dtype),
                backend.zeros((layout.batch, circuit.inputs), layout.dtype),
            )
            state = (self._light, self._grad, *self._sums)
            self._module.launch("mesh_backward", layout.rows, THREADS, *self._mesh, *state, *grads)
        return grads
