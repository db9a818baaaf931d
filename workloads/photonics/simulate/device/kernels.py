"""The steps of plan.py on the CPU, and their adjoints. A vector holds one real number for each row of a group.

`factors` holds the chances, and then the real and imaginary parts of each column's modes. With the gradient `g` for a
step's target, its source `x` and a factor `f` get, over the edges from `s` to `t`:

    target[t] += f·x[s]         gx[s] += conj(f)·g[t],    gf += conj(x[s])·g[t]
    target[s] += w·|x[s]|²      gx[s] += 2·w·x[s]·g[s]

The length of the tuple `width` is the number of rows in a group: numba makes it part of the type.
"""

from typing import NamedTuple

from backends.jit import inline, routine, share
from backends.simd import (
    Vec,
    item,
    lanes,
    line,
    load,
    load_some,
    outer,
    prefetch_vector,
    sized,
    store,
    store_some,
    times,
    transpose,
)
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.simulate.device.plan import ADD, GROW, SPREAD, SQUARE
from workloads.photonics.simulate.device.source import ONE

# The columns of `LaneProgram.steps`. Places count reals from the start of an array.
(
    KIND,
    TARGET,
    SOURCE,
    GRAD_TARGET,
    GRAD_SOURCE,
    FIRST,  # of its runs, of its edges, or of the reals that it adds
    END,
    CHANCE,
    COLUMN,
    FRESH_TARGET,  # the reals that count as zero, since the step is the first to add to them
    FRESH_GRAD_SOURCE,
) = range(11)
MODE, FIRST_LINK, END_LINK = range(3)  # the columns of `LaneProgram.runs`
AHEAD = 12  # links or edges; their tables end with so many spare ones, for the prefetches


class LaneProgram(NamedTuple):
    steps: Host
    scales: Host  # for each step
    runs: Host  # consecutive links that have one mode
    links: Host  # (links, 2): a source and a target
    edges: Host  # (edges, 2): the same, for all other tables
    weights: Host  # for each edge


class LaneBuffers(NamedTuple):
    factors: Host  # (groups, reals)
    values: Host  # (groups, reals), or (tasks, reals) if the adjoint runs the steps again
    grad_factors: Host  # (groups, reals)
    grads: Host  # (tasks, reals)
    spare: Host  # (tasks, a cache line for each row of a group)


@inline
def _add(array: Host, at: int, vector: Vec) -> None:
    store(array, at, load(vector, array, at) + vector)


@inline
def _put(array: Host, at: int, vector: Vec, is_fresh: bool) -> None:
    """As `_add`, where a fresh place counts as zero."""
    store(array, at, vector if is_fresh else load(vector, array, at) + vector)


@inline
def _is_entrywise(step: Host) -> bool:
    """Such a step writes each place once, so none needs clearing."""
    return step[KIND] == SQUARE or step[KIND] == ADD


@inline
def _clear(zero: Vec, array: Host, start: int, count: int) -> None:
    for at in range(start, start + count, lanes(zero)):
        store(array, at, zero)


@routine
def _grow(width: tuple, step: Host, scale: float, runs: Host, links: Host, factors: Host, values: Host) -> None:
    zero = sized(values, width)
    w = lanes(zero)
    source = values[step[SOURCE] :]
    target = values[step[TARGET] :]
    for run in range(step[FIRST], step[END]):
        v = step[COLUMN] + 2 * w * runs[run, MODE]
        v_re = load(zero, factors, v) * scale
        v_im = load(zero, factors, v + w) * scale
        for link in range(runs[run, FIRST_LINK], runs[run, END_LINK]):
            s = 2 * w * item(links, 2 * link)
            t = 2 * w * item(links, 2 * link + 1)
            prefetch_vector(times(zero, 2), target, 2 * w * item(links, 2 * (link + AHEAD) + 1))
            x_re = load(zero, source, s)
            x_im = load(zero, source, s + w)
            store(target, t, load(zero, target, t) + v_re * x_re - v_im * x_im)
            store(target, t + w, load(zero, target, t + w) + v_re * x_im + v_im * x_re)


