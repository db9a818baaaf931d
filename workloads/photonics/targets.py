"""The interferometer's input file: target distributions, and perhaps the angles to start from."""

import re
from dataclasses import dataclass

import numpy as np

from workloads.base import Conflict, Host
from workloads.files.arrays import BARE, ArrayFile, is_numpy_file
from workloads.files.tables import read_table
from workloads.photonics.circuit import Circuit


@dataclass
class Targets:
    target: Host
    angles: Host | None
    notes: list[str]


def _is_numbering(values: Host) -> bool:
    """Whole numbers, all different: row numbers, or outcomes written like 0110."""
    return bool((values % 1 == 0).all() and len(np.unique(values)) == len(values))


def _check_order(name: str, header: list[str], circuit: Circuit) -> None:
    """Columns are read by place. A header that numbers them, or spells out occupations, must agree."""
    digits = ["".join(re.findall(r"\d", label)) for label in header[-circuit.states :]]
    if len(digits) < circuit.states or not all(digits):
        return
    numbers = list(map(int, digits))
    counted = sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))
    spelled = all(len(d) <= circuit.modes and sum(map(int, d)) == circuit.photons for d in digits)
    if (counted or spelled) and numbers != sorted(numbers, reverse=not counted):
        order = "by their numbers" if counted else "from the photons in the first modes to those in the last"
        raise ValueError(f"{name}: its header shows the outcomes out of order. Sort the columns {order}")


def _read_text(name: str, circuit: Circuit) -> Host:
    """The table without a header line, or a first column, that is made of numbers."""
    (header, table), states = read_table(name), circuit.states
    if len(table) > 1 and table[0].max() > 1 and _is_numbering(table[0]) and table[1:, -1].max() <= 1:
        header, table = [f"{value:.0f}" for value in table[0]], table[1:]
    _check_order(name, header, circuit)
    one_too_many = table.shape[1] == states + 1 or table.shape == (states, 2) != (2, 2)
    if one_too_many and _is_numbering(table[:, 0]) and (len(table) > 1 or table[0, 1:].sum() > 0.99):
        table = table[:, 1:]
    return table


def read_targets(name: str, circuit: Circuit) -> Targets:
    states = circuit.states
    if not is_numpy_file(name):
        file = ArrayFile(name, {"target": _read_text(name, circuit)})
    elif BARE in (file := ArrayFile(name)):
        file = ArrayFile(name, {"target": file.arrays[BARE]})
    target = file.get("target", ("batch", "outcomes"))
    if target.shape == (states, 1):
        target = target.T
    if target.shape[1] != states:
        raise Conflict(
            f"{name}: the target has shape {target.shape}, but modes={circuit.modes}, photons={circuit.photons} "
            f"and space={circuit.space} need {states} values in each row. Set those three to match the file"
        )
    if len(outside := np.argwhere((target < 0) | (target > 1 + 1e-6))):
        row, column = outside[0]
        raise file.fault(
            f"target {row + 1} has {target[row, column]:g} as its value {column + 1}, but probabilities lie "
            "between 0 and 1, and are never negative. Divide counts by their sum"
        )
    sums = target.sum(axis=1)
    worst = int(np.abs(sums - 1).argmax())
    notes = [f"Target {worst + 1} of {name} sums to {sums[worst]:.4g}, not 1, so the loss cannot reach zero."]
    angles = file.get("angles", (len(target), circuit.cells, 4)) if "angles" in file else None
    return Targets(target, angles, notes if abs(sums[worst] - 1) > 0.01 else [])
