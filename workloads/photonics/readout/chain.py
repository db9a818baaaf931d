"""A circuit's stages in a row: choosing them, their memory, and running them on a backend without autograd."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, get_args

import numpy as np

from backends import Array, Backend
from workloads.base import require_choice
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.equipping import for_output, refuse_mixed_amplitudes
from workloads.photonics.readout.groups import Grouping, Groups
from workloads.photonics.readout.operations import contiguous
from workloads.photonics.readout.outputs import OUTPUT_STAGES, Output
from workloads.photonics.readout.stage import OutcomeColumns, Stage


def require_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1; got {value!r}")
    return int(float(value))


def _warn_of_empty_groups(groups: Groups) -> None:
    columns = groups.source.size
    if groups.filled < groups.count:
        cure = 'grouping="modulo"' if columns >= groups.count else "more photons or modes"
        warnings.warn(
            f"{columns} columns fill only {groups.filled} of output_size={groups.count} as {groups.grouping}, "
            f"and the others are always zero. Use {cure}",
            stacklevel=1,
        )


class StageChain:
    """The stages that give an `output`. With `groups`, a last one sums its columns into that many.

    Users call `groups` `output_size`. A stage may need a look-up table, but the chain builds none.
    """

    def __init__(
        self,
        circuit: Circuit,
        output: Output = "probabilities",
        groups: int | None = None,
        grouping: Grouping = "blocks",
    ) -> None:
        require_choice("output", output, OUTPUT_STAGES)
        require_choice("grouping", grouping, get_args(Grouping))
        self.output = output
        self.circuit = replace(for_output(circuit), amplitudes=output == "amplitudes")  # as the simulator must run it
        if self.circuit.amplitudes:
            refuse_mixed_amplitudes(self.circuit)
        self.stages: list[Stage] = []
        kind = OUTPUT_STAGES[output]
        is_redundant = output == "clicks" and circuit.space == "unbunched"  # there, an outcome is its own clicks
        if kind is not None and not is_redundant:
            self.stages.append(kind(self.circuit, self.columns))
        if groups is not None:
            if self.circuit.amplitudes:
                raise ValueError("output_size adds columns up, which means nothing for amplitudes. Leave it out")
            last = Groups(self.circuit, self.columns, require_count("output_size", groups), grouping)
            _warn_of_empty_groups(last)
            self.stages.append(last)

    @property
    def columns(self) -> OutcomeColumns:
        """The columns that the last stage gives. A stage describes its own, as a subclass of `OutcomeColumns`."""
        return self.stages[-1] if self.stages else OutcomeColumns(self.circuit)

    def building_bytes(self) -> int:
        """The most host memory that it takes to build the tables."""
        return sum(stage.building_bytes() for stage in self.stages)

    def held_bytes(self, rows: int, itemsize: int) -> int:
        """The tables, and the arrays of a forward and a backward pass."""
        return sum(stage.table_bytes(itemsize) + itemsize * rows * stage.row_reals() for stage in self.stages)


class ArrayReadout:
    """Runs a chain on any backend, and holds what one backward pass needs. bridge/readout.py is its torch module."""

    def __init__(self, chain: StageChain, dtype: str, backend: Backend) -> None:
        self._backend = backend
        self._stages = [(stage, self._upload(stage, dtype)) for stage in chain.stages]
        self._inputs: list[Array] = []  # what each stage was given in the last forward pass

    def _upload(self, stage: Stage, dtype: str) -> Array:
        table = stage.table()
        if table is None:
            return None
        return self._backend.asarray(table, dtype if np.issubdtype(table.dtype, np.floating) else None)

    def forward(self, values: Array) -> Array:
        self._inputs = []
        for stage, table in self._stages:
            self._inputs.append(values)
            with self._backend.operation("readout"):
                values = stage.forward(values, table, self._backend)
        return values

    def adjoint(self, grad: Array) -> Array:
        """The gradient for the simulator's result, from that for the result of the last `forward`."""
        for stage, table in reversed(self._stages):
            with self._backend.operation("readout adjoint"):
                grad = stage.adjoint(grad, self._inputs.pop(), table, self._backend)
        return contiguous(grad)
