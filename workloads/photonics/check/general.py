"""The check of a forward and a backward pass through a general circuit, whose loss is `Re Σ conj(g)·y`."""

from typing import NamedTuple

import numpy as np

from workloads.base import TOLERANCE, Host, Outputs, expect_small
from workloads.photonics.check.bounds import check_gradient, expect_shapes
from workloads.photonics.check.optics import LightPath
from workloads.photonics.check.oracle import Chunks, Solution, solver_for
from workloads.photonics.check.readout import expected_output
from workloads.photonics.circuits.description import Circuit


class PassArguments(NamedTuple):
    """What a pass was given."""

    weights: Host
    inputs: Host
    scores: Host  # g, in the shape of the output y; a complex number is a pair of reals
    phase_errors: Host  # (batch, draws), as shares of their largest; there may be none


class KnownUnitary(NamedTuple):
    """A circuit's unitary at some values, from whatever made the circuit."""

    weights: Host
    inputs: Host
    unitary: Host


def check_reading(circuit: Circuit, known: KnownUnitary) -> None:
    """The oracle shares the circuit's description with what is timed, so that description is checked too."""
    light = LightPath(circuit, known.weights[None], known.inputs[None]).light[0]
    error = np.abs(light - known.unitary[:, circuit.sources]).max()
    expect_small("the circuit as it was read, against Perceval's unitary", error, TOLERANCE["float64"])


def _expect_light(solution: Solution) -> None:
    """Where interference leaves no light that is selected, the probabilities are rounding errors over their sum."""
    if solution.totals.min() >= 1e-24:
        return
    is_ideal = solution.circuit.device is None
    passing, cure = ("is unbunched", "Use space=fock") if is_ideal else ("passes the selection", "Select less")
    raise AssertionError(
        f"probabilities: only {solution.totals.min():.1g} of the light {passing}, so their sum cannot be "
        f"divided by. {cure}"
    )


def check_pass(outputs: Outputs, name: str, given: PassArguments, chunks: Chunks) -> dict[str, float]:
    """`name` is the choice of `output`, and its key among the `outputs`."""
    circuit = chunks.circuit
    weights, inputs, scores, phase_errors = given
    shapes = {name: scores.shape[:2], "loss": (), "grad_weights": weights.shape, "grad_inputs": inputs.shape}
    expect_shapes(outputs, **shapes)
    solve = solver_for(circuit)
    output = expected_output(name, circuit)
    term_sizes = np.zeros(len(inputs))  # for each row, the length of the vector of the loss's terms
    for_inputs = np.zeros(inputs.shape)

    def judge(rows: slice) -> tuple[float, float, Host]:
        count = rows.stop - rows.start
        all_inputs = np.hstack([inputs[rows], phase_errors[rows]])
        solution = solve(np.tile(weights, (count, 1)), all_inputs, np.zeros(count, int))
        _expect_light(solution)
        y = output.values(solution)
        error = output.judge(name, outputs[name][rows], y, solution)
        g = scores[rows].astype(float)
        # As reals, a complex number is two columns, and the loss is a plain sum of products.
        real_g = g.reshape(len(g), -1)
        real_y = y.view(float)
        loss = np.einsum("rs,rs->", real_g, real_y)
        term_sizes[rows] = np.sqrt(np.einsum("rs,rs,rs,rs->r", real_g, real_g, real_y, real_y))
        for_weights, for_inputs[rows] = output.gradients(real_g.view(y.dtype), solution)
        return error, loss, for_weights.sum(axis=0)

    worst = 0.0
    loss = 0.0
    for_weights = np.zeros(weights.shape)
    for error, chunk_loss, chunk_gradient in chunks.map(judge):
        worst = max(worst, error)
        loss += chunk_loss
        for_weights += chunk_gradient
    size = float(np.linalg.norm(term_sizes))
    expect_small("loss", abs(float(outputs["loss"]) - loss) / (abs(loss) + size), TOLERANCE[scores.dtype.name])

    # A gradient that vanishes leaves the rounding of its terms, which grow with the factors of the angles.
    steepest = 10 * max([1.0, *(abs(element.scale) for element in circuit.elements or ())])
    errors = [0.0]
    if circuit.weights:
        errors.append(check_gradient("grad_weights", outputs["grad_weights"], for_weights[None], steepest * size))
    if circuit.inputs:
        errors.append(check_gradient("grad_inputs", outputs["grad_inputs"], for_inputs, steepest * term_sizes))
    return {"check_error": worst, "check_gradient_error": max(errors)}
