"""The peer's half of states_against_merlin.py. It runs in MerLin's own environment and prints one JSON line."""

import json
import sys
from typing import Any

import merlin
import numpy as np
import torch
from state_cases import best_seconds, circuit_of


def _loaded(module: Any, weights: torch.Tensor) -> torch.Tensor:
    (parameter,) = module.parameters()
    with torch.no_grad():
        parameter.copy_(weights)
    return parameter


def model_of(task: dict[str, Any]) -> Any:
    circuit, state = circuit_of(task["work"], task["modes"], task["photons"])
    if task["work"] == "state":
        strategy = merlin.MeasurementStrategy.probs(merlin.ComputationSpace.FOCK)
        return merlin.QuantumLayer(
            circuit=circuit, n_photons=task["photons"], trainable_parameters=["w"], measurement_strategy=strategy
        )
    feature_map = merlin.FeatureMap(circuit, task["modes"], input_parameters="x", trainable_parameters=["w"])
    # We do not project an exact matrix, so neither must the peer.
    return merlin.FidelityKernel(feature_map, state, force_psd=False)


def main(task: dict[str, Any]) -> dict[str, float]:
    """The answers replace the input file."""
    arrays = {name: torch.tensor(array) for name, array in np.load(task["input"]).items()}
    model = model_of(task)
    weights = _loaded(model, arrays["weights"])
    answers = {}

    def step() -> None:
        output = model(arrays["given"])
        (answers["gradient"],) = torch.autograd.grad((output * arrays["scores"]).sum(), weights)
        answers["output"] = output.detach()

    seconds = best_seconds(step, calls=2)
    np.savez(task["input"], **answers)
    return {"seconds": seconds}


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(main(json.loads(sys.argv[1]))))
