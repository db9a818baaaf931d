"""Runs a circuit's program and its adjoint on the source columns `V = U[:, sources]` only.

The steps in front of `SPREAD` are the same for all inputs, so they run once, on the first input's columns.

`other_kinds` is None if a program has only the `BASIC_KINDS` of step, as the generator's does, and otherwise True.
numba drops the branches that None rules out before it compiles, which shortens the main job's first run.
"""

from typing import NamedTuple

import numpy as np

from backends.jit import inline, routine, serial, share
from backends.simd import item, lanes, line, store
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.simulate.cpu import steps
from workloads.photonics.simulate.cpu.program import (
    BALANCED_CELLS,
    CELLS,
    COUNT,
    FIRST,
    HALF_CELLS,
    INPUT_PHASE,
    KIND,
    LOWER,
    MATRIX_STEP,
    NO_PARAMETER,
    PHASE_STEP,
    SPREAD,
    UPPER,
    Angles,
    Program,
)
from workloads.photonics.simulate.cpu.steps import StepSpan


class LightBuffers(NamedTuple):
    lights: Host  # (sets, modes, pitch)
    cos: Host  # (sets, angles)
    sin: Host
    input_cos: Host  # (angles, batch)
    input_sin: Host
    spare: Host  # (tasks, reals), for matrices


class LightGradients(NamedTuple):
    light: Host  # (parts, sets, modes, pitch) in float64, as SLOS's threads have added it up
    scratch: Host  # (tasks, modes, pitch): one set's, in the light's own precision
    angles: Host  # (tasks, angles): one set's
    input_angles: Host  # (tasks, angles, batch), in float64


@inline
def _angle(angles: Angles, i: int, parameters: Host) -> float:
    number = item(angles.numbers, i)
    if number == NO_PARAMETER:
        return item(angles.offset, i)
    return item(angles.offset, i) + item(angles.scale, i) * item(parameters, number)


@serial
def find_angles(weights: Host, inputs: Host, angle_fields: tuple, out: Host, input_out: Host) -> None:
    """Work out the angles from `(sets, weights)` and `(batch, inputs)`, in the shapes that `LightBuffers` has."""
    of_weights = Angles(*angle_fields[0])
    of_inputs = Angles(*angle_fields[1])
    for which in range(len(out)):
        for i in range(out.shape[1]):
            out[which, i] = _angle(of_weights, i, weights[which])
    for i in range(len(input_out)):
        for row in range(len(inputs)):
            input_out[i, row] = _angle(of_inputs, i, inputs[row])


@routine
def _run(program: Program, other_kinds: bool | None, state: LightBuffers, which: int, spare: Host) -> None:
    light = state.lights[which]
    cos = state.cos[which]
    sin = state.sin[which]
    photons = len(program.sources)
    batch = state.input_cos.shape[1]
    pitch = light.shape[1]
    used = 2 * photons  # reals of each wire
    for number in range(len(program.steps)):
        step = program.steps[number]
        kind = step[KIND]
        first = step[FIRST]
        span = StepSpan(step[UPPER] * pitch, step[LOWER] * pitch, used, first, step[COUNT])
        if kind == BALANCED_CELLS:
            steps.apply_cells(np.intp(BALANCED_CELLS), light, span, cos, sin)
        elif kind == SPREAD:
            steps.spread(light, photons, batch)
            used *= batch
        elif kind >= INPUT_PHASE:
            steps.apply_input(kind == INPUT_PHASE, light, span, state.input_cos[first], state.input_sin[first])
        elif other_kinds is None:
            pass
        elif kind == CELLS:
            steps.apply_cells(np.intp(CELLS), light, span, cos, sin)
        elif kind == HALF_CELLS:
            steps.apply_cells(np.intp(HALF_CELLS), light, span, cos, sin)
        elif kind == PHASE_STEP:
            steps.apply_phase_step(light, span, cos, sin)
        elif kind == MATRIX_STEP:
            wires = program.wires[step[UPPER] : step[UPPER] + span.size]
            steps.apply_matrix(light, used, wires, program.matrices[first:], spare)


