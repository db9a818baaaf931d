"""Which outcomes can reach a device's detectors, and which column of the result each one is counted in.

A **level** is the outcomes with one number of photons. An outcome is left out of its level if some modes already hold
more photons than the selection lets pass, since adding photons cannot mend that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backends.machine import available_memory
from workloads.base import Host
from workloads.photonics.circuits.description import Circuit, CircuitTooLarge, count_outcomes
from workloads.photonics.circuits.hardware import Device
from workloads.photonics.circuits.postselection import passes

_SURELY_FITS = 2**26  # bytes


class Cap(NamedTuple):
    """These modes together may hold at most so many photons."""

    modes: tuple[int, ...]
    photons: int


class Detections(NamedTuple):
    """Outcome `outcomes[i]` of a level is counted in column `columns[i]` with the chance `chances[i]`."""

    outcomes: Host
    columns: Host
    chances: Host


def device_of(circuit: Circuit) -> Device:
    return circuit.device or Device()


def visible_modes(circuit: Circuit) -> list[int]:
    """The modes that the keys have: all but the heralded ones."""
    heralds = dict(device_of(circuit).heralds)
    return [mode for mode in range(circuit.modes) if mode not in heralds]


def _rails(circuit: Circuit) -> list[tuple[int, int]]:
    visible = visible_modes(circuit)
    return list(zip(visible[::2], visible[1::2], strict=True)) if circuit.space == "dual_rail" else []


def caps_of(circuit: Circuit) -> list[Cap]:
    """No mode is in two of them. A herald's detector that miscounts may show its value for any number of photons."""
    device = device_of(circuit)
    caps = [Cap(pair, 1) for pair in _rails(circuit)]
    if circuit.space == "unbunched":
        caps += [Cap((mode,), 1) for mode in visible_modes(circuit)]
    for mode, photons in device.heralds:
        if not device.detectors or device.detectors[mode] is None:
            caps.append(Cap((mode,), photons))
    return caps


def fewest_passing(circuit: Circuit) -> int:
    """No outcome with fewer photons passes, since a detector never counts more photons than reach it."""
    device = device_of(circuit)
    heralded = sum(photons for _, photons in device.heralds)
    return heralded + max(device.least_photons, len(_rails(circuit)))


def detected_levels(circuit: Circuit) -> range:
    """The numbers of photons that can reach the detectors and pass the selection."""
    device = device_of(circuit)
    fewest = max(0 if device.loses_photons else circuit.photons, fewest_passing(circuit))
    most = circuit.most_photons
    if device.most_photons is not None:
        most = min(most, device.most_photons)
    caps = caps_of(circuit)
    if sum(len(cap.modes) for cap in caps) == circuit.modes:
        most = min(most, sum(cap.photons for cap in caps))
    return range(fewest, most + 1)


def count_levels(modes: int, caps: list[Cap], top: int) -> list[int]:
    """The sizes of the levels from 0 to `top`: the product of one polynomial for each cap, and one for the rest."""
    free = modes - sum(len(cap.modes) for cap in caps)
    sizes = [count_outcomes(free, k, "fock") for k in range(top + 1)]
    for cap in caps:
        ways = [count_outcomes(len(cap.modes), k, "fock") for k in range(cap.photons + 1)]
        sizes = [sum(way * sizes[k - i] for i, way in enumerate(ways[: k + 1])) for k in range(top + 1)]
    return sizes


def listing_bytes(outcomes: int, modes: int, photons: int) -> int:
    """The most memory that it takes to list so many outcomes, or pairs of an outcome and a column."""
    return outcomes * (4 * modes + 6 * photons + 64)


def _require_room(outcomes: int, modes: int, photons: int) -> None:
    needed = listing_bytes(outcomes, modes, photons)
    if needed > _SURELY_FITS and needed > (free := available_memory()):
        raise CircuitTooLarge(
            f"up to {photons} photons in {modes} modes have {outcomes:.3g} outcomes at the detectors. "
            f"Listing them needs {needed / 2**30:,.4g} GiB of memory, but {free / 2**30:.3g} GiB is free. "
            "Use fewer photons or modes"
        )


