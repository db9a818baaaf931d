"""Tables of numbers in text files, as people and spreadsheets save them."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workloads.base import Host
from workloads.files.arrays import check_unpacked_size, existing_file

MAX_TEXT_BYTES = 2**29
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*%?")
_NUMBER_LIKE = re.compile(r"[+-]?[\d.,' ]*\d[\d.,' ]*|[+-]?(nan|inf)|n/?a|#\S+", re.IGNORECASE)
# Text that is never a column's name: a decimal, or what stands in a cell in place of one.
_NEVER_A_NAME = re.compile(
    r"""
      \#[\w/¡¿]+[!?] | \#n/?[avd] | \#{3,} | err:\d+  # a spreadsheet's errors
    | [+-]?(nan|inf|infinity) | <?n/?a>? | none | null | missing | true | false | \?+
    | =.*\d.* | \d+\s*[/\u2044]\s*\d+  # a formula or a fraction
    | \d\d?-[a-z]{3} | [a-z]{3}-\d\d  # a fraction that a spreadsheet took for a date
    | ([\w.]+\()?\W*\d+\.\d\S*(\ \S+)? | [<>~]?\d+,\d+\ ?[a-z]*  # a decimal with a unit, a bracket or a sign
    """,
    re.IGNORECASE | re.VERBOSE,
)
_COMMENT = re.compile(r"\s*#+( |$)")


@dataclass
class Table:
    values: Host
    lines: list[int]  # the number of each row's line in the file
    headers: dict[int, list[str]]  # the cells of each line above the values, by its number
    labels: list[list[str]]  # the columns of text beside the values
    after: str  # the cell behind the first row's values: a remark, or a value gone wrong
    first_column: list[str]  # the first column of values as it was written, since it may be labels made of digits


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
    number = float(cell.rstrip("% ").replace(",", "."))
    return number / 100 if cell.endswith("%") else number


def _delimiter(lines: list[str]) -> str:
    """The delimiter with which the most digits are read as numbers. On a tie, a comma is taken as a decimal mark."""
    sample = [line[:2000] for line in lines[:20] + lines[-20:]]

    def digits_read(delimiter: str) -> int:
        cells = [cell for line in sample for cell in _split(line, delimiter)]
        numbers = "".join(filter(_NUMBER.fullmatch, cells))
        return sum(map(str.isdigit, numbers))

    # A lone "0,25" is one number: no row of probabilities is 0 and 25. A lone "0,1" or "1,0" is two.
    only_pairs_of_bits = all(re.fullmatch(r"[01],[01]", line.strip()) for line in lines[-20:])
    if only_pairs_of_bits and len(lines) != 2:
        return ","
    return max(";\t|, ", key=digits_read)


def _is_value(cell: str) -> bool:
    """Whether a cell is a number, or something that was meant as one."""
    return bool(_NUMBER.fullmatch(cell) or _NUMBER_LIKE.fullmatch(cell))


def _number_columns(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]


def _is_heading(cells: list[str], columns: list[int], delimiter: str) -> bool:
    """Whether a line is a title or a header, and not a row, sound or damaged, with its values in `columns`."""
    if not cells[0] and cells[1:] == [str(number) for number in range(len(cells) - 1)]:
        return True  # numbered columns above an index, as pandas writes them
    words_after_first = [cell for cell in cells[1:] if cell and not _is_value(cell)]
    if len(_number_columns(cells)) > len(words_after_first):
        return False
    if len(cells) <= columns[-1]:  # too short for a whole row
        return not _NEVER_A_NAME.fullmatch(cells[0])
    in_value_columns = [cells[column] for column in columns]
    if all(_NUMBER.fullmatch(cell) for cell in in_value_columns):
        return False
    meant_as_values = [cell for cell in in_value_columns if cell in ("0", "1") or _NEVER_A_NAME.fullmatch(cell)]
    if delimiter == " ":  # spaces also cut a title into many cells, of which some may look like values
        return len(meant_as_values) < len(columns) / 2
    return not meant_as_values


def _first_value_column(cells: list[str], default: int) -> int:
    return next((column for column, cell in enumerate(cells) if _is_value(cell)), default)


def _holds_values(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if len(row) > column and row[column]]
    has_a_number = any(map(_NUMBER.fullmatch, cells))
    return has_a_number or (bool(cells) and all(map(_is_value, cells)))


def _value_columns(rows: list[list[str]]) -> range:
    """All columns, apart from those at either edge that hold text or nothing in every line."""
    stop = max(map(len, rows))
    start = min(_first_value_column(cells, default=stop - 1) for cells in rows)
    while stop > start + 1 and not _holds_values(rows, stop - 1):
        stop -= 1
    return range(start, stop)


def _check_rows(name: str, rows: dict[int, list[str]], columns: range) -> None:
    width = len(next(iter(rows.values()))[columns.start : columns.stop])
    for number, cells in rows.items():
        values = cells[columns.start : columns.stop]
        for column, cell in enumerate(values, columns.start + 1):
            if not _NUMBER.fullmatch(cell):
                found = f"'{cell[:40]}' is not a number" if cell else "the cell is empty"
                raise ValueError(f"{name}, line {number}, column {column}: {found}. Correct or remove it")
        if len(values) != width:
            raise ValueError(
                f"{name}, line {number}: {len(values)} values, but the lines above have {width}. "
                "Give every line the same number; with decimal commas, separate the values by semicolons"
            )


def _read_lines(name: str) -> dict[int, str]:
    path = existing_file(name)
    check_unpacked_size(path, path.stat().st_size, MAX_TEXT_BYTES)
    text = unicodedata.normalize("NFKC", decode_text(path.read_bytes())).replace("−", "-")
    if "\0" in text:
        raise ValueError(f"{name} is neither a text table nor a NumPy file. Save it as CSV")
    return {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}


def read_table(name: str, names_columns: Callable[[list[str]], bool]) -> Table:
    """Sets the numbers apart from titles, headers, labels and comments.

    A header of digits looks like a row, so `names_columns` is asked whether a leading line is one.
    """
    lines = _read_lines(name)
    comments = {number: _COMMENT.sub("", line, 1) for number, line in lines.items() if _COMMENT.match(line)}
    lines = {number: line for number, line in lines.items() if number not in comments}
    delimiter = _delimiter(list(lines.values()))
    rows = {number: _split(line, delimiter) for number, line in lines.items()}
    rows = {number: cells for number, cells in rows.items() if cells}
    # The last lines are the least likely to be headings, so they show which columns hold the numbers.
    last_rows = list(rows.values())[-20:]
    columns = max(map(_number_columns, reversed(last_rows)), key=len, default=[])
    headers = {}
    for number, cells in list(rows.items()):
        is_heading = not columns or _is_heading(cells, columns, delimiter)
        if not (is_heading or (len(rows) > 1 and names_columns(cells))):
            break
        headers[number] = rows.pop(number)
    if not rows:
        raise ValueError(f"{name} holds no line of numbers. Write decimals, separated by commas or semicolons")
    above = next(iter(rows)) - 1
    if above in comments:  # numpy.savetxt writes its header as a comment
        headers[above] = _split(comments[above], delimiter)

    body = list(rows.values())
    span = _value_columns(body)
    _check_rows(name, rows, span)
    beside = [column for column in range(max(map(len, body))) if column not in span]
    return Table(
        values=np.array([[_value(cell) for cell in cells[span.start : span.stop]] for cells in body]),
        lines=list(rows),
        headers=headers,
        labels=[[cells[column] if column < len(cells) else "" for cells in body] for column in beside],
        after=next(iter(body[0][span.stop :]), ""),
        first_column=[cells[span.start] for cells in body],
    )
