"""A unitary matrix as plain text, as NumPy, pandas, MATLAB, Octave, Perceval or a spreadsheet writes it.

Each way to cut the lines into cells is tried. The right one gives a square of numbers, perhaps under a title or a
header, and between a column of labels and one of remarks.
"""

import csv
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from workloads.base import Host, some_of
from workloads.photonics.circuits.devices import perceval

_LARGEST_ROUNDING = 1e-3  # of an entry; three decimals stay within it
_DECIMAL = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(r"(?!.*\*\*)(?:[\d.e+\-*/()I]|sqrt|exp|pi)+")  # such as Perceval's sqrt(2)*I/2
_BRACKETS = re.compile(r"[\[\]⎡⎤⎢⎥⎣⎦]")


class _TextRow(NamedTuple):
    line: int
    cells: list[str]
    numbers: list[complex | None]  # None for a cell that is no number


def _lines(text: str) -> dict[int, str]:
    """The lines by their numbers, without comments, brackets, and the name that MATLAB puts in front."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").rstrip("\x1a")
    text = re.sub(r"^\w+ *= *", "", text)
    text = re.sub(rf"\(({_DECIMAL}), ?({_DECIMAL})\)", r"\1+\2j", text)  # Octave's (real,imaginary)
    text = text.replace("+-", "-")
    lines = re.split(r"\r*\n|\r", text)
    if text.startswith("["):  # a literal, whose rows may share a line
        lines = re.split(r"(?:;|\],?)\s*|\n", text)
    return {
        number: _BRACKETS.sub(" ", line).strip(" ")
        for number, line in enumerate(lines, 1)
        if not re.match(r"\s*[#%]( |$)", line)
    }


def _split_at(delimiter: str, line: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _split_at_spaces(line: str) -> list[str]:
    """MATLAB has spaces on both sides of the sign in `0.6 + 0.8i`."""
    return re.sub(r"\s+([+-])\s+", r"\1", line).split()


def _split_padded(line: str) -> list[str]:
    """NumPy's `print` pads the real part, as in `0.  +0.8j`."""
    return re.sub(rf"\s+(?=[+-]{_DECIMAL}\s*j)|\s+(?=j)", "", line).split()


_SPLITTERS: list[Callable[[str], list[str]]] = [
    *(partial(_split_at, delimiter) for delimiter in ",;\t|"),
    _split_at_spaces,
    _split_padded,
]


def _number(cell: str) -> complex | None:
    text = re.sub(r"\s*([+-])\s*", r"\1", cell).replace(",", ".")
    if re.fullmatch(r"\([\d.]+\)", text):  # a spreadsheet may mean a negative number
        return None
    with suppress(ValueError):
        return complex(re.sub(r"(\*?I|i)(\)?)$", r"j\2", text))
    if _FORMULA.fullmatch(text):
        with suppress(Exception):  # SymPy has kinds of its own
            return complex(perceval.Matrix(text)[0, 0])
    return None


def _rows(lines: dict[int, str], split: Callable[[str], list[str]]) -> list[_TextRow]:
    rows = []
    for number, line in lines.items():
        cells = [cell.strip().strip("'") for cell in split(line)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_TextRow(number, cells, list(map(_number, cells))))
    return rows


def _counts(numbers: list[complex | None]) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


def _is_heading(row: _TextRow, rows_below: int) -> bool:
    """Whether a line is a title or a header, and not a row of the matrix, sound or damaged."""
    numbers: list[complex | None] = [number for number in row.numbers if number is not None]
    if len(numbers) == rows_below > 1 and _counts(numbers):
        return True
    is_mostly_words = 2 * len(numbers) < len(row.cells)
    is_too_short = len(row.cells) < rows_below
    return (is_mostly_words or is_too_short) and len(numbers) < max(rows_below, 1)


def _require_order(labels: list[str]) -> None:
    """Entries are read by place, so labels such as `in 1, in 2` must not show another order."""
    endings = [re.search(r"(\d{1,9})\D*$", label) for label in labels]
    numbers = [int(ending[1]) for ending in endings if ending]
    is_numbering = len(set(numbers)) == len(labels) and max(numbers) - min(numbers) == len(labels) - 1
    if is_numbering and numbers != sorted(numbers):
        raise ValueError(f"the labels {some_of(labels)} show the modes out of order. Sort the rows and the columns")


def _without_remarks(row: _TextRow, size: int) -> _TextRow:
    end = len(row.cells)
    while end > size and row.numbers[end - 1] is None:
        end -= 1
    return _TextRow(row.line, row.cells[:end], row.numbers[:end])


def _entries(row: _TextRow, start: int, size: int) -> list[complex | None]:
    for column in range(start, len(row.cells)):
        number = row.numbers[column]
        if number is None or not np.isfinite(number):
            found = f"'{row.cells[column][:40]}' is not a number" if row.cells[column] else "the cell is empty"
            raise ValueError(f"on line {row.line}, in column {column + 1}, {found}. Correct it")
    if len(row.cells) - start != size:
        raise ValueError(
            f"line {row.line} has {len(row.cells) - start} entries, but there are {size} rows. "
            "Write a square matrix, with each entry in one cell, as in 0.6+0.8j"
        )
    return row.numbers[start:]


def _square(all_rows: list[_TextRow]) -> Host:
    rows = list(all_rows)
    while rows and all(number is None for number in rows[-1].numbers):  # words below the matrix
        rows.pop()
    header: list[str] = []
    while rows and _is_heading(rows[0], len(rows) - 1):
        header = rows.pop(0).cells
    size = len(rows)
    if size < 2:
        raise ValueError("it has fewer than two lines of numbers. Write each row of the matrix on a line")

    rows = [_without_remarks(row, size) for row in rows]
    first_column = [row.numbers[0] for row in rows]
    may_be_labels = all(number is None for number in first_column) or _counts(first_column)
    start = 1 if may_be_labels and len(rows[0].cells) == size + 1 else 0
    matrix = np.array([_entries(row, start, size) for row in rows], complex)
    if len(header) >= start + size:
        _require_order(header[start : start + size])
    if start:
        _require_order([row.cells[0] for row in rows])
    return matrix


def _numbers_read(rows: list[_TextRow]) -> int:
    """The length of all cells that are numbers."""
    return sum(
        len(cell) for row in rows for cell, number in zip(row.cells, row.numbers, strict=True) if number is not None
    )


def read_matrix(text: str) -> Host:
    """If no way of cutting the lines gives a square, the error is that of the way which read the most."""
    lines = _lines(text)
    failures = []
    for split in _SPLITTERS:
        try:
            rows = _rows(lines, split)
        except csv.Error:  # a cell is too long, so this delimiter is not the file's
            continue
        try:
            return _square(rows)
        except ValueError as error:
            failures.append((_numbers_read(rows), error))
    raise max(failures, key=lambda failure: failure[0])[1]


def nearest_unitary(matrix: Host) -> Host:
    """With the singular value decomposition `W·S·Vᴴ`, that is `W·Vᴴ`. It may differ only by the rounding of entries."""
    left, _, right = np.linalg.svd(matrix)
    unitary = left @ right
    distance = np.abs(unitary - matrix).max()
    if distance > _LARGEST_ROUNDING:
        raise ValueError(
            f"its matrix is not unitary: an entry is {distance:.2g} from the nearest one that is. "
            "Check the entries, and write them with at least three decimals. Loss cannot be simulated"
        )
    return unitary
