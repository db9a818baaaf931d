"""What the SLOS kernel and its adjoint share: their arguments, and a group's column of `V` as vectors.

A complex product needs no shuffle inside a sum, if that is kept in two parts:

    Σ v·z = Σ z·Re v + i·Σ z·Im v

So the array `v` holds two registers for each mode, `Re v` and `Im v`, with the group's rows repeated to fill them.

The kernels also take `width`, a tuple with two items for each row of a group. Only its length matters: numba makes
that part of its type, and so compiles vectors of just that length.
"""

from typing import NamedTuple

from backends.jit import Function, inline, routine, share
from backends.numba_internals import has_avx512
from backends.simd import Vec, item, join, lanes, line, load, prefetch, register
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import MODE_BITS, START, Tables

# After so many blocks, the forward pass writes their probabilities while they are still in cache, and the adjoint moves
# its sums to float64.
BLOCKS_IN_A_RUN = 64
# Outcomes, or cache lines, that an inner loop works on. AVX-512's registers hold 32 lines, and AVX2's or NEON's 8.
AT_ONCE = 4 if has_avx512() else 2
_LINES_AHEAD = 128  # how far ahead a stream is prefetched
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
    shifts: Host  # for each level: how many outcomes further on it lies than its positions say
    scratch: Host  # (tasks, 3, reals)
    totals: Host  # (parts, rows): the probabilities' sums, in float64


class RowGroup(NamedTuple):
    first_row: int
    lanes: int
    rows: int  # of all groups; the last group may be padded beyond them
    batch: int
    photons: int


class Edges(NamedTuple):
    """`table[first:end]`. An edge with the position `p` leads to `amplitudes[origin + p·step]`."""

    table: Host
    first: int
    end: int
    origin: int
    step: int  # reals for each outcome


@inline
def end_of(edges: Edges, e: int) -> int:
    """Where edge `e` leads, in the amplitudes."""
    return edges.origin + (item(edges.table, e) >> MODE_BITS) * edges.step


@inline
def follow(like: Vec, amplitudes: Host, edges: Edges, e: int) -> Vec:
    return load(like, amplitudes, end_of(edges, e))


def side_by_side(piece: Function) -> Function:
    """Turns a helper for one outcome into one for `AT_ONCE` outcomes, whose rows of edges follow each other."""

    @inline
    def two(one: Vec, array: Host, edges: Edges, e: int) -> Vec:
        return join(piece(one, array, edges, e), piece(one, array, edges, e + edges.table.shape[1]))

    @inline
    def four(one: Vec, array: Host, edges: Edges, e: int) -> Vec:
        return join(two(one, array, edges, e), two(one, array, edges, e + 2 * edges.table.shape[1]))

    return {2: two, 4: four}[AT_ONCE]


follow_several = side_by_side(follow)


@inline
def prefetch_ahead(array: Host, start: int, count: int) -> None:
    """Prefetch for a stream that now works on `count` reals from `start` on. The CPU alone stops at each page."""
    full = line(array)
    for i in range(0, count, lanes(full)):
        prefetch(array, start + i + _LINES_AHEAD * lanes(full))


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
def spread_column(v: Host, light: Host, group: RowGroup, photon: int) -> None:
    """Fill `v` with the photon's column of `V`. Padding lanes repeat the last row."""
    reals = lanes(register(v))
    for lane in range(group.lanes):
        which, real = light_index(group, min(group.first_row + lane, group.rows - 1), photon)
        for slot in range(lane, reals, group.lanes):
            for mode in range(light.shape[1]):
                v[2 * mode * reals + slot] = light[which, mode, real]
                v[(2 * mode + 1) * reals + slot] = light[which, mode, real + 1]
