"""Train the generator with its defaults on each digit, and print the scores beside those of the real images.

Each run passes the workload's check. A cell is the mean over the seeds, with their least and greatest.
"""

import argparse

import numpy as np
from common import print_table

from backends.numpy_backend import NumpyBackend
from workloads import Metrics
from workloads.base import untimed
from workloads.photonics.training import QGANTraining

SCORES = ("ssim", "diversity", "energy_distance")


def train(workload: QGANTraining, seed: int) -> Metrics:
    backend = NumpyBackend(threads=1).open()
    trial = workload.prepare(backend, np.random.default_rng(seed))
    outputs = trial(untimed)
    workload.check(outputs, trial, backend)
    return workload.metrics(outputs, trial)


def row(workload: QGANTraining, seeds: int) -> list[str]:
    runs, cells = [train(workload, seed) for seed in range(seeds)], [str(workload.digit)]
    for name in SCORES:
        values = np.array([run[name] for run in runs])
        cells += [f"{values.mean():.3f} ({values.min():.2f} to {values.max():.2f})", f"{runs[0][f'real_{name}']:.3f}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--losses", nargs="+", default=["adversarial", "energy"])
    parser.add_argument("--digits", nargs="+", type=int, default=range(10))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for loss in args.losses:
        rows = [row(QGANTraining(digit, loss), args.seeds) for digit in args.digits]
        print_table([loss, *(header for name in SCORES for header in (name, "real"))], rows)


if __name__ == "__main__":
    main()
