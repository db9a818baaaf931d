"""Expectation propagation as a workload's trial, with its check, metrics and pictures."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from backends import Array
from workloads import Metrics, Phase
from workloads.base import Host, Outputs
from workloads.imaging.check import check_solve
from workloads.imaging.problem import Problem
from workloads.imaging.quality import best_turn, convergence
from workloads.imaging.solver import Solver

PROFILED_ITERATIONS = 20  # for `fft_share`


@dataclass
class ImagingTrial:
    problem: Problem
    solver: Solver
    iterations: int

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("solve"):
            x = self.solver.solve(self.iterations)
        return {"object": x + 0}  # a copy, in every library

    def check(self, outputs: Outputs, iterations: int, rng: np.random.Generator) -> Metrics:
        """`outputs` must be those of the latest call, and `iterations` is what the workload asked for."""
        return {"check_error": check_solve(outputs["object"], self.problem, self.solver, iterations, rng)}

    def metrics(self, outputs: Outputs, iterations: int, timings: Mapping[str, float]) -> Metrics:
        with self.solver.state.backend.breakdown() as seconds:
            self.solver.solve(min(iterations, PROFILED_ITERATIONS))
        return {
            **convergence(outputs["object"], self.problem, self.solver, iterations),
            "time_per_iteration_s": timings["solve"] / iterations,
            "fft_share": seconds["fft"] / sum(seconds.values()),
        }

    def pictures(self, outputs: Outputs) -> dict[str, Host]:
        x = outputs["object"]
        region = self.problem.region()
        return object_pictures(x, self.problem.truth, region, best_turn(x, self.problem, region))


def object_pictures(x: Host, truth: Host | None, region: Host, turn: complex = 1) -> dict[str, Host]:
    """The object, and the truth if it is known. Pixels that the data do not determine are NaN, which is drawn blank."""
    rows = np.flatnonzero(region.any(axis=1))
    columns = np.flatnonzero(region.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    images = {"recovered": np.where(region[box], x[box], np.nan)}
    images["recovered"] *= turn
    if truth is not None:
        images["true"] = np.where(region[box], truth[box], np.nan)
        images["difference"] = np.abs(images["recovered"] - images["true"])
    return images
