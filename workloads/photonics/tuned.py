"""The tuned simulator on the CPU: buffers, and how the work is shared between threads."""

from dataclasses import fields

import numpy as np

from backends import Array, Backend
from backends.fft import aligned_zeros
from backends.jit import use_threads
from workloads.photonics import mesh_kernels, slos_kernels
from workloads.photonics.edges import SIZE
from workloads.photonics.layout import Layout
from workloads.photonics.tables import tables_for

# Roughly the vector operations that pay for waking the threads once.
WORTH_SHARING = 8000


def _schedule(layout: Layout, sizes: list[int], threads: int) -> list[tuple[int, int, int, int]]:
    """Calls as `(tasks, parts, first level, last level)`, from level 0 up.

    With enough groups each thread takes whole groups, which keeps them in its cache. Otherwise the threads
    share each level that is large enough.
    """
    groups, n = layout.groups, layout.circuit.photons
    work = [size * k for k, size in enumerate(sizes)]
    balanced = 5 * (-groups % threads) <= groups
    shared = [] if balanced else [k for k in range(2, n + 1) if work[k] > 4 * WORTH_SHARING]
    last_whole = shared[0] - 1 if shared else n
    tasks = min(threads, groups) if groups * sum(work[: last_whole + 1]) > WORTH_SHARING else 1
    return [(tasks, 1, 0, last_whole)] + [(threads, threads, k, k) for k in range(last_whole + 1, n + 1)]


class TunedSimulator:
    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit, dtype = layout.circuit, layout.dtype
        self._layout, self._backend = layout, backend
        self._threads = use_threads(backend.thread_count)
        self._tables = tables_for(layout)
        self._table_arrays = tuple(getattr(self._tables, field.name) for field in fields(self._tables))
        self._width = (0,) * (2 * layout.lanes)
        self._sources = np.array(circuit.sources)
        self._halves = np.tile(np.array([0.5, 1], dtype), circuit.meshes * circuit.cells * 2)

        calls = _schedule(layout, np.diff(self._tables.starts).tolist(), self._threads)
        self._up = [(tasks, parts, max(first, 1), last, layout.batch) for tasks, parts, first, last in calls]
        self._down = [(*call, layout.batch) for call in reversed(calls)]
        parts = calls[-1][1]
        mesh_work = 8 * layout.sets * circuit.meshes * circuit.cells * layout.pitch // layout.line
        self._mesh_tasks = min(self._threads, layout.sets) if mesh_work > WORTH_SHARING else 1

        # Whole cache lines are read past the end of a block, so rows end with a spare line of zeros.
        def lines(reals: int) -> int:
            return (int(reals) // layout.line + 2) * layout.line

        light_shape = (layout.sets, circuit.modes, layout.pitch)
        longest = max(self._tables.blocks[:, SIZE].max(), 8) * len(self._width)
        scratch = lines(max(longest, 2 * (circuit.modes + 1) * layout.line))
        self._light = aligned_zeros(light_shape, dtype)
        self._sums = np.zeros((parts, layout.rows, 8))
        self._state = (
            self._light,
            aligned_zeros((layout.groups, lines(self._tables.starts[-1] * len(self._width))), dtype),
            aligned_zeros((self._threads, 3, scratch), dtype),
            self._sums,
        )
        self._grad_light = np.zeros((parts, *light_shape))
        self._mesh_scratch = aligned_zeros((self._mesh_tasks, *light_shape[1:]), dtype)
        self._norms = np.tile([0.0, 1.0], (layout.rows, 1))  # the shift and scale of each row's gradient
        self._trig: tuple[Array, ...] = ()

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout, backend = self._layout, self._backend
        use_threads(self._threads)
        with backend.operation("mesh"):
            angles, inputs = backend.native(angles), backend.native(inputs)
            if layout.circuit.cell_angles == 4:
                angles = (angles.reshape(layout.sets, -1) * self._halves).reshape(angles.shape)
            self._trig = ()
            self._trig = (np.cos(angles), np.sin(angles), np.cos(inputs), np.sin(inputs))
            mesh_kernels.forward(self._mesh_tasks, self._sources, self._trig, self._light)
        with backend.operation("slos"):
            result = backend.empty((layout.sets, layout.batch, layout.circuit.outputs), layout.dtype)
            out = backend.native(result).reshape(layout.rows, -1)
            self._sums.fill(0)
            for job in self._up:
                slos_kernels.forward(job, self._width, self._table_arrays, self._state, out)
            if layout.circuit.space == "unbunched":
                self._norms[:, 1] = 1 / np.maximum(self._sums.sum(axis=(0, 2)), np.finfo(layout.dtype).tiny)
                out *= self._norms[:, 1:].astype(layout.dtype)
        return result

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        layout, backend, circuit = self._layout, self._backend, self._layout.circuit
        use_threads(self._threads)
        with backend.operation("slos adjoint"):
            grad = backend.native(grad).reshape(layout.rows, -1)
            if circuit.space == "unbunched":
                slos_kernels.row_products(grad, backend.native(probabilities).reshape(grad.shape), self._norms)
            for job in self._down:
                grads = (grad, self._norms, self._grad_light)
                slos_kernels.backward(job, self._width, self._table_arrays, self._state, grads)
        with backend.operation("mesh adjoint"):
            grad_angles = backend.empty((layout.sets, *circuit.angle_shape), layout.dtype)
            by_task = np.zeros((self._mesh_tasks, layout.batch, circuit.inputs))
            outputs = (self._grad_light, self._mesh_scratch, backend.native(grad_angles), by_task)
            mesh_kernels.backward(self._mesh_tasks, circuit.photons, self._trig, self._light, outputs)
            grad_inputs = backend.empty(by_task.shape[1:], layout.dtype)
            by_task.sum(axis=0, out=backend.native(grad_inputs))
        return grad_angles, grad_inputs
