"""The check of a solve: its output and a replay are judged by a second implementation of the equations."""

import numpy as np

from workloads.base import TOLERANCE, Host, expect_small
from workloads.imaging.judge import StageJudge
from workloads.imaging.problem import Problem, complex_normal, row_blocks
from workloads.imaging.solver import Solver

SCATTER_MARGIN = 100  # the timed solve may differ from a replay this many times more than replays do


def _distance(a: Host, b: Host) -> float:
    """The largest difference, as a share of `b`'s largest pixel."""
    blocks = list(row_blocks(a.shape))
    difference = np.max([np.abs(a[rows] - b[rows]).max() for rows in blocks])
    return float(difference / max(1e-300, *(float(np.abs(b[rows]).max()) for rows in blocks)))


def _scatter(problem: Problem, solver: Solver, iterations: int, rng: np.random.Generator) -> float:
    """How far rounding alone moves further solves from the one just made: not at all, if they repeat exactly.

    A GPU's atomic additions may by chance fall in the same order twice, so there the start is moved by a rounding.
    """
    backend = solver.state.backend
    dtype = solver.state.dtype
    replay = backend.to_numpy(solver.state.x).copy()
    distances = []
    for _ in range(3):
        start = None
        if backend.on_gpu:
            nudge = np.finfo(dtype).eps * complex_normal(rng, problem.shape) / np.sqrt(problem.prior_precision())
            start = backend.asarray(problem.start + nudge, problem.start.dtype)
        distances.append(_distance(backend.to_numpy(solver.solve(iterations, start)), replay))
    return max(distances)


def check_solve(output: Host, problem: Problem, solver: Solver, iterations: int, rng: np.random.Generator) -> float:
    """StageJudge the output of the solver's latest solve. Returns the largest error, or raises `AssertionError`.

    The output must follow from the last messages of that very solve. A replay then has its first iteration, its first
    damped one and its last judged, and must end at the output as closely as replays agree with each other.
    """
    if output.shape != problem.shape:
        raise AssertionError(f"the object has shape {output.shape}, not {problem.shape}")
    if not np.isfinite(output).all():
        raise AssertionError("the object holds NaN or infinity")
    if solver.iterations_done != iterations:
        raise AssertionError(f"the solver made {solver.iterations_done} iterations, not {iterations}")
    judge = StageJudge(problem, solver)
    judge.object("the output", output)

    solver.restart()
    judge.start()
    for number in range(iterations):
        judge.iteration(in_full=number in (0, 1, iterations - 1))

    distance = _distance(output, solver.state.backend.to_numpy(solver.state.x))
    tolerance = TOLERANCE[solver.state.dtype]
    if distance > tolerance:
        tolerance += SCATTER_MARGIN * _scatter(problem, solver, iterations, rng)
    expect_small("the output against a replay", distance, tolerance)
    return judge.largest_error
