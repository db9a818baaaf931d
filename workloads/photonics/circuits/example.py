"""The circuit that `workload=circuit` runs when it is given none. It needs no Perceval."""

import math
from collections.abc import Iterator
from typing import Any

from workloads.photonics.circuits.description import (
    INPUT,
    MAX_PHOTONS,
    PHASE,
    SPLITTER,
    WEIGHT,
    Circuit,
    CircuitReading,
    Element,
    Space,
)
from workloads.photonics.circuits.mesh import THETA_SCALE
from workloads.photonics.circuits.states import sources_of, spread_sources

_MOST_MODES = 256


def example_sizes(modes: Any = 6, photons: Any = 3) -> tuple[int, int]:
    """Its signature says which arguments the example takes."""
    for name, value, low, high in (("modes", modes, 2, _MOST_MODES), ("photons", photons, 1, MAX_PHOTONS)):
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"arguments of the example: {name} must be from {low} to {high}; got {value!r}")
    return modes, photons


def _mesh(modes: int, first_weight: int) -> Iterator[Element]:
    weight = first_weight
    for column in range(modes):
        for top in range(column % 2, modes - 1, 2):
            yield Element(PHASE, top, WEIGHT, weight, 1.0)
            yield Element(SPLITTER, top, WEIGHT, weight + 1, THETA_SCALE)
            weight += 2


def example(modes: int, photons: int, input_state: list[int] | None, space: Space) -> CircuitReading:
    """Two rectangular meshes around a phase on each mode. A cell is a phase and a beam splitter, both trainable."""
    sources = spread_sources(modes, photons) if input_state is None else sources_of(input_state, modes, space)
    mesh_weights = modes * (modes - 1)
    encoding = [Element(PHASE, mode, INPUT, mode, 1.0) for mode in range(modes)]
    elements = (*_mesh(modes, 0), *encoding, *_mesh(modes, mesh_weights))
    circuit = Circuit(modes, sources, space, inputs=modes, elements=elements, weights=2 * mesh_weights)
    return CircuitReading(
        circuit,
        weight_names=tuple(f"t{i}" for i in range(circuit.weights)),
        input_names=tuple(f"x{i}" for i in range(modes)),
        weight_ranges=((0.0, math.tau),) * circuit.weights,
    )