@routine
def _grow_adjoint(width: tuple, step: Host, scale: float, runs: Host, links: Host, arrays: tuple) -> None:
    factors, values, grad_factors, grads = arrays
    zero = sized(values, width)
    w = lanes(zero)
    source = values[step[SOURCE] :]
    grad_source = grads[step[GRAD_SOURCE] :]
    grad_target = grads[step[GRAD_TARGET] :]
    for run in range(step[FIRST], step[END]):
        v = step[COLUMN] + 2 * w * runs[run, MODE]
        v_re = load(zero, factors, v) * scale
        v_im = load(zero, factors, v + w) * scale
        sum_re = sum_im = zero
        for link in range(runs[run, FIRST_LINK], runs[run, END_LINK]):
            s = 2 * w * item(links, 2 * link)
            t = 2 * w * item(links, 2 * link + 1)
            prefetch_vector(times(zero, 2), grad_target, 2 * w * item(links, 2 * (link + AHEAD) + 1))
            g_re = load(zero, grad_target, t)
            g_im = load(zero, grad_target, t + w)
            x_re = load(zero, source, s)
            x_im = load(zero, source, s + w)
            sum_re = sum_re + x_re * g_re + x_im * g_im
            sum_im = sum_im + x_re * g_im - x_im * g_re
            store(grad_source, s, load(zero, grad_source, s) + v_re * g_re + v_im * g_im)
            store(grad_source, s + w, load(zero, grad_source, s + w) + v_re * g_im - v_im * g_re)
        _add(grad_factors, v, sum_re * scale)
        _add(grad_factors, v + w, sum_im * scale)


@routine
def _spread(width: tuple, step: Host, runs: Host, links: Host, factors: Host, values: Host) -> None:
    zero = sized(values, width)
    w = lanes(zero)
    source = values[step[SOURCE] :]
    target = values[step[TARGET] :]
    chance = load(zero, factors, step[CHANCE])
    for run in range(step[FIRST], step[END]):
        v = step[COLUMN] + 2 * w * runs[run, MODE]
        v_re = load(zero, factors, v)
        v_im = load(zero, factors, v + w)
        factor = chance * (v_re * v_re + v_im * v_im)
        for link in range(runs[run, FIRST_LINK], runs[run, END_LINK]):
            _add(target, w * item(links, 2 * link + 1), factor * load(zero, source, w * item(links, 2 * link)))


@routine
def _spread_adjoint(width: tuple, step: Host, runs: Host, links: Host, arrays: tuple) -> None:
    factors, values, grad_factors, grads = arrays
    zero = sized(values, width)
    w = lanes(zero)
    source = values[step[SOURCE] :]
    grad_source = grads[step[GRAD_SOURCE] :]
    grad_target = grads[step[GRAD_TARGET] :]
    chance = load(zero, factors, step[CHANCE])
    for run in range(step[FIRST], step[END]):
        v = step[COLUMN] + 2 * w * runs[run, MODE]
        v_re = load(zero, factors, v)
        v_im = load(zero, factors, v + w)
        intensity = v_re * v_re + v_im * v_im
        factor = chance * intensity
        grad_factor = zero
        for link in range(runs[run, FIRST_LINK], runs[run, END_LINK]):
            s = w * item(links, 2 * link)
            g = load(zero, grad_target, w * item(links, 2 * link + 1))
            grad_factor += load(zero, source, s) * g
            _add(grad_source, s, factor * g)
        _add(grad_factors, step[CHANCE], grad_factor * intensity)
        _add(grad_factors, v, 2 * chance * grad_factor * v_re)
        _add(grad_factors, v + w, 2 * chance * grad_factor * v_im)


@routine
def _run_steps(width: tuple, program: LaneProgram, factors: Host, values: Host) -> None:
    zero = sized(values, width)
    w = lanes(zero)
    for number in range(len(program.steps)):
        step = program.steps[number]
        source = step[SOURCE]
        target = step[TARGET]
        chance = load(zero, factors, step[CHANCE])
        is_fresh = step[FRESH_TARGET] > 0
        if not _is_entrywise(step):
            _clear(chance * 0, values, target, step[FRESH_TARGET])  # constant zeros would become the slower memset
        if step[KIND] == GROW:
            _grow(width, step, program.scales[number], program.runs, program.links, factors, values)
        elif step[KIND] == SPREAD:
            _spread(width, step, program.runs, program.links, factors, values)
        elif step[KIND] == SQUARE:
            first = step[FIRST]
            for s in range(step[END] - first):
                x_re = load(zero, values, source + 2 * w * s)
                x_im = load(zero, values, source + 2 * w * s + w)
                square = (x_re * x_re + x_im * x_im) * item(program.weights, first + s)
                _put(values, target + w * s, square, is_fresh)
        elif step[KIND] == ADD:
            for at in range(0, step[END], w):
                _put(values, target + at, chance * load(zero, values, source + at), is_fresh)
        else:
            for edge in range(step[FIRST], step[END]):
                prefetch_vector(zero, values, source + w * item(program.edges, 2 * (edge + AHEAD)))
                x = load(zero, values, source + w * item(program.edges, 2 * edge))
                _add(values, target + w * item(program.edges, 2 * edge + 1), chance * item(program.weights, edge) * x)


