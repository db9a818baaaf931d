"""The peer's half of against_merlin.py. It runs in MerLin's own environment and prints one JSON line."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import merlin
import numpy as np
import perceval
import torch
from perceval_circuits import add_mesh, our_mesh, parameters, two_meshes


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


def generator(case: dict[str, Any], arrays: Any) -> Any:
    latent = torch.tensor(arrays["latent"])
    circuit = our_mesh(case["modes"], latent.shape[1])
    adapter = merlin.ImageAdapter(tuple(case["image_shape"]), headwise=True, normalize_patches=True)
    model = merlin.PhotonicGenerator(layer(case, circuit, latent.shape[1], ["w"]), adapter, count=case["heads"])
    with torch.no_grad():
        for parameter, values in zip(model.parameters(), arrays["weights"], strict=True):
            parameter.copy_(torch.tensor(values).ravel())
    return model


def qgan(case: dict[str, Any], arrays: Any) -> Callable[[], torch.Tensor]:
    model, latent = generator(case, arrays), torch.tensor(arrays["latent"])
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


def time_circuit(case: dict[str, Any]) -> dict[str, float]:
    """The best of at least four calls, and of more within two seconds. Its answers replace the input file."""
    arrays = {name: torch.tensor(array) for name, array in np.load(case["input"]).items()}
    circuit, _ = two_meshes(case["modes"], len(case["sources"]))
    model, times = layer(case, circuit, case["modes"], ["w"]), list[float]()
    (weights,) = model.parameters()
    with torch.no_grad():
        weights.copy_(arrays["weights"])
    while len(times) < 4 or sum(times) < 2:
        began = time.perf_counter()
        probabilities = model(arrays["inputs"])
        (grad,) = torch.autograd.grad((probabilities * arrays["scores"]).sum(), weights)
        times.append(time.perf_counter() - began)
    np.savez(case["input"], probabilities=probabilities.detach(), grad_weights=grad)
    return {"seconds": min(times)}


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
    measure = time_slos if task.get("slos") else time_circuit if task["workload"] == "circuit" else time_merlin
    print(json.dumps(measure(task)))
