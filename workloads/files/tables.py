"""Tables of numbers in text files, as people and spreadsheets save them."""

import codecs
import csv
import re
import unicodedata

import numpy as np

from workloads.base import Host
from workloads.files.arrays import check_unpacked_size, existing_file

MAX_TEXT_BYTES = 2**29
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*%?")
_NUMBER_LIKE = re.compile(r"[+-]?[\d.,' ]*\d[\d.,' ]*|[+-]?(nan|inf)|n/?a|#\S+", re.IGNORECASE)


def decode_text(raw: bytes) -> str:
    """Text in UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, with Unix line ends."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16", "replace")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", "replace")
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a")


def _split(line: str, delimiter: str) -> list[str]:
    cells = [cell.strip(" '") for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _value(cell: str) -> float:
    return float(cell.rstrip("% ").replace(",", ".")) / (100 if cell.endswith("%") else 1)


def _delimiter(lines: list[str]) -> str:
    """The one that reads the most as numbers. On a tie, a comma is more likely a decimal mark."""
    sample = [line[:2000] for line in lines[:20] + lines[-20:]]

    def score(delimiter: str) -> int:
        return sum(sum(map(str.isdigit, c)) for s in sample for c in _split(s, delimiter) if _NUMBER.fullmatch(c))

    # A lone "0,25" is one number: no row of probabilities is 0 and 25. A lone "0,1" or "1,0" is two.
    pairs = all(re.fullmatch(r"[01],[01]", line.strip()) for line in lines[-20:])
    return "," if pairs and len(lines) != 2 else max(";\t|, ", key=score)


def _is_heading(cells: list[str]) -> bool:
    """A line with no numbers, or with at least as many words as numbers after its first cell."""
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    words = sum(bool(cell) and not _NUMBER_LIKE.fullmatch(cell) for cell in cells[1:])
    return numbers == 0 or words >= numbers


def _label_columns(rows: dict[int, list[str]]) -> int:
    """How many columns at the left hold text or nothing, in every line."""
    return min(
        next((i for i, cell in enumerate(cells) if _NUMBER_LIKE.fullmatch(cell) or _NUMBER.fullmatch(cell)), 0)
        for cells in rows.values()
    )


def read_table(name: str) -> tuple[list[str], Host]:
    """The header, if there is one, and the numbers: without title, label columns, comments or blank lines."""
    path = existing_file(name)
    check_unpacked_size(path, path.stat().st_size, MAX_TEXT_BYTES)
    text = unicodedata.normalize("NFKC", decode_text(path.read_bytes())).replace("−", "-")
    if "\0" in text:
        raise ValueError(f"{name} is neither a text table nor a NumPy file. Save it as CSV")
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if not re.match(r"\s*(# |#$|$)", line)}
    delimiter = _delimiter(list(lines.values()))
    rows = {number: cells for number, line in lines.items() if (cells := _split(line, delimiter))}
    header: list[str] = []
    while rows and _is_heading(rows[first := next(iter(rows))]):
        header = rows.pop(first)
    if not rows:
        raise ValueError(f"{name} holds no line of numbers. Separate the values by commas or semicolons")
    if rows[first][0] == "" and rows[first][-1].isdecimal() and int(rows[first][-1]) > 1 and len(rows) > 1:
        header = rows.pop(first)  # numbered columns above an index, as pandas writes them
    margin, width = _label_columns(rows), len(next(iter(rows.values())))
    for number, cells in rows.items():
        for column, cell in enumerate(cells[margin:], margin + 1):
            if not _NUMBER.fullmatch(cell):
                found = f"'{cell[:40]}' is not a number" if cell else "the cell is empty"
                raise ValueError(f"{name}, line {number}, column {column}: {found}. Correct or remove it")
        if len(cells) != width:
            raise ValueError(
                f"{name}, line {number}: {len(cells) - margin} values, but the lines above have {width - margin}. "
                "Give every line the same number; with decimal commas, separate the values by semicolons"
            )
    return header, np.array([[_value(cell) for cell in cells[margin:]] for cells in rows.values()])
