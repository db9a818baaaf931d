"""How good a reconstruction is, iteration by iteration."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from workloads.base import Host
from workloads.imaging.problem import Problem, energy, row_blocks
from workloads.imaging.solver import Solver
from workloads.imaging.state import State

BATCH_PIXELS = 2**18  # small views are taken together, so that a GPU is not asked for each


def _inside(region: Host, x: Host, truth: Host) -> Iterator[tuple[Host, Host]]:
    for rows in row_blocks(region.shape):
        yield x[rows][region[rows]], truth[rows][region[rows]]


def best_turn(x: Host, problem: Problem, region: Host) -> complex:
    """The global phase factor that brings `x` closest to the truth, or else to 1. A reference wave fixes the phase."""
    if problem.reference is not None:
        return 1
    truth = np.broadcast_to(1, x.shape) if problem.truth is None else problem.truth
    overlap = sum(np.sum(ours.conj() * true, dtype=complex) for ours, true in _inside(region, x, truth))
    return complex(np.exp(1j * np.angle(overlap)))


def nmse(x: Host, problem: Problem, region: Host) -> float | None:
    """`Σ |turn · x − truth|² / Σ |truth|²` over the region, if there is a truth."""
    if problem.truth is None:
        return None
    turn = best_turn(x, problem, region)
    error = 0.0
    whole = 0.0
    for ours, true in _inside(region, x, problem.truth):
        error += float(np.sum(np.abs(turn * ours - true) ** 2, dtype=float))
        whole += float(np.sum(np.abs(true) ** 2, dtype=float))
    return error / whole if whole else None


def _good_energy(plane: Host, problem: Problem, view: int) -> float:
    """`Σ plane²` over a view's pixels that are not masked."""
    return energy(plane if problem.bad_pixels is None else np.where(problem.bad(view), 0, plane))


def measured_energy(problem: Problem) -> float:
    """`Σ y²` over the pixels that are not masked."""
    return sum(_good_energy(problem.amplitudes[view], problem, view) for view in problem.views)


def residual(problem: Problem, predicted: Iterable[Host]) -> float:
    """`‖predicted − y‖ / ‖y‖` over the pixels that are not masked, for each view's centred amplitudes in turn."""
    planes = zip(problem.views, predicted, strict=True)
    misfit = sum(_good_energy(plane - problem.amplitudes[view], problem, view) for view, plane in planes)
    return math.sqrt(misfit / measured_energy(problem))


def residual_floor(problem: Problem, noise_variance: float | None = None) -> float:
    """The residual that noise alone gives, `√(v · pixels / Σ y²)`. Unless given, `v` is the problem's own."""
    pixels = problem.amplitudes.size - sum(np.count_nonzero(problem.bad(view)) for view in problem.views)
    v = problem.noise_variance if noise_variance is None else noise_variance
    return math.sqrt(v * pixels / measured_energy(problem))


def _misfit_of_buffer(state: State) -> float:
    """`Σ (|A x + c| − y)²` for the waves that the solver holds at the detector."""
    xp = state.backend.xp
    views, *shape = state.amplitudes.shape
    step = max(BATCH_PIXELS // math.prod(shape), 1)
    misfit = 0.0
    for first in range(0, views, step):
        batch = slice(first, first + step)
        difference = xp.abs(state.plan.data[batch])
        difference /= state.plan.gain
        difference -= state.amplitudes[batch]
        difference *= difference
        if state.has_bad_pixels:
            difference = xp.where(xp.isnan(state.amplitudes[batch]), 0, difference)
        misfit += float(xp.sum(difference, dtype=xp.float64))
    return misfit


def convergence(output: Host, problem: Problem, solver: Solver, iterations: int) -> dict[str, list[float]]:
    """The residual and, where the truth is known, the error: at the start and after each iteration.

    The last point of each scores `output` itself; a replay gives those before it.
    """
    state = solver.state
    region = problem.region()
    measured = measured_energy(problem)
    curves: dict[str, list[float]] = {"residual": []}

    def add_point(x: Host, its_residual: float) -> None:
        curves["residual"].append(its_residual)
        error = nmse(x, problem, region)
        if error is not None:
            curves.setdefault("nmse", []).append(error)

    def watch() -> None:
        add_point(state.backend.to_numpy(state.x), math.sqrt(_misfit_of_buffer(state) / measured))

    solver.restart()
    for _ in range(iterations):
        solver.iterate(watch)
    add_point(output, residual(problem, (np.abs(problem.wave(output, view)) for view in problem.views)))
    return curves
