"""Time a loss on a second derivative in MerLin 0.4.2 and in lumibench, on one thread, in float32.

The loss is a physics-informed network's: the residual of `u'' + u' + u = 0` at 200 times `t`. Each mode's phase is a
multiple of `t`, and `u` is a weighted sum of the probabilities. A call works out the loss and its gradient by the
weights, and each time is the best call. The script stops if the two programs' losses or gradients differ. Run with
`--side`, this file is MerLin's half, in MerLin's own environment.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from perceval_circuits import two_meshes

BATCH = 200
PHOTONS = 3
CASES = [(modes, space) for modes in (6, 10) for space in ("fock", "unbunched")]
TOLERANCE = 1e-4  # as a share of the loss, and of the gradient's largest entry


class Answer(NamedTuple):
    seconds: float
    loss: float
    gradient: list[float]


def one_step(layer: Any, modes: int) -> Callable[[], torch.Tensor]:
    """Gives the layer seeded weights. An outcome's score follows from its key, so the keys' order does not matter."""
    (weights,) = layer.parameters()
    rng = np.random.default_rng(0)
    with torch.no_grad():
        weights.copy_(torch.tensor(rng.uniform(0, 2 * np.pi, weights.shape)))
    rates = torch.tensor(rng.uniform(-2, 2, modes), dtype=torch.float32)
    keys = np.array([tuple(key) for key in layer.output_keys])
    scores = torch.tensor(np.cos(keys @ rng.uniform(0, 2 * np.pi, modes)), dtype=torch.float32)

    def step() -> torch.Tensor:
        weights.grad = None
        t = torch.linspace(0, 1, BATCH, requires_grad=True)
        u = layer(t[:, None] * rates) @ scores
        (du,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        (ddu,) = torch.autograd.grad(du.sum(), t, create_graph=True)
        loss = (ddu + du + u).square().mean()
        loss.backward()
        return loss.detach()

    return step


def measure(layer: Any, modes: int, seconds: float) -> Answer:
    """The best of at least four calls, and of more within so many seconds."""
    step = one_step(layer, modes)
    loss = step()
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        began = time.perf_counter()
        loss = step()
        times.append(time.perf_counter() - began)
    (weights,) = layer.parameters()
    return Answer(min(times), loss.item(), weights.grad.tolist())


def merlin_side(modes: int, space: str, seconds: float) -> Answer:
    import merlin

    circuit, state = two_meshes(modes, PHOTONS)
    layer = merlin.QuantumLayer(
        input_size=modes,
        circuit=circuit,
        input_state=state,
        trainable_parameters=["w"],
        input_parameters=["x"],
        measurement_strategy=merlin.MeasurementStrategy.probs(merlin.ComputationSpace[space.upper()]),
        dtype=torch.float32,
    )
    return measure(layer, modes, seconds)


def our_side(modes: int, space: Any, seconds: float) -> Answer:
    from workloads.photonics.nn import QuantumLayer

    circuit, state = two_meshes(modes, PHOTONS)
    return measure(QuantumLayer.from_perceval(circuit, state, ["w"], ["x"], space=space), modes, seconds)


def ask_merlin(python: str, seconds: float) -> list[Answer]:
    command = [python, __file__, python, "--side", f"--seconds={seconds}"]
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=variables, text=True).stdout
    return [Answer(*fields) for fields in json.loads(output.splitlines()[-1])]


def difference(ours: Answer, theirs: Answer) -> float:
    """The larger of the relative differences in the loss and in the gradient."""
    in_loss = abs(ours.loss / theirs.loss - 1)
    in_gradient = np.abs(np.subtract(ours.gradient, theirs.gradient)).max() / np.abs(theirs.gradient).max()
    return float(np.max([in_loss, in_gradient]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has MerLin")
    parser.add_argument("--seconds", type=float, default=2, help="for how long each program repeats each case")
    parser.add_argument("--side", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.side:
        return print(json.dumps([merlin_side(modes, space, args.seconds) for modes, space in CASES]))
    from common import print_table

    from runner.support import units

    rows = []
    for (modes, space), theirs in zip(CASES, ask_merlin(args.python, args.seconds), strict=True):
        ours = our_side(modes, space, args.seconds)
        error = difference(ours, theirs)
        if not error <= TOLERANCE:
            raise SystemExit(f"With {modes} modes and space={space}, the losses or gradients differ by {error:.1e}")
        times = [units.duration(ours.seconds), units.duration(theirs.seconds)]
        rows.append([f"{modes}, {PHOTONS}", space, *times, f"{theirs.seconds / ours.seconds:.0f}×", f"{error:.0e}"])
    print_table(["modes, photons", "space", "ours", "MerLin", "ratio", "difference"], rows)


if __name__ == "__main__":
    main()
