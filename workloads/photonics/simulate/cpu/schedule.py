"""How SLOS's work is shared between threads."""

from typing import NamedTuple

import numpy as np

from workloads.photonics.simulate.blocks.edges import Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.cpu.groups import LevelJob

WORTH_SHARING = 4000  # roughly the vector operations that pay for calling on the other threads once


class Call(NamedTuple):
    tasks: int
    job: tuple[int, ...]  # a `LevelJob`


class Schedule:
    """With enough groups each thread takes whole groups, which keeps them in its cache.

    Otherwise the threads share the edges into each level that is large enough: forward from that level, and back from
    the one below.
    """

    def __init__(self, layout: Layout, tables: Tables, threads: int) -> None:
        groups = layout.groups
        top = layout.circuit.photons
        edges = [size * k for k, size in enumerate(np.diff(tables.starts).tolist())]
        idle_threads = -groups % threads  # while the last groups are worked on
        has_enough_groups = 5 * idle_threads <= groups
        large = [] if has_enough_groups else [k for k in range(2, top + 1) if edges[k] > 2 * WORTH_SHARING]
        self.parts = threads if large else 1
        self._first_shared = min(large, default=top + 2)
        self._group_tasks = min(threads, groups) if groups * sum(edges[: self._first_shared]) > WORTH_SHARING else 1
        self._layout = layout

    def upward(self, last: int) -> list[Call]:
        """The calls that fill the levels from 1 to `last`."""
        shared = range(self._first_shared, last + 1)
        return [*self._whole(1, last - len(shared)), *map(self._shared, shared)]

    def downward(self, last: int, first: int) -> list[Call]:
        """The calls of the adjoint, for the levels from `last` down to `first`."""
        shared = range(last, max(self._first_shared - 1, first) - 1, -1)
        return [*map(self._shared, shared), *self._whole(first, last - len(shared))]

    def _whole(self, first: int, last: int) -> list[Call]:
        return [Call(self._group_tasks, self._job(1, first, last))] if first <= last else []

    def _shared(self, level: int) -> Call:
        return Call(self.parts, self._job(self.parts, level, level))

    def _job(self, parts: int, first: int, last: int) -> tuple[int, ...]:
        unbunched = int(self._layout.circuit.space == "unbunched")
        return tuple(LevelJob(parts, first, last, self._layout.batch, unbunched))
