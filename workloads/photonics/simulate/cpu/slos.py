"""Strong linear optical simulation (SLOS), over the levels and blocks that `blocks` describes:

    cₖ(s) = Σⱼ V[j, k]·cₖ₋₁(s - j),    p(s) = |cₙ(s)|²·Πⱼ sⱼ!

Each outcome gathers from its parents, so threads never write to the same place.

The method is from Heurtel, Mansfield, Senellart and Valiron (2023), arXiv:2206.10549, as cited by MerLin's manual.
"""

from backends.jit import inline, routine, share
from backends.simd import (
    Vec,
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
    MODE_MASK,
    PARENTS,
    PARENTS_END,
    SIZE,
    START,
    TAIL_PARENT,
    TAIL_PARENTS,
    TAIL_ROW,
    Tables,
)
from workloads.photonics.simulate.cpu.groups import (
    AT_ONCE,
    BLOCKS_IN_A_RUN,
    COLUMN,
    SPARE,
    Edges,
    LevelBuffers,
    LevelJob,
    RowGroup,
    blocks_of,
    follow,
    follow_several,
    prefetch_ahead,
    side_by_side,
    spread_column,
)
from workloads.photonics.simulate.cpu.halves import imaginary, real, times_i
from workloads.photonics.simulate.cpu.norms import add_to_totals


@inline
def _real_factor(like: Vec, v: Host, edges: Edges, e: int) -> Vec:
    """`Re v` for the edge's mode."""
    factor = register(v)
    mode = item(edges.table, e) & MODE_MASK
    return tile(like, load(factor, v, mode * 2 * lanes(factor)))


@inline
def _imaginary_factor(like: Vec, v: Host, edges: Edges, e: int) -> Vec:
    """`Im v` for the edge's mode."""
    factor = register(v)
    mode = item(edges.table, e) & MODE_MASK
    return tile(like, load(factor, v, (mode * 2 + 1) * lanes(factor)))


_real_factors = side_by_side(_real_factor)
_imaginary_factors = side_by_side(_imaginary_factor)


@inline
def _from_parents(one: Vec, like: Vec, amplitudes: Host, edges: Edges, v: Host) -> Vec:
    """`Σⱼ V[j]·c(s - j)` over the edges, for a run of as many outcomes as `like` holds."""
    straight = crossed = like
    for e in range(edges.first, edges.end):
        parent = follow(like, amplitudes, edges, e)
        straight += parent * _real_factor(like, v, edges, e)
        crossed += parent * _imaginary_factor(like, v, edges, e)
    return straight + times_i(crossed, one)


@inline
def _from_parents_of_several(one: Vec, amplitudes: Host, edges: Edges, v: Host) -> Vec:
    """The same for outcomes that each have a row of edges."""
    straight = crossed = times(one, AT_ONCE)
    for e in range(edges.first, edges.end):
        parents = follow_several(one, amplitudes, edges, e)
        straight += parents * _real_factors(one, v, edges, e)
        crossed += parents * _imaginary_factors(one, v, edges, e)
    return straight + times_i(crossed, one)


