"""The choices of `output`, each with the stage that makes it from a simulator's result."""

import math
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from backends import Array, Backend
from workloads.base import Host
from workloads.photonics.readout.operations import add_by_index, as_complex, as_pairs
from workloads.photonics.readout.stage import Stage


class Amplitudes(Stage):
    """Takes pairs of reals `v`, and gives complex amplitudes `ψ`. `ψ = v`, unless outcomes are rejected. Then

    ψ = v / |v|,    gv = (gψ - ψ·Σ gψ·ψ) / |v|,    with |v|² = Σ v² over a row's reals.
    """

    def _norms(self, values: Array, backend: Backend) -> Array:
        xp = backend.xp
        totals = (values**2).sum(axis=(-2, -1), keepdims=True)
        return xp.sqrt(totals.clip(min=xp.finfo(values.dtype).tiny))

    def forward(self, values: Array, table: Array, backend: Backend) -> Array:
        if self.circuit.is_selected:
            values = values / self._norms(values, backend)
        return as_complex(values, backend)

    def adjoint(self, grad: Array, values: Array, table: Array, backend: Backend) -> Array:
        grad = as_pairs(grad, backend)
        if not self.circuit.is_selected:
            return grad
        norms = self._norms(values, backend)
        along_values = backend.xp.sum(grad * values, axis=(-2, -1), keepdims=True) / norms
        return (grad - values * (along_values / norms)) / norms

    def row_reals(self) -> int:
        return 4 * self.size if self.circuit.is_selected else 0


class Clicks(Stage):
    """Threshold detectors on all modes. A pattern of clicks has the sum of the probabilities of its outcomes.

    The patterns are in the order in which the outcomes first cause them. The table has each outcome's pattern.
    """

    @property
    def size(self) -> int:
        if self.circuit.device is not None:
            return self._listed_size
        return sum(math.comb(self.circuit.modes, clicks) for clicks in range(1, self.circuit.photons + 1))

    @cached_property
    def _listed_size(self) -> int:
        return len(self.labels())

    def _patterns(self) -> tuple[Host, Host]:
        """Each pattern's clicks, and the number of each outcome's pattern."""
        clicks = self.source.labels() > 0
        packed = np.packbits(clicks, axis=1)
        one_value_a_row = packed.view(f"V{packed.shape[1]}").ravel()
        _, first_outcomes, sorted_numbers = np.unique(one_value_a_row, return_index=True, return_inverse=True)
        ranks = np.argsort(np.argsort(first_outcomes))
        return clicks[np.sort(first_outcomes)].astype(np.int8), ranks[sorted_numbers]

    def labels(self) -> Host:
        return self._patterns()[0]

    def table(self) -> Host:
        return self._patterns()[1]

    def forward(self, values: Array, table: Array, backend: Backend) -> Array:
        return add_by_index(values, table, self.size, backend)

    def adjoint(self, grad: Array, values: Array, table: Array, backend: Backend) -> Array:
        return backend.xp.take(grad, table, axis=-1)

    def table_bytes(self, itemsize: int) -> int:
        return 8 * self.source.size

    def building_bytes(self) -> int:
        return self.source.size * (2 * self.circuit.modes + 48)


class Occupations(Stage):
    """The mean number of photons in each mode: `Σₛ p(s)·sⱼ`. The table has each outcome's `sⱼ`."""

    @property
    def size(self) -> int:
        device = self.circuit.device
        return self.circuit.modes - (len(device.heralds) if device else 0)

    def labels(self) -> Host:
        return np.arange(self.size)[:, None]

    def table(self) -> Host:
        return self.source.labels().astype(np.float32)

    def forward(self, values: Array, table: Array, backend: Backend) -> Array:
        return values @ table

    def adjoint(self, grad: Array, values: Array, table: Array, backend: Backend) -> Array:
        return grad @ table.T

    def table_bytes(self, itemsize: int) -> int:
        return itemsize * self.source.size * self.size

    def building_bytes(self) -> int:
        return 12 * self.source.size * self.size


Output: TypeAlias = Literal["probabilities", "amplitudes", "clicks", "occupations"]
OUTPUT_STAGES: dict[str, type[Stage] | None] = {
    "probabilities": None,  # the simulator's own result
    "amplitudes": Amplitudes,
    "clicks": Clicks,
    "occupations": Occupations,
}
