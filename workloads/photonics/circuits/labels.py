"""The ways in which people label outcomes in a table, and whether such labels are in order."""

import re
from typing import TypeAlias

from workloads.photonics.circuits.description import Circuit

# One way to read some labels: a key for each. The keys rise if the labels are in the outcomes' order.
LabelKeys: TypeAlias = list[tuple[int, ...]]


def _numbers(label: str, count: int) -> list[int]:
    """The numbers in `|1,0,2>`, or the digits in `102`, with the leading zeros that a spreadsheet drops."""
    groups = re.findall(r"\d{1,4000}", label)
    if len(groups) == 1 and count > 1:
        return [int(digit) for digit in groups[0].zfill(count)]
    return [int(group) for group in groups]


def _as_count(labels: list[str]) -> LabelKeys:
    """Reads labels that count the outcomes from any first number, such as `p0, p1, p2`."""
    digits = [re.sub(r"\D", "", label)[-18:] for label in labels]
    numbers = [int(text) for text in digits if text]
    counted = len(set(numbers)) == len(labels) and max(numbers) - min(numbers) == len(labels) - 1
    return [(number,) for number in numbers] if counted else []


def as_occupations(labels: list[str], circuit: Circuit) -> LabelKeys:
    """Reads labels that give the photons in each mode, such as `1100, 1010`."""
    keys = []
    for label in labels:
        occupations = _numbers(label, circuit.modes)
        if len(occupations) != circuit.modes or sum(occupations) != circuit.photons:
            return []
        keys.append(tuple(mode for mode, photons in enumerate(occupations) for _ in range(photons)))
    return keys


def _as_modes(labels: list[str], circuit: Circuit) -> LabelKeys:
    """Reads labels that give the mode of each photon, counted from 0 or from 1, such as `(0, 1), (0, 2)`."""
    keys = [tuple(sorted(_numbers(label, circuit.photons))) for label in labels]
    if len(set(keys)) < len(keys) or any(len(key) != circuit.photons for key in keys):
        return []
    lowest = min(keys)[0]
    highest = max(key[-1] for key in keys)
    return keys if lowest <= 1 and highest - lowest == circuit.modes - 1 else []


def readings(labels: list[str], circuit: Circuit) -> list[LabelKeys]:
    """Each way in which the labels, one for each outcome, can be read as naming the outcomes."""
    return [keys for keys in (_as_count(labels), as_occupations(labels, circuit), _as_modes(labels, circuit)) if keys]


def first_misplaced(ways: list[LabelKeys]) -> int | None:
    """The first label that does not follow the one before it, unless some reading has them all in order."""
    misplaced = []
    for keys in ways:
        place = next((i for i in range(1, len(keys)) if keys[i] <= keys[i - 1]), None)
        if place is None:
            return None
        misplaced.append(place)
    return misplaced[0] if misplaced else None