@routine
def _undo_steps(width: tuple, program: LaneProgram, arrays: tuple) -> None:
    factors, values, grad_factors, grads = arrays
    zero = sized(values, width)
    w = lanes(zero)
    for number in range(len(program.steps) - 1, -1, -1):
        step = program.steps[number]
        source = step[SOURCE]
        grad_source = step[GRAD_SOURCE]
        grad_target = step[GRAD_TARGET]
        chance = load(zero, factors, step[CHANCE])
        grad_chance = zero
        is_fresh = step[FRESH_GRAD_SOURCE] > 0
        if not _is_entrywise(step):
            _clear(chance * 0, grads, grad_source, step[FRESH_GRAD_SOURCE])
        if step[KIND] == GROW:
            _grow_adjoint(width, step, program.scales[number], program.runs, program.links, arrays)
        elif step[KIND] == SPREAD:
            _spread_adjoint(width, step, program.runs, program.links, arrays)
        elif step[KIND] == SQUARE:
            first = step[FIRST]
            for s in range(step[END] - first):
                g = 2 * load(zero, grads, grad_target + w * s) * item(program.weights, first + s)
                at = 2 * w * s
                _put(grads, grad_source + at, g * load(zero, values, source + at), is_fresh)
                _put(grads, grad_source + at + w, g * load(zero, values, source + at + w), is_fresh)
        elif step[KIND] == ADD:
            for at in range(0, step[END], w):
                g = load(zero, grads, grad_target + at)
                grad_chance += g * load(zero, values, source + at)
                _put(grads, grad_source + at, chance * g, is_fresh)
        else:
            has_chance = step[CHANCE] != ONE * w  # the constant 1 needs no gradient
            for edge in range(step[FIRST], step[END]):
                prefetch_vector(zero, grads, grad_source + w * item(program.edges, 2 * (edge + AHEAD)))
                at = w * item(program.edges, 2 * edge)
                g = load(zero, grads, grad_target + w * item(program.edges, 2 * edge + 1)) * item(program.weights, edge)
                if has_chance:
                    grad_chance += g * load(zero, values, source + at)
                _add(grads, grad_source + at, chance * g)
        _add(grad_factors, step[CHANCE], grad_chance)


@routine
def _lanes_to_rows(width: tuple, result: Host, rows: Host, spare: Host) -> None:
    """It reads whole cache lines of columns, also past the result's end."""
    one = sized(result, width)
    full = line(result)
    columns = rows.shape[1]
    for column in range(0, columns, lanes(full)):
        store(spare, 0, transpose(load(outer(full, one), result, column * lanes(one)), one))
        for row in range(len(rows)):
            store_some(rows, row * columns + column, load(full, spare, row * lanes(full)), columns - column)


@routine
def _rows_to_lanes(width: tuple, rows: Host, result: Host, spare: Host) -> None:
    """It writes whole cache lines of columns, also past the result's end."""
    one = sized(result, width)
    full = line(result)
    columns = rows.shape[1]
    _clear(full, spare, 0, len(spare))
    for column in range(0, columns, lanes(full)):
        for row in range(len(rows)):
            store(spare, row * lanes(full), load_some(full, rows, row * columns + column, columns - column))
        store(result, column * lanes(one), transpose(load(outer(one, full), spare, 0), full))


@threaded
def forward(task: int, tasks: int, width: tuple, program_fields: tuple, buffer_fields: tuple, out: Host) -> None:
    """Fill `out (rows, reals)`."""
    program = LaneProgram(*program_fields)
    buffers = LaneBuffers(*buffer_fields)
    groups = len(buffers.factors)
    first, end = share(groups, task, tasks)
    for group in range(first, end):
        values = buffers.values[group if len(buffers.values) == groups else task]
        _run_steps(width, program, buffers.factors[group], values)
        rows = out[group * len(width) : (group + 1) * len(width)]
        _lanes_to_rows(width, values[program.steps[-1, TARGET] :], rows, buffers.spare[task])


@threaded
def backward(task: int, tasks: int, width: tuple, program_fields: tuple, buffer_fields: tuple, grad: Host) -> None:
    """Add to `grad_factors`, from the gradient for the `out` of the last forward pass."""
    program = LaneProgram(*program_fields)
    buffers = LaneBuffers(*buffer_fields)
    groups = len(buffers.factors)
    is_kept = len(buffers.values) == groups
    grads = buffers.grads[task]
    first, end = share(groups, task, tasks)
    for group in range(first, end):
        values = buffers.values[group if is_kept else task]
        if not is_kept:
            _run_steps(width, program, buffers.factors[group], values)
        rows = grad[group * len(width) : (group + 1) * len(width)]
        _rows_to_lanes(width, rows, grads[program.steps[-1, GRAD_TARGET] :], buffers.spare[task])
        _undo_steps(width, program, (buffers.factors[group], values, buffers.grad_factors[group], grads))
