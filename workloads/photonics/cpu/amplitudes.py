"""The top level as a result of its own: `ψ(s) = cₙ(s)·√(Πⱼ sⱼ!)`, so that `gcₙ(s) = gψ(s)·√(Πⱼ sⱼ!)`."""

import numpy as np

from workloads.base import Host, complex_of
from workloads.photonics.blocks.edges import Tables
from workloads.photonics.blocks.layout import Layout


class TopLevel:
    """Moves amplitudes between the lanes of SLOS's buffer and rows `(rows, outputs, 2)`."""

    def __init__(self, layout: Layout, tables: Tables, amplitudes: Host) -> None:
        self._complex, self._roots = complex_of(layout.dtype), np.sqrt(tables.bunching)
        first, end = tables.starts[-2:] * layout.lanes
        top = amplitudes.view(self._complex)[:, first:end].reshape(layout.groups, -1, layout.lanes).swapaxes(1, 2)
        whole, rest = divmod(layout.rows, layout.lanes)
        self._pieces = [
            (top[:whole], slice(whole * layout.lanes)),
            (top[whole:, :rest], slice(layout.rows - rest, None)),
        ]
        self._padding = top[whole:, rest:]

    def _pairs(self, rows: Host) -> list[tuple[Host, Host]]:
        """The whole groups, and the last one's rows, each in the buffer and in `rows`."""
        numbers = rows.view(self._complex).reshape(-1, len(self._roots))
        return [(lanes, numbers[which].reshape(lanes.shape)) for lanes, which in self._pieces]

    def read(self, out: Host) -> None:
        for lanes, rows in self._pairs(out):
            np.multiply(lanes, self._roots, out=rows)

    def seed(self, grad: Host) -> None:
        self._padding[...] = 0
        for lanes, rows in self._pairs(grad):
            np.multiply(rows, self._roots, out=lanes)
