"""The adjoint of slos.py. A complex `z` has the gradient `gz = ∂L/∂Re z + i·∂L/∂Im z`.

Let `g(s)` be the gradient for the probability `p(s)`. Unbunched probabilities were divided by their total `Z`, so
there `shift = Σ g·p` and `scale = 1 / Z`; in Fock space they are 0 and 1. Then, from the top level down,

    gcₙ(s)   = 2·cₙ(s)·Πⱼ sⱼ!·(g(s) - shift)·scale
    gV[j, k] = Σₛ conj(cₖ₋₁(s))·gcₖ(s + j)
    gcₖ₋₁(s) = Σⱼ conj(V[j, k])·gcₖ(s + j)

Each outcome gathers from its children, and its gradient then takes the place of its amplitude.
"""

from typing import NamedTuple

from backends.jit import inline, routine, share
from backends.simd import (
    Vec,
    add_pieces,
    claim_vector,
    even,
    item,
    lanes,
    line,
    load,
    load_some,
    outer,
    prefetch,
    prefetch_vector,
    register,
    sized,
    store,
    store_some,
    tile,
    times,
    transpose,
)
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import (
    CHILDREN,
    CHILDREN_END,
    SIZE,
    START,
    TAIL_CHILD,
    TAIL_CHILDREN,
    TAIL_ROW,
    Tables,
)
from workloads.photonics.simulate.cpu.groups import (
    ADJOINT_AT_ONCE,
    BLOCKS_IN_A_RUN,
    COLUMN,
    COLUMN_GRADIENT,
    RUN_AHEAD,
    SPARE,
    STREAM_AHEAD,
    WRITES_AHEAD,
    Edges,
    LevelBuffers,
    LevelJob,
    RowGroup,
    along_run,
    blocks_of,
    down_rows,
    end_of,
    factor_of,
    follow,
    light_index,
    side_by_side,
    spread_column,
)
from workloads.photonics.simulate.cpu.halves import Sums, add_product, add_turned_pieces, for_both_parts, value_of
from workloads.photonics.simulate.cpu.norms import SCALE, SHIFT

_SEED_PIECE = 2**14  # outcomes


class LevelGradients(NamedTuple):
    probabilities: Host  # (rows, outputs)
    norms: Host  # (rows, 2)
    light: Host  # (parts, sets, modes, pitch), in float64


