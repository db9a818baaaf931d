"""A general circuit as the tables of optics.cu: columns of cells, which act on different modes."""

from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import MATRIX, Circuit, Element

_FIRST_RUN, _HAS_MATRIX = range(2)  # the fields of a `Column`
_NO_ROW = -1  # marks a `Run` that is no row of a matrix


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
    """The cells, by column. An element joins the cell that was the last on all its modes, if there is one."""
    nothing = Cell(-1, range(0), [])
    last = [nothing] * circuit.modes
    cells = []
    for element in circuit.elements or ():
        before = [last[mode] for mode in element.modes]
        cell = before[0]
        follows_one_cell = cell is not nothing and cell is before[-1]
        if not follows_one_cell or MATRIX in (element.kind, cell.elements[0].kind):
            cell = Cell(1 + max(other.column for other in before), element.modes, [])
            cells.append(cell)
            last[cell.modes.start : cell.modes.stop] = [cell] * len(before)
        cell.elements.append(element)
    return sorted(cells, key=lambda cell: cell.column)


def column_tables(circuit: Circuit) -> ColumnTables:
    cells = cells_of(circuit)
    column_count = cells[-1].column + 1 if cells else 0
    columns = np.zeros((column_count + 1, 2), np.int64)  # a last row says where the runs end
    runs: list[tuple[int, ...]] = []
    turns: list[tuple[int, ...]] = []
    forms: list[tuple[float, float]] = []
    matrices = [np.zeros((3, 0), complex)]
    entries = 0  # of all matrices so far
    for column, modes, elements in cells:
        if elements[0].kind == MATRIX:
            matrix = np.array(elements[0].matrix, complex)
            matrices.append(np.reshape([matrix, np.linalg.inv(matrix), matrix.conj().T], (3, -1)))
            for mode in modes:  # a run for each row of the matrix
                runs.append((modes.start, len(modes), entries, entries + len(modes), mode))
                entries += len(modes)
            columns[column, _HAS_MATRIX] = 1
        else:
            runs.append((modes.start, len(modes), len(turns), len(turns) + len(elements), _NO_ROW))
            for element in elements:
                turns.append((element.kind, element.mode - modes.start, element.source, element.index))
                forms.append((element.scale, element.offset))
        columns[column + 1, _FIRST_RUN] = len(runs)
    return ColumnTables(
        columns, np.array(runs, np.int64), np.array(turns, np.int64), np.array(forms), np.hstack(matrices)
    )
