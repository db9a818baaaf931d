"""The tuned simulator on the CPU: the circuit's program, then SLOS, and both backwards."""

from dataclasses import dataclass
from importlib import import_module
from weakref import WeakValueDictionary

import numpy as np

from backends import Array, Backend
from backends.threads import use_threads
from workloads.base import Host
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.simulate.blocks.edges import Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.blocks.tables import build_tables
from workloads.photonics.simulate.cpu.groups import scale_edges
from workloads.photonics.simulate.cpu.levels import Levels
from workloads.photonics.simulate.cpu.optics import ProgramOptics, optics_work
from workloads.photonics.simulate.cpu.program import Compiled, compile_circuit
from workloads.photonics.simulate.cpu.recycling import Recycler
from workloads.photonics.simulate.cpu.schedule import WORTH_SHARING


@dataclass
class _SharedTables:
    """Simulators that are alive together share these. It is a class because a tuple cannot be held weakly."""

    tables: Tables
    compiled: Compiled


_in_use: WeakValueDictionary[tuple[Circuit, int, str], _SharedTables] = WeakValueDictionary()


def _shared_tables(layout: Layout) -> _SharedTables:
    key = (layout.circuit, layout.lanes, layout.dtype)
    shared = _in_use.get(key)
    if shared is None:
        tables = scale_edges(build_tables(layout, on_gpu=False), 2 * layout.lanes)
        shared = _SharedTables(tables, compile_circuit(layout.circuit, layout.dtype))
        _in_use[key] = shared
    return shared


class TunedSimulator:
    """A `Simulator` on the CPU. It works in NumPy's arrays, and only wraps its results as the backend's."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        circuit = layout.circuit
        self._layout = layout
        self._backend = backend
        self._wrap = import_module("torch").from_numpy if backend.library == "torch" else np.asarray
        threads = use_threads(backend.thread_count)
        self._shared = _shared_tables(layout)
        tables = self._shared.tables
        compiled = self._shared.compiled
        self._levels = Levels(layout, tables, threads)
        tasks = min(threads, layout.sets) if optics_work(layout, compiled) > WORTH_SHARING else 1
        self._optics = ProgramOptics(layout, compiled, tasks, self._levels.light, self._levels.grad_light)
        self._rows = layout.rows
        self._results = Recycler((layout.sets, layout.batch, *circuit.result_shape), layout.dtype)
        self._weights_shape = (layout.sets, *circuit.angle_shape)
        self._inputs_shape = (layout.batch, circuit.inputs)

    def _by_row(self, array: Array) -> Host:
        return self._backend.native(array).reshape(self._rows, -1)

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout = self._layout
        backend = self._backend
        with backend.operation("mesh"):
            weights = np.ascontiguousarray(backend.native(angles)).reshape(layout.sets, -1)
            self._optics.forward(weights, np.ascontiguousarray(backend.native(inputs)))
        with backend.operation("slos"):
            result = self._results.empty()
            self._levels.forward(result.reshape(self._rows, -1))
        return self._wrap(result)

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        layout = self._layout
        backend = self._backend
        with backend.operation("slos adjoint"):
            self._levels.backward(self._by_row(grad), self._by_row(probabilities))
        with backend.operation("mesh adjoint"):
            grad_weights = np.empty(self._weights_shape, layout.dtype)
            grad_inputs = np.zeros(self._inputs_shape, layout.dtype)
            self._optics.backward(grad_weights.reshape(layout.sets, -1), grad_inputs)
        return self._wrap(grad_weights), self._wrap(grad_inputs)
