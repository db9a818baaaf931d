"""SLOS and its adjoint on the CPU, over the blocks that layout.py describes.

Forward, an outcome is `Σ u[mode] · parent`. Backward, it is overwritten by `Σ conj(u[mode]) · child`, and
adds `conj(outcome) · child` to the gradient of `u[mode]`. Both gather, so threads never write the same
place. `width` is a tuple with two items for each row of a group. `u` holds, for each mode, a cache line
of `(re, re)` pairs and one of `(im, -im)` pairs, with the group's rows repeated to fill it.

`job` is `(tasks, parts, first level, last level, batch)`. With `parts` above 1, threads share each level of
a group, so a call must cover one level only. Each task has its own three rows of `scratch`.
"""

from typing import Any

import numpy as np

from backends.jit import inline, parallel, prange, routine, serial, share
from backends.simd import (
    Vec,
    conj,
    even,
    fold,
    item,
    lanes,
    line,
    load,
    load_some,
    odd,
    sized,
    store,
    store_some,
    swap,
    tile,
    times,
    total,
    transpose,
    weave,
    widen,
)
from workloads.base import Host
from workloads.photonics.edges import (
    CHILDREN,
    CHILDREN_END,
    MODE_BITS,
    MODE_MASK,
    PARENTS,
    PARENTS_END,
    SIZE,
    START,
    TAIL_CHILD,
    TAIL_CHILDREN,
    TAIL_PARENT,
    TAIL_PARENTS,
    TAIL_ROW,
)

# Blocks between two visits to the probabilities (while they are in cache) or to the float64 sums.
RUN = 64


