"""The adjoint of slos.py. A complex `z` has the gradient `gz = ∂L/∂Re z + i·∂L/∂Im z`.

Let `g(s)` be the gradient for the probability `p(s)`. Unbunched probabilities were divided by their total `Z`, so
there `shift = Σ g·p` and `scale = 1 / Z`; in Fock space they are 0 and 1. Then, from the top level down,

    gcₙ(s)   = 2·cₙ(s)·Πⱼ sⱼ!·(g(s) - shift)·scale
    gV[j, k] = Σₛ conj(cₖ₋₁(s))·gcₖ(s + j)
    gcₖ₋₁(s) = Σⱼ conj(V[j, k])·gcₖ(s + j)

Each outcome gathers from its children, and its gradient then takes the place of its amplitude.
"""

from typing import NamedTuple

from backends.jit import inline, routine, serial, share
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
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.blocks.edges import (
    CHILDREN,
    CHILDREN_END,
    MODE_BITS,
    MODE_MASK,
    SIZE,
    START,
    TAIL_CHILD,
    TAIL_CHILDREN,
    TAIL_ROW,
    Tables,
)
from workloads.photonics.cpu.groups import (
    BUNDLE,
    BUNDLE_WIDTH,
    COLUMN,
    COLUMN_GRADIENT,
    RUN,
    SPARE,
    Buffers,
    Edges,
    Group,
    Job,
    light_index,
    spread_column,
)

SHIFT, SCALE = range(2)  # the columns of `Gradients.norms`


class Gradients(NamedTuple):
    probabilities: Host  # (rows, outputs)
    norms: Host  # (rows, 2)
    light: Host  # (parts, sets, modes, pitch), in float64


