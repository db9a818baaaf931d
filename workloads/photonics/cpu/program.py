"""A circuit as the tables that the kernels in meshes.py follow. The built-in mesh and a user's circuit look alike."""

import math
from typing import NamedTuple

import numpy as np

from workloads.base import Host, complex_of
from workloads.photonics.circuit import FIXED, INPUT, MATRIX, PHASE, Circuit
from workloads.photonics.cpu.packing import Angle, Step, pack

# The kinds of step, and the angles that each takes. The inputs' kinds must come last: meshes.py tests for them by `>=`.
BALANCED_CELLS = 0  # φ₁, φ₂
CELLS = 1  # θ₁, φ₁, θ₂, φ₂
HALF_CELLS = 2  # θ, φ
TURN = 3  # φ
DENSE = 4  # none: a fixed matrix
SPREAD = 5  # none: from here on, each input has its own light
INPUT_TURN = 6  # φ, for each input
INPUT_SPLIT = 7  # θ, for each input
BASIC_KINDS = (BALANCED_CELLS, SPREAD, INPUT_TURN, INPUT_SPLIT)  # see `others` in meshes.py

# The columns of `Program.steps`. Cells come in columns of `COUNT`, each two wires below the last. A matrix has
# `COUNT` rows, the wires from `wires[UPPER]` on, and the entries from `matrices[FIRST]` on. An input's step has
# `COUNT` photons.
KIND, UPPER, LOWER, COUNT, FIRST = range(5)  # FIRST is otherwise the number of the step's first angle
NO_PARAMETER = -1

_BALANCED = Angle(offset=math.pi / 4)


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
    return _meshes(circuit, dtype) if circuit.elements is None else _general(circuit, dtype)


def _in_order(count: int, scales: list[float], dtype: str) -> Angles:
    return Angles(np.arange(count, dtype=np.int32), np.resize(np.array(scales, dtype), count), np.zeros(count, dtype))


def _meshes(circuit: Circuit, dtype: str) -> Compiled:
    """Written down directly, since a wide mesh has millions of elements."""
    kind, scales = (CELLS, [0.5, 1.0]) if circuit.cell_angles == 4 else (BALANCED_CELLS, [1.0])
    steps, first, photons = [], 0, circuit.photons
    for mesh in range(circuit.meshes):
        for column in range(circuit.modes):
            top = column % 2
            count = (circuit.modes - top) // 2
            steps.append((kind, top, top + 1, count, first))
            first += count * circuit.cell_angles
        if mesh == 0:
            steps += [(SPREAD, 0, 0, 0, 0), *((INPUT_TURN, mode, 0, photons, mode) for mode in range(circuit.inputs))]
    entrance, no_wires, no_matrices = np.array(circuit.entrance), np.zeros(0, np.int64), np.zeros(0, dtype)
    program = Program(np.array(steps), np.array(circuit.sources), entrance, no_wires, no_matrices)
    return Compiled(program, _in_order(first, scales, dtype), _in_order(circuit.inputs, [1.0], dtype))


def _kind_and_angles(step: Step) -> tuple[int, list[Angle]]:
    if INPUT in step.sources:
        return INPUT_TURN if step.kind == PHASE else INPUT_SPLIT, step.angles
    if step.angles[::2] == [_BALANCED, _BALANCED]:
        return BALANCED_CELLS, step.angles[1::2]
    return {1: TURN, 2: HALF_CELLS, 4: CELLS}[len(step.angles)], step.angles


def _table(angles: list[Angle], dtype: str) -> Angles:
    return Angles(
        np.array([NO_PARAMETER if angle.source == FIXED else angle.number for angle in angles], np.int32),
        np.array([angle.scale for angle in angles], dtype),
        np.array([math.remainder(angle.offset, math.tau) for angle in angles], dtype),
    )


def _general(circuit: Circuit, dtype: str) -> Compiled:
    packed, steps = pack(circuit), []
    wires: list[int] = []
    entries: list[complex] = []
    of_weights: list[Angle] = []
    of_inputs: list[Angle] = []
    for step in packed.shared + packed.by_input:
        if step.kind == MATRIX:
            steps.append((DENSE, len(wires), 0, len(step.wires), 2 * len(entries)))
            wires += step.wires
            entries += np.ravel([step.matrix, np.linalg.inv(step.matrix), step.matrix.conj().T]).tolist()
        else:
            kind, angles = _kind_and_angles(step)
            table, count = (of_inputs, circuit.photons) if INPUT in step.sources else (of_weights, 1)
            steps.append((kind, step.wires[0], step.wires[-1], count, len(table)))
            table += angles
    steps.insert(len(packed.shared), (SPREAD, 0, 0, 0, 0))
    sources = np.array([packed.entrances[mode] for mode in circuit.sources])
    matrices = np.array(entries, complex_of(dtype)).view(dtype)
    program = Program(np.array(steps), sources, np.array(circuit.entrance), np.array(wires, np.int64), matrices)
    return Compiled(program, _table(of_weights, dtype), _table(of_inputs, dtype))
