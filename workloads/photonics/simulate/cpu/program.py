"""A circuit as the tables that interpreter.py follows. The built-in mesh and a user's circuit look alike there."""

import math
from typing import NamedTuple

import numpy as np

from workloads.base import Host, complex_of
from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, Circuit
from workloads.photonics.circuits.mesh import BALANCED, mesh_columns
from workloads.photonics.simulate.cpu.packing import Angle, PackedStep, pack

# The kinds of step, and the angles that each takes. The inputs' kinds must come last, for a test by `>=`.
BALANCED_CELLS = 0  # φ₁, φ₂
CELLS = 1  # θ₁, φ₁, θ₂, φ₂
HALF_CELLS = 2  # θ, φ
PHASE_STEP = 3  # φ
MATRIX_STEP = 4  # none: a fixed matrix
SPREAD = 5  # none: from here on, each input has its own light
INPUT_PHASE = 6  # φ, for each input
INPUT_SPLITTER = 7  # θ, for each input
BASIC_KINDS = (BALANCED_CELLS, SPREAD, INPUT_PHASE, INPUT_SPLITTER)  # see `other_kinds` in interpreter.py

# The columns of `Program.steps`. Cells come in columns of `COUNT`, each two wires below the last. A matrix has
# `COUNT` rows, the wires from `wires[UPPER]` on, and the entries from `matrices[FIRST]` on. An input's step has
# `COUNT` photons.
KIND, UPPER, LOWER, COUNT, FIRST = range(5)  # FIRST is otherwise the number of the step's first angle
NO_PARAMETER = -1

_BALANCED_ANGLE = Angle(offset=BALANCED)


class Angles(NamedTuple):
    """Angle `i` is `offset[i] + scale[i]·parameters[numbers[i]]`."""

    numbers: Host
    scale: Host
    offset: Host


class Program(NamedTuple):
    steps: Host
    sources: Host  # the wire on which each photon starts
    entrance: Host  # its light there
    wires: Host
    matrices: Host  # as pairs of reals: each matrix, then its inverse, then its adjoint


class Compiled(NamedTuple):
    program: Program
    of_weights: Angles
    of_inputs: Angles


def compile_circuit(circuit: Circuit, dtype: str) -> Compiled:
    return _compile_mesh(circuit, dtype) if circuit.is_mesh else _compile_elements(circuit, dtype)


def _in_order(count: int, scales: list[float], dtype: str) -> Angles:
    """Angle `i` is parameter `i` times a scale. The scales repeat."""
    return Angles(np.arange(count, dtype=np.int32), np.resize(np.array(scales, dtype), count), np.zeros(count, dtype))


def _compile_mesh(circuit: Circuit, dtype: str) -> Compiled:
    """The built-in mesh is in cells already, so a column becomes one step. Packing a wide one would take minutes."""
    has_thetas = circuit.cell_angles == 4
    kind = CELLS if has_thetas else BALANCED_CELLS
    steps = []
    for mesh in range(circuit.meshes):
        for column in mesh_columns(circuit, mesh):
            steps.append((kind, column.top, column.top + 1, column.cells, column.first_weight))
        if mesh == 0:
            steps.append((SPREAD, 0, 0, 0, 0))
            steps += [(INPUT_PHASE, mode, 0, circuit.photons, mode) for mode in range(circuit.inputs)]
    program = Program(
        steps=np.array(steps),
        sources=np.array(circuit.sources),
        entrance=np.array(circuit.entrance),
        wires=np.zeros(0, np.int64),
        matrices=np.zeros(0, dtype),
    )
    # A splitter turns by θ/2. The check takes that factor from the mesh's layers, so it is stated apart here.
    scales = [0.5, 1.0] if has_thetas else [1.0]
    of_weights = _in_order(circuit.weight_count, scales, dtype)
    return Compiled(program, of_weights, _in_order(circuit.inputs, [1.0], dtype))


def _kind_and_angles(step: PackedStep) -> tuple[int, list[Angle]]:
    if INPUT in step.sources:
        kind = INPUT_PHASE if step.kind == PHASE else INPUT_SPLITTER
        return kind, step.angles
    if step.angles[::2] == [_BALANCED_ANGLE, _BALANCED_ANGLE]:
        return BALANCED_CELLS, step.angles[1::2]
    kinds_by_angles = {1: PHASE_STEP, 2: HALF_CELLS, 4: CELLS}
    return kinds_by_angles[len(step.angles)], step.angles


def _table(angles: list[Angle], dtype: str) -> Angles:
    return Angles(
        np.array([NO_PARAMETER if angle.source == FIXED else angle.number for angle in angles], np.int32),
        np.array([angle.scale for angle in angles], dtype),
        np.array([math.remainder(angle.offset, math.tau) for angle in angles], dtype),
    )


def _compile_elements(circuit: Circuit, dtype: str) -> Compiled:
    packed = pack(circuit)
    steps = []
    wires: list[int] = []
    entries: list[complex] = []
    of_weights: list[Angle] = []
    of_inputs: list[Angle] = []
    for step in packed.shared + packed.by_input:
        if step.kind == MATRIX:
            steps.append((MATRIX_STEP, len(wires), 0, len(step.wires), 2 * len(entries)))
            wires += step.wires
            entries += np.ravel([step.matrix, np.linalg.inv(step.matrix), step.matrix.conj().T]).tolist()
        else:
            kind, angles = _kind_and_angles(step)
            is_input = INPUT in step.sources
            table = of_inputs if is_input else of_weights
            count = circuit.photons if is_input else 1
            steps.append((kind, step.wires[0], step.wires[-1], count, len(table)))
            table += angles
    steps.insert(len(packed.shared), (SPREAD, 0, 0, 0, 0))
    sources = np.array([packed.entrances[mode] for mode in circuit.sources])
    matrices = np.array(entries, complex_of(dtype)).view(dtype)
    program = Program(np.array(steps), sources, np.array(circuit.entrance), np.array(wires, np.int64), matrices)
    return Compiled(program, _table(of_weights, dtype), _table(of_inputs, dtype))
