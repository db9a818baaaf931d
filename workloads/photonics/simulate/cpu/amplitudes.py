"""The top level as a result of its own: `ψ(s) = cₙ(s)·√(Πⱼ sⱼ!)`, so that `gcₙ(s) = gψ(s)·√(Πⱼ sⱼ!)`."""

import numpy as np

from workloads.base import Host
from workloads.photonics.simulate.blocks.edges import Tables
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.cpu.groups import LevelBuffers


class TopLevel:
    """Moves amplitudes between the lanes of SLOS's buffer and rows `(rows, outputs, 2)`."""

    def __init__(self, layout: Layout, tables: Tables, buffers: LevelBuffers) -> None:
        self._roots = np.sqrt(tables.bunching)
        first, end = (tables.starts[-2:] + buffers.shifts[-1]) * 2 * layout.lanes
        by_outcome = buffers.amplitudes[:, first:end].reshape(layout.groups, -1, 2, layout.lanes)
        top = by_outcome.transpose(0, 3, 2, 1)  # (groups, lanes, 2, outcomes)
        whole, rest = divmod(layout.rows, layout.lanes)  # full groups, and the rows of a last one that is padded
        self._pieces = [
            (top[:whole], slice(whole * layout.lanes)),
            (top[whole:, :rest], slice(layout.rows - rest, None)),
        ]
        self._padding = top[whole:, rest:]

    def _pairs(self, rows: Host) -> list[tuple[Host, Host]]:
        """Matching views of the buffer and of `rows`: one pair for the full groups, and one for the padded group."""
        numbers = rows.reshape(-1, len(self._roots), 2)
        by_part = numbers.swapaxes(1, 2)
        return [(lanes, by_part[which].reshape(lanes.shape)) for lanes, which in self._pieces]

    def read(self, out: Host) -> None:
        for lanes, rows in self._pairs(out):
            np.multiply(lanes, self._roots, out=rows)

    def seed(self, grad: Host) -> None:
        self._padding[...] = 0
        for lanes, rows in self._pairs(grad):
            np.multiply(rows, self._roots, out=lanes)
