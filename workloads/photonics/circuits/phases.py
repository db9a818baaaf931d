"""A circuit whose phase shifters are noisy, as an exact circuit that takes every angle as an input.

With the weights and inputs `x`, angle `a` of that circuit is

    offset[a] + Σₜ scales[a, t]·x[values[a, t]].

A phase shifter's angle is then brought into 0 to 2π, as Perceval holds it, gets its error, and is rounded.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.circuits.description import FIXED, INPUT, PHASE, Circuit, Element
from workloads.photonics.circuits.detection import device_of
from workloads.photonics.circuits.hardware import Shifter
from workloads.photonics.circuits.mesh import mesh_layers


class AngleMap(NamedTuple):
    """The phase shifters' angles come first. `x` is the weights, the inputs, and a zero that padding points to."""

    exact: Circuit  # it has no weights, and its device no phase noise
    offset: Host  # (angles,)
    values: Host  # (angles, terms)
    scales: Host  # (angles, terms)
    max_errors: Host  # (shifters,)


def _mesh_elements(circuit: Circuit) -> Iterator[Element]:
    modes = range(circuit.modes)
    numbers = range(max(circuit.weight_count, circuit.inputs))
    for layer in mesh_layers(circuit):
        assert isinstance(layer.upper, slice)
        for place, mode in enumerate(modes[layer.upper]):
            index = numbers[layer.numbers][place] if isinstance(layer.numbers, slice) else 0
            yield Element(layer.kind, mode, layer.source, index, float(layer.scale), float(layer.offset))


def every_phase(elements: tuple[Element, ...]) -> tuple[Shifter, ...]:
    return tuple(Shifter(each.mode, i, i + 1) for i, each in enumerate(elements) if each.kind == PHASE)


def count_shifters(circuit: Circuit) -> int:
    if circuit.is_mesh:
        return 2 * circuit.meshes * circuit.cells + circuit.inputs
    return len(device_of(circuit).shifters)


def _elements_and_shifters(circuit: Circuit) -> tuple[tuple[Element, ...], tuple[Shifter, ...]]:
    if circuit.elements is not None:
        return circuit.elements, device_of(circuit).shifters
    elements = tuple(_mesh_elements(circuit))
    return elements, every_phase(elements)


def angle_map(circuit: Circuit) -> AngleMap:
    device = device_of(circuit)
    elements, shifters = _elements_and_shifters(circuit)
    sums = [elements[shifter.first : shifter.end] for shifter in shifters]  # the elements that make up each angle
    exact: list[Element] = []

    def keep(others: tuple[Element, ...]) -> None:
        for element in others:
            if element.source == FIXED:
                exact.append(element)
            else:
                exact.append(Element(element.kind, element.mode, INPUT, len(sums), scale=1.0))
                sums.append((element,))

    done = 0
    for number, shifter in enumerate(shifters):
        keep(elements[done : shifter.first])
        exact.append(Element(PHASE, shifter.mode, INPUT, number, scale=1.0))
        done = shifter.end
    keep(elements[done:])

    values = np.full((len(sums), max(1, *map(len, sums))), circuit.weight_count + circuit.inputs)
    scales = np.zeros(values.shape)
    for angle, terms in enumerate(sums):
        for place, term in enumerate(terms):
            if term.source != FIXED:
                values[angle, place] = term.index + (circuit.weight_count if term.source == INPUT else 0)
                scales[angle, place] = term.scale

    rest = replace(device, noise=replace(device.noise, phase_error=0.0, phase_imprecision=0.0), shifters=(), draws=0)
    exact_circuit = replace(circuit, elements=tuple(exact), weights=0, inputs=len(sums), device=rest)
    return AngleMap(
        exact=exact_circuit.without_idle_device(),
        offset=np.array([sum(term.offset for term in terms) for terms in sums], float),
        values=values,
        scales=scales,
        max_errors=np.array([shifter.max_error or device.noise.phase_error for shifter in shifters]),
    )


def draw_errors(circuit: Circuit, rows: int, rng: np.random.Generator) -> Host:
    """The further inputs `(rows, heads · draws)` that a simulator takes: each error, as a share of its largest."""
    device = device_of(circuit)
    return rng.uniform(-1, 1, (rows, device.heads * device.draws))
