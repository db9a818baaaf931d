"""A general circuit as the tables of optics.cu: columns of cells, which act on different modes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuit import MATRIX, Circuit, Element


class Cell(NamedTuple):
    """One matrix, or phases and splitters that one thread can apply in a row, with the light in its registers."""

    column: int
    modes: range
    elements: list[Element]


class ColumnTables(NamedTuple):
    """The first three have a row for each `Column`, `Run` and `Turn` of optics.cu."""

    columns: Host
    runs: Host
    turns: Host
    linear_forms: Host  # each turn's scale and offset
    matrices: Host  # `(3, entries)`: the rows of all matrices, of their inverses, and of their adjoints


def cells_of(circuit: Circuit) -> list[Cell]:
    """In the order of their columns. An element joins the cell that was the last on all its modes, if there is one."""
    nothing = Cell(-1, range(0), [])
    last, cells = [nothing] * circuit.modes, []
    for element in circuit.elements or ():
        before = [last[mode] for mode in element.modes]
        cell = before[0]
        if cell is nothing or cell is not before[-1] or MATRIX in (element.kind, cell.elements[0].kind):
            cell = Cell(1 + max(other.column for other in before), element.modes, [])
            cells.append(cell)
            last[cell.modes.start : cell.modes.stop] = [cell] * len(before)
        cell.elements.append(element)
    return sorted(cells, key=lambda cell: cell.column)


def column_tables(circuit: Circuit) -> ColumnTables:
    cells = cells_of(circuit)
    columns = np.zeros((cells[-1].column + 2 if cells else 1, 2), np.int64)
    turns: list[tuple[int, ...]] = []
    runs, forms, matrices, entries = [], [], [np.zeros((3, 0), complex)], 0
    for column, modes, elements in cells:
        if elements[0].kind == MATRIX:
            matrix, size = np.array(elements[0].matrix, complex), len(modes)
            matrices.append(np.reshape([matrix, np.linalg.inv(matrix), matrix.conj().T], (3, -1)))
            rows = pairwise(range(entries, entries + size * size + 1, size))
            runs += [(modes.start, size, first, end, mode) for mode, (first, end) in zip(modes, rows, strict=True)]
            columns[column, 1], entries = 1, entries + size * size
        else:
            runs.append((modes.start, len(modes), len(turns), len(turns) + len(elements), -1))
            turns += [(x.kind, x.mode - modes.start, x.source, x.index) for x in elements]
            forms += [(x.scale, x.offset) for x in elements]
        columns[column + 1, 0] = len(runs)
    return ColumnTables(
        columns, np.array(runs, np.int64), np.array(turns, np.int64), np.array(forms), np.hstack(matrices)
    )
