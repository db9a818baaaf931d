"""How good a reconstruction is, iteration by iteration."""

import numpy as np

from workloads.base import Host
from workloads.imaging.problem import Problem
from workloads.imaging.solver import Solver


def best_turn(x: Host, truth: Host) -> complex:
    """The global phase factor that brings `x` closest to the truth."""
    return complex(np.exp(1j * np.angle(np.sum(x.conj() * truth))))


def convergence(solver: Solver, problem: Problem, iterations: int) -> dict[str, list[float]]:
    """The residual and, where the truth is known, the error: at the start and after each iteration."""
    state, backend, xp = solver.state, solver.state.backend, solver.state.backend.xp
    curves: dict[str, list[float]] = {"residual": []}
    measured = float(xp.sum(state.amplitudes**2, dtype=xp.float64))
    region = problem.region()
    truth = None if problem.truth is None else problem.truth[region]

    def energy(values: Host) -> float:
        return float(np.sum(np.abs(values) ** 2, dtype=float))

    def watch() -> None:
        misfit = xp.abs(state.plan.data) / state.plan.gain - state.amplitudes
        curves["residual"].append((float(xp.sum(misfit**2, dtype=xp.float64)) / measured) ** 0.5)
        if truth is not None and truth.any():
            x = backend.to_numpy(state.x)[region]
            x = x if state.has_reference else x * best_turn(x, truth)
            curves.setdefault("nmse", []).append(energy(x - truth) / energy(truth))

    solver.solve(iterations, watch=watch)
    return curves
