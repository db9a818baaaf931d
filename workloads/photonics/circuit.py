"""What a circuit is, and the interface of everything that simulates one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, get_args

from backends import Array
from workloads.base import Conflict, require_choice, require_range

Space: TypeAlias = Literal["fock", "unbunched"]
MAX_MODES, MAX_PHOTONS = 4096, 64
FLOAT32_PHOTONS = 28  # with more, Πⱼ sⱼ! and the squares that it multiplies leave float32's range

PHASE, SPLITTER, MATRIX = range(3)  # the kinds of element
FIXED, WEIGHT, INPUT = range(3)  # where an element's angle comes from


class Element(NamedTuple):
    """One step of a general circuit. It acts on the light `a` in `mode`, `b` in the next mode, and so on:

        PHASE       a ← a·exp(i·t)
        SPLITTER    a ← a·cos t + i·b·sin t,    b ← b·cos t + i·a·sin t
        MATRIX      (a, b, …) ← matrix·(a, b, …)

    The angle is `t = offset + scale·x`, where `x` is weight or input number `index`, or 0 if `source` is `FIXED`.
    A matrix is unitary only as nearly as Perceval demands, so its inverse undoes it, and not its adjoint.
    """

    kind: int
    mode: int
    source: int = FIXED
    index: int = 0  # type: ignore[assignment]  # hides tuple.index
    scale: float = 0.0
    offset: float = 0.0
    matrix: tuple[tuple[complex, ...], ...] = ()

    @property
    def modes(self) -> range:
        return range(self.mode, self.mode + (1, 2, len(self.matrix))[self.kind])


def count_outcomes(modes: int, photons: int, space: Space) -> int:
    if photons == 0:
        return 1
    return math.comb(modes + photons - 1 if space == "fock" else modes, photons)


def check_size(owner: object) -> None:
    require_range(owner, 2, MAX_MODES, "modes")
    require_range(owner, 1, MAX_PHOTONS, "photons")


def modes_for_cells(cells: int, owner: str) -> int:
    modes = (1 + math.isqrt(1 + 8 * cells)) // 2
    if modes * (modes - 1) != 2 * cells:
        raise ValueError(f"{owner} has {cells} cells in its shape, but a mesh on m modes has m(m-1)/2")
    return modes


def spread_sources(modes: int, photons: int) -> tuple[int, ...]:
    if photons > modes:
        raise Conflict(f"photons={photons} need a mode each, but modes={modes}. Lower photons or raise modes")
    return (modes // 2,) if photons == 1 else tuple(k * modes // photons for k in range(photons))


def alternate_sources(modes: int, photons: int) -> tuple[int, ...]:
    if 2 * photons - 1 > modes:
        raise Conflict(
            f"photons enter modes 0, 2, 4, ..., so modes={modes} holds at most {(modes + 1) // 2}; "
            f"got photons={photons}. Lower photons or raise modes"
        )
    return tuple(range(0, 2 * photons, 2))


def sources_of(input_state: Any, modes: int, space: Space) -> tuple[int, ...]:
    """The mode of each photon, from the photons in each mode.

    The modes take turns, since many photons from one and then many from another would cancel to rounding error.
    """
    counts = input_state.tolist() if hasattr(input_state, "tolist") else input_state
    if not isinstance(counts, Sequence) or not all(isinstance(n, Real) and n % 1 == 0 and not n < 0 for n in counts):
        raise ValueError(f"input_state must list the photons in each mode, such as [1, 0, 1]; got {input_state!r}")
    occupations = [int(count) for count in counts]
    photons = sum(occupations)
    require_choice("space", space, get_args(Space))
    if len(occupations) != modes:
        raise ValueError(
            f"input_state has length {len(occupations)}, but the circuit has {modes} modes. "
            "Give the number of photons in each mode"
        )
    if not 1 <= photons <= MAX_PHOTONS:
        raise ValueError(f"input_state must hold from 1 to {MAX_PHOTONS} photons; got {photons}")
    if space == "unbunched" and photons > modes:
        raise ValueError(f"input_state has {photons} photons, so no outcome of {modes} modes is unbunched. Use fock")
    turns = [((k + 0.5) / count, mode) for mode, count in enumerate(occupations) for k in range(count)]
    return tuple(mode for _, mode in sorted(turns))


@dataclass(frozen=True)
class Circuit:
    """A photon enters each mode of `sources`, which may name a mode several times, and passes the `elements`.

    Without `elements` it passes one mesh, a phase on each of the first `inputs` modes, and `meshes - 1` more meshes.
    """

    modes: int
    sources: tuple[int, ...]
    space: Space
    meshes: int = 1
    inputs: int = 0
    cell_angles: int = 4  # (θ1, φ1, θ2, φ2), or 2 for (φ1, φ2) with balanced beam splitters
    window: range | None = None  # the only outcomes to compute
    elements: tuple[Element, ...] | None = None
    weights: int = 0  # that the elements take
    amplitudes: bool = False  # whether a simulator gives them, in place of probabilities

    @property
    def photons(self) -> int:
        return len(self.sources)

    @property
    def entrance(self) -> tuple[float, ...]:
        """The light with which each photon starts: `1 / √k` for the `k`-th in its mode.

        That divides all probabilities by the factorials of the input's occupations.
        """
        return tuple(self.sources[: k + 1].count(mode) ** -0.5 for k, mode in enumerate(self.sources))

    @property
    def cells(self) -> int:
        return self.modes * (self.modes - 1) // 2

    @property
    def states(self) -> int:
        return self.level_size(self.photons)

    @property
    def outputs(self) -> int:
        return self.states if self.window is None else len(self.window)

    @property
    def result_shape(self) -> tuple[int, ...]:
        """Of what a simulator gives for one row."""
        return (self.outputs, 2) if self.amplitudes else (self.outputs,)

    @property
    def angle_shape(self) -> tuple[int, ...]:
        """Of one set's weights."""
        return (self.meshes, self.cells, self.cell_angles) if self.elements is None else (self.weights,)

    def level_size(self, photons: int) -> int:
        return count_outcomes(self.modes, photons, self.space)

    @property
    def level_sizes(self) -> list[int]:
        """How many outcomes of 0, 1, ... photons lead to the outputs. With a window, this is an upper bound."""
        sizes = [self.level_size(k) for k in range(self.photons + 1)]
        if self.window is None:
            return sizes
        # Neighbouring outcomes share most of their ancestors.
        return [min(size, 2 * self.outputs + 2 * math.comb(self.photons, k)) for k, size in enumerate(sizes)]


class Reading(NamedTuple):
    """A user's circuit, with the names of its parameters."""

    circuit: Circuit
    weight_names: tuple[str, ...]
    input_names: tuple[str, ...]
    weight_ranges: tuple[tuple[float, float], ...]  # where each weight starts: at the value it holds, or in its bounds


class Simulator(Protocol):
    """Runs `sets` sets of angles on each of `batch` inputs, and holds what one backward pass needs.

    With `Circuit.amplitudes`, the result and its gradient are `(sets, batch, outputs, 2)`: the real and imaginary
    parts of `cₙ(s)·√(Πⱼ sⱼ!)`. Those are not divided by anything, even in the unbunched space.
    """

    def forward(self, angles: Array, inputs: Array) -> Array:
        """From `(sets, *angle_shape)` and `(batch, inputs)` to new probabilities `(sets, batch, outputs)`."""

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        """The gradients for the angles and inputs of the last `forward`. It uses up that call's state."""
