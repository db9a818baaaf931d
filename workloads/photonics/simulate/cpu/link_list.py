"""A whole ideal circuit as a list of complex nodes, each of which is given, a turn, or a sum of products:

    a turn      child = exp(i·(offset + scale·variable))
    a link      child += parent·factor

The nodes that all rows share come first: constants, weights, and what follows from those. Each row's own nodes begin
with its inputs and end with its amplitudes.
"""

from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, Circuit, Layer
from workloads.photonics.circuits.outcomes import ancestry, bunching
from workloads.photonics.circuits.stages import stages_of

_ZERO, _ONE, _HALF, _MINUS_HALF = range(4)  # the first constants
_CONSTANT, _WEIGHT, _SHARED, _INPUT, _OWN = range(5)  # the kinds of node, in their final order


class Section(NamedTuple):
    """How the shared nodes, or a row's own, are worked out."""

    first_variable: int
    turns: Host  # (child, variable) for each
    angles: Host  # (offset, scale) for each turn
    links: Host  # (child, parent, factor) for each, in an order in which they can run


class LinkList(NamedTuple):
    nodes: int
    constants: Host
    shared: Section
    own: Section
    factors: Host  # for each outcome: what its amplitude, or else the square of that, is multiplied by


def _links_per_row(stage: list[Layer], modes: int) -> int:
    """For one row of light, at most."""
    widths = [(layer.kind, np.arange(modes)[layer.upper].size) for layer in stage]
    return sum(width * {PHASE: 1, MATRIX: width}.get(kind, 4) for kind, width in widths)


def _is_folded(stage: list[Layer], modes: int) -> bool:
    """Whether rows pass this stage faster as one matrix."""
    return stage[0].source != INPUT and _links_per_row(stage, modes) > modes**2


def count_links(circuit: Circuit, folds: bool) -> tuple[int, int]:
    """About how many shared and own links `link_list` would make."""
    shared = 0
    own = circuit.photons * sum(circuit.level_sizes)
    is_shared = True
    for stage in stages_of(circuit):
        is_shared = is_shared and stage[0].source != INPUT
        links = _links_per_row(stage, circuit.modes)
        if is_shared:
            shared += circuit.photons * links
        elif folds and _is_folded(stage, circuit.modes):
            shared += circuit.modes * links
            own += circuit.photons * circuit.modes**2
        else:
            own += circuit.photons * links
    return shared, own


