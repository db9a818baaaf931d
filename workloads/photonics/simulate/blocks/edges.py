"""The format of the block tables. The kernels inline these numbers, and gpu/slos.cu repeats them.

A position counts outcomes over all levels. An edge leads to the level below (a parent) or above (a child). It is
one integer: a position shifted left by `MODE_BITS`, and the mode of the photon that is taken or added. A head
edge gives the start of a run as long as the block. A tail edge gives one outcome, counted back from the block's
`TAIL_PARENT` or `TAIL_CHILD`.
"""

from typing import NamedTuple

from workloads.base import Host

MODE_BITS = 16
MODE_MASK = (1 << MODE_BITS) - 1

# The columns of `Tables.blocks`.
START = 0  # the position of the block's first outcome
SIZE = 1
TAIL_ROW = 2  # the row of its first outcome in the tail tables
PARENTS = 3  # these two are its range of head edges
PARENTS_END = 4
TAIL_PARENT = 5  # where the outcomes with the same head end, in the level below
TAIL_PARENTS = 6  # tail edges for each outcome
CHILDREN = 7  # these four are the same as the last four, for the level above
CHILDREN_END = 8
TAIL_CHILD = 9
TAIL_CHILDREN = 10
BLOCK_FIELDS = 11


class Tables(NamedTuple):
    starts: Host  # the position at which each level starts, and the end of the last
    first_blocks: Host  # likewise for rows of `blocks`
    blocks: Host
    parents: Host  # head edges
    children: Host
    tail_parents: Host  # a row of tail edges for each tail
    tail_children: Host
    bunching: Host  # Πⱼ sⱼ! of each output