@routine
def _seed(
    width: tuple, top: Host, outcomes: tuple[int, int], bunching: Host, grad: Host, norms: Host, spare: Host
) -> None:
    """Turn a range of the top level `cₙ` into `gcₙ`. The rows of `grad` become lanes in `spare`."""
    one, bundle = sized(top, width), sized(top, BUNDLE_WIDTH)
    for lane in range(lanes(one) // 2):
        store(spare, BUNDLE * lane, bundle)  # padding lanes keep these zeros
    first, end = outcomes
    for s in range(first, end, BUNDLE):
        count = min(end - s, BUNDLE)
        weight = load_some(bundle, bunching, s, count) * 2
        for row in range(len(grad)):
            g = load_some(bundle, grad, row * grad.shape[1] + s, count)
            store(spare, BUNDLE * row, (g - norms[row, SHIFT]) * norms[row, SCALE] * weight)
        factor = transpose(load(times(even(one), BUNDLE), spare, 0), bundle)
        c = load_some(times(one, BUNDLE), top, s * lanes(one), count * lanes(one))
        store_some(top, s * lanes(one), c * weave(factor, factor), count * lanes(one))


@inline
def _from_children(like: Vec, like_sums: Vec, c: Vec, amplitudes: Host, edges: Edges, v: Host, grad_v: Host) -> Vec:
    """Returns `Σⱼ conj(V[j])·gc(s + j)` over the edges, and adds `conj(c)·gc(s + j)` to `grad_v[j]`."""
    full = line(v)
    real, imag = weave(even(c), even(c)), conj(weave(odd(c), odd(c)))  # (Re c, Re c) and (Im c, -Im c)
    straight = crossed = like
    for e in range(edges.first, edges.end):
        edge = item(edges.table, e)
        child = load(like, amplitudes, edges.origin + (edge >> MODE_BITS) * edges.step)
        swapped, slot = swap(child), (edge & MODE_MASK) * 2 * lanes(full)
        straight += child * tile(like, load(full, v, slot))
        crossed += swapped * tile(like, load(full, v, slot + lanes(full)))  # swapping first conjugates v
        store(grad_v, slot, load(like_sums, grad_v, slot) + fold(like_sums, real * child + imag * swapped))
    return straight + crossed


@routine
def _reverse_blocks(width: tuple, amplitudes: Host, blocks: Host, heads: Host, tails: Host, scratch: Host) -> None:
    v, spare, grad_v = scratch[COLUMN], scratch[SPARE], scratch[COLUMN_GRADIENT]
    one, full = sized(amplitudes, width), line(amplitudes)
    wide, step = times(full, 4), lanes(one)
    for b in range(len(blocks)):
        block = blocks[b]
        start, size = block[START] * step, block[SIZE] * step

        # The tail's children, into `spare`, since the head's still need the amplitudes.
        row, count, origin = block[TAIL_ROW] * tails.shape[1], block[TAIL_CHILDREN], block[TAIL_CHILD] * step
        for i in range(0, size, step):
            single, edges = load(one, amplitudes, start + i), Edges(tails, row, row + count, origin, step)
            store(spare, i, _from_children(one, one, single, amplitudes, edges, v, grad_v))
            row += tails.shape[1]

        # The head's children are runs: four cache lines at a time, and then the rest.
        first, end, bulk = block[CHILDREN], block[CHILDREN_END], size - size % lanes(wide)
        for i in range(0, bulk, lanes(wide)):
            many = load(wide, amplitudes, start + i)
            from_head = _from_children(wide, full, many, amplitudes, Edges(heads, first, end, i, step), v, grad_v)
            store(amplitudes, start + i, load(wide, spare, i) + from_head)
        for i in range(bulk, size, lanes(full)):
            last = load_some(full, amplitudes, start + i, size - i)
            rest = _from_children(full, full, last, amplitudes, Edges(heads, first, end, i, step), v, grad_v)
            store_some(amplitudes, start + i, load(full, spare, i) + rest, size - i)


@routine
def _flush(grad_v: Host, grad_light: Host, group: Group, photon: int) -> None:
    """Move the running sums to the float64 gradient of the photon's column, before rounding can build up."""
    zeros, modes = line(grad_v), grad_light.shape[1]
    reals = lanes(zeros)
    for lane in range(min(group.lanes, group.rows - group.first_row)):
        which, real = light_index(group, group.first_row + lane, photon)
        for slot in range(lane, reals // 2, group.lanes):
            for mode in range(modes):
                at = 2 * (mode * reals + slot)
                grad_light[which, mode, real] += item(grad_v, at)
                grad_light[which, mode, real + 1] += item(grad_v, at + 1)
    for mode in range(modes):
        store(grad_v, 2 * mode * reals, zeros)


@threaded
def _task(
    task: int,
    tasks: int,
    job_fields: tuple,
    width: tuple,
    table_fields: tuple,
    buffer_fields: tuple,
    grad_fields: tuple,
) -> None:
    job, tables = Job(*job_fields), Tables(*table_fields)
    buffers, grads = Buffers(*buffer_fields), Gradients(*grad_fields)
    photons, scratch = len(tables.starts) - 2, buffers.scratch[task]
    first_unit, end_unit = share(len(buffers.amplitudes) * job.parts, task, tasks)
    for unit in range(first_unit, end_unit):
        number, part = unit // job.parts, unit % job.parts
        group = Group(number * len(width) // 2, len(width) // 2, len(grads.probabilities), job.batch, photons)
        amplitudes = buffers.amplitudes[number]
        for k in range(job.last_level, job.first_level - 1, -1):
            if k == photons:
                top = amplitudes[tables.starts[k] * len(width) :]
                outcomes = share(len(tables.bunching), part, job.parts)
                grad = grads.probabilities[group.first_row : group.first_row + group.lanes]
                _seed(width, top, outcomes, tables.bunching, grad, grads.norms[group.first_row :], scratch[SPARE])
                continue
            spread_column(scratch[COLUMN], buffers.light, group, k)
            level = tables.blocks[tables.first_blocks[k] : tables.first_blocks[k + 1]]
            first, end = share(len(level), part, job.parts)
            for b in range(first, end, RUN):
                run = level[b : min(b + RUN, end)]
                _reverse_blocks(width, amplitudes, run, tables.children, tables.tail_children, scratch)
                _flush(scratch[COLUMN_GRADIENT], grads.light[part], group, k)


def backward(job: tuple, width: tuple, tables: tuple, buffers: tuple, gradients: tuple) -> None:
    """Overwrite the job's levels with their gradients, from the last down, and add to the light's gradient."""
    _task(job[0], job, width, tables, buffers, gradients)


@serial
def find_shifts(grad: Host, probabilities: Host, norms: Host) -> None:
    """Write each row's `Σ g·p`, summed in float64, to `norms`."""
    full, length = line(grad), grad.shape[1]
    for row in range(len(grad)):
        sums, end = widen(full), (row + 1) * length
        for i in range(row * length, end, lanes(full)):
            sums += widen(load_some(full, grad, i, end - i) * load_some(full, probabilities, i, end - i))
        norms[row, SHIFT] = total(sums)
