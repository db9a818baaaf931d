"""Where a gate on two neighbouring modes finds its amplitudes in a vector over the whole Fock space.

A gate keeps the number `k` of photons in its two modes, and leaves the other modes alone. So the vector falls into
small sets of `k + 1` amplitudes, with `p = 0 … k` photons in the lower mode, and the gate mixes each set by itself.
"""

from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import Circuit, count_outcomes
from workloads.photonics.circuits.outcomes import count_later, count_table, list_outcomes


class PairTables(NamedTuple):
    """For a gate on the modes `j` and `j + 1`, member `p` of set `b` is at `order[j, start + p·sets[k] + b]`.

    `start` is the number of all amplitudes that have fewer than `k` photons in the two modes.
    """

    order: Host  # (modes - 1, Fock states)
    sets: Host  # for each k
    entrances: Host  # the place of each amplitude that is given
    exits: Host  # the place of each of the circuit's outcomes


def _modes(circuit: Circuit) -> int:
    """A circuit of one mode gets a second one, so that a gate fits."""
    return max(circuit.modes, 2)


def fock_size(circuit: Circuit) -> int:
    return count_outcomes(_modes(circuit), circuit.photons, "fock")


def pair_table_bytes(circuit: Circuit) -> int:
    """The tables, and what it takes to build them."""
    return fock_size(circuit) * (4 * _modes(circuit) + 20 * circuit.photons + 48)


def pair_tables(circuit: Circuit, given: Host) -> PairTables:
    """`given` has the outcomes whose amplitudes the input state lists, as sorted rows of modes."""
    modes = _modes(circuit)
    photons = circuit.photons
    outcomes = list_outcomes(modes, photons, "fock")
    order = np.empty((modes - 1, len(outcomes)), np.int32)
    for upper in range(modes - 1):
        in_lower = (outcomes == upper + 1).sum(axis=1, dtype=np.int16)
        in_both = (outcomes == upper).sum(axis=1, dtype=np.int16) + in_lower
        # The sort is stable, so the other modes' photons come in the same order for each `p`.
        order[upper] = np.lexsort((in_lower, in_both))
    counts = count_table(modes, photons, "fock")

    def places(some: Host) -> Host:
        return len(outcomes) - 1 - count_later(some, counts)

    return PairTables(
        order=order,
        sets=np.array([count_outcomes(modes - 2, photons - k, "fock") for k in range(photons + 1)]),
        entrances=places(given),
        exits=places(list_outcomes(circuit.modes, photons, circuit.space)),
    )
