"""The block tables of a circuit, for all its outcomes or for a window of them."""

from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.outcomes import (
    ancestry,
    bunching,
    count_later,
    count_table,
    first_of_mode,
    list_outcomes,
    without_each,
)
from workloads.photonics.simulate.blocks import edges
from workloads.photonics.simulate.blocks.edges import Tables
from workloads.photonics.simulate.blocks.layout import Layout, count_blocks
from workloads.photonics.simulate.blocks.linking import Cutting, link_level


class _Tails(NamedTuple):
    """A row for each way to put some photons into the last modes, by the number of photons."""

    ends: Host  # the row at which each number of photons ends
    bunching: Host
    parents: Host
    children: Host


def build_tables(layout: Layout, on_gpu: bool) -> Tables:
    return _whole(layout, layout.block_limit(on_gpu)) if layout.circuit.window is None else _cropped(layout)


def _offsets(sizes: list[int]) -> Host:
    return np.cumsum([0, *sizes], dtype=np.int64)


def _pack(positions: Host, modes: Host, valid: Host, padding: int) -> Host:
    """Rows of edges, the valid ones first and in their order."""
    packed = np.where(valid, positions << edges.MODE_BITS | modes, padding)
    return np.take_along_axis(packed, np.argsort(~valid, axis=1, kind="stable"), axis=1)


def _tails(circuit: Circuit, limit: int, counts: Host) -> _Tails:
    """The longest tail of each number of photons. A tail on fewer modes is the end of it.

    Children are listed from the last mode down, so that such a tail uses the first few of them. Positions count
    back from the end of a level. Padding edges name mode `m`, whose coefficient is zero.
    """
    m = circuit.modes
    n = circuit.photons
    padding = -1 << edges.MODE_BITS | m
    factors = []
    parents = []
    children = []
    for k in range(n + 1):
        most_modes = int(np.searchsorted(counts[k], limit, side="right")) - 1  # on which k photons fit one block
        span = m if k <= 1 else most_modes
        tails = list_outcomes(span, k, circuit.space) + np.int16(m - span)
        down = np.full((len(tails), n), padding)
        up = np.full((len(tails), m), padding)
        if k > 0:
            positions = -1 - count_later(without_each(tails), counts)
            down[:, :k] = _pack(positions, tails, first_of_mode(tails), padding)
        if k < n:
            added = np.arange(m - 1, m - 1 - span, -1, dtype=np.int16)[None, :].repeat(len(tails), axis=0)
            grown = np.sort(np.dstack([tails[:, None, :].repeat(span, axis=1), added]))
            allowed = np.logical_or(first_of_mode(grown).all(axis=-1), circuit.space == "fock")
            up[:, :span] = _pack(-1 - count_later(grown, counts), added, allowed, padding)
        factors.append(bunching(tails))
        parents.append(down)
        children.append(up)
    ends = np.cumsum([len(rows) for rows in factors])
    return _Tails(ends, np.concatenate(factors), np.vstack(parents), np.vstack(children))


def _whole(layout: Layout, limit: int) -> Tables:
    circuit = layout.circuit
    m = circuit.modes
    n = circuit.photons
    counts = count_table(m, n, circuit.space)
    tails = _tails(circuit, limit, counts)
    block_counts = count_blocks(circuit, limit)
    # A block of level k has room for k parent runs, and below the top for m child runs.
    first_parents = _offsets([count * k for k, count in enumerate(block_counts)])
    first_children = _offsets([count * m for count in block_counts[:n]])
    tables = Tables(
        starts=_offsets(counts[:, m].tolist()),
        first_blocks=_offsets(block_counts),
        blocks=np.zeros((sum(block_counts), edges.BLOCK_FIELDS), np.int64),
        parents=np.zeros(first_parents[-1], np.int64),
        children=np.zeros(first_children[-1], np.int64),
        tail_parents=tails.parents,
        tail_children=tails.children,
        bunching=np.empty(circuit.states, layout.dtype),
    )
    cutting = Cutting(counts, int(circuit.space == "unbunched"), limit, tails.ends, tails.bunching)
    for k in range(n + 1):
        first_outcome = np.arange(k) * cutting.gap
        link_level(first_outcome, first_parents[k], first_children[k], tuple(cutting), tuple(tables))
    return tables


def _cropped(layout: Layout) -> Tables:
    """Tables for only the window's outcomes and their ancestors. Each is a block of its own, with no tail."""
    levels = ancestry(layout.circuit)
    starts = _offsets([1, *(len(level.outcomes) for level in levels)])
    child = np.concatenate([level.child + starts[k + 1] for k, level in enumerate(levels)])
    parent = np.concatenate([level.parent + starts[k] for k, level in enumerate(levels)])
    mode = np.concatenate([level.mode for level in levels])
    by_parent = np.argsort(parent, kind="stable")

    positions = np.arange(starts[-1] + 1)
    blocks = np.zeros((starts[-1], edges.BLOCK_FIELDS), np.int64)
    blocks[:, edges.START] = positions[:-1]
    blocks[:, edges.SIZE] = 1
    parent_bounds = np.searchsorted(child, positions)
    child_bounds = np.searchsorted(parent[by_parent], positions)
    blocks[:, edges.PARENTS] = parent_bounds[:-1]
    blocks[:, edges.PARENTS_END] = parent_bounds[1:]
    blocks[:, edges.CHILDREN] = child_bounds[:-1]
    blocks[:, edges.CHILDREN_END] = child_bounds[1:]
    no_tail = np.zeros((1, 1), np.int64)
    return Tables(
        starts=starts,
        first_blocks=starts,
        blocks=blocks,
        parents=parent << edges.MODE_BITS | mode,
        children=(child << edges.MODE_BITS | mode)[by_parent],
        tail_parents=no_tail,
        tail_children=no_tail.copy(),
        bunching=bunching(levels[-1].outcomes).astype(layout.dtype),
    )
