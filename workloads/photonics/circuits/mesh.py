"""The built-in circuit: one rectangular mesh, a phase on each of the first `inputs` modes, and further meshes.

A mesh on `m` modes has `m` columns of cells. A cell acts on two neighbouring modes with a beam splitter θ₁, a phase φ₁
on the upper mode, a beam splitter θ₂ and a phase φ₂. Its weights are those four, or only φ₁ and φ₂ if the beam
splitters are balanced. A mesh on 350 modes has a quarter of a million elements, so they are only ever listed as layers.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from workloads.base import Conflict
from workloads.photonics.circuits.description import (
    INPUT,
    PHASE,
    SPLITTER,
    WEIGHT,
    Circuit,
    Layer,
    Space,
    count_outcomes,
)
from workloads.photonics.circuits.states import spread_sources

THETA_SCALE = 0.5  # a beam splitter θ is a `SPLITTER` with the angle θ/2
BALANCED = math.pi / 4  # the angle of a balanced `SPLITTER`


class MeshColumn(NamedTuple):
    """Cells on the modes `(top, top + 1)`, `(top + 2, top + 3)` and so on."""

    top: int
    cells: int
    first_weight: int  # the cells' weights follow each other from here


def mesh_columns(circuit: Circuit, mesh: int) -> Iterator[MeshColumn]:
    first_weight = mesh * circuit.cells * circuit.cell_angles
    for column in range(circuit.modes):
        top = column % 2
        cells = (circuit.modes - top) // 2
        yield MeshColumn(top, cells, first_weight)
        first_weight += cells * circuit.cell_angles


def _column_layers(column: MeshColumn, cell_angles: int) -> list[Layer]:
    end = column.top + 2 * column.cells
    upper = slice(column.top, end, 2)
    lower = slice(column.top + 1, end, 2)

    def weights(place: int) -> slice:
        """The weight at this place in each cell."""
        return slice(column.first_weight + place, column.first_weight + column.cells * cell_angles, cell_angles)

    def splitter(place: int) -> Layer:
        return Layer(SPLITTER, upper, lower, WEIGHT, weights(place), THETA_SCALE)

    def phase(place: int) -> Layer:
        return Layer(PHASE, upper, upper, WEIGHT, weights(place), 1.0)

    if cell_angles == 4:
        return [splitter(0), phase(1), splitter(2), phase(3)]
    balanced = Layer(SPLITTER, upper, lower, offset=BALANCED)
    return [balanced, phase(0), balanced, phase(1)]


def mesh_layers(circuit: Circuit) -> Iterator[Layer]:
    for mesh in range(circuit.meshes):
        for column in mesh_columns(circuit, mesh):
            if column.cells:  # two modes leave the second column empty
                yield from _column_layers(column, circuit.cell_angles)
        if mesh == 0 and circuit.inputs:
            first_modes = slice(0, circuit.inputs)
            yield Layer(PHASE, first_modes, first_modes, INPUT, first_modes, 1.0)


def modes_for_cells(cells: int, owner: str) -> int:
    modes = (1 + math.isqrt(1 + 8 * cells)) // 2
    if modes * (modes - 1) != 2 * cells:
        raise ValueError(f"{owner} has {cells} cells in its shape, but a mesh on m modes has m(m-1)/2")
    return modes


def middle(length: int, kept: int) -> slice:
    """The middle `kept` of `length` places, or all of them."""
    start = max(length - kept, 0) // 2
    return slice(start, start + min(kept, length))


def layer_circuit(modes: int, photons: int, space: Space, depth: int, inputs: int, crop: int | None) -> Circuit:
    """The circuit of a layer, or of a generator's head. With `crop`, it has only so many outcomes, from the middle."""
    if inputs > modes:
        raise Conflict(f"latent_dim={inputs} needs a mode for each value, but modes={modes}. Lower it or raise modes")
    sources = spread_sources(modes, photons)
    window = None
    if crop is not None:
        states = count_outcomes(modes, photons, space)
        if space != "fock":
            raise Conflict("kernel=cropped needs space=fock: any other's probabilities are divided by the sum of all")
        if states >= 2**62:
            raise Conflict("kernel=cropped numbers its outcomes with 62 bits. Lower photons or modes")
        window = range(states)[middle(states, crop)]
    return Circuit(modes, sources, space, depth + 1, inputs, cell_angles=2, window=window)
