"""The format of the block tables. The kernels inline these numbers, and circuit.cu repeats them.

An edge leads to the level below (a parent) or above (a child). It is one integer: a position shifted left
by `MODE_BITS`, and the mode of the photon that is taken or added. A head edge gives the start of a run as
long as the block. A tail edge gives one outcome, relative to the block's `TAIL_PARENT` or `TAIL_CHILD`.
"""

MODE_BITS = 16
MODE_MASK = (1 << MODE_BITS) - 1

# The fields of a block.
START = 0  # position of its first outcome, counted over all levels
SIZE = 1
TAIL_ROW = 2  # row of its first outcome in the tail tables
PARENTS, PARENTS_END = 3, 4  # its range of head edges
TAIL_PARENT = 5
TAIL_PARENTS = 6  # tail edges for each outcome
CHILDREN, CHILDREN_END = 7, 8
TAIL_CHILD = 9
TAIL_CHILDREN = 10
BLOCK_FIELDS = 11
