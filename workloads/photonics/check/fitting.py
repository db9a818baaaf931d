"""The check of one training step of the interferometers."""

from typing import NamedTuple

import numpy as np

from workloads.base import TOLERANCE, Host, Outputs, expect_small, relative_error
from workloads.photonics.check.bounds import check_gradient, check_probabilities, expect_shapes
from workloads.photonics.check.oracle import Chunks, Solution, expansion_for


class FittingStep(NamedTuple):
    """What a step was given, and where it left the angles."""

    start: Host
    target: Host
    learning_rate: float
    end: Host


def _check_adam(step: FittingStep, grad: Host, rows: slice) -> None:
    """Adam's first averages are `g` and `g²`, once their bias is corrected. So it moves by `rate·g / (|g| + 10⁻⁸)`.

    The move may be off by 16 roundings, and the angle, which is far larger, by two.
    """
    g = grad[rows].astype(float)
    expected = step.start[rows] - step.learning_rate * g / (np.abs(g) + 1e-8)
    rounding = np.finfo(grad.dtype).eps * (2 * np.abs(expected) + 16 * step.learning_rate)
    error = np.max(np.abs(step.end[rows] - expected) / rounding, initial=0)
    expect_small("Adam's step, in units of its rounding", float(error), 1)


def check_step(outputs: Outputs, step: FittingStep, chunks: Chunks) -> dict[str, float]:
    """The loss is `Σ (p - target)²`, so its gradient for the probabilities is `2·(p - target)`."""
    expect_shapes(outputs, probabilities=step.target.shape, grad_angles=step.start.shape, loss=())
    probabilities = outputs["probabilities"]
    grad = outputs["grad_angles"]
    expansion = expansion_for(chunks.circuit)

    def judge(rows: slice) -> tuple[float, float, float]:
        start = step.start[rows]
        target = step.target[rows]
        solution = Solution(chunks.circuit, expansion, start[:, None], np.zeros((len(start), 0)))
        p = solution.probabilities
        error = check_probabilities(probabilities[rows], solution)
        residual = np.subtract(probabilities[rows], target, dtype=float)
        loss = np.einsum("rs,rs->", residual, residual)
        np.subtract(p, target, out=residual)
        expected = 2 * solution.gradients(residual)[0]
        gradient_error = check_gradient("grad_angles", grad[rows], expected, np.einsum("rs,rs->r", p, p))
        _check_adam(step, grad, rows)
        return error, gradient_error, loss

    errors, gradient_errors, losses = zip(*chunks.map(judge), strict=True)
    expect_small("loss", relative_error(outputs["loss"], sum(losses)), TOLERANCE[grad.dtype.name])
    return {"check_error": max(errors), "check_gradient_error": max(gradient_errors)}
