"""Any circuit as gates on two neighbouring modes, which is the form that can be applied to a state vector.

A gate is a short run of phases and splitters. Their product is one 2 × 2 matrix, so the state is read once for all.
"""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import MATRIX, PHASE, SPLITTER, Circuit, Element, Layer
from workloads.photonics.circuits.layers import layers_of

UPPER_PHASE, LOWER_PHASE, MIXING = range(3)  # what an element does within its gate
_MOST_ELEMENTS = 12  # in a gate, since array code pads all gates to the longest


class Gates(NamedTuple):
    """Gate `g` acts on the modes `upper[g]` and `upper[g] + 1`, and has the elements `starts[g] : starts[g + 1]`.

    The other fields have an entry for each element, and mean what they do in `Element`.
    """

    upper: Host
    starts: Host
    action: Host
    source: Host
    number: Host
    scale: Host
    offset: Host


def _decomposed(matrix: Host, first_mode: int) -> Iterator[Element]:
    """Phases and splitters whose product is a unitary matrix.

    A phase and a splitter on two neighbouring rows clear one entry below the diagonal. When all are clear, only phases
    are left. So the matrix is those phases, followed by the opposites of the steps, from the last to the first.
    """
    rest = matrix.copy()
    opposites = []
    for column in range(len(rest)):
        for row in range(len(rest) - 2, column - 1, -1):
            above, below = rest[row : row + 2, column]
            if below == 0:
                continue
            phase = cmath.phase(below) - cmath.phase(above) + math.pi / 2
            angle = math.atan2(abs(below), abs(above))
            splitter = np.array([[math.cos(angle), 1j * math.sin(angle)], [1j * math.sin(angle), math.cos(angle)]])
            rest[row] *= cmath.exp(1j * phase)
            rest[row : row + 2] = splitter @ rest[row : row + 2]
            opposites.append(Element(PHASE, first_mode + row, offset=-phase))
            opposites.append(Element(SPLITTER, first_mode + row, offset=-angle))
    for row, phase in enumerate(np.angle(np.diagonal(rest))):
        if phase:
            yield Element(PHASE, first_mode + row, offset=phase)
    yield from reversed(opposites)


def _layer_elements(layer: Layer, circuit: Circuit) -> Iterator[Element]:
    """A layer of the built-in mesh, which has slices for its modes and numbers, and one scale and offset."""
    assert isinstance(layer.upper, slice)
    modes = range(circuit.modes)[layer.upper]
    numbers = range(len(modes))  # a fixed angle ignores its number
    if isinstance(layer.numbers, slice):
        numbers = range(circuit.weight_count + circuit.inputs)[layer.numbers]
    for mode, number in zip(modes, numbers, strict=True):
        yield Element(layer.kind, mode, layer.source, number, float(layer.scale), float(layer.offset))


def _phases_and_splitters(circuit: Circuit) -> Iterator[Element]:
    if circuit.elements is None:
        for layer in layers_of(circuit):
            yield from _layer_elements(layer, circuit)
        return
    for element in circuit.elements:
        if element.kind == MATRIX:
            yield from _decomposed(np.array(element.matrix, complex), element.mode)
        else:
            yield element


class _Run(NamedTuple):
    upper: int
    elements: list[Element]


def _runs(circuit: Circuit) -> list[_Run]:
    """An element joins the last gate on its modes, if they share one that has room. Otherwise it begins a gate."""
    runs: list[_Run] = []
    last_run: dict[int, _Run] = {}  # by mode
    waiting: dict[int, list[Element]] = {mode: [] for mode in range(circuit.modes + 1)}  # phases in front of any gate

    def begin(upper: int) -> _Run:
        run = _Run(upper, waiting.pop(upper, []) + waiting.pop(upper + 1, []))
        runs.append(run)
        last_run[upper] = run
        last_run[upper + 1] = run
        return run

    def upper_mode(mode: int) -> int:
        """The last mode is the lower one of its gate. A circuit of one mode is taken to have a second, dark one."""
        return max(min(mode, circuit.modes - 2), 0)

    for element in _phases_and_splitters(circuit):
        if element.kind == PHASE and element.mode in waiting:
            waiting[element.mode].append(element)
            continue
        run = last_run.get(element.mode)
        if run is None or run is not last_run.get(element.modes[-1]) or len(run.elements) >= _MOST_ELEMENTS:
            run = begin(upper_mode(element.mode))
        run.elements.append(element)
    for mode in range(circuit.modes):
        if waiting.get(mode):
            begin(upper_mode(mode))
    return runs


def _action(element: Element, upper: int) -> int:
    if element.kind == SPLITTER:
        return MIXING
    return UPPER_PHASE if element.mode == upper else LOWER_PHASE


def gates_of(circuit: Circuit) -> Gates:
    runs = _runs(circuit)
    elements = [element for run in runs for element in run.elements]
    return Gates(
        upper=np.array([run.upper for run in runs], np.int64),
        starts=np.cumsum([0, *(len(run.elements) for run in runs)], dtype=np.int64),
        action=np.array([_action(element, run.upper) for run in runs for element in run.elements], np.int64),
        source=np.array([element.source for element in elements], np.int64),
        number=np.array([element.index for element in elements], np.int64),
        scale=np.array([element.scale for element in elements], float),
        offset=np.array([math.remainder(element.offset, math.tau) for element in elements], float),
    )
