"""The tables of `best` as Markdown, LaTeX or JSON."""

import json
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from runner.report.latex import comment, latex_text, tabular
from runner.report.tables.cases import ARROWS
from runner.report.tables.export import Estimate, ExportColumn, ExportRow, ExportTable, overrides_of
from runner.report.tables.grid import Grid, GridColumn
from runner.study import axes
from runner.support import units
from runner.support.text import markdown_text

_PLUS_MINUS = "Each figure is the mean over seeds ± the standard deviation."
_MOST_DIGITS = 6


class _Digits(NamedTuple):
    """The number `(mean ± std) · 10^power`."""

    mean: str
    std: str  # empty for a single value
    power: int


def _power_of_ten(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def _digits(estimate: Estimate, unit: float) -> _Digits:
    """The mean has three digits, or up to six if the standard deviation needs them to show two of its own."""
    mean = estimate.mean / unit
    std = (estimate.std or 0) / unit
    leading = _power_of_ten(max(abs(mean), std))
    last = leading - 2
    if std:
        last = max(min(last, _power_of_ten(std) - 1), leading - _MOST_DIGITS + 1)
    power = 0 if -3 <= leading < _MOST_DIGITS else leading
    decimals = max(power - last, 0)

    def text(value: float) -> str:
        return f"{value / 10.0**power:.{decimals}f}"

    return _Digits(text(mean), "" if estimate.std is None else text(std), power)


def _plain_number(digits: _Digits) -> str:
    exponent = f"e{digits.power}" if digits.power else ""
    return " ± ".join(number + exponent for number in (digits.mean, digits.std) if number)


def _latex_number(digits: _Digits) -> str:
    text = rf"{digits.mean} \pm {digits.std}" if digits.std else digits.mean
    if not digits.power:
        return f"${text}$"
    factor = f"({text})" if digits.std else text
    return rf"${factor} \times 10^{{{digits.power}}}$"


def _seeds_cell(row: ExportRow) -> str:
    return str(row.seeds) if row.seeds == row.planned_seeds else f"{row.seeds} of {row.planned_seeds}"


def _key_cell(row: ExportRow, key: str) -> str:
    if key not in row.params:
        return ""
    return axes.revision_name(row.params[key]) if key == "revision" else axes.text(row.params[key])


def _value_column(table: ExportTable, column: ExportColumn, write: Callable[[_Digits], str]) -> GridColumn:
    """All times in a column have one unit, which suits the least of them."""
    estimates = [row.values.get(column.name) for row in table.rows]
    header = column.name
    size = 1.0
    if column.is_time:
        unit, size = units.unit_for(min(estimate.mean for estimate in estimates if estimate), units.TIME_UNITS)
        header += f" ({unit})"
    cells = [write(_digits(estimate, size)) if estimate else "" for estimate in estimates]
    return GridColumn(header + ARROWS[column.direction], cells)


def _columns(table: ExportTable, write: Callable[[_Digits], str], escape: Callable[[str], str]) -> list[GridColumn]:
    columns = [GridColumn(axes.short(key), [escape(_key_cell(row, key)) for row in table.rows]) for key in table.keys]
    if table.has_seeds:
        columns.append(GridColumn("seeds", list(map(_seeds_cell, table.rows))))
    columns += [_value_column(table, column, write) for column in table.columns]
    return [column._replace(header=escape(column.header)) for column in columns]


def _note(table: ExportTable) -> str:
    return _PLUS_MINUS if table.has_seeds else ""


def as_markdown(tables: Sequence[ExportTable], remarks: Sequence[str]) -> str:
    parts = []
    for table in tables:
        columns = _columns(table, _plain_number, escape=str)  # the grid escapes its own cells
        if any(row.standing for row in table.rows):
            columns.append(GridColumn("standing", [row.standing or "" for row in table.rows]))
        parts.append(f"**{markdown_text(table.title)}**")
        parts.append(Grid.of_columns(columns, note=_note(table)).markdown())
    return "\n\n".join([*parts, *map(markdown_text, remarks)])


def as_latex(tables: Sequence[ExportTable], remarks: Sequence[str]) -> str:
    """What belongs in a caption is written as comments."""
    parts = []
    for table in tables:
        grid = Grid.of_columns(_columns(table, _latex_number, latex_text), table.title, _note(table))
        parts.append(tabular(grid, text_columns=len(table.keys)))
    return "\n".join(["\n\n".join(parts), *map(comment, remarks)])


def _json_row(table: ExportTable, row: ExportRow) -> dict[str, object]:
    return {
        "table": table.title,
        "setting": axes.label(row.params, table.keys),
        "params": {key: row.params[key] for key in table.keys if key in row.params},
        "seeds": row.seeds,
        "planned_seeds": row.planned_seeds,
        "values": {name: estimate._asdict() for name, estimate in row.values.items()},
        "standing": row.standing,
        "verified": row.record["verified"],
        "overrides": overrides_of(row.record, has_seeds=row.planned_seeds > 1),
    }


def as_json(tables: Sequence[ExportTable]) -> str:
    return json.dumps([_json_row(table, row) for table in tables for row in table.rows], indent=1)