class _Builder:
    """Light is an array `(rows, modes)` of nodes' numbers. Products with the node `_ZERO` are left out."""

    def __init__(self, circuit: Circuit) -> None:
        self._kinds: list[int] = []
        self._constants: list[complex] = []
        self._turns = [np.empty((0, 2), np.int64)]
        self._angles = [np.empty((0, 2))]
        self._links = [np.empty((0, 3), np.int64)]
        self.constants(np.array([0, 1, 0.5, -0.5]))
        self._weights = self._new(circuit.weight_count, _WEIGHT)
        self._inputs = self._new(circuit.inputs, _INPUT)

    def _new(self, count: int, kind: int) -> Host:
        self._kinds += [kind] * count
        return np.arange(len(self._kinds) - count, len(self._kinds))

    def constants(self, values: Host) -> Host:
        self._constants += values.ravel().tolist()
        return np.where(values == 0, _ZERO, self._new(values.size, _CONSTANT).reshape(values.shape))

    def sums(self, parents: Host, factors: Host, kind: int) -> Host:
        """`Σ parents·factors` over the last axis."""
        parents, factors = np.broadcast_arrays(parents, factors)
        is_term = (parents != _ZERO) & (factors != _ZERO)
        has_terms = is_term.any(axis=-1)
        children = np.full(has_terms.shape, _ZERO)
        children[has_terms] = self._new(int(has_terms.sum()), kind)
        self._links.append(np.stack(np.broadcast_arrays(children[..., None], parents, factors), axis=-1)[is_term])
        return children

    def _turn(self, layer: Layer, count: int, sign: int) -> Host:
        """`exp(±i·t)` for each element."""
        angles = sign * np.stack([np.broadcast_to(layer.offset, count), np.broadcast_to(layer.scale, count)], axis=1)
        if layer.source == FIXED:
            return self.constants(np.exp(1j * angles[:, 0]))
        variables = self._inputs if layer.source == INPUT else self._weights
        children = self._new(count, _OWN if layer.source == INPUT else _SHARED)
        self._turns.append(np.stack([children, variables[layer.numbers]], axis=1))
        self._angles.append(angles)
        return children

    def _splitter(self, layer: Layer, count: int) -> Host:
        """`(cos t, i·sin t)` for each element, as `½·(exp(i·t) ± exp(-i·t))`."""
        if layer.source == FIXED:
            angles = np.broadcast_to(layer.offset, count)
            return self.constants(np.stack([np.cos(angles), 1j * np.sin(angles)], axis=1))
        turns = np.stack([self._turn(layer, count, 1), self._turn(layer, count, -1)], axis=1)
        halves = np.array([[_HALF, _HALF], [_HALF, _MINUS_HALF]])
        return self.sums(turns[:, None], halves, _OWN if layer.source == INPUT else _SHARED)

    def through(self, stage: list[Layer], light: Host, kind: int) -> Host:
        light = light.copy()
        for layer in stage:
            upper = light[:, layer.upper].copy()
            if layer.kind == MATRIX:
                light[:, layer.upper] = self.sums(upper[:, None], self.constants(np.asarray(layer.matrix)), kind)
            elif layer.kind == PHASE:
                light[:, layer.upper] = self.sums(upper[..., None], self._turn(layer, upper.shape[1], 1)[:, None], kind)
            else:
                pairs = np.stack([upper, light[:, layer.lower]], axis=-1)
                factors = self._splitter(layer, upper.shape[1])
                light[:, layer.upper] = self.sums(pairs, factors, kind)
                light[:, layer.lower] = self.sums(pairs, factors[:, ::-1], kind)
        return light

    def level(self, size: int, child: Host, parents: Host, factors: Host) -> Host:
        """A row's amplitudes of one more photon. Each gets a node, even if it is zero."""
        children = self._new(size, _OWN)
        self._links.append(np.stack([children[child], parents, factors], axis=1)[factors != _ZERO])
        return children

    def finish(self, factors: Host) -> LinkList:
        """Numbers the nodes anew, kind by kind."""
        kinds = np.array(self._kinds)
        places = np.argsort(np.argsort(kinds, kind="stable")).astype(np.int32)
        turns = places[np.concatenate(self._turns)]
        links = places[np.concatenate(self._links)]
        angles = np.concatenate(self._angles).astype(float)
        first_own = int((kinds < _INPUT).sum())
        own_turns = turns[:, 0] >= first_own
        own_links = links[:, 0] >= first_own
        shared = Section(len(self._constants), turns[~own_turns], angles[~own_turns], links[~own_links])
        own = Section(first_own, turns[own_turns], angles[own_turns], links[own_links])
        return LinkList(len(kinds), np.array(self._constants, complex), shared, own, factors)


def link_list(circuit: Circuit, folds: bool) -> LinkList:
    """With `folds`, a long stage behind an input is multiplied out once, and rows pass only its matrix."""
    builder = _Builder(circuit)
    identity = np.where(np.eye(circuit.modes), _ONE, _ZERO) if folds else None
    entrance = builder.constants(np.array(circuit.entrance))
    light = np.where(np.equal.outer(circuit.sources, range(circuit.modes)), entrance[:, None], _ZERO)
    kind = _SHARED
    for stage in stages_of(circuit):
        if stage[0].source == INPUT:
            kind = _OWN
        if identity is not None and kind == _OWN and _is_folded(stage, circuit.modes):
            light = builder.sums(light[:, None], builder.through(stage, identity, _SHARED).T, _OWN)
        else:
            light = builder.through(stage, light, kind)
    amplitudes = np.array([_ONE])
    levels = ancestry(circuit)
    for column, level in zip(light, levels, strict=True):
        amplitudes = builder.level(len(level.outcomes), level.child, amplitudes[level.parent], column[level.mode])
    factors = bunching(levels[-1].outcomes)
    return builder.finish(np.sqrt(factors) if circuit.amplitudes else factors)
