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
    even,
    item,
    lanes,
    line,
    load,
    load_some,
    outer,
    prefetch,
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
    MODE_MASK,
    SIZE,
    START,
    TAIL_CHILD,
    TAIL_CHILDREN,
    TAIL_ROW,
    Tables,
)
from workloads.photonics.simulate.cpu.groups import (
    AT_ONCE,
    BLOCKS_IN_A_RUN,
    COLUMN,
    COLUMN_GRADIENT,
    SPARE,
    Edges,
    LevelBuffers,
    LevelJob,
    RowGroup,
    blocks_of,
    end_of,
    follow,
    follow_several,
    light_index,
    prefetch_ahead,
    spread_column,
)
from workloads.photonics.simulate.cpu.halves import for_both_parts, halves_fill_registers, subtract_turned, times_i
from workloads.photonics.simulate.cpu.norms import SCALE, SHIFT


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
        for row in range(len(grad)):
            prefetch(grad, row * grad.shape[1] + s + 8 * lanes(line(grad)))
            prefetch_ahead(top, s * lanes(one) + 2 * row * lanes(full), 2 * lanes(full))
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


class _ChildSums(NamedTuple):
    """The two parts of a running sum `Σ conj(v)·z = straight - i·crossed`."""

    straight: Vec
    crossed: Vec


@inline
def _add_child(sums: _ChildSums, one: Vec, c: Vec, child: Vec, edge: int, v: Host, grad_v: Host) -> _ChildSums:
    """Add `conj(V[j])·gc` to the sums, and `conj(c)·gc = Σ c ⊙ gc + i·Σ (i·c) ⊙ gc` to `grad_v[j]`."""
    factor = register(v)
    first = (edge & MODE_MASK) * 2 * lanes(factor)
    second = first + lanes(factor)
    straight = sums.straight + child * tile(c, load(factor, v, first))
    imaginary = tile(c, load(factor, v, second))
    store(grad_v, first, add_pieces(load(factor, grad_v, first), c * child))
    if halves_fill_registers(one):
        store(grad_v, second, subtract_turned(load(factor, grad_v, second), child, c, one))
        return _ChildSums(subtract_turned(straight, child, imaginary, one), sums.crossed)
    store(grad_v, second, add_pieces(load(factor, grad_v, second), times_i(c, one) * child))
    crossed = sums.crossed + child * imaginary
    return _ChildSums(straight, crossed)


@inline
def _from_children(one: Vec, like: Vec, c: Vec, amplitudes: Host, edges: Edges, v: Host, grad_v: Host) -> Vec:
    """`gc` for a run of outcomes, whose children are runs too."""
    sums = _ChildSums(like, like)
    for e in range(edges.first, edges.end):
        sums = _add_child(sums, one, c, follow(like, amplitudes, edges, e), item(edges.table, e), v, grad_v)
    return sums.straight - times_i(sums.crossed, one)


@inline
def _from_children_of_several(one: Vec, c: Vec, amplitudes: Host, edges: Edges, v: Host, grad_v: Host) -> Vec:
    """`gc` for outcomes that each have a row of edges, which all name the same modes.

    These edges are the first to reach a child, which in a large level then comes from main memory. They move on in an
    order that the CPU does not foresee, so each prefetches what lies beyond its end.
    """
    sums = _ChildSums(times(one, AT_ONCE), times(one, AT_ONCE))
    for e in range(edges.first, edges.end):
        prefetch_ahead(amplitudes, end_of(edges, e), lanes(c))
        sums = _add_child(sums, one, c, follow_several(one, amplitudes, edges, e), item(edges.table, e), v, grad_v)
    return sums.straight - times_i(sums.crossed, one)


@routine
def _reverse_blocks(
    width: tuple,
    amplitudes: Host,
    shifts: tuple[int, int],
    blocks: Host,
    heads: Host,
    tails: Host,
    unbunched: int,
    scratch: Host,
) -> None:
    own_shift, child_shift = shifts
    v = scratch[COLUMN]
    spare = scratch[SPARE]
    grad_v = scratch[COLUMN_GRADIENT]
    one = sized(amplitudes, width)
    full = line(amplitudes)
    several = times(one, AT_ONCE)
    wide = times(full, AT_ONCE)
    step = lanes(one)
    for b in range(len(blocks)):
        block = blocks[b]
        start = (block[START] + own_shift) * step
        size = block[SIZE] * step

        # The tail's children, into `spare`, since the head's still need the amplitudes. In Fock space all outcomes
        # have a child in each of the tail's modes, so they can go several at a time.
        row = block[TAIL_ROW] * tails.shape[1]
        count = block[TAIL_CHILDREN]
        origin = (block[TAIL_CHILD] + child_shift) * step
        bulk = 0 if unbunched else size - size % lanes(several)
        for i in range(0, bulk, lanes(several)):
            some = load(several, amplitudes, start + i)
            edges = Edges(tails, row, row + count, origin, step)
            store(spare, i, _from_children_of_several(one, some, amplitudes, edges, v, grad_v))
            row += AT_ONCE * tails.shape[1]
        for i in range(bulk, size, step):
            single = load(one, amplitudes, start + i)
            edges = Edges(tails, row, row + count, origin, step)
            store(spare, i, _from_children(one, one, single, amplitudes, edges, v, grad_v))
            row += tails.shape[1]

        # The head's children are runs: several cache lines at a time, and then the rest.
        first = block[CHILDREN]
        end = block[CHILDREN_END]
        origin = child_shift * step
        bulk = size - size % lanes(wide)
        for i in range(0, bulk, lanes(wide)):
            many = load(wide, amplitudes, start + i)
            from_head = _from_children(
                one, wide, many, amplitudes, Edges(heads, first, end, origin + i, step), v, grad_v
            )
            store(amplitudes, start + i, load(wide, spare, i) + from_head)
        for i in range(bulk, size, lanes(full)):
            last = load_some(full, amplitudes, start + i, size - i)
            rest = _from_children(one, full, last, amplitudes, Edges(heads, first, end, origin + i, step), v, grad_v)
            store_some(amplitudes, start + i, load(full, spare, i) + rest, size - i)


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
                top = amplitudes[(tables.starts[k] + buffers.shifts[k]) * len(width) :]
                outcomes = share(len(tables.bunching), part, job.parts)
                grad = grads.probabilities[group.first_row : group.first_row + group.lanes]
                _seed(width, top, outcomes, tables.bunching, grad, grads.norms[group.first_row :], scratch[SPARE])
                continue
            spread_column(scratch[COLUMN], buffers.light, group, k)
            shifts = (buffers.shifts[k], buffers.shifts[k + 1])
            first, end = blocks_of(tables, k, part, job.parts)
            for b in range(first, end, BLOCKS_IN_A_RUN):
                run = tables.blocks[b : min(b + BLOCKS_IN_A_RUN, end)]
                _reverse_blocks(
                    width, amplitudes, shifts, run, tables.children, tables.tail_children, job.unbunched, scratch
                )
                _flush(scratch[COLUMN_GRADIENT], grads.light[part], group, k)
