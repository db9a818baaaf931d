"""Outcomes as sorted rows of modes: listing, numbering and weighing them."""

from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import Circuit, Space, count_outcomes

_COUNT_CAP = 2**62


def count_table(modes: int, photons: int, space: Space) -> Host:
    """`table[k, h]` is the number of outcomes with `k` photons in `h` modes."""
    rows = [[count_outcomes(h, k, space) for h in range(modes + 1)] for k in range(photons + 1)]
    return np.array([[min(count, _COUNT_CAP) for count in row] for row in rows], np.int64)


def list_outcomes(modes: int, photons: int, space: Space, numbers: Host | None = None) -> Host:
    """The outcomes with the given numbers in lexicographic order, or all of them."""
    counts = count_table(modes, photons, space)
    last = counts[photons, modes] - 1
    wanted = np.arange(last + 1) if numbers is None else np.asarray(numbers, np.int64)
    later = last - wanted  # how many outcomes follow each; `count_later` has the sum that is taken apart here
    outcomes = np.empty((len(later), photons), np.int16)
    for place in range(photons):
        row = counts[photons - place]
        above = np.searchsorted(row, later, side="right") - 1
        outcomes[:, place] = modes - 1 - above
        later -= row[above]
    return outcomes


def list_occupations(circuit: Circuit) -> Host:
    """The photons in each mode, for each outcome."""
    outcomes = list_outcomes(circuit.modes, circuit.photons, circuit.space)
    occupations = np.zeros((len(outcomes), circuit.modes), np.int8)
    rows = np.arange(len(outcomes))
    for modes in outcomes.T:
        occupations[rows, modes] += 1
    return occupations


def count_later(outcomes: Host, counts: Host) -> Host:
    """How many outcomes follow each one in lexicographic order: the inverse of `list_outcomes`."""
    modes = counts.shape[1] - 1
    photons = outcomes.shape[-1]
    return counts[np.arange(photons, 0, -1), modes - 1 - outcomes].sum(axis=-1)


def first_of_mode(outcomes: Host) -> Host:
    """Marks the first photon in each occupied mode."""
    return np.diff(outcomes, axis=-1, prepend=np.int16(-1)) != 0


def bunching(outcomes: Host) -> Host:
    """The product of the factorials of each outcome's occupations."""
    product = np.ones(len(outcomes))
    run = np.ones(len(outcomes))
    for place in range(1, outcomes.shape[1]):
        run = np.where(outcomes[:, place] == outcomes[:, place - 1], run + 1, 1)
        product *= run
    return product


def without_each(outcomes: Host) -> Host:
    """`result[s, i]` is outcome `s` without its photon `i`."""
    return np.stack([np.delete(outcomes, i, axis=1) for i in range(outcomes.shape[1])], axis=1)


class Links(NamedTuple):
    """How one level arises from the one below: a photon in `mode[i]` turns outcome `parent[i]` into `child[i]`."""

    outcomes: Host  # the children
    child: Host
    parent: Host
    mode: Host


def ancestry(circuit: Circuit) -> list[Links]:
    """The links into each level from 1 up, for just the outcomes that lead to the circuit's outputs."""
    counts = count_table(circuit.modes, circuit.photons, circuit.space)
    numbers = None if circuit.window is None else np.array(circuit.window)
    outcomes = list_outcomes(circuit.modes, circuit.photons, circuit.space, numbers)
    levels = []
    for _ in range(circuit.photons):
        child, place = np.nonzero(first_of_mode(outcomes))
        smaller = without_each(outcomes)[child, place]
        _, first, parent = np.unique(-count_later(smaller, counts), return_index=True, return_inverse=True)
        levels.append(Links(outcomes, child, parent, outcomes[child, place]))
        outcomes = smaller[first]
    return levels[::-1]
