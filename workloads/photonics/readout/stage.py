"""What a stage of the readout is."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from backends import Array, Backend
from workloads.base import Host
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.detection import list_keys
from workloads.photonics.circuits.outcomes import list_occupations

Key: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class OutcomeColumns:
    """What the columns of an array stand for. In a simulator's result, they are the circuit's outcomes."""

    circuit: Circuit

    @property
    def size(self) -> int:
        """The number of columns. Memory is estimated from it, so it must not list them."""
        return self.circuit.states

    def labels(self) -> Host:
        """A row of integers for each column. For an outcome, they are the photons in each mode."""
        return list_occupations(self.circuit) if self.circuit.device is None else list_keys(self.circuit)

    def keys(self) -> list[Key]:
        """The columns' names, as users see them."""
        return list(map(tuple, self.labels().tolist()))


@dataclass(frozen=True)
class Stage(OutcomeColumns):
    """Maps `(..., source.size)` to `(..., size)`. Unless a stage says otherwise, its columns are its source's.

    A stage holds no arrays. Whoever runs it builds its `table` once, keeps that on the device, and passes it in.
    torch differentiates `forward` itself, to any order, so that method must change no array in place.
    """

    source: OutcomeColumns

    @property
    def size(self) -> int:
        return self.source.size

    def labels(self) -> Host:
        return self.source.labels()

    def table(self) -> Host | None:
        """A table of indices keeps its type. One of floats is converted to the precision of the values."""
        return None

    def forward(self, values: Array, table: Array, backend: Backend) -> Array:
        raise NotImplementedError

    def adjoint(self, grad: Array, values: Array, table: Array, backend: Backend) -> Array:
        """The gradient for the `values` that `forward` took, from the gradient `grad` for what it gave."""
        raise NotImplementedError

    def table_bytes(self, itemsize: int) -> int:
        return 0

    def building_bytes(self) -> int:
        """The most host memory that `table` takes while it works."""
        return 0

    def row_reals(self) -> int:
        """How many new real numbers the two passes make for each row. Usually, that is one array each."""
        return self.size + self.source.size
