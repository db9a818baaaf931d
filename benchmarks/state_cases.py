"""What both halves of states_against_merlin.py share. MerLin's environment imports this, so it needs only Perceval."""

import math
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any

import perceval
from perceval_circuits import add_mesh, parameters, two_meshes


def circuit_of(work: str, modes: int, photons: int) -> tuple[Any, list[int]]:
    """An input state passes one mesh. A kernel has two meshes around a phase on each mode."""
    circuit, state = two_meshes(modes, photons)
    if work == "state":
        circuit = perceval.Circuit(modes)
        add_mesh(circuit, repeat(math.pi / 2), parameters("w"))
    return circuit, state


def best_seconds(call: Callable[[], object], calls: int) -> float:
    """The best of so many calls, and of more within a second."""
    times: list[float] = []
    while len(times) < calls or sum(times) < 1:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)
