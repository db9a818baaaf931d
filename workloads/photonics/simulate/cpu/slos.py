"""Strong linear optical simulation (SLOS), over the levels and blocks that `blocks` describes:

    cₖ(s) = Σⱼ V[j, k]·cₖ₋₁(s - j),    p(s) = |cₙ(s)|²·Πⱼ sⱼ!

Each outcome gathers from its parents, so threads never write to the same place.

The method is from Heurtel, Mansfield, Senellart and Valiron (2023), arXiv:2206.10549, as cited by MerLin's manual.
"""

from backends.jit import inline, routine, share
from backends.simd import (
    Vec,
    claim_vector,
    even,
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
    BLOCKS_IN_A_RUN,
    COLUMN,
    FORWARD_AT_ONCE,
    RUN_AHEAD,
    SPARE,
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
    side_by_side,
    spread_column,
)
from workloads.photonics.simulate.cpu.halves import Sums, add_product, imaginary, real, value_of
from workloads.photonics.simulate.cpu.norms import add_to_totals


@inline
def _real_factor(like: Vec, v: Host, edges: Edges, e: int) -> Vec:
    """`Re v` for the edge's mode."""
    return tile(like, load(register(v), v, factor_of(v, edges, e)))


@inline
def _imaginary_factor(like: Vec, v: Host, edges: Edges, e: int) -> Vec:
    """`Im v` for the edge's mode."""
    factor = register(v)
    return tile(like, load(factor, v, factor_of(v, edges, e) + lanes(factor)))


_follow_several = side_by_side(follow, FORWARD_AT_ONCE)
_real_factors = side_by_side(_real_factor, FORWARD_AT_ONCE)
_imaginary_factors = side_by_side(_imaginary_factor, FORWARD_AT_ONCE)


@inline
def _from_parents(one: Vec, like: Vec, begun: Vec, amplitudes: Host, edges: Edges, v: Host) -> Vec:
    """`begun + Σⱼ V[j]·c(s - j)` over the edges, for a run of as many outcomes as `like` holds."""
    full = line(amplitudes)
    factor = register(v)
    sums = Sums(begun, like)
    for e in range(edges.first, edges.end):
        parent = end_of(edges, e)
        if lanes(like) > lanes(full):
            prefetch_vector(like, amplitudes, parent + RUN_AHEAD * lanes(full))
        first = factor_of(v, edges, e)  # `_real_factor` and its twin would be compiled again for each `like`
        re = tile(like, load(factor, v, first))
        im = tile(like, load(factor, v, first + lanes(factor)))
        sums = add_product(sums, load(like, amplitudes, parent), re, im, one)
    return value_of(sums, one)


@inline
def _from_parents_of_several(one: Vec, amplitudes: Host, edges: Edges, v: Host) -> Vec:
    """`Σⱼ V[j]·c(s - j)` for outcomes that each have a row of edges."""
    sums = Sums(times(one, FORWARD_AT_ONCE), times(one, FORWARD_AT_ONCE))
    for e in range(edges.first, edges.end):
        parents = _follow_several(one, amplitudes, edges, e)
        sums = add_product(sums, parents, _real_factors(one, v, edges, e), _imaginary_factors(one, v, edges, e), one)
    return value_of(sums, one)


@routine
def _fill_blocks(
    width: tuple, amplitudes: Host, offsets: tuple[int, int], blocks: Host, heads: Host, tails: Host, v: Host
) -> None:
    own_offset, parent_offset = offsets
    one = sized(amplitudes, width)  # a vector for one outcome
    full = line(amplitudes)  # a vector for a cache line
    several = times(one, FORWARD_AT_ONCE)
    wide = times(full, FORWARD_AT_ONCE)
    step = lanes(one)  # reals for each outcome
    fills_a_line = step == lanes(full)
    for b in range(len(blocks)):
        block = blocks[b]
        start = (block[START] + own_offset) * step
        size = block[SIZE] * step
        row = block[TAIL_ROW] * tails.shape[1]
        tail = Edges(tails, row, row + block[TAIL_PARENTS], (block[TAIL_PARENT] + parent_offset) * step)
        head = Edges(heads, block[PARENTS], block[PARENTS_END], parent_offset * step)

        # The tail's parents: several outcomes at a time, and then the rest. Outcomes that each fill a cache line take
        # the head's parents at once, while they are still in registers.
        bulk = size - size % lanes(several)
        for i in range(0, bulk, lanes(several)):
            claim_vector(several, amplitudes, start + i + WRITES_AHEAD * lanes(full))
            some = _from_parents_of_several(one, amplitudes, down_rows(tail, i // step), v)
            if fills_a_line:
                some = _from_parents(one, several, some, amplitudes, along_run(head, i), v)
            store(amplitudes, start + i, some)
        for i in range(bulk, size, step):
            store(amplitudes, start + i, _from_parents(one, one, one, amplitudes, down_rows(tail, i // step), v))

        # The head's parents are runs: several cache lines at a time, and then the rest.
        bulk = size - size % lanes(wide)
        for i in range(0, 0 if fills_a_line else bulk, lanes(wide)):
            many = load(wide, amplitudes, start + i)
            store(amplitudes, start + i, _from_parents(one, wide, many, amplitudes, along_run(head, i), v))
        for i in range(bulk, size, lanes(full)):
            rest = _from_parents(one, full, load(full, amplitudes, start + i), amplitudes, along_run(head, i), v)
            store_some(amplitudes, start + i, rest, size - i)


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
            bottom = amplitudes[buffers.offsets[0] * len(width) :]
            for lane in range(group.lanes):  # c₀ = 1
                bottom[lane] = 1
                bottom[group.lanes + lane] = 0
        for k in range(job.first_level, job.last_level + 1):
            spread_column(v, buffers.light, group, k - 1, sign=1.0)
            offsets = (buffers.offsets[k], buffers.offsets[k - 1])
            first, end = blocks_of(tables, k, part, job.parts)
            for b in range(first, end, BLOCKS_IN_A_RUN):
                run = tables.blocks[b : min(b + BLOCKS_IN_A_RUN, end)]
                _fill_blocks(width, amplitudes, offsets, run, tables.parents, tables.tail_parents, v)
                if k == photons:
                    top = amplitudes[(top_start + buffers.offsets[k]) * len(width) :]
                    run_end = run[-1, START] + run[-1, SIZE]
                    outcomes = (run[0, START] - top_start, run_end - top_start)
                    rows = out[group.first_row : group.first_row + group.lanes]
                    _write_probabilities(width, top, outcomes, tables.bunching, rows, spare)
                    if job.unbunched:
                        add_to_totals(rows, outcomes, buffers.totals[part, group.first_row :])
