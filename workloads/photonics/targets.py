"""The interferometer's input file: target distributions, and perhaps the angles to start from."""

from dataclasses import dataclass

import numpy as np

from workloads.base import Conflict, Host
from workloads.files.arrays import BARE, ArrayFile, is_numpy_file
from workloads.files.tables import read_table
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.labels import as_occupations, first_misplaced, readings

_MOST_OTHER_COLUMNS = 8


@dataclass
class Targets:
    target: Host
    angles: Host | None
    notes: list[str]

    @property
    def nbytes(self) -> int:
        return self.target.nbytes + (0 if self.angles is None else self.angles.nbytes)


def _is_numbering(values: Host) -> bool:
    """Whether these are whole numbers that all differ, as row numbers and outcomes written like 0110 do."""
    return bool((values % 1 == 0).all() and len(np.unique(values)) == len(values))


def _ends_in_total(values: Host) -> bool:
    """Whether the last row, which is too large for a distribution, is the sum of the others."""
    if len(values) <= 2 or values[-1].sum() <= 1.5:
        return False
    return bool(np.allclose(values[-1], values[:-1].sum(axis=0), atol=0.01))


def _windows(cells: list[str], circuit: Circuit) -> list[tuple[int, list[str]]]:
    """Where a header may name the outcomes, between the headings of a few other columns."""
    starts = range(min(len(cells) - circuit.states + 1, _MOST_OTHER_COLUMNS))
    return [(start, cells[start : start + circuit.states]) for start in starts]


def _names_outcomes(cells: list[str], circuit: Circuit) -> bool:
    """Whether a line of whole numbers is a header. One that merely holds counts is not."""
    for _, labels in _windows(cells, circuit):
        if all(map(str.isdecimal, labels)) and max(map(int, labels)) > 1 and readings(labels, circuit):
            return True
    return False


def _out_of_order(where: str, label: str, parts: str) -> ValueError:
    return ValueError(
        f"{where}: '{label[:40]}' shows the outcomes out of order. Sort the {parts} by their numbers, "
        "or from the photons in the first modes to those in the last"
    )


def _check_header(name: str, line: int, cells: list[str], circuit: Circuit) -> None:
    found = {start: readings(labels, circuit) for start, labels in _windows(cells, circuit)}
    misplaced = [(start, first_misplaced(ways)) for start, ways in found.items() if ways]
    columns = [start + place for start, place in misplaced if place is not None]
    if columns and len(columns) == len(misplaced):
        raise _out_of_order(f"{name}, line {line}, column {columns[-1] + 1}", cells[columns[-1]], "columns")


def _lacks_last_value(values: Host, states: int) -> bool:
    """Whether each row is one value short, or would be without a first column of row numbers."""
    numbered = _is_numbering(values[:, 0]) and np.abs(values.sum(axis=1) - 1).max() > 0.01
    value_columns = values.shape[1] - 1 if numbered else values.shape[1]
    return value_columns == states - 1


def _starts_with_row_numbers(values: Host, states: int) -> bool:
    """Whether there is one column too many, and the first only numbers the targets or the outcomes."""
    is_one_target_in_two_columns = values.shape == (states, 2) and states != 2
    if values.shape[1] != states + 1 and not is_one_target_in_two_columns:
        return False
    # Any whole number numbers a single row, so there the rest must add up to 1.
    return _is_numbering(values[:, 0]) and (len(values) > 1 or values[0, 1:].sum() > 0.99)


def _read_text(name: str, circuit: Circuit) -> Host:
    """Values are read by place, so headers and labels that name the outcomes must agree with their places."""
    table = read_table(name, lambda cells: _names_outcomes(cells, circuit))
    states = circuit.states
    values = table.values
    label_columns = table.labels
    for line, cells in table.headers.items():
        _check_header(name, line, cells, circuit)
    is_one_column = len(values) == states and values.shape[1] <= 2
    if table.after and not is_one_column and _lacks_last_value(values, states):
        raise ValueError(f"{name}, line {table.lines[0]}: the last value, '{table.after[:40]}', is not a number")
    if _starts_with_row_numbers(values, states):
        values = values[:, 1:]
        label_columns = [*label_columns, table.first_column]
    if _ends_in_total(values):
        raise ValueError(f"{name}, line {table.lines[-1]}: this is the total of the lines above it. Remove it")
    if len(values) != states:
        return values
    for labels in label_columns:
        row = first_misplaced(readings(labels, circuit)) if values.shape[1] == 1 else None
        if row is not None:
            raise _out_of_order(f"{name}, line {table.lines[row]}", labels[row], "lines")
        if values.shape[1] > 1 and circuit.photons > 1 and as_occupations(labels, circuit):
            raise ValueError(f"{name}: its labels show one outcome a line. Transpose it, to one target a line")
    return values


def _open(name: str, circuit: Circuit) -> ArrayFile:
    """The file's arrays by name. A text table, or the one array of an `.npy` file, is the target."""
    if not is_numpy_file(name):
        return ArrayFile(name, {"target": _read_text(name, circuit)})
    file = ArrayFile(name)
    return ArrayFile(name, {"target": file.arrays[BARE]}) if BARE in file else file


def read_targets(name: str, circuit: Circuit) -> Targets:
    states = circuit.states
    file = _open(name, circuit)
    target = file.get("target", ("batch", "outcomes"))
    if target.shape == (states, 1):
        target = target.T
    if target.shape[1] != states:
        raise Conflict(
            f"{name}: the target has shape {target.shape}, but modes={circuit.modes}, photons={circuit.photons} "
            f"and space={circuit.space} need {states} values in each row. Set those three to match the file"
        )
    outside = np.argwhere((target < 0) | (target > 1 + 1e-6))
    if len(outside):
        row, column = outside[0]
        raise file.fault(
            f"target {row + 1} has {target[row, column]:g} as its value {column + 1}, but probabilities lie "
            "between 0 and 1, and are never negative. Divide counts by their sum"
        )
    sums = target.sum(axis=1)
    worst = int(np.abs(sums - 1).argmax())
    notes = []
    if abs(sums[worst] - 1) > 0.01:
        notes.append(f"Target {worst + 1} of {name} sums to {sums[worst]:.4g}, not 1, so the loss cannot reach zero.")
    angles = file.get("angles", (len(target), circuit.cells, 4)) if "angles" in file else None
    return Targets(target, angles, notes)
