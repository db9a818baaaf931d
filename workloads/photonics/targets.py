"""The interferometer's input file: target distributions, and perhaps the angles to start from."""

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


def _without_numbering(table: Host, states: int) -> Host:
    """A text table without a header line, or a first column, that is made of numbers."""
    if len(table) > 1 and table[0].max() > 1 and _is_numbering(table[0]) and table[1:, -1].max() <= 1:
        table = table[1:]
    one_too_many = table.shape[1] == states + 1 or table.shape == (states, 2) != (2, 2)
    if one_too_many and _is_numbering(table[:, 0]) and (len(table) > 1 or table[0, 1:].sum() > 0.99):
        table = table[:, 1:]
    return table


def read_targets(name: str, circuit: Circuit) -> Targets:
    states = circuit.states
    if not is_numpy_file(name):
        file = ArrayFile(name, {"target": _without_numbering(read_table(name), states)})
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
