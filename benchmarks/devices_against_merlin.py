"""Time noisy devices in MerLin 0.4.2 and in lumibench: forward and backward, on one thread, in float32.

Both sides get the same circuit, weights and batch of 32 inputs, and each time is the best call. Their probabilities are
compared key by key. Run with `--side`, this file is MerLin's half, in MerLin's own environment.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import perceval
import torch
from perceval_circuits import two_meshes

BATCH = 32
PAIRS = {"g2": 0.02, "g2_distinguishable": False}  # MerLin makes this choice itself if the indistinguishability is 1


class NoisyCase(NamedTuple):
    noise: dict[str, float]
    modes: int
    photons: int
    limit_s: float  # for MerLin's process; 0 leaves MerLin out


CASES = [
    NoisyCase({"transmittance": 0.8}, 12, 6, limit_s=70),
    NoisyCase({"indistinguishability": 0.9}, 12, 4, limit_s=25),
    NoisyCase({"indistinguishability": 0.9}, 12, 6, limit_s=0),
    NoisyCase(PAIRS, 6, 3, limit_s=20),
    NoisyCase(PAIRS, 12, 4, limit_s=40),
]


def one_pass(layer: Any, modes: int) -> Callable[[], torch.Tensor]:
    """Gives the layer seeded weights. The loss does not depend on the order of the keys."""
    (weights,) = layer.parameters()
    rng = np.random.default_rng(0)
    inputs = torch.tensor(rng.uniform(0, 2 * np.pi, (BATCH, modes)), dtype=torch.float32)
    with torch.no_grad():
        weights.copy_(torch.tensor(rng.uniform(0, 2 * np.pi, weights.shape)))

    def run() -> torch.Tensor:
        output = layer(inputs)
        probabilities = output if isinstance(output, torch.Tensor) else output.to_tensor()
        torch.autograd.grad(torch.dot(probabilities.ravel(), probabilities.ravel()), weights)
        return probabilities.detach()

    return run


def seconds_of(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def merlin_side(case: NoisyCase, file: str) -> None:
    """Prints the seconds of each call as it ends, so that a process that runs out of time still gives some."""
    import merlin

    circuit, state = two_meshes(case.modes, case.photons)
    layer = merlin.QuantumLayer(
        input_size=case.modes,
        circuit=circuit,
        input_state=state,
        trainable_parameters=["w"],
        input_parameters=["x"],
        measurement_strategy=merlin.MeasurementStrategy.probs(merlin.ComputationSpace.FOCK),
        noise=perceval.NoiseModel(**case.noise),
        dtype=torch.float32,
    )
    run = one_pass(layer, case.modes)
    results: list[torch.Tensor] = []
    print(f"began {time.time()}", flush=True)
    for _ in range(3):
        print(f"seconds {seconds_of(lambda: results.append(run()))}", flush=True)
        keys = layer.output_keys
        is_by_level = not np.isscalar(keys[0][0])  # with g2, there is a list for each number of photons
        flat = [key for level in keys for key in level] if is_by_level else keys
        np.savez(f"{file}.new.npz", keys=np.array([tuple(key) for key in flat]), row=results.pop()[0])
        Path(f"{file}.new.npz").replace(file)


def ask_merlin(python: str, case: NoisyCase, file: Path) -> tuple[float, bool]:
    """The seconds of its best call, and whether any call ended. If none did, the seconds are a lower bound."""
    command = [python, __file__, python, "--side", json.dumps([case, str(file)])]
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=variables, timeout=case.limit_s).stdout
    except subprocess.TimeoutExpired as expired:
        output = expired.stdout or b""
    lines = [line.split() for line in output.decode().splitlines() if line.startswith(("began ", "seconds "))]
    calls = [float(value) for name, value in lines if name == "seconds"]
    if calls:
        return min(calls), True
    if not lines:
        raise SystemExit(f"MerLin did not build its layer in {case.limit_s} s. Raise --patience")
    return time.time() - float(lines[0][1]), False


def difference(layer: Any, ours: torch.Tensor, file: Path) -> float:
    """The largest one in the first row, as a share of its largest probability."""
    saved = np.load(file)
    theirs = dict(zip(map(tuple, saved["keys"].tolist()), saved["row"].tolist(), strict=True))
    expected = np.array([theirs.get(key, 0.0) for key in layer.output_keys])
    return float(np.abs(ours[0].numpy() - expected).max() / expected.max())


def measure(python: str, case: NoisyCase, file: Path) -> list[str]:
    from runner.support import units
    from workloads.photonics.nn import QuantumLayer

    circuit, state = two_meshes(case.modes, case.photons)
    layers = [QuantumLayer.from_perceval(circuit, state, ["w"], ["x"], noise=noise) for noise in (None, case.noise)]
    runs = [one_pass(layer, case.modes) for layer in layers]
    ideal, noisy = (min(seconds_of(run) for _ in range(20)) for run in runs)
    label = ", ".join(f"{name}={value}" for name, value in case.noise.items())
    cells = [label, f"{case.modes}, {case.photons}", units.duration(noisy), f"{noisy / ideal:.1f}"]
    if not case.limit_s:
        return [*cells, "", "", ""]
    theirs, ended = ask_merlin(python, case, file)
    bound = "" if ended else "over "
    error = f"{difference(layers[1], runs[1](), file):.0e}" if file.exists() else ""
    return [*cells, bound + units.duration(theirs), f"{bound}{theirs / noisy:,.0f}×", error]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has MerLin")
    parser.add_argument("--patience", type=float, default=1, help="a factor on MerLin's time limits; 0 leaves it out")
    parser.add_argument("--case", type=int, action="append", help="only this row, counted from 0")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.side:
        fields, file = json.loads(args.side)
        return merlin_side(NoisyCase(*fields), file)
    from common import print_table, scratch

    rows = []
    with scratch() as folder:
        for number in args.case or range(len(CASES)):
            case = CASES[number]._replace(limit_s=args.patience * CASES[number].limit_s)
            rows.append(measure(args.python, case, folder / f"{number}.npz"))
    print_table(["noise", "modes, photons", "ours", "÷ ideal", "MerLin", "ratio", "difference"], rows)


if __name__ == "__main__":
    main()
