"""SLOS's buffers, and how its work is shared between threads."""

import numpy as np

from backends.fft import aligned_zeros
from workloads.photonics.blocks.edges import SIZE, Tables
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.cpu.groups import BUNDLE, Buffers, Job

WORTH_SHARING = 8000  # roughly the vector operations that pay for waking the threads once


def schedule(layout: Layout, tables: Tables, threads: int) -> list[Job]:
    """The calls that cover all levels, from 0 up.

    With enough groups each thread takes whole groups, which keeps them in its cache. Otherwise the threads
    share each level that is large enough.
    """
    groups, photons = layout.groups, layout.circuit.photons
    work = [size * k for k, size in enumerate(np.diff(tables.starts).tolist())]
    idle_turns = -groups % threads
    shared = [] if 5 * idle_turns <= groups else [k for k in range(2, photons + 1) if work[k] > 4 * WORTH_SHARING]
    last_whole = shared[0] - 1 if shared else photons
    tasks = min(threads, groups) if groups * sum(work[: last_whole + 1]) > WORTH_SHARING else 1
    by_group = Job(tasks, parts=1, first_level=0, last_level=last_whole, batch=layout.batch)
    by_level = [Job(threads, threads, k, k, layout.batch) for k in range(last_whole + 1, photons + 1)]
    return [by_group, *by_level]


def allocate(layout: Layout, tables: Tables, threads: int, parts: int) -> Buffers:
    def padded(reals: int) -> int:
        """Whole cache lines are read past the end of a block, so rows end with a spare line of zeros."""
        return (int(reals) // layout.line + 2) * layout.line

    modes, outcome_reals = layout.circuit.modes, 2 * layout.lanes
    longest_block = max(tables.blocks[:, SIZE].max(), BUNDLE) * outcome_reals
    column = 2 * (modes + 1) * layout.line  # the extra mode stays zero, for padding edges
    return Buffers(
        light=aligned_zeros((layout.sets, modes, layout.pitch), layout.dtype),
        amplitudes=aligned_zeros((layout.groups, padded(tables.starts[-1] * outcome_reals)), layout.dtype),
        scratch=aligned_zeros((threads, 3, padded(max(longest_block, column))), layout.dtype),
        totals=np.zeros((parts, layout.rows, BUNDLE)),
    )
