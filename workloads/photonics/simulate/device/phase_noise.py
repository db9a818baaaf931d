"""Noisy phase shifters, in front of any simulator. circuits/phases.py says how the angles come about.

Every row has angles of its own, so the inner simulator has one set without weights, and all rows as its batch. The
angles are worked out in float64, so that both precisions round a phase to the same step.
"""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np

from backends import Array, Backend
from workloads.photonics.circuits.detection import device_of
from workloads.photonics.circuits.phases import angle_map
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.device.arrays import add_at


def noisy_phases(phases: Array, errors: Array | float, step: float, xp: Any) -> Array:
    """Perceval holds a phase between 0 and 2π, both included, so it rounds from there."""
    if not step:
        return phases + errors
    held = xp.where(phases == math.tau, phases, phases % math.tau)
    return step * xp.round((held + errors) / step)


class PhaseNoiseSimulator:
    """A `Simulator` whose inputs are the circuit's own, then each head's draws, and then any trained chances."""

    def __init__(self, layout: Layout, backend: Backend, new_inner: Callable[[Layout], Any]) -> None:
        self._layout = layout
        self._backend = backend
        self._device = device_of(layout.circuit)
        tables = angle_map(layout.circuit)
        self._inner_layout = Layout(tables.exact, 1, layout.rows, layout.dtype)
        self._inner = new_inner(self._inner_layout)
        self._offset, self._values, self._scales, self._max_errors = map(backend.asarray, tables[1:])
        self._heads = backend.asarray(np.arange(layout.sets) % self._device.heads)
        self._no_weights = backend.zeros((1, 0), layout.dtype)
        self._first_chance = layout.circuit.inputs + self._device.heads * self._device.draws

    def twin(self) -> Self:
        twin = copy(self)
        twin._inner = self._inner.twin()
        return twin

    def _new_values(self) -> Array:
        layout = self._layout
        count = layout.circuit.weight_count + layout.circuit.inputs + 1
        return self._backend.zeros((layout.sets, layout.batch, count), "float64")

    def _errors(self, inputs: Array) -> Array | float:
        device = self._device
        if not device.draws:
            return 0.0
        draws = inputs[:, self._layout.circuit.inputs : self._first_chance]
        return draws.reshape(len(draws), device.heads, device.draws).swapaxes(0, 1)[self._heads] * self._max_errors

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout = self._layout
        circuit = layout.circuit
        backend = self._backend
        shifters = len(self._max_errors)
        with backend.operation("phase noise"):
            values = self._new_values()
            values[..., : circuit.weight_count] = angles.reshape(layout.sets, 1, circuit.weight_count)
            values[..., circuit.weight_count : -1] = inputs[:, : circuit.inputs]
            exact = self._offset + (values[..., self._values] * self._scales).sum(-1)
            step = self._device.noise.phase_imprecision
            exact[..., :shifters] = noisy_phases(exact[..., :shifters], self._errors(inputs), step, backend.xp)
            rows = backend.empty((layout.sets, layout.batch, self._inner_layout.circuit.input_width), layout.dtype)
            rows[..., : len(self._offset)] = exact
            rows[..., len(self._offset) :] = inputs[:, self._first_chance :]
        result = self._inner.forward(self._no_weights, rows.reshape(layout.rows, -1))
        return result.reshape(layout.sets, layout.batch, *circuit.result_shape)

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        """The gradient passes straight through the rounding. The draws get none."""
        layout = self._layout
        circuit = layout.circuit
        backend = self._backend
        inner_shape = (1, layout.rows, *circuit.result_shape)
        _, grad_rows = self._inner.backward(grad.reshape(inner_shape), probabilities.reshape(inner_shape))
        with backend.operation("phase noise adjoint"):
            angles = len(self._offset)
            terms = (grad_rows[:, :angles, None] * self._scales).reshape(layout.rows, -1)
            grad_values = self._new_values()
            add_at(grad_values.reshape(layout.rows, -1).T, self._values.reshape(-1), terms.T, backend)
            grad_weights = backend.empty((layout.sets, circuit.weight_count), layout.dtype)
            grad_weights[...] = grad_values[..., : circuit.weight_count].sum(1)
            grad_inputs = backend.zeros((layout.batch, circuit.input_width), layout.dtype)
            grad_inputs[:, : circuit.inputs] = grad_values[..., circuit.weight_count : -1].sum(0)
            by_set = grad_rows.reshape(layout.sets, layout.batch, -1)
            grad_inputs[:, self._first_chance :] = by_set[..., angles:].sum(0)
        return grad_weights.reshape(layout.sets, *circuit.angle_shape), grad_inputs
