"""Time an iteration of the adversarial training on MerLin 0.4.2 beside lumibench's, on the same threads.

MerLin starts from the same weights and gets the same draws, and its losses must follow ours. Its time is its best
iteration and ours is the mean of a whole run through the runner, which can only understate the ratio.
"""

import argparse
from pathlib import Path

import numpy as np
from against_merlin import ask_peer
from common import cases_of, print_table, scratch

from backends import Backend
from backends.machine import usable_cpus
from runner.support import units
from workloads.base import Host
from workloads.photonics.training import QGANTraining
from workloads.photonics.training.trainers import AdversarialTrainer


def record_start(workload: QGANTraining, iterations: int, file: Path) -> Host:
    """Save the initial weights and the draws of the first iterations, and return our losses in them."""
    trainer = workload.prepare(Backend(), np.random.default_rng(0)).trainer
    assert isinstance(trainer, AdversarialTrainer)
    trainer.restart(np.random.default_rng(0))
    start = {"weights": trainer.generator.weights.copy(), "discriminator": trainer.discriminator.weights.copy()}
    taken = [
        (trainer.iterate(i), trainer.latents.copy(), trainer.real.copy(), trainer.noise.copy())
        for i in range(iterations)
    ]
    losses, latents, real, noise = map(np.array, zip(*taken, strict=True))
    np.savez(file, **start, latents=latents, latent=latents[0, 0], real=real, noise=noise)
    return losses


def time_merlin(python: str, iterations: int, threads: int) -> float:
    workload = QGANTraining()
    task = {
        name: getattr(workload, name) for name in ("modes", "space", "heads", "learning_rate", "discriminator_rate")
    }
    task |= {"sources": workload.circuit.sources, "image_shape": workload.image_map.shape, "threads": threads}
    with scratch() as folder:
        losses = record_start(workload, iterations, folder / "input.npz")
        peer = ask_peer(python, task | {"input": str(folder / "input.npz")}, "merlin_training_side.py")
    difference = np.abs(losses - peer["losses"]).max()
    if not difference < 1e-4:
        raise SystemExit(f"The losses differ by {difference:.2g}, so the work is not the same")
    print(f"Over {iterations} iterations, the losses differ by at most {difference:.1g}.\n")
    return peer["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has MerLin")
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--iterations", type=int, default=QGANTraining.iterations, help="ours")
    parser.add_argument("--peer-iterations", type=int, default=10)
    args = parser.parse_args()
    theirs = time_merlin(args.python, args.peer_iterations, args.threads)
    overrides = (f"backend.threads={args.threads}", f"workload.iterations={args.iterations}")
    rows = [["MerLin", units.duration(theirs), "1×"]]
    for case in cases_of("-m", "workload=qgan_training", "backend=numpy,torch", *overrides):
        ours = case["phases"]["train"]["median_s"] / args.iterations
        rows.append([str(case["params"]["backend"]), units.duration(ours), f"{theirs / ours:,.0f}×"])
    print_table(["adversarial", "an iteration", "ratio"], rows)


if __name__ == "__main__":
    main()
