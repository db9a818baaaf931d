"""A circuit's program and its adjoint, applied to the source columns `V = U[:, sources]` only.

The steps in front of `SPREAD` are the same for all inputs, so they run once, on the first input's columns.

`others` is None if a program has only the `BASIC_KINDS` of step, as the generator's does, and otherwise True. numba
drops the branches that None rules out before it compiles, which shortens the main job's first run.
"""

from typing import NamedTuple

import numpy as np

from backends.jit import inline, routine, serial, share
from backends.simd import item, lanes, line, store
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.cpu import steps
from workloads.photonics.cpu.program import (
    BALANCED_CELLS,
    CELLS,
    COUNT,
    DENSE,
    FIRST,
    HALF_CELLS,
    INPUT_TURN,
    KIND,
    LOWER,
    NO_PARAMETER,
    SPREAD,
    TURN,
    UPPER,
    Angles,
    Program,
)
from workloads.photonics.cpu.steps import Span


class State(NamedTuple):
    lights: Host  # (sets, modes, pitch)
    cos: Host  # (sets, angles)
    sin: Host
    input_cos: Host  # (angles, batch)
    input_sin: Host
    spare: Host  # (tasks, reals), for matrices


class Gradients(NamedTuple):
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
    """From `(sets, weights)` and `(batch, inputs)` to the angles, in the shapes of `State.cos` and `input_cos`."""
    of_weights, of_inputs = Angles(*angle_fields[0]), Angles(*angle_fields[1])
    for which in range(len(out)):
        for i in range(out.shape[1]):
            out[which, i] = _angle(of_weights, i, weights[which])
    for i in range(len(input_out)):
        for row in range(len(inputs)):
            input_out[i, row] = _angle(of_inputs, i, inputs[row])


@routine
def _run(program: Program, others: bool | None, state: State, which: int, spare: Host) -> None:
    light, cos, sin = state.lights[which], state.cos[which], state.sin[which]
    photons, batch, pitch = len(program.sources), state.input_cos.shape[1], light.shape[1]
    used = 2 * photons
    for number in range(len(program.steps)):
        step = program.steps[number]
        kind, first = step[KIND], step[FIRST]
        span = Span(step[UPPER] * pitch, step[LOWER] * pitch, used, first, step[COUNT])
        if kind == BALANCED_CELLS:
            steps.apply_cells(np.intp(BALANCED_CELLS), light, span, cos, sin)
        elif kind == SPREAD:
            steps.spread(light, photons, batch)
            used *= batch
        elif kind >= INPUT_TURN:
            steps.apply_input(kind == INPUT_TURN, light, span, state.input_cos[first], state.input_sin[first])
        elif others is None:
            pass
        elif kind == CELLS:
            steps.apply_cells(np.intp(CELLS), light, span, cos, sin)
        elif kind == HALF_CELLS:
            steps.apply_cells(np.intp(HALF_CELLS), light, span, cos, sin)
        elif kind == TURN:
            steps.apply_turn(light, span, cos, sin)
        elif kind == DENSE:
            wires = program.wires[step[UPPER] : step[UPPER] + span.size]
            steps.apply_matrix(light, used, wires, program.matrices[first:], spare)


@threaded
def forward(task: int, tasks: int, program_fields: tuple, others: bool | None, state_fields: tuple) -> None:
    """Fill the lights with `V`. Each task takes some of the sets."""
    program, state = Program(*program_fields), State(*state_fields)
    first, last = share(len(state.lights), task, tasks)
    for which in range(first, last):
        light = state.lights[which]
        for i in range(0, light.size, lanes(line(light))):
            store(light, i, line(light))
        for k in range(len(program.sources)):
            light[program.sources[k], 2 * k] = program.entrance[k]
        _run(program, others, state, which, state.spare[task])


@routine
def _undo(program: Program, others: bool | None, state: State, which: int, grads: Gradients, task: int) -> None:
    light, cos, sin = state.lights[which], state.cos[which], state.sin[which]
    grad, slopes = grads.scratch[task], grads.angles[task]
    photons, batch, pitch = len(program.sources), state.input_cos.shape[1], light.shape[1]
    used = 2 * photons * batch
    for number in range(len(program.steps) - 1, -1, -1):
        step = program.steps[number]
        kind, first = step[KIND], step[FIRST]
        span = Span(step[UPPER] * pitch, step[LOWER] * pitch, used, first, step[COUNT])
        if kind == BALANCED_CELLS:
            steps.undo_cells(np.intp(BALANCED_CELLS), light, grad, span, cos, sin, slopes)
        elif kind == SPREAD:
            steps.collect(grad, photons, batch)
            used = 2 * photons
        elif kind >= INPUT_TURN:
            by_row = grads.input_angles[task, first]
            steps.undo_input(
                kind == INPUT_TURN, light, grad, span, state.input_cos[first], state.input_sin[first], by_row
            )
        elif others is None:
            pass
        elif kind == CELLS:
            steps.undo_cells(np.intp(CELLS), light, grad, span, cos, sin, slopes)
        elif kind == HALF_CELLS:
            steps.undo_cells(np.intp(HALF_CELLS), light, grad, span, cos, sin, slopes)
        elif kind == TURN:
            steps.undo_turn(light, grad, span, cos, sin, slopes)
        elif kind == DENSE:
            wires, reals = program.wires[step[UPPER] : step[UPPER] + span.size], 2 * span.size * span.size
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
    others: bool | None,
    state_fields: tuple,
    grad_fields: tuple,
    angles: tuple,
    out: Host,
) -> None:
    """Take the light's gradient back to the weights, `out (sets, weights)`. It uses up the light and its gradient."""
    program, state, grads = Program(*program_fields), State(*state_fields), Gradients(*grad_fields)
    of_weights, slopes = Angles(*angles), grads.angles[task]
    first, last = share(len(out), task, tasks)
    for which in range(first, last):
        _take_gradient(grads.light, which, grads.scratch[task])
        _undo(program, others, state, which, grads, task)
        for i in range(out.shape[1]):
            out[which, i] = 0
        for i in range(len(slopes)):
            if of_weights.numbers[i] != NO_PARAMETER:
                out[which, np.uintp(of_weights.numbers[i])] += of_weights.scale[i] * slopes[i]


@serial
def take_input_gradient(input_angles: Host, angle_fields: tuple, out: Host) -> None:
    """Add `Gradients.input_angles` to `out (batch, inputs)`, and leave zeros for the next pass."""
    angles = Angles(*angle_fields)
    for task in range(len(input_angles)):
        for i in range(len(angles.numbers)):
            for row in range(len(out)):
                out[row, angles.numbers[i]] += angles.scale[i] * input_angles[task, i, row]
                input_angles[task, i, row] = 0
