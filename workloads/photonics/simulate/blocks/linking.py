"""The loops that cut the levels into blocks, and link each block to its neighbours.

An outcome is the sorted list of its photons' modes, and a level is in lexicographic order. So the outcomes that
begin with the modes `h₀, h₁, …` are contiguous. What follows them in level `k` is whatever first differs by a
higher mode at some place `i`: that is `Σᵢ counts[k - i, modes above hᵢ]` outcomes.
"""

from typing import NamedTuple

import numpy as np

from backends.jit import inline, serial
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import (
    CHILDREN,
    CHILDREN_END,
    MODE_BITS,
    PARENTS,
    PARENTS_END,
    SIZE,
    START,
    TAIL_CHILD,
    TAIL_CHILDREN,
    TAIL_PARENT,
    TAIL_PARENTS,
    TAIL_ROW,
    Tables,
)

_NONE = -1


class Cutting(NamedTuple):
    """What decides where blocks end."""

    counts: Host  # at [k, h], the number of outcomes with k photons in h modes
    gap: int  # the least distance between two photons' modes: 0 in Fock space, and 1 unbunched
    limit: int  # the most outcomes in a block, unless its tail is one photon
    tail_ends: Host  # where the tails of each number of photons end, in the tail tables
    tail_bunching: Host


@inline
def _end_of_run(head: Host, drop: int, add: int, level: int, counts: Host, starts: Host) -> int:
    """Where the outcomes of `level` that begin with `head` end, once place `drop` is left out or mode `add` put in."""
    last_mode = counts.shape[1] - 2
    left = level  # photons that are not placed yet
    end = starts[level + 1]
    for place in range(len(head)):
        if _NONE < add < head[place]:  # the added photon belongs in front of this one
            end -= counts[left, last_mode - add]
            left -= 1
            add = _NONE
        if place != drop:
            end -= counts[left, last_mode - head[place]]
            left -= 1
    if add != _NONE:  # it belongs behind the whole head
        end -= counts[left, last_mode - add]
    return end


@inline
def _find_head(outcome: Host, counts: Host, limit: int) -> tuple[int, int, float]:
    """Take modes into the head until the tail is short. Returns the head's photons, its modes and its Πⱼ sⱼ!."""
    level = len(outcome)
    modes = counts.shape[1] - 1
    photons = 0
    head_modes = 0
    bunching = 1.0
    while level - photons > 1 and counts[level - photons, modes - head_modes] > limit:
        occupation = 0
        while photons < level and outcome[photons] == head_modes:
            photons += 1
            occupation += 1
            bunching *= occupation
        head_modes += 1
    return photons, head_modes, bunching


@inline
def _next_block(outcome: Host, head_photons: int, modes: int, gap: int) -> None:
    """Step to the next block's first outcome: move the head's last photon that can move, and close up behind it."""
    level = len(outcome)
    place = head_photons - 1
    # A photon cannot move if those behind it need all the higher modes.
    while place >= 0 and outcome[place] == modes - 1 - (level - 1 - place) * gap:
        place -= 1
    if place >= 0:
        outcome[place] += 1
        for later in range(place + 1, level):
            outcome[later] = outcome[later - 1] + gap


@serial
def link_level(outcome: Host, first_parent: int, first_child: int, cutting_fields: tuple, table_fields: tuple) -> None:
    """Fill one level's blocks, and its head edges from `parents[first_parent]` and `children[first_child]` on.

    `outcome` is the level's first, and then becomes the first of each block in turn.
    """
    level = len(outcome)
    cutting = Cutting(*cutting_fields)
    tables = Tables(*table_fields)
    counts = cutting.counts
    gap = cutting.gap
    starts = tables.starts
    modes = counts.shape[1] - 1
    is_top = level == len(counts) - 1
    parent = first_parent
    child = first_child
    none = np.intp(_NONE)  # a literal would compile `_end_of_run` once more

    for number in range(tables.first_blocks[level], tables.first_blocks[level + 1]):
        head_photons, head_modes, head_bunching = _find_head(outcome, counts, cutting.limit)
        block = tables.blocks[number]
        head = outcome[:head_photons]
        tail_photons = level - head_photons
        tail_modes = modes - head_modes
        size = counts[tail_photons, tail_modes]
        block[START] = _end_of_run(head, none, none, level, counts, starts) - size
        block[SIZE] = size
        block[TAIL_ROW] = cutting.tail_ends[tail_photons] - size
        block[PARENTS] = parent
        block[CHILDREN] = child

        # One parent run for each occupied mode of the head.
        for place in range(head_photons):
            if place == 0 or head[place] != head[place - 1]:
                start = _end_of_run(head, place, none, level - 1, counts, starts) - size
                tables.parents[parent] = start << MODE_BITS | head[place]
                parent += 1
        if tail_photons > 0:
            block[TAIL_PARENT] = _end_of_run(head, none, none, level - 1, counts, starts)
            block[TAIL_PARENTS] = min(tail_photons, tail_modes)

        if is_top:
            first_output = block[START] - starts[level]
            for s in range(size):
                tables.bunching[first_output + s] = head_bunching * cutting.tail_bunching[block[TAIL_ROW] + s]
        else:  # one child run for each mode of the head that can take a photon
            place = 0
            for mode in range(head_modes):
                if gap and place < head_photons and head[place] == mode:
                    place += 1
                    continue
                start = _end_of_run(head, none, mode, level + 1, counts, starts) - size
                tables.children[child] = start << MODE_BITS | mode
                child += 1
            block[TAIL_CHILD] = _end_of_run(head, none, none, level + 1, counts, starts)
            block[TAIL_CHILDREN] = tail_modes - tail_photons * gap

        block[PARENTS_END] = parent
        block[CHILDREN_END] = child
        _next_block(outcome, head_photons, modes, gap)
