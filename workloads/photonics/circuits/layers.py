"""Any circuit as a list of layers, which is the one form that array code and the check work on."""

from collections import Counter, defaultdict

import numpy as np

from workloads.photonics.circuits.description import FIXED, MATRIX, Circuit, Element, Layer
from workloads.photonics.circuits.mesh import mesh_layers


def depths(circuit: Circuit) -> list[int]:
    """For each element, the most elements that light can pass before it. Those of one depth share no mode."""
    reached = [0] * circuit.modes
    found = []
    for element in circuit.elements or ():
        depth = max(reached[mode] for mode in element.modes)
        found.append(depth)
        for mode in element.modes:
            reached[mode] = depth + 1
    return found


def _as_layer(elements: list[Element]) -> Layer:
    first = elements[0]
    if first.kind == MATRIX:
        modes = slice(first.modes.start, first.modes.stop)
        return Layer(MATRIX, modes, modes, matrix=np.array(first.matrix, complex))
    return Layer(
        kind=first.kind,
        upper=np.array([element.modes[0] for element in elements]),
        lower=np.array([element.modes[-1] for element in elements]),
        source=first.source,
        numbers=np.array([element.index for element in elements]),
        scale=np.array([element.scale for element in elements]),
        offset=np.array([element.offset for element in elements]),
    )


def layers_of(circuit: Circuit) -> list[Layer]:
    """The layers in the order in which light passes them."""
    if circuit.is_mesh:
        return list(mesh_layers(circuit))
    groups: defaultdict[tuple[int, ...], list[Element]] = defaultdict(list)
    repeats: Counter[tuple[int, ...]] = Counter()
    for depth, element in zip(depths(circuit), circuit.elements or (), strict=True):
        alike = (depth, element.kind, element.source)
        groups[*alike, repeats[*alike, element.index]].append(element)
        # A second matrix, or a second use of one weight or input, must go into a further layer.
        if element.kind == MATRIX or element.source != FIXED:
            repeats[*alike, element.index] += 1
    return [_as_layer(groups[key]) for key in sorted(groups)]
