"""From a circuit's elements to few, large steps: the work of a small compiler.

1. A permutation only renames the **wires**, which are the rows of the light.
2. Whatever no input can influence moves to the front, where it runs once and not for each input.
3. A run of fixed elements becomes one matrix, where that is less work.
4. Splitters and phases are packed into cells. A fixed phase waits until it can be added to another angle; the
   part of it that two wires have in common passes through their splitter.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, SPLITTER, Circuit, Element

_SPLITTER_COST = 4  # in entries of a matrix


class Angle(NamedTuple):
    """An angle as in `Element`: `offset + scale·x`, where `x` is that number among the source's values."""

    source: int = FIXED
    number: int = 0
    scale: float = 0.0
    offset: float = 0.0


@dataclass
class PackedStep:
    """A matrix, a phase, or a cell. The angles of a cell are a splitter, a phase on its first wire, and so on."""

    kind: int
    wires: list[int]
    angles: list[Angle] = field(default_factory=list)
    matrix: Host = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def sources(self) -> set[int]:
        return {angle.source for angle in self.angles} - {FIXED}


class Packed(NamedTuple):
    entrances: list[int]  # the wire on which each mode starts; it ends on the wire of its own number
    shared: list[PackedStep]  # the steps that no input influences
    by_input: list[PackedStep]


def pack(circuit: Circuit) -> Packed:
    entrances, steps = _on_wires(circuit.elements or (), circuit.modes)
    shared = []
    by_input = []
    reached: set[int] = set()  # the wires whose light depends on an input
    for step in steps:
        if INPUT in step.sources or reached.intersection(step.wires):
            reached.update(step.wires)
            by_input.append(step)
        else:
            shared.append(step)
    return Packed(entrances, _CellPacker().pack(_merge_fixed(shared)), _CellPacker().pack(_merge_fixed(by_input)))


def _on_wires(elements: Sequence[Element], modes: int) -> tuple[list[int], list[PackedStep]]:
    """The wire on which each mode starts, and the steps. It goes backwards, so that each mode ends on its own wire."""
    wires = list(range(modes))
    steps = []
    for element in reversed(elements):
        own = [wires[mode] for mode in element.modes]
        matrix = np.array(element.matrix, complex)
        if element.kind != MATRIX:
            angle = Angle(element.source, element.index, element.scale, element.offset)
            steps.append(PackedStep(element.kind, own, [angle]))
        elif np.isin(matrix, (0, 1)).all():  # a permutation
            wires[element.mode : element.mode + len(own)] = [own[row] for row in matrix.real.argmax(axis=0)]
        else:
            steps.append(PackedStep(MATRIX, own, matrix=matrix))
    return wires, steps[::-1]


def _connected(steps: Sequence[PackedStep]) -> Iterable[list[PackedStep]]:
    """The sets of steps that have no wire in common, each in its order."""
    joined = {wire: {wire} for step in steps for wire in step.wires}
    for step in steps:
        if not joined[step.wires[0]].issuperset(step.wires):
            union = set().union(*(joined[wire] for wire in step.wires))
            joined.update(dict.fromkeys(union, union))
    groups: dict[int, list[PackedStep]] = {}
    for step in steps:
        groups.setdefault(id(joined[step.wires[0]]), []).append(step)
    return groups.values()


def _product(steps: Sequence[PackedStep], wires: list[int]) -> Host:
    product = np.eye(len(wires), dtype=complex)
    for step in steps:
        rows = [wires.index(wire) for wire in step.wires]
        matrix = step.matrix
        if step.kind != MATRIX:
            cos = math.cos(step.angles[0].offset)
            i_sin = 1j * math.sin(step.angles[0].offset)
            matrix = np.array([[cos + i_sin]] if step.kind == PHASE else [[cos, i_sin], [i_sin, cos]])
        product[rows] = matrix @ product[rows]
    return product


def _merge_fixed(steps: Sequence[PackedStep]) -> Iterator[PackedStep]:
    for is_fixed, run in groupby(steps, lambda step: not step.sources):
        if not is_fixed:
            yield from run
            continue
        for group in _connected(list(run)):
            wires = sorted({wire for step in group for wire in step.wires})
            cost = sum(_SPLITTER_COST if step.kind == SPLITTER else step.matrix.size for step in group)
            if len(wires) ** 2 < cost:
                yield PackedStep(MATRIX, wires, matrix=_product(group, wires))
            else:
                yield from group


class _CellPacker:
    """Adds each splitter and phase to the last step on its wires, if that has room for it."""

    def __init__(self) -> None:
        self._steps: list[PackedStep] = []
        self._last: dict[int, PackedStep] = {}
        self._waiting: dict[int, float] = {}  # fixed phases, by wire

    def pack(self, steps: Iterable[PackedStep]) -> list[PackedStep]:
        for step in steps:
            if step.kind == MATRIX:
                step.matrix = step.matrix * np.exp([1j * self._waiting.pop(wire, 0.0) for wire in step.wires])
                self._begin(step)
            elif step.kind == SPLITTER:
                self._add_splitter(step)
            elif step.sources:
                self._add_phase(step.wires[0], step.angles[0])
            else:
                self._waiting[step.wires[0]] = self._waiting.get(step.wires[0], 0.0) + step.angles[0].offset
        for wire, phase in self._waiting.items():
            self._add_phase(wire, Angle(offset=phase))
        return self._steps

    def _begin(self, step: PackedStep) -> None:
        self._steps.append(step)
        self._last.update(dict.fromkeys(step.wires, step))

    def _ends_in_phase(self, wire: int) -> bool:
        """Whether the wire's last step ends in a phase on it. A cell with no phases yet can swap its wires for that."""
        step = self._last.get(wire)
        if step is None or step.kind != SPLITTER:
            return step is not None and step.kind == PHASE
        is_symmetric = all(phase == Angle() for phase in step.angles[1::2])
        return INPUT not in step.sources and (step.wires[0] == wire or is_symmetric)

    def _add_phase(self, wire: int, angle: Angle) -> None:
        if angle == Angle():
            return
        if angle.source != INPUT and self._ends_in_phase(wire):
            step = self._last[wire]
            old = step.angles[-1]
            if FIXED in (old.source, angle.source):
                step.wires.sort(key=lambda other: other != wire)  # a cell's phases are on its first wire
                variable = angle if old.source == FIXED else old
                step.angles[-1] = variable._replace(offset=old.offset + angle.offset)
                return
        self._begin(PackedStep(PHASE, [wire], [angle]))

    def _add_splitter(self, step: PackedStep) -> None:
        """The `other` wire's waiting phase passes through on both wires. `taker` first takes the difference."""
        taker, other = step.wires
        if not self._ends_in_phase(taker):
            other, taker = step.wires
        common = self._waiting.get(other, 0.0)
        self._add_phase(taker, Angle(offset=self._waiting.get(taker, 0.0) - common))
        self._waiting[taker] = common
        cell = self._last.get(taker)
        if INPUT in step.sources:
            self._begin(step)
        elif cell is not None and cell is self._last.get(other) and len(cell.angles) == 2:
            cell.angles += [step.angles[0], Angle()]
        else:
            self._begin(PackedStep(SPLITTER, step.wires, [step.angles[0], Angle()]))
