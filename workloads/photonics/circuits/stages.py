"""A circuit as stages that either all rows of a batch share, or that hold only elements with inputs."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from workloads.photonics.circuits.description import INPUT, Circuit, Element, Layer
from workloads.photonics.circuits.layers import layers_of


def stages_of(circuit: Circuit) -> list[list[Layer]]:
    """The layers of each stage, in the order in which light passes them. An element is in the earliest that it can."""
    if circuit.is_mesh:
        return [list(layers) for _, layers in groupby(layers_of(circuit), lambda layer: layer.source == INPUT)]
    stages: defaultdict[int, list[Element]] = defaultdict(list)
    reached = [0] * circuit.modes
    for element in circuit.elements or ():
        stage = max(reached[mode] for mode in element.modes)
        if stage % 2 != (element.source == INPUT):  # the odd stages have the inputs
            stage += 1
        stages[stage].append(element)
        for mode in element.modes:
            reached[mode] = stage
    return [layers_of(replace(circuit, elements=tuple(stages[stage]))) for stage in sorted(stages)]