@routine
def _fill_blocks(
    width: tuple, amplitudes: Host, shifts: tuple[int, int], blocks: Host, heads: Host, tails: Host, v: Host
) -> None:
    own_shift, parent_shift = shifts
    one = sized(amplitudes, width)  # a vector for one outcome
    full = line(amplitudes)  # a vector for a cache line
    wide = times(full, AT_ONCE)
    step = lanes(one)  # reals for each outcome
    for b in range(len(blocks)):
        block = blocks[b]
        start = (block[START] + own_shift) * step
        size = block[SIZE] * step

        # The tail's parents: several outcomes at a time, and then the rest.
        row = block[TAIL_ROW] * tails.shape[1]
        count = block[TAIL_PARENTS]
        origin = (block[TAIL_PARENT] + parent_shift) * step
        bulk = size - size % (AT_ONCE * step)
        for i in range(0, bulk, AT_ONCE * step):
            prefetch_ahead(amplitudes, start + i, AT_ONCE * step)
            several = _from_parents_of_several(one, amplitudes, Edges(tails, row, row + count, origin, step), v)
            store(amplitudes, start + i, several)
            row += AT_ONCE * tails.shape[1]
        for i in range(bulk, size, step):
            from_tail = _from_parents(one, one, amplitudes, Edges(tails, row, row + count, origin, step), v)
            store(amplitudes, start + i, from_tail)
            row += tails.shape[1]

        # The head's parents are runs: several cache lines at a time, and then the rest.
        first = block[PARENTS]
        end = block[PARENTS_END]
        origin = parent_shift * step
        bulk = size - size % lanes(wide)
        for i in range(0, bulk, lanes(wide)):
            from_head = _from_parents(one, wide, amplitudes, Edges(heads, first, end, origin + i, step), v)
            store(amplitudes, start + i, load(wide, amplitudes, start + i) + from_head)
        for i in range(bulk, size, lanes(full)):
            rest = _from_parents(one, full, amplitudes, Edges(heads, first, end, origin + i, step), v)
            store_some(amplitudes, start + i, load(full, amplitudes, start + i) + rest, size - i)


@routine
def _write_probabilities(
    width: tuple, top: Host, outcomes: tuple[int, int], bunching: Host, out: Host, spare: Host
) -> None:
    """Square a range of the top level, and turn it from lanes into the rows of `out`, a register for each."""
    one = sized(top, width)
    full = register(top)
    first, end = outcomes
    for s in range(first, end, lanes(full)):
        c = load(outer(full, one), top, s * lanes(one))
        re = real(c, one)
        im = imaginary(c, one)
        store(spare, 0, transpose(re * re + im * im, even(one)))  # |c|², with a register for each row
        factor = load_some(full, bunching, s, end - s)
        for row in range(len(out)):
            prefetch(out, row * out.shape[1] + s + 8 * lanes(line(out)))
            store_some(out, row * out.shape[1] + s, load(full, spare, row * lanes(full)) * factor, end - s)


@threaded
def forward(
    task: int, tasks: int, job_fields: tuple, width: tuple, table_fields: tuple, buffer_fields: tuple, out: Host
) -> None:
    """Fill the job's levels. At the top, write the probabilities to `out (rows, outputs)`."""
    job = LevelJob(*job_fields)
    tables = Tables(*table_fields)
    buffers = LevelBuffers(*buffer_fields)
    photons = len(tables.starts) - 2
    top_start = tables.starts[photons]
    v = buffers.scratch[task, COLUMN]
    spare = buffers.scratch[task, SPARE]
    first_unit, end_unit = share(len(buffers.amplitudes) * job.parts, task, tasks)
    for unit in range(first_unit, end_unit):
        number = unit // job.parts
        part = unit % job.parts
        group = RowGroup(number * len(width) // 2, len(width) // 2, len(out), job.batch, photons)
        amplitudes = buffers.amplitudes[number]
        if job.first_level == 1 and part == 0:
            bottom = amplitudes[buffers.shifts[0] * len(width) :]
            for lane in range(group.lanes):  # c₀ = 1
                bottom[lane] = 1
                bottom[group.lanes + lane] = 0
        for k in range(job.first_level, job.last_level + 1):
            spread_column(v, buffers.light, group, k - 1)
            shifts = (buffers.shifts[k], buffers.shifts[k - 1])
            first, end = blocks_of(tables, k, part, job.parts)
            for b in range(first, end, BLOCKS_IN_A_RUN):
                run = tables.blocks[b : min(b + BLOCKS_IN_A_RUN, end)]
                _fill_blocks(width, amplitudes, shifts, run, tables.parents, tables.tail_parents, v)
                if k == photons:
                    top = amplitudes[(top_start + buffers.shifts[k]) * len(width) :]
                    run_end = run[-1, START] + run[-1, SIZE]
                    outcomes = (run[0, START] - top_start, run_end - top_start)
                    rows = out[group.first_row : group.first_row + group.lanes]
                    _write_probabilities(width, top, outcomes, tables.bunching, rows, spare)
                    if job.unbunched:
                        add_to_totals(rows, outcomes, buffers.totals[part, group.first_row :])
