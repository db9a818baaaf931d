"""An input state on a device: the state goes through the optics, and its Fock outcomes through the selection."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from workloads.photonics.bridge.device_ops import NoisyAngles
from workloads.photonics.bridge.input_states import InputStates
from workloads.photonics.bridge.noise import FurtherInputs
from workloads.photonics.bridge.operation import Operation
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.detection import Detections, detect, device_of
from workloads.photonics.circuits.equipping import refuse_source_noise
from workloads.photonics.circuits.outcomes import list_outcomes


class _Selection(Operation):
    """From the Fock space to the columns. As an operation, it hides the building of its table from compilers."""

    def __init__(self, circuit: Circuit) -> None:
        super().__init__("reference")
        self._circuit = circuit

    def __reduce__(self) -> tuple[Any, ...]:
        return _Selection, (self._circuit,)

    def __call__(self, *arguments: Tensor) -> Tensor:
        return super().__call__(*arguments) if torch.compiler.is_compiling() else self.plain(*arguments)

    def has_no_values(self, arguments: Sequence[Tensor]) -> bool:
        return False  # `plain` takes empty tensors too

    @cached_property
    def _detections(self) -> Detections:
        circuit = self._circuit
        level = list_outcomes(circuit.modes, circuit.photons, "fock")
        return detect(circuit, {circuit.photons: level})[1][circuit.photons]

    def plain(self, *arguments: Tensor) -> Tensor:
        (values,) = arguments
        tables = enumerate(self._detections)
        outcomes, columns, chances = (self._constants.get(number, table, values) for number, table in tables)
        if self._circuit.amplitudes:
            return values.index_select(-2, outcomes)
        counted = values.index_select(-1, outcomes) * chances.to(values.dtype)
        return counted.new_zeros((*counted.shape[:-1], self._circuit.states)).index_add(-1, columns, counted)


class SelectedStates:
    """Making one builds no table. `circuit` has all of its device, and `own_state` is a `Superposition` or None."""

    def __init__(self, circuit: Circuit, kernel: str, own_state: Any) -> None:
        device = device_of(circuit)
        self._circuit = circuit
        self._has_source_noise = bool(device.source_noise)
        self._selection = _Selection(circuit)
        self._is_whole = not circuit.is_selected and not device.detectors

        def states_of(optics: Circuit) -> InputStates:
            fock = replace(optics.ideal(), amplitudes=circuit.amplitudes)
            return InputStates(fock, kernel, circuit.space, dict(device.input_heralds), own_state)

        self.ideal = states_of(circuit)
        self._angles = NoisyAngles(circuit) if device.shifters or (circuit.is_mesh and device.has_phase_noise) else None
        if self._angles is not None:
            self._further = FurtherInputs(circuit)
            self._exact = states_of(self._angles.exact)

    def _in_fock_space(self, weights: Tensor, inputs: Tensor, state: Any) -> Tensor:
        if self._angles is None:
            return self.ideal.simulate(weights, inputs, state)
        if isinstance(state, Tensor):  # each of its rows gets errors of its own
            inputs = inputs + inputs.new_zeros((*state.shape[:-1], 1))
        rows = inputs.shape[:-1]
        with_errors = self._further(inputs.reshape(math.prod(rows), inputs.shape[-1]), weights, None)
        angles = self._angles.rows(weights[None], with_errors)[0]
        return self._exact.simulate(weights.new_zeros(0), angles.reshape(*rows, angles.shape[-1]), state)

    def _passing(self, weights: Tensor, inputs: Tensor, state: Any) -> Tensor:
        """The columns, not yet divided by their sum. Amplitudes are pairs of reals."""
        if self._has_source_noise:
            refuse_source_noise(self._circuit)
        values = self._in_fock_space(weights, inputs, state)
        if self._is_whole:
            return values
        return self._selection(values)

    def result(self, weights: Tensor, inputs: Tensor, state: Any) -> Tensor:
        """As a simulator gives it. Only the final probabilities are rounded to 16 bits, if the weights have those."""
        values = self._passing(weights, inputs, state)
        if self._circuit.amplitudes:
            return values
        if self._circuit.is_selected:
            values = values / values.sum(dim=-1, keepdim=True).clamp(min=torch.finfo(values.dtype).tiny)
        return values.to(weights.dtype)

    def success(self, weights: Tensor, inputs: Tensor, state: Any) -> Tensor:
        values = self._passing(weights, inputs, state)
        chance = values.square().sum(dim=(-2, -1)) if self._circuit.amplitudes else values.sum(dim=-1)
        return chance.to(weights.dtype)
