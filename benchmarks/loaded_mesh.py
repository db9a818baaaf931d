"""Our own mesh, built in Perceval and loaded, beside the built-in `QuantumLayer`: forward and backward.

Both run in one process, in turns. The script stops if their numbers differ.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from common import print_table
from perceval_circuits import our_mesh

from backends.machine import usable_cpus
from runner.support import units
from workloads.photonics.circuits.states import spread_sources
from workloads.photonics.nn import QuantumLayer

SIZES = [(5, 2, 32), (8, 3, 4), (12, 4, 64), (20, 4, 8), (16, 8, 8), (50, 2, 8)]  # modes, photons, batch
INPUTS = 4
Step = Callable[[], tuple[torch.Tensor, ...]]


def steps(modes: int, photons: int, batch: int, dtype: torch.dtype) -> list[Step]:
    """The built-in layer's and the loaded one's, on the same weights and inputs."""
    built_in = QuantumLayer(INPUTS, modes, photons, dtype=dtype)
    state = [int(mode in spread_sources(modes, photons)) for mode in range(modes)]
    loaded = QuantumLayer.from_perceval(
        our_mesh(modes, INPUTS), input_state=state, trainable_parameters=["w"], input_parameters=["x"], dtype=dtype
    )
    with torch.no_grad():
        loaded.weights.copy_(built_in.weights.ravel())
    inputs = torch.randn(batch, INPUTS, dtype=dtype, requires_grad=True)
    scores = torch.randn(batch, built_in.output_size, dtype=dtype)

    def step_of(layer: QuantumLayer) -> Step:
        def step() -> tuple[torch.Tensor, ...]:
            probabilities = layer(inputs)
            return probabilities, *torch.autograd.grad(probabilities, (layer.weights, inputs), scores)

        return step

    return [step_of(built_in), step_of(loaded)]


def difference(built_in: Step, loaded: Step) -> float:
    """The largest of any output, as a share of its largest value."""
    pairs = zip(built_in(), loaded(), strict=True)
    return max(((a.ravel() - b.ravel()).abs().max() / a.abs().max()).item() for a, b in pairs)


def timed(step: Step, calls: int) -> float:
    step()
    began = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - began) / calls


def row(modes: int, photons: int, batch: int, turns: int) -> list[str]:
    label = f"{modes} modes, {photons} photons, batch {batch}"
    if not (error := difference(*steps(modes, photons, batch, torch.float64))) < 1e-9:
        raise SystemExit(f"{label}: the two differ by {error:.2g}, so the work is not the same")
    both = steps(modes, photons, batch, torch.float32)
    calls = max(round(0.005 / min(timed(step, 3) for step in both)), 1)
    times = [[timed(step, calls) for step in both] for _ in range(turns)]
    low, ratio, high = statistics.quantiles(loaded / built_in for built_in, loaded in times)
    medians = (units.duration(statistics.median(column)) for column in zip(*times, strict=True))
    return [label, *medians, f"{ratio:.2f}×", f"{low:.2f} to {high:.2f}", f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--first", type=int, default=len(SIZES), help="only so many of the sizes")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    rows = [row(*size, args.turns) for size in SIZES[: args.first]]
    print_table(["case", "built-in", "loaded", "ratio", "its quartiles", "difference in float64"], rows)


if __name__ == "__main__":
    main()
