"""The top level as a result of its own: `ψ(s) = cₙ(s)·√(Πⱼ sⱼ!)`, so that `gcₙ(s) = gψ(s)·√(Πⱼ sⱼ!)`."""

import numpy as np

from backends.jit import share
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.cpu.groups import LevelBuffers


@threaded
def _read(task: int, tasks: int, amplitudes: Host, top_start: int, lanes: int, roots: Host, out: Host) -> None:
    first, end = share(len(roots), task, tasks)
    for number in range(len(amplitudes)):
        group = amplitudes[number]
        rows = out[number * lanes : (number + 1) * lanes]
        for s in range(first, end):
            outcome = group[(top_start + s) * 2 * lanes :]
            for lane in range(len(rows)):
                rows[lane, 2 * s] = outcome[lane] * roots[s]
                rows[lane, 2 * s + 1] = outcome[lanes + lane] * roots[s]


@threaded
def _seed(task: int, tasks: int, amplitudes: Host, top_start: int, lanes: int, roots: Host, grad: Host) -> None:
    first, end = share(len(roots), task, tasks)
    for number in range(len(amplitudes)):
        group = amplitudes[number]
        rows = grad[number * lanes : (number + 1) * lanes]
        for s in range(first, end):
            outcome = group[(top_start + s) * 2 * lanes :]
            for lane in range(len(rows)):
                outcome[lane] = rows[lane, 2 * s] * roots[s]
                outcome[lanes + lane] = rows[lane, 2 * s + 1] * roots[s]
            for padding in range(len(rows), lanes):
                outcome[padding] = 0
                outcome[lanes + padding] = 0


class TopLevel:
    """Moves amplitudes between the lanes of SLOS's buffer and rows `(rows, 2·outputs)`."""

    def __init__(self, layout: Layout, tables: Tables, buffers: LevelBuffers, tasks: int) -> None:
        top_start = int(tables.starts[-2] + buffers.offsets[-1])
        self._arguments = (tasks, buffers.amplitudes, top_start, layout.lanes, np.sqrt(tables.bunching))

    def read(self, out: Host) -> None:
        _read(*self._arguments, out)

    def seed(self, grad: Host) -> None:
        _seed(*self._arguments, grad)
