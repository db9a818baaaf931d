"""The Perceval circuits of the benchmarks. MerLin's environment imports this too, so it needs only Perceval."""

import math
from collections.abc import Iterator
from itertools import count, repeat
from typing import Any

import perceval


def parameters(prefix: str) -> Iterator[Any]:
    return (perceval.P(f"{prefix}{i:06}") for i in count())


def add_mesh(circuit: Any, splitters: Iterator[Any], phases: Iterator[Any]) -> None:
    for column in range(circuit.m):
        for top in range(column % 2, circuit.m - 1, 2):
            for _ in range(2):
                circuit.add(top, perceval.BS(next(splitters))).add(top, perceval.PS(next(phases)))


def our_mesh(modes: int, inputs: int) -> Any:
    """The circuit of `QuantumLayer(inputs, modes, photons)`, with its weights `w…` in the same order."""
    circuit, weights, balanced = perceval.Circuit(modes), parameters("w"), repeat(math.pi / 2)
    add_mesh(circuit, balanced, weights)
    for mode, phase in zip(range(inputs), parameters("x"), strict=False):
        circuit.add(mode, perceval.PS(phase))
    add_mesh(circuit, balanced, weights)
    return circuit


def two_meshes(modes: int, photons: int) -> tuple[Any, list[int]]:
    """Two of Perceval's rectangular interferometers around a phase `x…` on each mode, and an input state."""
    weights = parameters("w")

    def cell(_: int) -> Any:
        return perceval.BS() // perceval.PS(next(weights)) // perceval.BS() // perceval.PS(next(weights))

    def mesh() -> Any:
        return perceval.GenericInterferometer(modes, cell, shape=perceval.InterferometerShape.RECTANGLE)

    circuit = perceval.Circuit(modes).add(0, mesh(), merge=True)
    for mode, phase in zip(range(modes), parameters("x"), strict=False):
        circuit.add(mode, perceval.PS(phase))
    sources = {k * modes // photons for k in range(photons)}
    return circuit.add(0, mesh(), merge=True), [int(mode in sources) for mode in range(modes)]
