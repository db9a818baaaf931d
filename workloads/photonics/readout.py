"""From the simulator's result to a layer's columns: detectors, shots and grouping."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import torch
from torch.nn.functional import pad

from workloads.base import Host, require_choice
from workloads.photonics.circuit import Circuit
from workloads.photonics.outcomes import list_occupations

Output: TypeAlias = Literal["probabilities", "amplitudes", "clicks", "occupations"]
Grouping: TypeAlias = Literal["blocks", "modulo"]
Key: TypeAlias = tuple[Any, ...]


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1; got {value!r}")
    return int(float(value))


def _click_patterns(circuit: Circuit) -> tuple[Host, Host]:
    """Which detectors click, in the order in which the outcomes first cause each pattern; and each outcome's number."""
    clicks = list_occupations(circuit) > 0
    packed = np.packbits(clicks, axis=1)
    _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return clicks[np.sort(first)].astype(np.int8), np.argsort(np.argsort(first))[pattern]


@torch.no_grad()
def sample_frequencies(probabilities: torch.Tensor, shots: int) -> torch.Tensor:
    """A multinomial draw over `shots`. Binomial draws share the shots between halves, so many cost no more than few."""
    outcomes = probabilities.shape[-1]
    sums = [pad(probabilities.double(), (0, 2 ** (outcomes - 1).bit_length() - outcomes))]
    while sums[-1].shape[-1] > 1:
        sums.append(sums[-1].unflatten(-1, (-1, 2)).sum(dim=-1))
    whole = sums.pop()
    counts = (whole > 0).double() * shots
    for halves in reversed(sums):
        share = (halves[..., ::2] / whole).nan_to_num(0.0)
        left = torch.distributions.Binomial(counts, share, validate_args=False).sample()
        whole, counts = halves, torch.stack([left, counts - left], dim=-1).flatten(-2)
    return (counts[..., :outcomes] / shots).to(probabilities.dtype)


def with_shots(probabilities: torch.Tensor, shots: int) -> torch.Tensor:
    """Sampled frequencies, with the gradient of their expectation."""
    frequencies = sample_frequencies(probabilities.detach(), _count("shots", shots))
    return frequencies + (probabilities - probabilities.detach())


def readout_bytes(circuit: Circuit, output: Output) -> int:
    """At most what it takes to build a `Readout`'s tables."""
    by_outcome = {"clicks": 2 * circuit.modes + 48, "occupations": 12 * circuit.modes}
    return circuit.states * by_outcome.get(output, 0)


class Readout(torch.nn.Module):
    """Maps `(..., outcomes)` probabilities, or `(..., outcomes, 2)` amplitudes, to `(..., size)`."""

    def __init__(
        self,
        circuit: Circuit,
        output: Output = "probabilities",
        groups: int | None = None,
        grouping: Grouping = "blocks",
    ) -> None:
        super().__init__()
        require_choice("output", output, get_args(Output))
        require_choice("grouping", grouping, get_args(Grouping))
        self._circuit, self.output, self.grouping, self._columns = circuit, output, grouping, circuit.states
        self._table: torch.Tensor | None = None  # each outcome's pattern, or its occupations
        if output == "clicks" and circuit.space == "fock":
            keys, numbers = _click_patterns(circuit)
            self._table, self._columns = torch.from_numpy(numbers), len(keys)
        elif output == "occupations":
            self._table, self._columns = torch.from_numpy(list_occupations(circuit)).float(), circuit.modes
        self._is_grouped = groups is not None
        self.size = self._columns if groups is None else _count("output_size", groups)
        self._members = -(-self._columns // self.size)  # of a group, at most
        self.is_plain = output == "probabilities" and not self._is_grouped  # it changes nothing
        if self._is_grouped:
            self._check_groups()

    def _check_groups(self) -> None:
        if self.output == "amplitudes":
            raise ValueError("output_size adds columns up, which means nothing for amplitudes. Leave it out")
        filled = -(-self._columns // self._members) if self.grouping == "blocks" else self._columns
        if filled < self.size:
            cure = 'grouping="modulo"' if self._columns >= self.size else "more photons or modes"
            warnings.warn(
                f"{self._columns} columns fill only {filled} of output_size={self.size} as {self.grouping}, "
                f"and the others are always zero. Use {cure}",
                stacklevel=1,
            )

    def _apply(self, convert: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """The table follows `.to()`. As a buffer it would lose its values on the `meta` device and in `to_empty`."""
        if self._table is not None and not (like := convert(self._table[:0])).is_meta:
            self._table = self._table.to(like)
        return super()._apply(convert, recurse)

    def extra_repr(self) -> str:
        return f"output={self.output}, size={self.size}" + f", grouping={self.grouping}" * self._is_grouped

    def keys(self) -> list[Key]:
        circuit, members = self._circuit, self._members
        keys: list[Key] = [(mode,) for mode in range(circuit.modes)]
        if self.output != "occupations":
            rows = list_occupations(circuit) if self._table is None else _click_patterns(circuit)[0]
            keys = list(map(tuple, rows.tolist()))
        if not self._is_grouped:
            return keys
        if self.grouping == "modulo":
            return [tuple(keys[group :: self.size]) for group in range(self.size)]
        return [tuple(keys[group * members : (group + 1) * members]) for group in range(self.size)]

    def forward(self, result: torch.Tensor) -> torch.Tensor:
        if self.output == "amplitudes":
            if self._circuit.space == "unbunched":
                total = result.square().sum(dim=(-2, -1), keepdim=True)
                result = result / total.clamp(min=torch.finfo(result.dtype).tiny).sqrt()
            return torch.view_as_complex(result)
        if self._table is not None and self.output == "clicks":
            zeros = result.new_zeros((*result.shape[:-1], self._columns))
            result = zeros.index_add(-1, self._table.to(result.device), result)
        elif self._table is not None:
            result = result @ self._table.to(result)
        return self._group(result) if self._is_grouped else result

    def _group(self, columns: torch.Tensor) -> torch.Tensor:
        if missing := self._members * self.size - self._columns:
            columns = pad(columns, (0, missing))
        if self.grouping == "modulo":
            return columns.unflatten(-1, (self._members, self.size)).sum(dim=-2)
        return columns.unflatten(-1, (self.size, self._members)).sum(dim=-1)