@threaded
def forward(task: int, tasks: int, program_fields: tuple, other_kinds: bool | None, state_fields: tuple) -> None:
    """Fill the lights with `V`. Each task takes some of the sets."""
    program = Program(*program_fields)
    state = LightBuffers(*state_fields)
    first, last = share(len(state.lights), task, tasks)
    for which in range(first, last):
        light = state.lights[which]
        zeros = line(light)
        for i in range(0, light.size, lanes(zeros)):
            store(light, i, zeros)
        for k in range(len(program.sources)):
            light[program.sources[k], 2 * k] = program.entrance[k]
        _run(program, other_kinds, state, which, state.spare[task])


@routine
def _undo(
    program: Program, other_kinds: bool | None, state: LightBuffers, which: int, grads: LightGradients, task: int
) -> None:
    light = state.lights[which]
    cos = state.cos[which]
    sin = state.sin[which]
    grad = grads.scratch[task]
    slopes = grads.angles[task]
    photons = len(program.sources)
    batch = state.input_cos.shape[1]
    pitch = light.shape[1]
    used = 2 * photons * batch
    for number in range(len(program.steps) - 1, -1, -1):
        step = program.steps[number]
        kind = step[KIND]
        first = step[FIRST]
        span = StepSpan(step[UPPER] * pitch, step[LOWER] * pitch, used, first, step[COUNT])
        if kind == BALANCED_CELLS:
            steps.undo_cells(np.intp(BALANCED_CELLS), light, grad, span, cos, sin, slopes)
        elif kind == SPREAD:
            steps.collect(grad, photons, batch)
            used = 2 * photons
        elif kind >= INPUT_PHASE:
            by_row = grads.input_angles[task, first]
            steps.undo_input(
                kind == INPUT_PHASE, light, grad, span, state.input_cos[first], state.input_sin[first], by_row
            )
        elif other_kinds is None:
            pass
        elif kind == CELLS:
            steps.undo_cells(np.intp(CELLS), light, grad, span, cos, sin, slopes)
        elif kind == HALF_CELLS:
            steps.undo_cells(np.intp(HALF_CELLS), light, grad, span, cos, sin, slopes)
        elif kind == PHASE_STEP:
            steps.undo_phase_step(light, grad, span, cos, sin, slopes)
        elif kind == MATRIX_STEP:
            wires = program.wires[step[UPPER] : step[UPPER] + span.size]
            reals = 2 * span.size * span.size
            steps.apply_matrix(light, used, wires, program.matrices[first + reals :], state.spare[task])
            steps.apply_matrix(grad, used, wires, program.matrices[first + 2 * reals :], state.spare[task])


@routine
def _take_gradient(by_part: Host, which: int, grad: Host) -> None:
    """Add up one set's parts in `grad`, and leave zeros for the next pass."""
    for mode in range(len(grad)):
        for i in range(grad.shape[1]):
            value = 0.0
            for part in range(len(by_part)):
                value += by_part[part, which, mode, i]
                by_part[part, which, mode, i] = 0
            grad[mode, i] = value


@threaded
def backward(
    task: int,
    tasks: int,
    program_fields: tuple,
    other_kinds: bool | None,
    state_fields: tuple,
    grad_fields: tuple,
    angles: tuple,
    out: Host,
) -> None:
    """Take the light's gradient back to the weights, `out (sets, weights)`. It uses up the light and its gradient."""
    program = Program(*program_fields)
    state = LightBuffers(*state_fields)
    grads = LightGradients(*grad_fields)
    of_weights = Angles(*angles)
    slopes = grads.angles[task]
    first, last = share(len(out), task, tasks)
    for which in range(first, last):
        _take_gradient(grads.light, which, grads.scratch[task])
        _undo(program, other_kinds, state, which, grads, task)
        for i in range(out.shape[1]):
            out[which, i] = 0
        for i in range(len(slopes)):
            if of_weights.numbers[i] != NO_PARAMETER:
                out[which, np.uintp(of_weights.numbers[i])] += of_weights.scale[i] * slopes[i]


@serial
def take_input_gradient(input_angles: Host, angle_fields: tuple, out: Host) -> None:
    """Add `LightGradients.input_angles` to `out (batch, inputs)`, and leave zeros for the next pass."""
    angles = Angles(*angle_fields)
    for task in range(len(input_angles)):
        for i in range(len(angles.numbers)):
            for row in range(len(out)):
                out[row, angles.numbers[i]] += angles.scale[i] * input_angles[task, i, row]
                input_angles[task, i, row] = 0