def list_levels(modes: int, caps: list[Cap], top: int) -> list[Host]:
    """The levels from 0 to `top`. An outcome is a sorted row of modes, and a level is in lexicographic order."""
    _require_room(sum(count_levels(modes, caps, top)), modes, top)
    cap_number = np.full(modes, -1, np.int16)
    most = np.full(modes, top)
    for number, cap in enumerate(caps):
        cap_number[list(cap.modes)] = number
        most[list(cap.modes)] = cap.photons
    levels = [np.zeros((1, 0), np.int16)]
    for _ in range(top):
        below = levels[-1]
        parents, added = np.nonzero(np.arange(modes) >= below.max(axis=1, initial=0)[:, None])
        outcomes = np.column_stack([below[parents], added.astype(np.int16)])
        if caps:
            under_the_same_cap = cap_number[outcomes] == cap_number[added, None]
            outcomes = outcomes[under_the_same_cap.sum(axis=1) <= most[added]]
        levels.append(outcomes)
    return levels


def _occupations(outcomes: Host, modes: int) -> Host:
    counts = np.zeros((len(outcomes), modes), np.uint8)
    for column in outcomes.T:
        counts[np.arange(len(outcomes)), column] += 1
    return counts


def _readings(circuit: Circuit, level: Host) -> tuple[Host, Host, Host]:
    """All that the detectors can show for a level and that passes: the outcomes' numbers, the counts, the chances."""
    device = device_of(circuit)
    counts = _occupations(level, circuit.modes)
    is_in_space = np.ones(len(level), bool)
    for pair in _rails(circuit):
        is_in_space &= counts[:, pair].sum(axis=1) == 1
    if circuit.space == "unbunched":
        is_in_space &= counts[:, visible_modes(circuit)].max(axis=1) <= 1
    numbers = np.flatnonzero(is_in_space)
    counts = counts[numbers]
    chances = np.ones(len(numbers))
    for mode, response in enumerate(device.detectors):
        if response is not None:
            table = np.array(response)
            rows, shown = np.nonzero((table > 0)[counts[:, mode]])
            _require_room(len(rows), circuit.modes, level.shape[1])
            chances = chances[rows] * table[counts[rows, mode], shown]
            numbers = numbers[rows]
            counts = counts[rows]
            counts[:, mode] = shown
    visible = counts[:, visible_modes(circuit)]
    passing = visible.sum(axis=1) >= device.least_photons
    for mode, photons in device.heralds:
        passing &= counts[:, mode] == photons
    if device.postselection:
        passing &= passes(device.postselection, counts)
    return numbers[passing], visible[passing], chances[passing]


def _ranked(counts: Host) -> tuple[Host, Host]:
    """The different rows, by falling number of photons and then by falling counts, and each row's place among them."""
    words = 255 - np.column_stack([counts.sum(axis=1, dtype=np.uint8), counts])
    one_value_a_row = np.ascontiguousarray(words).view(f"V{words.shape[1]}").ravel()
    _, first, places = np.unique(one_value_a_row, return_index=True, return_inverse=True)
    return counts[first], places


def detect(circuit: Circuit, levels: dict[int, Host]) -> tuple[Host, dict[int, Detections]]:
    """The keys `(columns, visible modes)`, and the detections of each of these levels."""
    falling = sorted(levels, reverse=True)
    numbers, counts, chances = zip(*(_readings(circuit, levels[k]) for k in falling), strict=True)
    keys = np.concatenate(counts)
    columns = np.arange(len(keys))
    if device_of(circuit).detectors:  # exact counts are all different, and in order already
        keys, columns = _ranked(keys)
    if device_of(circuit).gives_success:
        columns = np.zeros_like(columns)
    by_level = np.split(columns, np.cumsum([len(each) for each in numbers[:-1]], dtype=int))
    return keys, dict(zip(falling, map(Detections, numbers, by_level, chances), strict=True))


def _passing_levels(circuit: Circuit) -> Iterator[tuple[int, Host]]:
    wanted = detected_levels(circuit)
    levels = list_levels(circuit.modes, caps_of(circuit), wanted[-1])
    return ((k, levels[k]) for k in wanted)


def list_keys(circuit: Circuit) -> Host:
    """The counts in the visible modes, for each column."""
    return detect(circuit, dict(_passing_levels(circuit)))[0]


def count_columns(circuit: Circuit) -> tuple[int, int]:
    """The numbers of columns and of detections. They are listed only for detectors and for a post-selection."""
    device = device_of(circuit)
    wanted = detected_levels(circuit)
    if not wanted:
        return 0, 0
    if device.detectors or device.postselection:
        keys, detections = detect(circuit, dict(_passing_levels(circuit)))
        return len(keys), sum(len(each.columns) for each in detections.values())
    heralded = sum(photons for _, photons in device.heralds)
    visible = len(visible_modes(circuit))
    columns = sum(count_outcomes(visible, k - heralded, circuit.space) for k in wanted)
    return columns, columns
