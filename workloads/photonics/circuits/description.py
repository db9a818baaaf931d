"""The description of a circuit: its modes, its photons and its optical elements."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from workloads.base import Host, require_range
from workloads.photonics.circuits.hardware import EMISSIONS, Device

Space: TypeAlias = Literal["fock", "unbunched", "dual_rail"]
MAX_MODES = 4096
MAX_PHOTONS = 64
FLOAT32_PHOTONS = 28  # with more, Πⱼ sⱼ! and the squares that it multiplies leave float32's range

PHASE, SPLITTER, MATRIX = range(3)  # the kinds of element
FIXED, WEIGHT, INPUT = range(3)  # where an element's angle comes from


class CircuitTooLarge(MemoryError, ValueError):
    """Raised before anything is allocated."""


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
        width = {PHASE: 1, SPLITTER: 2, MATRIX: len(self.matrix)}[self.kind]
        return range(self.mode, self.mode + width)


class Layer(NamedTuple):
    """Elements of one kind and one source that act at once, since they share no mode, weight or input.

    The fields are those of `Element`, as arrays with an entry for each element. Where the entries are evenly spaced
    or all equal, a slice or one number may stand for the array. A matrix is a layer by itself.
    """

    kind: int
    upper: Host | slice  # each element's first mode; for a matrix, all its modes
    lower: Host | slice  # each element's last mode
    source: int = FIXED
    numbers: Host | slice | None = None  # of the weights or inputs
    scale: Host | float = 0.0
    offset: Host | float = 0.0
    matrix: Host | None = None


def count_outcomes(modes: int, photons: int, space: Space) -> int:
    if photons == 0:
        return 1
    if space == "dual_rail":
        return 2**photons if modes == 2 * photons else 0
    return math.comb(modes + photons - 1 if space == "fock" else modes, photons)


def check_size(owner: object) -> None:
    require_range(owner, 2, MAX_MODES, "modes")
    require_range(owner, 1, MAX_PHOTONS, "photons")


@dataclass(frozen=True)
class Circuit:
    """A photon enters each mode of `sources`, which may name a mode several times, and passes the `elements`.

    Without `elements`, it is the built-in circuit of mesh.py, which `meshes`, `inputs` and `cell_angles` describe.
    `layers.layers_of` gives either kind in one form. Pickled modules hold these fields, so a new one needs a default.
    """

    modes: int
    sources: tuple[int, ...]
    space: Space
    meshes: int = 1
    inputs: int = 0
    cell_angles: int = 4  # (θ1, φ1, θ2, φ2), or 2 for (φ1, φ2) with balanced beam splitters
    window: range | None = None  # the only outcomes to compute
    elements: tuple[Element, ...] | None = None
    weights: int = 0  # how many the elements take
    amplitudes: bool = False  # whether a simulator gives them, in place of probabilities
    device: Device | None = None  # None is an ideal one; `equipping.equip` sets it, and the dual-rail space needs one

    @property
    def photons(self) -> int:
        return len(self.sources)

    @property
    def most_photons(self) -> int:
        """With `g2`, each photon may come with a second one."""
        return 2 * self.photons if self.device and self.device.emits_pairs else self.photons

    @property
    def lit_modes(self) -> tuple[int, ...]:
        """Each mode that photons enter, once."""
        return tuple(sorted(set(self.sources)))

    @property
    def is_selected(self) -> bool:
        """Whether outcomes may be rejected, so that the others are divided by their sum."""
        return self.space != "fock" or bool(self.device and self.device.selects)

    @property
    def chances(self) -> int:
        """How many chances describe the source and the loss. simulate/device/source.py lists them."""
        return 1 + len(EMISSIONS) + self.photons + 1

    @property
    def input_width(self) -> int:
        """A simulator takes the inputs, then each head's phase errors, and then the chances if the noise is trained."""
        if self.device is None:
            return self.inputs
        return self.inputs + self.device.heads * self.device.draws + (self.chances if self.device.trainable else 0)

    def ideal(self) -> "Circuit":
        """The same optics and photons with no device and no selection, giving probabilities."""
        return replace(self, space="fock", device=None, amplitudes=False)

    def without_idle_device(self) -> "Circuit":
        """The circuit with no device, if that changes nothing. With all photons there, a filter passes everything."""
        device = self.device
        if device is None or self.space == "dual_rail" or device.gives_success:
            return self
        acts = device.source_noise or device.has_phase_noise or device.detectors or device.heralds
        return self if acts or device.postselection else replace(self, device=None)

    @property
    def is_mesh(self) -> bool:
        return self.elements is None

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
        return self.level_size(self.photons) if self.device is None else self.device.columns

    @property
    def outputs(self) -> int:
        return self.states if self.window is None else len(self.window)

    @property
    def result_shape(self) -> tuple[int, ...]:
        """The shape of what a simulator gives for one row."""
        return (self.outputs, 2) if self.amplitudes else (self.outputs,)

    @property
    def angle_shape(self) -> tuple[int, ...]:
        """The shape of one set of weights."""
        return (self.meshes, self.cells, self.cell_angles) if self.is_mesh else (self.weights,)

    @property
    def weight_count(self) -> int:
        return math.prod(self.angle_shape)

    @property
    def needs_float64(self) -> bool:
        return self.space == "fock" and self.most_photons > FLOAT32_PHOTONS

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


class CircuitReading(NamedTuple):
    """A user's circuit, with the names of its parameters."""

    circuit: Circuit
    weight_names: tuple[str, ...]
    input_names: tuple[str, ...]
    weight_ranges: tuple[tuple[float, float], ...]  # where each weight starts: at the value it holds, or in its bounds
    # The same circuit with its weights or inputs in another order, if weights may have been saved in that one.
    other_order: "CircuitReading | None" = None
    superposition: Any = None  # the input state, if it is one; `circuit.sources` are then its first term's
