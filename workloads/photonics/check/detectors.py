"""A device's detectors and selection, from their definitions, one outcome at a time."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, compress, product
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import Circuit, Space
from workloads.photonics.circuits.postselection import passes


class Counting(NamedTuple):
    """Outcome `outcomes[i]`, numbered through all levels from 0 photons up, adds `shares[i]` to column `columns[i]`."""

    keys: Host
    outcomes: Host
    columns: Host
    shares: Host


def top_level(circuit: Circuit) -> int:
    assert circuit.device is not None
    return circuit.device.most_photons or circuit.most_photons


def listed_space(circuit: Circuit) -> Space:
    """Only a heralded mode can hold two photons of an outcome that is unbunched, or dual-rail."""
    assert circuit.device is not None
    return "fock" if circuit.space == "fock" or circuit.device.heralds else "unbunched"


def _outcomes(circuit: Circuit) -> Iterator[list[int]]:
    combine = combinations_with_replacement if listed_space(circuit) == "fock" else combinations
    for photons in range(top_level(circuit) + 1):
        for modes in combine(range(circuit.modes), photons):
            counts = [0] * circuit.modes
            for mode in modes:
                counts[mode] += 1
            yield counts


def _is_in(space: Space, counts: list[int]) -> bool:
    if space == "dual_rail":
        return all(upper + lower == 1 for upper, lower in zip(counts[::2], counts[1::2], strict=True))
    return space == "fock" or max(counts) <= 1


def _shown(circuit: Circuit, counts: list[int]) -> Iterator[tuple[tuple[int, ...], float]]:
    """All that the detectors may show, with its chance."""
    assert circuit.device is not None
    if not circuit.device.detectors:
        yield tuple(counts), 1.0
        return
    choices = [
        [(count, 1.0)] if response is None else [(d, chance) for d, chance in enumerate(response[count]) if chance > 0]
        for count, response in zip(counts, circuit.device.detectors, strict=True)
    ]
    for choice in product(*choices):
        shown, chances = zip(*choice, strict=True)
        yield shown, math.prod(chances)


@lru_cache(maxsize=1)
def counting(circuit: Circuit) -> Counting:
    device = circuit.device
    assert device is not None
    is_visible = [mode not in dict(device.heralds) for mode in range(circuit.modes)]
    fewest = 0 if device.loses_photons else circuit.photons
    found = []
    for number, counts in enumerate(_outcomes(circuit)):
        if sum(counts) < fewest or not _is_in(circuit.space, list(compress(counts, is_visible))):
            continue
        for shown, chance in _shown(circuit, counts):
            key = tuple(compress(shown, is_visible))
            if sum(key) >= device.least_photons and all(shown[mode] == photons for mode, photons in device.heralds):
                found.append((number, chance, key, shown))
    if device.postselection:
        found = list(compress(found, passes(device.postselection, np.array([shown for *_, shown in found]))))
    numbers, chances, keys, _ = zip(*found, strict=True)
    ordered = sorted(set(keys), key=lambda key: (sum(key), key), reverse=True)
    columns = {key: column for column, key in enumerate(ordered)}
    return Counting(np.array(ordered), np.array(numbers), np.array([columns[key] for key in keys]), np.array(chances))
