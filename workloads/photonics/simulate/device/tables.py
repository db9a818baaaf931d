"""The tables that a plan's steps name."""

from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import Circuit, CircuitTooLarge, count_outcomes
from workloads.photonics.circuits.detection import Detections, detect, detected_levels, device_of, list_levels
from workloads.photonics.circuits.outcomes import bunching, count_later, count_table, first_of_mode
from workloads.photonics.simulate.device.plan import DevicePlan, TableName

# Links are sorted by tiles of so many sources, and then by mode. A tile stays in cache while all modes work on it.
TILE = 64


class EdgeTable(NamedTuple):
    """Edge `i` leads from entry `sources[i]` of one buffer to entry `targets[i]` of another."""

    sources: Host
    targets: Host
    labels: Host  # for links, the mode that gains a photon; for any other table, the edge's weight


def _links(below: Host, above: Host, counts: Host) -> EdgeTable:
    ranks = -count_later(below, counts)  # they rise along a level
    children, places = np.nonzero(first_of_mode(above))
    parents = np.empty(len(children), np.int64)
    for place in range(above.shape[1]):
        chosen = places == place
        smaller = np.delete(above[children[chosen]], place, axis=1)
        parents[chosen] = np.searchsorted(ranks, -count_later(smaller, counts))
    modes = above[children, places]
    order = np.argsort(parents // TILE * counts.shape[1] + modes, kind="stable")
    return EdgeTable(parents[order], children[order], modes[order].astype(np.int64))


def _loss(links: EdgeTable, above: Host) -> EdgeTable:
    """Each of an outcome's `k` photons is the lost one with the chance `1 / k`."""
    in_the_mode = (above[links.targets] == links.labels[:, None]).sum(axis=1)
    return EdgeTable(links.targets, links.sources, in_the_mode / above.shape[1])


def _amplitude_detection(detections: Detections, level: Host) -> EdgeTable:
    """The real and the imaginary part of `cₙ(s)·√(Πⱼ sⱼ!)`."""
    sources = 2 * detections.outcomes[:, None] + (0, 1)
    targets = 2 * detections.columns[:, None] + (0, 1)
    return EdgeTable(sources.ravel(), targets.ravel(), np.sqrt(bunching(level[detections.outcomes])).repeat(2))


def build_edge_tables(circuit: Circuit, plan: DevicePlan) -> dict[TableName, EdgeTable]:
    top = len(plan.level_sizes) - 1
    if count_outcomes(circuit.modes, top, "fock") >= 2**62:
        raise CircuitTooLarge("a device's outcomes are numbered with 62 bits. Use fewer photons or modes")
    levels = list_levels(circuit.modes, plan.caps, top)
    counts = count_table(circuit.modes, top, "fock")
    _, detections = detect(circuit, {k: levels[k] for k in detected_levels(circuit)})
    tables: dict[TableName, EdgeTable] = {}
    names = {step.table for step in plan.steps if step.table}
    for kind, k in sorted(names):  # a level's links come before its loss
        if kind == "links":
            table = _links(levels[k - 1], levels[k], counts)
        elif kind == "loss":
            table = _loss(tables["links", k], levels[k])
        elif kind == "bunching":
            numbers = np.arange(len(levels[k]))
            table = EdgeTable(numbers, numbers, bunching(levels[k]))
        elif circuit.amplitudes:
            table = _amplitude_detection(detections[k], levels[k])
        else:
            table = EdgeTable(*detections[k])
        tables[kind, k] = table
    return tables


def count_edges(circuit: Circuit, plan: DevicePlan) -> list[int]:
    """An upper bound for the length of each table. All levels' detections count as one table."""
    sizes = plan.level_sizes
    lengths = [device_of(circuit).detections * (2 if circuit.amplitudes else 1)]
    for kind, k in {step.table for step in plan.steps if step.table}:
        if kind == "bunching":
            lengths.append(sizes[k])
        elif kind != "detection":
            lengths.append(min(k * sizes[k], circuit.modes * sizes[k - 1]))
    return lengths
