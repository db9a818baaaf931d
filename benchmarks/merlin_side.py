"""The peer's half of against_merlin.py. It runs in MerLin's own environment and prints one JSON line."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import merlin
import numpy as np
import perceval
import torch


def add_mesh(circuit: Any, splitters: Iterator[Any], phases: Iterator[Any]) -> None:
    for column in range(circuit.m):
        for top in range(column % 2, circuit.m - 1, 2):
            for _ in range(2):
                circuit.add(top, perceval.BS(next(splitters))).add(top, perceval.PS(next(phases)))


def parameters(prefix: str) -> Iterator[Any]:
    return (perceval.P(f"{prefix}{i:06}") for i in count())


def layer(case: dict[str, Any], circuit: Any, inputs: int, trainable: list[str]) -> Any:
    return merlin.QuantumLayer(
        input_size=inputs,
        circuit=circuit,
        input_state=[int(mode in case["sources"]) for mode in range(circuit.m)],
        trainable_parameters=trainable,
        input_parameters=["x"],
        measurement_strategy=merlin.MeasurementStrategy.probs(merlin.ComputationSpace[case["space"].upper()]),
        dtype=torch.float32,
    )


def qgan(case: dict[str, Any], arrays: Any) -> Callable[[], torch.Tensor]:
    latent, balanced = torch.tensor(arrays["latent"]), (np.pi / 2 for _ in count())
    circuit, weights = perceval.Circuit(case["modes"]), parameters("w")
    add_mesh(circuit, balanced, weights)
    for mode, phase in zip(range(latent.shape[1]), parameters("x"), strict=False):
        circuit.add(mode, perceval.PS(phase))
    add_mesh(circuit, balanced, weights)
    adapter = merlin.ImageAdapter(tuple(case["image_shape"]), headwise=True, normalize_patches=True)
    model = merlin.PhotonicGenerator(layer(case, circuit, latent.shape[1], ["w"]), adapter, count=case["heads"])
    with torch.no_grad():
        for parameter, values in zip(model.parameters(), arrays["weights"], strict=True):
            parameter.copy_(torch.tensor(values).ravel())
    return lambda: (model(latent) ** 2).mean()


def interferometer(case: dict[str, Any], arrays: Any) -> Callable[[], torch.Tensor]:
    """Each row has its own angles, so MerLin takes them as inputs."""
    angles, target = torch.tensor(arrays["angles"]).flatten(1).requires_grad_(), torch.tensor(arrays["target"])
    circuit, names = perceval.Circuit(case["modes"]), parameters("x")
    add_mesh(circuit, names, names)
    model = layer(case, circuit, angles.shape[1], [])
    return lambda: ((model(angles) - target) ** 2).sum()


def time_merlin(case: dict[str, Any]) -> dict[str, float]:
    began = time.perf_counter()
    forward = {"qgan": qgan, "interferometer": interferometer}[case["workload"]](case, np.load(case["input"]))
    setup, times = time.perf_counter() - began, []
    for _ in range(4):
        began = time.perf_counter()
        loss = forward()
        loss.backward()
        times.append(time.perf_counter() - began)
    return {"setup_s": setup, "seconds": min(times), "loss": loss.item()}


def time_slos(case: dict[str, Any]) -> dict[str, float]:
    """The native code alone: a repeated call only builds the Python list again, so its time is taken off."""
    slos, whole, listing = perceval.BackendFactory.get_backend("SLOS").get_exqalibur_backend(), [], []
    state = perceval.BasicState([int(mode in case["sources"]) for mode in range(case["modes"])])
    for _ in range(6):
        unitary = perceval.Matrix.random_unitary(case["modes"])
        began = time.perf_counter()
        slos.set_unitary(unitary)
        slos.set_input_state(state)
        slos.all_probabilities()
        middle = time.perf_counter()
        slos.all_probabilities()
        whole.append(middle - began)
        listing.append(time.perf_counter() - middle)
    return {"seconds": min(whole) - min(listing)}


if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    torch.set_num_threads(task["threads"])
    print(json.dumps(time_slos(task) if task.get("slos") else time_merlin(task)))
