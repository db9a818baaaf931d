"""Time input states and fidelity kernels beside MerLin 0.4.2: one thread, float32, forward and backward.

Each side's time is its best call. Only ours also takes the gradient for the states or inputs. The outputs and the
weights' gradients must agree. MerLin's kernel has `U(x)·U(y)†` where ours has `U(y)†·U(x)`, so its answers are compared
with ours for the transposed circuit, which is the same work.
"""

import argparse
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import perceval
import torch
from against_merlin import ask_peer
from common import print_table, scratch
from state_cases import best_seconds, circuit_of

from runner.support import units
from workloads.base import TOLERANCE, relative_error
from workloads.photonics.nn import FidelityKernel, QuantumLayer

CASES = [("state", 6, 3, 32), ("state", 12, 4, 32), ("kernel", 6, 3, 200)]  # work, modes, photons, rows
LARGE_KERNEL = (24, 10, 1000)


def transposed(circuit: Any) -> Any:
    """Each component here is a symmetric matrix, so the transposed circuit has them in the opposite order."""
    result = perceval.Circuit(circuit.m)
    for modes, part in reversed(list(circuit)):
        result.add(modes[0], part)
    return result


def our_answers(module: Any, given: torch.Tensor, scores: torch.Tensor) -> dict[str, torch.Tensor]:
    output = module(state=given) if given.is_complex() else module(given)
    gradient, _ = torch.autograd.grad((output * scores).sum(), (module.weights, given))
    return {"output": output.detach(), "gradient": gradient}


def compare(python: str, file: Path, work: str, modes: int, photons: int, rows: int) -> list[str]:
    circuit, state = circuit_of(work, modes, photons)
    if work == "state":
        module = QuantumLayer.from_perceval(circuit, state, ["w"])
        like_merlin = module
        given = torch.randn(rows, len(module.input_keys), dtype=torch.complex64)
        scores = torch.randn(rows, module.output_size)
    else:
        module = FidelityKernel.from_perceval(circuit, state, ["w"], ["x"])
        like_merlin = FidelityKernel.from_perceval(transposed(circuit), state, module.weight_names, module.input_names)
        like_merlin.weights = module.weights
        given = torch.randn(rows, modes)
        scores = torch.randn(rows, rows)
    np.savez(file, weights=module.weights.detach(), given=given, scores=scores)
    task = {"work": work, "modes": modes, "photons": photons, "input": str(file), "threads": 1}
    theirs = ask_peer(python, task, "merlin_states_side.py")["seconds"]

    given.requires_grad_()
    answers = our_answers(like_merlin, given, scores)
    error = max(relative_error(answers[name].numpy(), array) for name, array in np.load(file).items())
    label = f"{work}, {modes} modes, {photons} photons, {rows} rows"
    if not error < TOLERANCE["float32"]:
        raise SystemExit(f"{label}: the outputs or gradients differ by {error:.2g}, so the work is not the same")
    ours = best_seconds(lambda: our_answers(module, given, scores), calls=20)
    return [label, units.duration(theirs), units.duration(ours), f"{theirs / ours:,.0f}×", f"{error:.0e}"]


def large_kernel(modes: int, photons: int, rows: int) -> list[str]:
    """The peak is the whole process's, with torch, Perceval and the other cases."""
    kernel = FidelityKernel.from_perceval(*circuit_of("kernel", modes, photons), ["w"], ["x"])
    x = (torch.randn(rows, modes) / 4).requires_grad_()
    kernel(x[:2]).sum().backward()  # this loads the compiled code
    began = time.perf_counter()
    matrix = kernel(x)
    middle = time.perf_counter()
    matrix.square().sum().backward()
    ended = time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    label = f"{rows} × {rows}, {modes} modes, {photons} photons"
    return [label, units.duration(middle - began), units.duration(ended - middle), units.size(peak)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has MerLin")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with scratch() as folder:
        rows = [compare(args.python, folder / "input.npz", *case) for case in CASES]
    print_table(["work", "MerLin", "ours", "ratio", "difference"], rows)
    print_table(["kernel", "forward", "backward", "peak memory"], [large_kernel(*LARGE_KERNEL)])


if __name__ == "__main__":
    main()
