"""State vectors taken through a circuit, gate by gate. simulate/cpu/gate_kernels.py has the equations."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from workloads.base import Host
from workloads.photonics.bridge.constants import Constants
from workloads.photonics.bridge.operation import Operation
from workloads.photonics.circuits.description import INPUT, WEIGHT, Circuit
from workloads.photonics.circuits.gates import LOWER_PHASE, MIXING, UPPER_PHASE, Gates, gates_of
from workloads.photonics.circuits.outcomes import list_outcomes
from workloads.photonics.simulate.blocks.pairs import PairTables, fock_size, pair_table_bytes, pair_tables


def _table(constants: Constants, name: object, array: Host, like: Tensor) -> Tensor:
    """The array on that tensor's device: in its precision, or else as indices."""
    dtype = torch.int64 if np.issubdtype(array.dtype, np.integer) else like.dtype
    return constants.get(name, array, like, dtype)


def _gate_matrices(gates: Gates, weights: Tensor, inputs: Tensor, constants: Constants) -> Tensor:
    """`G (rows, gates, 2, 2)`. Short gates are padded with elements whose angle is 0."""
    lengths = np.diff(gates.starts)
    is_real = np.arange(lengths.max(initial=0)) < lengths[:, None]

    def padded(name: object, values: Host) -> Tensor:
        table = np.zeros(is_real.shape, values.dtype)
        table[is_real] = values
        return _table(constants, name, table, weights)

    # The values of a row are a zero for fixed angles, the weights, and its inputs.
    values = torch.cat([pad(weights, (1, 0)).expand(inputs.shape[0], -1), inputs], dim=1)
    first_input = 1 + int(weights.shape[0])
    places = np.select([gates.source == WEIGHT, gates.source == INPUT], [1 + gates.number, first_input + gates.number])
    angles = padded("offset", gates.offset) + padded("scale", gates.scale) * values[:, padded("places", places)]

    def angles_of(action: int) -> Tensor:
        return angles * padded(("action", action), (gates.action == action).astype(float))

    mixing = angles_of(MIXING)
    across = 1j * torch.sin(mixing)
    upper = torch.cos(mixing) * torch.exp(1j * angles_of(UPPER_PHASE))
    lower = torch.cos(mixing) * torch.exp(1j * angles_of(LOWER_PHASE))
    elements = torch.stack([upper, across, across, lower], dim=-1).unflatten(-1, (2, 2))
    matrices = torch.eye(2, dtype=elements.dtype, device=elements.device).expand(inputs.shape[0], len(lengths), 2, 2)
    for element in elements.unbind(2):
        matrices = element @ matrices
    return matrices


def _lifted(matrices: Tensor, photons: int, constants: Constants) -> list[Tensor]:
    """`Dₖ (rows, gates, k + 1, k + 1)`, for `k` from 1 up."""
    lifted = [matrices]
    for k in range(2, photons + 1):
        in_lower = np.arange(k + 1)
        roots = np.sqrt([k - in_lower, in_lower])
        terms = [
            _table(constants, ("roots", k, i, j), np.outer(roots[i], roots[j]) / k, matrices.real)
            * pad(matrices[..., i, j, None, None] * lifted[-1], (j, 1 - j, i, 1 - i))
            for i in range(2)
            for j in range(2)
        ]
        lifted.append(torch.stack(terms).sum(dim=0))
    return lifted


