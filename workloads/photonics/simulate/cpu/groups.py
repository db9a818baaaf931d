"""What the SLOS kernel and its adjoint share: their arguments, and a group's column of `V` as vectors.

The array `v` holds two registers for each mode, `Re v` and `Im v`, with the group's rows repeated to fill them.

The kernels also take `width`, a tuple with two items for each row of a group. Only its length matters: numba makes
that part of its type, and so compiles vectors of just that length.
"""

from typing import NamedTuple

import numpy as np

from backends.jit import Function, inline, routine, share
from backends.numba_internals import has_avx512
from backends.simd import Vec, item, join, lanes, load, register
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import MODE_BITS, MODE_MASK, START, Tables

# After so many blocks, the forward pass writes their probabilities while they are still in cache, and the adjoint moves
# its sums to float64.
BLOCKS_IN_A_RUN = 32
# Outcomes, or cache lines, that an inner loop works on. AVX-512's registers hold 32 lines, and AVX2's or NEON's 8.
# The adjoint keeps both the amplitudes and their gradients in them.
FORWARD_AT_ONCE = 4
ADJOINT_AT_ONCE = 4 if has_avx512() else 2
_MODE_SCALE = 8  # the largest that fits an edge's bits for the mode
# How many cache lines ahead of their use the kernels ask for them. The CPU alone stops at each page.
STREAM_AHEAD = 128
RUN_AHEAD = 12  # runs are short, and the next block's often lie elsewhere
WRITES_AHEAD = 24
COLUMN, SPARE, COLUMN_GRADIENT = range(3)  # each task's rows of `LevelBuffers.scratch`


class LevelJob(NamedTuple):
    """One call of a kernel. Its tasks share out `parts` parts of each group."""

    parts: int  # above 1, threads share a level, so the call must cover that level only
    first_level: int
    last_level: int
    batch: int
    unbunched: int  # 1 or 0


class LevelBuffers(NamedTuple):
    light: Host  # (sets, modes, pitch): V
    amplitudes: Host  # (groups, reals): all levels
    offsets: Host  # for each level: how many outcomes further on it lies than its positions say
    scratch: Host  # (tasks, 3, reals)
    totals: Host  # (parts, rows): the probabilities' sums, in float64


class RowGroup(NamedTuple):
    first_row: int
    lanes: int
    rows: int  # of all groups; the last group may be padded beyond them
    batch: int
    photons: int


class Edges(NamedTuple):
    """`table[first:end]`. An edge with the position `p` leads to `amplitudes[origin + p]`."""

    table: Host
    first: int
    end: int
    origin: int


def scale_edges(tables: Tables, step: int) -> Tables:
    """Make the edges' positions count reals, with `step` for each outcome, and scale their modes too.

    That leaves a kernel two instructions to unpack an edge, beside its four multiply-adds. The tables are changed in
    place. Head edges come back as columns, so that one compiled helper serves both kinds of table.
    """
    for edges in (tables.parents, tables.children, tables.tail_parents, tables.tail_children):
        modes = edges.astype(np.uint16)  # the low bits
        edges -= modes
        edges *= step
        modes *= _MODE_SCALE
        edges += modes
    return tables._replace(parents=tables.parents.reshape(-1, 1), children=tables.children.reshape(-1, 1))


@inline
def along_run(head: Edges, offset: int) -> Edges:
    """A block's head edges, for the outcome that lies `offset` reals into it."""
    return Edges(head.table, head.first, head.end, head.origin + offset)


@inline
def down_rows(tail: Edges, outcomes: int) -> Edges:
    """From the tail edges of a block's first outcome, those of a later one."""
    skipped = outcomes * tail.table.shape[1]
    return Edges(tail.table, tail.first + skipped, tail.end + skipped, tail.origin)


@inline
def end_of(edges: Edges, e: int) -> int:
    """Where edge `e` leads, in the amplitudes."""
    return edges.origin + (item(edges.table, e) >> MODE_BITS)


@inline
def factor_of(v: Host, edges: Edges, e: int) -> int:
    """Where the two registers of the edge's mode start, in `v`."""
    return (item(edges.table, e) & MODE_MASK) * (2 * lanes(register(v)) // _MODE_SCALE)


@inline
def follow(like: Vec, amplitudes: Host, edges: Edges, e: int) -> Vec:
    return load(like, amplitudes, end_of(edges, e))


def side_by_side(piece: Function, count: int) -> Function:
    """Turns a helper for one outcome into one for `count` outcomes, whose rows of edges follow each other."""

    @inline
    def two(one: Vec, array: Host, edges: Edges, e: int) -> Vec:
        return join(piece(one, array, edges, e), piece(one, array, edges, e + edges.table.shape[1]))

    @inline
    def four(one: Vec, array: Host, edges: Edges, e: int) -> Vec:
        return join(two(one, array, edges, e), two(one, array, edges, e + 2 * edges.table.shape[1]))

    return {2: two, 4: four}[count]


@inline
def light_index(group: RowGroup, row: int, photon: int) -> tuple[int, int]:
    """The set of a row, and where its light has the real part for that photon."""
    return row // group.batch, 2 * (row % group.batch * group.photons + photon)


@routine
def _first_block_from(position: int, blocks: Host) -> int:
    """The first block that starts at or after `position`, by bisection."""
    low = 0
    high = len(blocks)
    while low < high:
        middle = (low + high) // 2
        if blocks[middle, START] < position:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def blocks_of(tables: Tables, level: int, part: int, parts: int) -> tuple[int, int]:
    """The bounds of one of `parts` parts of a level, with about the same number of outcomes in each."""
    start = tables.starts[level]
    first, end = share(tables.starts[level + 1] - start, part, parts)
    return _first_block_from(start + first, tables.blocks), _first_block_from(start + end, tables.blocks)


@routine
def spread_column(v: Host, light: Host, group: RowGroup, photon: int, sign: float) -> None:
    """Fill `v` with the photon's column of `V`; with the sign -1, its conjugate. Padding lanes repeat the last row."""
    reals = lanes(register(v))
    for lane in range(group.lanes):
        which, real = light_index(group, min(group.first_row + lane, group.rows - 1), photon)
        for mode in range(light.shape[1]):
            re = light[which, mode, real]
            im = light[which, mode, real + 1] * sign
            for slot in range(lane, reals, group.lanes):
                v[2 * mode * reals + slot] = re
                v[(2 * mode + 1) * reals + slot] = im
