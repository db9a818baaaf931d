"""The loops that cut a level into blocks and link the blocks to their neighbours."""

import numpy as np

from backends.jit import inline, serial
from workloads.base import Host
from workloads.photonics.edges import (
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
)


@inline
def _end(head: Host, length: int, skip: int, add: int, level: int, counts: Host, starts: Host) -> int:
    """Where the outcomes of `level` that begin with this head end; place `skip` is dropped, mode `add` added."""
    last_mode, left, end = counts.shape[1] - 2, level, starts[level + 1]
    for place in range(length):
        if 0 <= add < head[place]:
            end -= counts[left, last_mode - add]
            left, add = left - 1, -1
        if place != skip:
            end -= counts[left, last_mode - head[place]]
            left -= 1
    return end - counts[left, last_mode - add] if add >= 0 else end


@serial
def link_level(
    level: int,
    fock: bool,
    limit: int,
    counts: Host,
    starts: Host,
    tail_ends: Host,
    tail_weights: Host,
    blocks: Host,
    parents: Host,
    parent: int,
    children: Host,
    child: int,
    weights: Host,
) -> None:
    """Fill one level's `blocks`, and its edges from `parents[parent]` and `children[child]` on."""
    modes, top, gap = counts.shape[1] - 1, level == counts.shape[0] - 1, 0 if fock else 1
    outcome = np.empty(level, np.int64)  # the first outcome of the current block
    for place in range(level):
        outcome[place] = place * gap
    for block in blocks:
        length, first_tail_mode, weight = 0, 0, 1.0
        while level - length > 1 and counts[level - length, modes - first_tail_mode] > limit:
            occupation = 0
            while length < level and outcome[length] == first_tail_mode:
                length, occupation = length + 1, occupation + 1
                weight *= occupation
            first_tail_mode += 1
        tail, tail_modes = level - length, modes - first_tail_mode
        size = counts[tail, tail_modes]
        block[START] = _end(outcome, length, -1, -1, level, counts, starts) - size
        block[SIZE], block[TAIL_ROW] = size, tail_ends[tail] - size
        block[PARENTS], block[CHILDREN] = parent, child
        for place in range(length):
            if place == 0 or outcome[place] != outcome[place - 1]:
                start = _end(outcome, length, place, -1, level - 1, counts, starts) - size
                parents[parent] = start << MODE_BITS | outcome[place]
                parent += 1
        if tail > 0:
            block[TAIL_PARENT] = _end(outcome, length, -1, -1, level - 1, counts, starts)
            block[TAIL_PARENTS] = min(tail, tail_modes)
        if top:
            for s in range(size):
                weights[block[START] - starts[level] + s] = weight * tail_weights[block[TAIL_ROW] + s]
        else:
            place = 0
            for mode in range(first_tail_mode):
                if not fock and place < length and outcome[place] == mode:
                    place += 1
                    continue
                start = _end(outcome, length, -1, mode, level + 1, counts, starts) - size
                children[child] = start << MODE_BITS | mode
                child += 1
            block[TAIL_CHILD] = _end(outcome, length, -1, -1, level + 1, counts, starts)
            block[TAIL_CHILDREN] = tail_modes - tail * gap
        block[PARENTS_END], block[CHILDREN_END] = parent, child

        place = length - 1
        while place >= 0 and outcome[place] == modes - 1 - (level - 1 - place) * gap:
            place -= 1
        if place >= 0:
            outcome[place] += 1
            for later in range(place + 1, level):
                outcome[later] = outcome[later - 1] + gap