class Evolution(Operation):
    """Maps flat `weights`, `inputs (rows, inputs)` and `states (rows, given, 2)` to `(rows, *circuit.result_shape)`.

    `list_given` lists the outcomes that the states' amplitudes are for. Nothing is divided by a sum or a norm.
    """

    by_row = (False, True, True)

    def __init__(self, circuit: Circuit, kernel: str, list_given: Callable[[], Host]) -> None:
        super().__init__(kernel)
        self._circuit = circuit
        self._list_given = list_given

    def __reduce__(self) -> tuple[Any, ...]:
        return Evolution, (self._circuit, self.kernel, self._list_given)

    @cached_property
    def _gates(self) -> Gates:
        return gates_of(self._circuit)

    @cached_property
    def _tables(self) -> PairTables:
        self.require_memory(pair_table_bytes(self._circuit))
        return pair_tables(self._circuit, self._list_given())

    def result_shape(self, *arguments: Tensor) -> list[int]:
        return [arguments[1].shape[0], *self._circuit.result_shape]

    def too_large(self, *arguments: Tensor) -> tuple[str, str]:
        circuit = self._circuit
        work = (
            f"a state of {circuit.photons} photons in {circuit.modes} modes passes through all "
            f"{fock_size(circuit):.3g} outcomes of the Fock space, whatever the layer's space. That"
        )
        return work, "a smaller batch, or fewer photons or modes" if arguments else "fewer photons or modes"

    def load_kernels(self) -> Any:
        from workloads.photonics.simulate.cpu.evolution import TunedEvolution

        return TunedEvolution(self._circuit, self._gates, self._tables)

    def plain_row_bytes(self, *arguments: Tensor) -> int:
        by_gate = 2 * fock_size(self._circuit) + 3 * (self._circuit.photons + 1) ** 3 + 200
        return 2 * arguments[0].element_size() * (len(self._gates.upper) + 2) * by_gate

    def plain(self, *arguments: Tensor) -> Tensor:
        weights, inputs, states = arguments
        tables = self._tables
        constants = self._constants
        order = _table(constants, "order", tables.order, weights)
        back = order.argsort(dim=1)
        sets = tables.sets.tolist()
        lengths = [(k + 1) * count for k, count in enumerate(sets)]
        lifted = _lifted(_gate_matrices(self._gates, weights, inputs, constants), self._circuit.photons, constants)

        sources = np.zeros(tables.order.shape[1], np.int64)  # place 0 of the padded states is a zero
        sources[tables.entrances] = 1 + np.arange(len(tables.entrances))
        given = pad(torch.complex(states[..., 0], states[..., 1]), (1, 0))
        vector = given.index_select(1, _table(constants, "sources", sources, weights))
        for upper, *matrices in zip(self._gates.upper.tolist(), *(each.unbind(1) for each in lifted), strict=True):
            untouched, *parts = vector.index_select(1, order[upper]).split(lengths, dim=1)
            mixed = [
                (matrix @ part.unflatten(1, (k + 1, sets[k]))).flatten(1)
                for k, (matrix, part) in enumerate(zip(matrices, parts, strict=True), start=1)
                if sets[k]
            ]
            vector = torch.cat([untouched, *mixed], dim=1).index_select(1, back[upper])

        exits = _table(constants, "exits", tables.exits, weights)
        # Adding an empty sum makes the result depend on the weights and inputs, even if the circuit has no element.
        amplitudes = vector.index_select(1, exits) + (weights[:0].sum() + inputs[:0].sum())
        if self._circuit.amplitudes:
            return torch.stack([amplitudes.real, amplitudes.imag], dim=-1)
        return amplitudes.real**2 + amplitudes.imag**2


class UnitaryColumns:
    """Columns of a circuit's unitary. Each is the final state of one photon."""

    def __init__(self, circuit: Circuit, kernel: str) -> None:
        self._modes = circuit.modes
        self._constants = Constants()
        one_photon = replace(circuit, sources=(0,), space="fock", window=None, amplitudes=True)
        self._evolution = Evolution(one_photon, kernel, partial(list_outcomes, circuit.modes, 1, "fock"))

    def __call__(self, weights: Tensor, inputs: Tensor, modes: list[int]) -> Tensor:
        """`(rows, len(modes), all modes, 2)`, from `inputs (rows, inputs)`."""
        rows = inputs.shape[0]
        numbers = self._constants.get(tuple(modes), modes, weights, torch.int64)
        photons = torch.eye(self._modes, dtype=weights.dtype, device=weights.device).index_select(0, numbers)
        states = pad(photons[..., None], (0, 1)).repeat(rows, 1, 1)
        repeated = inputs[:, None].expand(-1, len(modes), -1).flatten(0, 1)
        return self._evolution(weights.flatten(), repeated, states).reshape(rows, len(modes), self._modes, 2)


def in_working_precision(weights: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the weights' precision, or in float32 if that has only 16 bits."""
    if not weights.is_floating_point():
        raise TypeError(f"photonic layers compute in float32 or float64, not {weights.dtype}")
    if inputs.is_complex():
        raise TypeError(f"the input holds phases, which are real; got {inputs.dtype}. Pass its .angle() or .real")
    if inputs.device != weights.device:
        raise ValueError(f"the input is on {inputs.device} but the layer is on {weights.device}; use .to()")
    dtype = torch.float64 if weights.dtype == torch.float64 else torch.float32
    return weights.to(dtype), inputs.to(dtype)