@routine
def _set_coefficients(u: Host, light: Host, first_row: int, rows: int, batch: int, n: int, k: int, w: int) -> None:
    """Spread column `k` of the group's unitaries over `u`."""
    full = lanes(line(u))
    for slot in range(full // 2):
        row = min(first_row + slot % w, rows - 1)
        column, which = 2 * (row % batch * n + k), row // batch
        for mode in range(light.shape[1]):
            at = 2 * (mode * full + slot)
            u[at] = u[at + 1] = light[which, mode, column]
            u[at + full] = light[which, mode, column + 1]
            u[at + full + 1] = -light[which, mode, column + 1]


@inline
def _from_parents(like: Vec, values: Host, at: int, step: int, edges: Host, lo: int, hi: int, u: Host) -> Vec:
    full = line(u)
    straight = crossed = like
    for e in range(lo, hi):
        edge = item(edges, e)
        parent = load(like, values, at + (edge >> MODE_BITS) * step)
        slot = (edge & MODE_MASK) * 2 * lanes(full)
        straight += parent * tile(like, load(full, u, slot))
        crossed += parent * tile(like, load(full, u, slot + lanes(full)))
    return straight + swap(crossed)


@routine
def _forward_blocks(width: Any, values: Host, blocks: Host, parents: Host, tails: Host, u: Host) -> None:
    one, full = sized(values, width), line(values)
    four, step = times(full, 4), lanes(one)
    for b in range(len(blocks)):
        block = blocks[b]
        start, size, lo, hi = block[START] * step, block[SIZE] * step, block[PARENTS], block[PARENTS_END]
        row, base, count = block[TAIL_ROW] * tails.shape[1], block[TAIL_PARENT] * step, block[TAIL_PARENTS]
        for i in range(0, size, step):
            store(values, start + i, _from_parents(one, values, base, step, tails, row, row + count, u))
            row += tails.shape[1]
        bulk = size - size % lanes(four)
        for i in range(0, bulk, lanes(four)):
            heads = _from_parents(four, values, i, step, parents, lo, hi, u)
            store(values, start + i, load(four, values, start + i) + heads)
        for i in range(bulk, size, lanes(full)):
            rest = _from_parents(full, values, i, step, parents, lo, hi, u)
            store_some(values, start + i, load(full, values, start + i) + rest, size - i)


@routine
def _write_probabilities(
    width: Any, top: Host, lo: int, hi: int, weights: Host, out: Host, sums: Host, spare: Host
) -> None:
    """Square eight outcomes at a time, and turn them from lanes into the rows of `out`."""
    one = sized(top, width)
    eight = sized(top, (0, 0, 0, 0, 0, 0, 0, 0))
    for s in range(lo, hi, 8):
        count = min(hi - s, 8)
        x = load_some(times(one, 8), top, s * lanes(one), count * lanes(one))
        x *= x
        store(spare, 0, transpose(even(x) + odd(x), even(one)))
        weight = load_some(eight, weights, s, count)
        for lane in range(len(out)):
            p = load(eight, spare, 8 * lane) * weight
            store_some(out, lane * out.shape[1] + s, p, count)
            store(sums, 8 * lane, load(widen(eight), sums, 8 * lane) + widen(p))


@routine
def _forward_task(task: int, job: Any, width: Any, tables: Any, state: Any, out: Host) -> None:
    tasks, parts, first, last, batch = job
    starts, firsts, blocks, parents, _, tails, _, weights = tables
    light, amplitudes, scratch, sums = state
    w, n = len(width) // 2, len(starts) - 2
    u, spare = scratch[task, 0], scratch[task, 1]
    first_unit, last_unit = share(len(amplitudes) * parts, task, tasks)
    for unit in range(first_unit, last_unit):
        group, part = unit // parts, unit % parts
        values = amplitudes[group]
        if first == 1 and part == 0:
            for lane in range(w):
                values[2 * lane], values[2 * lane + 1] = 1, 0
        for k in range(first, last + 1):
            _set_coefficients(u, light, group * w, len(out), batch, n, k - 1, w)
            lo, hi = share(firsts[k + 1] - firsts[k], part, parts)
            for b in range(lo, hi, RUN):
                run = blocks[firsts[k] + b : firsts[k] + min(b + RUN, hi)]
                _forward_blocks(width, values, run, parents, tails, u)
                if k == n:
                    begin, end = run[0, START] - starts[n], run[-1, START] + run[-1, SIZE] - starts[n]
                    top, rows = values[starts[n] * 2 * w :], out[group * w : group * w + w]
                    _write_probabilities(width, top, begin, end, weights, rows, sums[part, group * w :], spare)


@parallel
def forward(job: Any, width: Any, tables: Any, state: Any, out: Host) -> None:
    """Fill the levels; at the top, write the probabilities to `out` and add them to their row's sums."""
    if job[0] == 1:
        _forward_task(job[0] - 1, job, width, tables, state, out)
    else:
        for task in prange(job[0]):
            _forward_task(np.intp(task), job, width, tables, state, out)


@routine
def _seed(width: Any, top: Host, lo: int, hi: int, weights: Host, grad: Host, norms: Host, spare: Host) -> None:
    """Turn the top level into its own gradient: `2 · weight · (grad - shift) · scale · amplitude`."""
    one = sized(top, width)
    eight = sized(top, (0, 0, 0, 0, 0, 0, 0, 0))
    for lane in range(lanes(one) // 2):
        store(spare, 8 * lane, eight)
    for s in range(lo, hi, 8):
        count = min(hi - s, 8)
        weight = load_some(eight, weights, s, count) * 2
        for lane in range(len(grad)):
            g = load_some(eight, grad, lane * grad.shape[1] + s, count)
            store(spare, 8 * lane, (g - norms[lane, 0]) * norms[lane, 1] * weight)
        factor = transpose(load(times(even(one), 8), spare, 0), eight)
        x = load_some(times(one, 8), top, s * lanes(one), count * lanes(one))
        store_some(top, s * lanes(one), x * weave(factor, factor), count * lanes(one))


@inline
def _from_children(
    like: Vec, sums: Vec, x: Vec, values: Host, at: int, step: int, edges: Host, lo: int, hi: int, u: Host, du: Host
) -> Vec:
    full = line(u)
    real, imag = weave(even(x), even(x)), conj(weave(odd(x), odd(x)))
    straight = crossed = like
    for e in range(lo, hi):
        edge = item(edges, e)
        child = load(like, values, at + (edge >> MODE_BITS) * step)
        swapped, slot = swap(child), (edge & MODE_MASK) * 2 * lanes(full)
        straight += child * tile(like, load(full, u, slot))
        crossed += swapped * tile(like, load(full, u, slot + lanes(full)))
        store(du, slot, load(sums, du, slot) + fold(sums, real * child + imag * swapped))
    return straight + crossed


@routine
def _backward_blocks(
    width: Any, values: Host, blocks: Host, children: Host, tails: Host, u: Host, du: Host, spare: Host
) -> None:
    one, full = sized(values, width), line(values)
    four, step = times(full, 4), lanes(one)
    for b in range(len(blocks)):
        block = blocks[b]
        start, size, lo, hi = block[START] * step, block[SIZE] * step, block[CHILDREN], block[CHILDREN_END]
        row, base, count = block[TAIL_ROW] * tails.shape[1], block[TAIL_CHILD] * step, block[TAIL_CHILDREN]
        for i in range(0, size, step):
            x = load(one, values, start + i)
            store(spare, i, _from_children(one, one, x, values, base, step, tails, row, row + count, u, du))
            row += tails.shape[1]
        bulk = size - size % lanes(four)
        for i in range(0, bulk, lanes(four)):
            wide = load(four, values, start + i)
            heads = _from_children(four, full, wide, values, i, step, children, lo, hi, u, du)
            store(values, start + i, load(four, spare, i) + heads)
        for i in range(bulk, size, lanes(full)):
            last = load_some(full, values, start + i, size - i)
            rest = _from_children(full, full, last, values, i, step, children, lo, hi, u, du)
            store_some(values, start + i, load(full, spare, i) + rest, size - i)


@routine
def _flush(du: Host, grad_light: Host, first_row: int, rows: int, batch: int, n: int, k: int, w: int) -> None:
    """Move the running sums to the float64 gradient of column `k`, before rounding can build up."""
    full = line(du)
    for slot in range(lanes(full) // 2):
        row = first_row + slot % w
        if row < rows:
            column, which = 2 * (row % batch * n + k), row // batch
            for mode in range(grad_light.shape[1]):
                at = 2 * (mode * lanes(full) + slot)
                grad_light[which, mode, column] += item(du, at)
                grad_light[which, mode, column + 1] += item(du, at + 1)
    for mode in range(grad_light.shape[1]):
        store(du, 2 * mode * lanes(full), full)


@routine
def _backward_task(task: int, job: Any, width: Any, tables: Any, state: Any, grads: Any) -> None:
    tasks, parts, first, last, batch = job
    starts, firsts, blocks, _, children, _, tails, weights = tables
    light, amplitudes, scratch, _ = state
    grad, norms, grad_light = grads
    w, n = len(width) // 2, len(starts) - 2
    u, spare, du = scratch[task, 0], scratch[task, 1], scratch[task, 2]
    first_unit, last_unit = share(len(amplitudes) * parts, task, tasks)
    for unit in range(first_unit, last_unit):
        group, part = unit // parts, unit % parts
        values, row = amplitudes[group], group * w
        for k in range(last, first - 1, -1):
            if k == n:
                lo, hi = share(len(weights), part, parts)
                _seed(width, values[starts[n] * 2 * w :], lo, hi, weights, grad[row : row + w], norms[row:], spare)
                continue
            _set_coefficients(u, light, row, len(grad), batch, n, k, w)
            lo, hi = share(firsts[k + 1] - firsts[k], part, parts)
            for b in range(lo, hi, RUN):
                run = blocks[firsts[k] + b : firsts[k] + min(b + RUN, hi)]
                _backward_blocks(width, values, run, children, tails, u, du, spare)
                _flush(du, grad_light[part], row, len(grad), batch, n, k, w)


@parallel
def backward(job: Any, width: Any, tables: Any, state: Any, grads: Any) -> None:
    """Overwrite the levels with their gradients, from the last down, and add to the light's gradient."""
    if job[0] == 1:
        _backward_task(job[0] - 1, job, width, tables, state, grads)
    else:
        for task in prange(job[0]):
            _backward_task(np.intp(task), job, width, tables, state, grads)


@serial
def row_products(left: Host, right: Host, out: Host) -> None:
    """Write the dot product of each pair of rows, summed in float64, to the first column of `out`."""
    full, length = line(left), left.shape[1]
    for row in range(len(left)):
        sums = widen(full)
        for i in range(row * length, (row + 1) * length, lanes(full)):
            count = (row + 1) * length - i
            sums += widen(load_some(full, left, i, count) * load_some(full, right, i, count))
        out[row, 0] = total(sums)
