"""The stage that adds columns up to fewer."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from backends import Array, Backend
from workloads.photonics.readout.operations import zero_columns
from workloads.photonics.readout.stage import Key, Stage

Grouping: TypeAlias = Literal["blocks", "modulo"]


@dataclass(frozen=True)
class Groups(Stage):
    """With `blocks`, a group is `members` consecutive columns. With `modulo`, column `i` goes to group `i % count`."""

    count: int
    grouping: Grouping

    @property
    def size(self) -> int:
        return self.count

    @property
    def members(self) -> int:
        """The most columns that a group has."""
        return math.ceil(self.source.size / self.count)

    @property
    def filled(self) -> int:
        """How many groups get any column."""
        if self.grouping == "modulo":
            return min(self.source.size, self.count)
        return math.ceil(self.source.size / self.members)

    def keys(self) -> list[Key]:
        keys = self.source.keys()
        members = self.members
        if self.grouping == "modulo":
            return [tuple(keys[group :: self.count]) for group in range(self.count)]
        return [tuple(keys[group * members : (group + 1) * members]) for group in range(self.count)]

    def forward(self, values: Array, table: Array, backend: Backend) -> Array:
        rows = values.shape[:-1]
        members = self.members
        missing = members * self.count - self.source.size
        if missing:
            values = backend.xp.concatenate([values, zero_columns(values, missing, backend)], axis=-1)
        if self.grouping == "modulo":
            return values.reshape(*rows, members, self.count).sum(-2)
        return values.reshape(*rows, self.count, members).sum(-1)

    def adjoint(self, grad: Array, values: Array, table: Array, backend: Backend) -> Array:
        """Each column gets its group's gradient."""
        copies = backend.xp.stack([grad] * self.members, axis=-2 if self.grouping == "modulo" else -1)
        return copies.reshape(*grad.shape[:-1], self.members * self.count)[..., : self.source.size]