@routine
def _seed(
    width: tuple, top: Host, outcomes: tuple[int, int], bunching: Host, grad: Host, norms: Host, spare: Host
) -> None:
    """Turn a range of the top level `cₙ` into `gcₙ`. The rows of `grad` become lanes in `spare`."""
    one = sized(top, width)
    full = register(top)
    for lane in range(lanes(one) // 2):
        store(spare, lane * lanes(full), full)  # padding lanes keep these zeros
    first, end = outcomes
    for s in range(first, end, lanes(full)):
        weight = load_some(full, bunching, s, end - s) * 2
        ahead = s * lanes(one) + STREAM_AHEAD * lanes(line(top))
        for row in range(len(grad)):
            prefetch(grad, row * grad.shape[1] + s + 8 * lanes(line(grad)))
            prefetch_vector(times(full, 2), top, ahead + 2 * row * lanes(full))
            g = load_some(full, grad, row * grad.shape[1] + s, end - s)
            shift = item(norms, 2 * row + SHIFT)
            scale = item(norms, 2 * row + SCALE)
            store(spare, row * lanes(full), (g - shift) * scale * weight)
        factor = transpose(load(outer(even(one), full), spare, 0), full)
        c = load(outer(full, one), top, s * lanes(one))
        if end - s >= lanes(full):
            store(top, s * lanes(one), c * for_both_parts(factor, one))
        else:  # the last outcomes go one by one, so that nothing is written past the range
            store(spare, lanes(c), c * for_both_parts(factor, one))
            for i in range(0, (end - s) * lanes(one), lanes(one)):
                store(top, s * lanes(one) + i, load(one, spare, lanes(c) + i))


@inline
def _add_child(sums: Sums, one: Vec, c: Vec, child: Vec, first: int, v: Host, grad_v: Host) -> Sums:
    """Add `conj(V[j])·gc` to the sums, and `conj(c)·gc = Σ c ⊙ gc + i·Σ (i·c) ⊙ gc` to `grad_v[j]`.

    `v` holds the conjugates. Mode `j` starts at `first` in both arrays.
    """
    factor = register(v)
    second = first + lanes(factor)
    re = tile(c, load(factor, v, first))
    im = tile(c, load(factor, v, second))
    store(grad_v, first, add_pieces(load(factor, grad_v, first), c * child))
    store(grad_v, second, add_turned_pieces(load(factor, grad_v, second), c, child, one))
    return add_product(sums, child, re, im, one)


@inline
def _from_children(
    one: Vec, like: Vec, begun: Vec, c: Vec, amplitudes: Host, edges: Edges, v: Host, grad_v: Host
) -> Vec:
    """`begun` plus the edges' share of `gc`, for a run of outcomes whose children are runs too."""
    full = line(amplitudes)
    sums = Sums(begun, like)
    for e in range(edges.first, edges.end):
        child = end_of(edges, e)
        if lanes(like) > lanes(full):
            prefetch_vector(like, amplitudes, child + RUN_AHEAD * lanes(full))
        sums = _add_child(sums, one, c, load(like, amplitudes, child), factor_of(v, edges, e), v, grad_v)
    return value_of(sums, one)


_follow_several = side_by_side(follow, ADJOINT_AT_ONCE)


@inline
def _from_children_of_several(one: Vec, c: Vec, amplitudes: Host, edges: Edges, v: Host, grad_v: Host) -> Vec:
    """`gc` for outcomes that each have a row of edges, which all name the same modes.

    These edges are the first to reach a child, which in a large level then comes from main memory. They move on in an
    order that the CPU does not foresee, so each prefetches what lies beyond its end.
    """
    sums = Sums(times(one, ADJOINT_AT_ONCE), times(one, ADJOINT_AT_ONCE))
    for e in range(edges.first, edges.end):
        prefetch_vector(c, amplitudes, end_of(edges, e) + STREAM_AHEAD * lanes(line(amplitudes)))
        children = _follow_several(one, amplitudes, edges, e)
        sums = _add_child(sums, one, c, children, factor_of(v, edges, e), v, grad_v)
    return value_of(sums, one)


@routine
def _reverse_blocks(
    width: tuple,
    amplitudes: Host,
    offsets: tuple[int, int],
    blocks: Host,
    heads: Host,
    tails: Host,
    unbunched: int,
    scratch: Host,
) -> None:
    own_offset, child_offset = offsets
    v = scratch[COLUMN]
    spare = scratch[SPARE]
    grad_v = scratch[COLUMN_GRADIENT]
    one = sized(amplitudes, width)
    full = line(amplitudes)
    several = times(one, ADJOINT_AT_ONCE)
    wide = times(full, ADJOINT_AT_ONCE)
    step = lanes(one)
    fills_a_line = step == lanes(full)
    for b in range(len(blocks)):
        block = blocks[b]
        start = (block[START] + own_offset) * step
        size = block[SIZE] * step
        row = block[TAIL_ROW] * tails.shape[1]
        tail = Edges(tails, row, row + block[TAIL_CHILDREN], (block[TAIL_CHILD] + child_offset) * step)
        head = Edges(heads, block[CHILDREN], block[CHILDREN_END], child_offset * step)

        # The tail's children, into `spare`, since the head's still need the amplitudes. In Fock space all outcomes
        # have a child in each of the tail's modes, so they can go several at a time. If each fills a cache line, they
        # take the head's children at once, and are done.
        bulk = 0 if unbunched else size - size % lanes(several)
        for i in range(0, bulk, lanes(several)):
            claim_vector(several, amplitudes, start + i + WRITES_AHEAD * lanes(full))
            c = load(several, amplitudes, start + i)
            some = _from_children_of_several(one, c, amplitudes, down_rows(tail, i // step), v, grad_v)
            if fills_a_line:
                some = _from_children(one, several, some, c, amplitudes, along_run(head, i), v, grad_v)
                store(amplitudes, start + i, some)
            else:
                store(spare, i, some)
        for i in range(bulk, size, step):
            single = load(one, amplitudes, start + i)
            store(spare, i, _from_children(one, one, one, single, amplitudes, down_rows(tail, i // step), v, grad_v))

        # The head's children are runs: several cache lines at a time, and then the rest.
        done = bulk if fills_a_line else 0
        bulk = size - size % lanes(wide)
        for i in range(done, bulk, lanes(wide)):
            many = load(wide, amplitudes, start + i)
            many = _from_children(one, wide, load(wide, spare, i), many, amplitudes, along_run(head, i), v, grad_v)
            store(amplitudes, start + i, many)
        for i in range(bulk, size, lanes(full)):
            last = load_some(full, amplitudes, start + i, size - i)
            rest = _from_children(one, full, load(full, spare, i), last, amplitudes, along_run(head, i), v, grad_v)
            store_some(amplitudes, start + i, rest, size - i)


@routine
def _flush(grad_v: Host, grad_light: Host, group: RowGroup, photon: int) -> None:
    """Move the running sums to the float64 gradient of the photon's column, before rounding can build up."""
    zeros = register(grad_v)
    modes = grad_light.shape[1]
    reals = lanes(zeros)
    for lane in range(min(group.lanes, group.rows - group.first_row)):
        which, real = light_index(group, group.first_row + lane, photon)
        for slot in range(lane, reals, group.lanes):
            for mode in range(modes):
                grad_light[which, mode, real] += item(grad_v, 2 * mode * reals + slot)
                grad_light[which, mode, real + 1] += item(grad_v, (2 * mode + 1) * reals + slot)
    for i in range(0, 2 * modes * reals, reals):
        store(grad_v, i, zeros)


@threaded
def backward(
    task: int,
    tasks: int,
    job_fields: tuple,
    width: tuple,
    table_fields: tuple,
    buffer_fields: tuple,
    grad_fields: tuple,
) -> None:
    """Overwrite the job's levels with their gradients, from the last down, and add to the light's gradient."""
    job = LevelJob(*job_fields)
    tables = Tables(*table_fields)
    buffers = LevelBuffers(*buffer_fields)
    grads = LevelGradients(*grad_fields)
    photons = len(tables.starts) - 2
    scratch = buffers.scratch[task]
    first_unit, end_unit = share(len(buffers.amplitudes) * job.parts, task, tasks)
    for unit in range(end_unit - 1, first_unit - 1, -1):  # the last of the forward pass is still in cache
        number = unit // job.parts
        part = unit % job.parts
        group = RowGroup(number * len(width) // 2, len(width) // 2, len(grads.probabilities), job.batch, photons)
        amplitudes = buffers.amplitudes[number]
        for k in range(job.last_level, job.first_level - 1, -1):
            if k == photons:
                top = amplitudes[(tables.starts[k] + buffers.offsets[k]) * len(width) :]
                first, end = share(len(tables.bunching), part, job.parts)
                grad = grads.probabilities[group.first_row : group.first_row + group.lanes]
                norms = grads.norms[group.first_row :]
                # From the end, which the forward pass left in cache, to the start, which the next level needs first.
                for last in range(end, first, -_SEED_PIECE):
                    outcomes = (max(last - _SEED_PIECE, first), last)
                    _seed(width, top, outcomes, tables.bunching, grad, norms, scratch[SPARE])
                continue
            spread_column(scratch[COLUMN], buffers.light, group, k, sign=-1.0)
            offsets = (buffers.offsets[k], buffers.offsets[k + 1])
            first, end = blocks_of(tables, k, part, job.parts)
            for b in range(first, end, BLOCKS_IN_A_RUN):
                run = tables.blocks[b : min(b + BLOCKS_IN_A_RUN, end)]
                _reverse_blocks(
                    width, amplitudes, offsets, run, tables.children, tables.tail_children, job.unbunched, scratch
                )
                _flush(scratch[COLUMN_GRADIENT], grads.light[part], group, k)
