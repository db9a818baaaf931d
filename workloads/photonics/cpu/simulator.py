"""The tuned simulator on the CPU: the circuit's program, then SLOS, and both backwards."""

from dataclasses import dataclass
from importlib import import_module
from weakref import WeakValueDictionary

import numpy as np

from backends import Array, Backend
from backends.threads import use_threads
from workloads.base import Host
from workloads.photonics.blocks.edges import Tables
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.blocks.tables import build_tables
from workloads.photonics.circuit import Circuit
from workloads.photonics.cpu import slos, slos_adjoint
from workloads.photonics.cpu.amplitudes import TopLevel
from workloads.photonics.cpu.optics import Optics, optics_work
from workloads.photonics.cpu.program import Compiled, compile_circuit
from workloads.photonics.cpu.schedule import WORTH_SHARING, allocate, schedule
from workloads.photonics.cpu.slos_adjoint import SCALE


@dataclass
class _Shared:
    """Simulators that are alive together share these. A tuple cannot be held weakly."""

    tables: Tables
    compiled: Compiled


_in_use: WeakValueDictionary[tuple[Circuit, int, str], _Shared] = WeakValueDictionary()


def _shared_tables(layout: Layout) -> _Shared:
    key = (layout.circuit, layout.block_limit, layout.dtype)
    return _in_use.get(key) or _in_use.setdefault(
        key, _Shared(build_tables(layout), compile_circuit(layout.circuit, layout.dtype))
    )


class TunedSimulator:
    """A `Simulator` on the CPU. It works in NumPy's arrays, and only wraps its results as the backend's."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        self._layout, self._backend = layout, backend
        self._wrap = import_module("torch").from_numpy if backend.library == "torch" else np.asarray
        threads = use_threads(backend.thread_count)
        self._shared = _shared_tables(layout)
        tables, compiled = self._shared.tables, self._shared.compiled
        jobs = schedule(layout, tables, threads)
        buffers = allocate(layout, tables, threads, jobs[-1].parts)
        self._totals, self._tiny = buffers.totals, float(np.finfo(layout.dtype).tiny)
        self._top = TopLevel(layout, tables, buffers.amplitudes) if circuit.amplitudes else None
        self._normalises = circuit.space == "unbunched" and not circuit.amplitudes
        self._rows, self._shape = layout.rows, (layout.sets, layout.batch, *circuit.result_shape)
        self._weights_shape, self._inputs_shape = (layout.sets, *circuit.angle_shape), (layout.batch, circuit.inputs)

        highest = circuit.photons - circuit.amplitudes  # the adjoint's step at the top starts from probabilities
        self._upward = [tuple(job._replace(first_level=max(job.first_level, 1))) for job in jobs]
        self._downward = [tuple(job._replace(last_level=min(job.last_level, highest))) for job in reversed(jobs)]
        self._width, self._tables, self._buffers = (0,) * (2 * layout.lanes), tuple(tables), tuple(buffers)
        self._norms = np.tile([0.0, 1.0], (layout.rows, 1))  # Fock space's shift and scale
        self._grad_light = np.zeros((jobs[-1].parts, *buffers.light.shape))
        tasks = min(threads, layout.sets) if optics_work(layout, compiled) > WORTH_SHARING else 1
        self._optics = Optics(layout, compiled, tasks, buffers.light, self._grad_light)

    def _by_row(self, array: Array) -> Host:
        return self._backend.native(array).reshape(self._rows, -1)

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout, backend = self._layout, self._backend
        with backend.operation("mesh"):
            weights = np.ascontiguousarray(backend.native(angles)).reshape(layout.sets, -1)
            self._optics.forward(weights, np.ascontiguousarray(backend.native(inputs)))
        with backend.operation("slos"):
            result = np.empty(self._shape, layout.dtype)
            out = result.reshape(self._rows, -1)
            if self._top is not None:  # the kernel writes probabilities in any case, and they are overwritten
                out = result.reshape(2, self._rows, -1)[0]
            self._totals.fill(0)
            for job in self._upward:
                slos.forward(job, self._width, self._tables, self._buffers, out)
            if self._top is not None:
                self._top.read(result)
            elif self._normalises:
                self._norms[:, SCALE] = 1 / np.maximum(self._totals.sum(axis=(0, 2)), self._tiny)
                out *= self._norms[:, SCALE:].astype(layout.dtype)
        return self._wrap(result)

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        layout, backend = self._layout, self._backend
        with backend.operation("slos adjoint"):
            grad = self._by_row(grad)
            if self._top is not None:
                self._top.seed(grad)
            elif self._normalises:
                slos_adjoint.find_shifts(grad, self._by_row(probabilities), self._norms)
            slos_gradients = (grad, self._norms, self._grad_light)  # a `slos_adjoint.Gradients`
            for job in self._downward:
                slos_adjoint.backward(job, self._width, self._tables, self._buffers, slos_gradients)
        with backend.operation("mesh adjoint"):
            grad_weights = np.empty(self._weights_shape, layout.dtype)
            grad_inputs = np.zeros(self._inputs_shape, layout.dtype)
            self._optics.backward(grad_weights.reshape(layout.sets, -1), grad_inputs)
        return self._wrap(grad_weights), self._wrap(grad_inputs)
