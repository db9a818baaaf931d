"""The buffers and calls with which gate_kernels.py takes state vectors through a circuit. No call leaves any state."""

import math

import numpy as np

from backends.fft import CACHE_LINE, aligned_zeros
from backends.threads import use_threads
from workloads.base import Host
from workloads.photonics.circuits.description import INPUT, WEIGHT, Circuit
from workloads.photonics.circuits.gates import Gates
from workloads.photonics.simulate.blocks.pairs import PairTables
from workloads.photonics.simulate.cpu import gate_kernels
from workloads.photonics.simulate.cpu.schedule import WORTH_SHARING

_SHORT_VECTOR = 4096  # amplitudes. Up to here, idle lanes cost too little to compile a kernel without them.
_FEW_ROWS = 3


class TunedEvolution:
    """Maps `weights`, `inputs (rows, inputs)` and `states (rows, given, 2)` to `(rows, *circuit.result_shape)`."""

    def __init__(self, circuit: Circuit, gates: Gates, tables: PairTables) -> None:
        self._circuit = circuit
        self._gates = gates
        self._tables = tuple(tables)
        self._size = tables.order.shape[1]
        self._of_weights = np.flatnonzero(gates.source == WEIGHT)
        self._of_inputs = np.flatnonzero(gates.source == INPUT)
        self._input_slot = np.full(len(gates.source), gate_kernels.SHARED)
        self._input_slot[self._of_inputs] = np.arange(len(self._of_inputs))

    def _lanes_and_tasks(self, rows: int, itemsize: int, threads: int) -> tuple[int, int]:
        lanes = 1 if rows <= _FEW_ROWS and self._size > _SHORT_VECTOR else CACHE_LINE // itemsize
        groups = math.ceil(rows / lanes)
        work = groups * len(self._gates.upper) * self._size
        return lanes, min(threads, groups) if work > WORTH_SHARING else 1

    def working_bytes(self, threads: int, weights: Host, inputs: Host, states: Host) -> int:
        """The most that a backward pass allocates."""
        rows = len(states)
        lanes, tasks = self._lanes_and_tasks(rows, states.itemsize, threads)
        by_row = math.prod(self._circuit.result_shape) + 2 * states.shape[1] + 6 * len(self._of_inputs)
        return states.itemsize * (4 * tasks * lanes * self._size + rows * by_row)

    def _steps(self, weights: Host, inputs: Host, lanes: int) -> gate_kernels.GateSteps:
        gates = self._gates
        angles = gates.offset.copy()
        angles[self._of_weights] += gates.scale[self._of_weights] * weights[gates.number[self._of_weights]]
        turns = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(weights.dtype)

        own = self._of_inputs
        groups = math.ceil(len(inputs) / lanes)
        row_angles = np.zeros((groups * lanes, len(own)), inputs.dtype)
        row_angles[: len(inputs)] = gates.offset[own] + gates.scale[own] * inputs[:, gates.number[own]]
        by_lane = row_angles.reshape(groups, lanes, len(own)).swapaxes(1, 2)
        row_turns = np.empty((groups, len(own), 2, lanes), inputs.dtype)
        row_turns[:, :, 0] = np.cos(by_lane)
        row_turns[:, :, 1] = np.sin(by_lane)
        return gate_kernels.GateSteps(gates.upper, gates.starts, gates.action, self._input_slot, turns, row_turns)

    def _arguments(self, tasks: int, lanes: int, vectors: int, weights: Host, inputs: Host, states: Host) -> tuple:
        """What both kernels take first."""
        matrix_size = (self._circuit.photons + 1) ** 2
        return (
            tasks,
            (0,) * lanes,
            tuple(self._steps(weights, inputs, lanes)),
            self._tables,
            states,
            aligned_zeros((tasks, vectors, self._size, 2, lanes), states.dtype),
            aligned_zeros((tasks, gate_kernels.MATRICES, 2 * lanes * matrix_size), states.dtype),
        )

    def forward(self, threads: int, weights: Host, inputs: Host, states: Host) -> Host:
        rows = len(states)
        lanes, tasks = self._lanes_and_tasks(rows, states.itemsize, use_threads(threads))
        out = np.empty((rows, *self._circuit.result_shape), states.dtype)
        arguments = self._arguments(tasks, lanes, 1, weights, inputs, states)
        gate_kernels.forward(*arguments, out.reshape(rows, self._circuit.outputs, -1))
        return out

    def backward(self, threads: int, grad: Host, weights: Host, inputs: Host, states: Host) -> tuple[Host, ...]:
        gates = self._gates
        rows = len(states)
        lanes, tasks = self._lanes_and_tasks(rows, states.itemsize, use_threads(threads))
        groups = math.ceil(rows / lanes)
        grad_states = np.empty_like(states)
        slopes = np.zeros((tasks, len(gates.source)))
        row_slopes = np.empty((groups, len(self._of_inputs), lanes), states.dtype)
        arguments = self._arguments(tasks, lanes, 2, weights, inputs, states)
        gate_kernels.backward(
            *arguments, grad.reshape(rows, self._circuit.outputs, -1), grad_states, slopes, row_slopes
        )

        own = self._of_weights
        grad_weights = np.bincount(gates.number[own], gates.scale[own] * slopes.sum(axis=0)[own], len(weights))
        grad_inputs = np.zeros_like(inputs)
        for slot, element in enumerate(self._of_inputs):
            grad_inputs[:, gates.number[element]] += gates.scale[element] * row_slopes[:, slot].ravel()[:rows]
        return grad_weights.astype(weights.dtype), grad_inputs, grad_states
