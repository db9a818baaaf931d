"""The check of a forward and a backward pass through a general circuit, whose loss is `Σ g·p`."""

from typing import NamedTuple

import numpy as np

from workloads.base import TOLERANCE, Host, Outputs, expect_small
from workloads.photonics.check.bounds import check_gradient, check_probabilities, expect_shapes
from workloads.photonics.check.elements import Path
from workloads.photonics.check.oracle import Chunks, Solution, expansion_for
from workloads.photonics.circuit import Circuit


class Given(NamedTuple):
    """What a pass was given."""

    weights: Host
    inputs: Host
    scores: Host  # g


class Probe(NamedTuple):
    """A circuit's unitary at some values, from whatever made the circuit."""

    weights: Host
    inputs: Host
    unitary: Host


def check_reading(circuit: Circuit, probe: Probe) -> None:
    """The oracle shares the circuit's description with what is timed, so that description is checked too."""
    light = Path(circuit, probe.weights[None], probe.inputs[None]).light[0]
    error = np.abs(light - probe.unitary[:, circuit.sources]).max()
    expect_small("the circuit as it was read, against Perceval's unitary", error, TOLERANCE["float64"])


def _expect_light(solution: Solution) -> None:
    """Where interference leaves no unbunched light, the probabilities are rounding errors over their sum."""
    if solution.circuit.space == "unbunched" and solution.totals.min() < 1e-24:
        raise AssertionError(
            f"probabilities: only {solution.totals.min():.1g} of the light is unbunched, so their sum cannot be "
            "divided by. Use space=fock"
        )


def check_pass(outputs: Outputs, given: Given, chunks: Chunks) -> dict[str, float]:
    circuit, weights, inputs, scores = chunks.circuit, *given
    expect_shapes(outputs, probabilities=scores.shape, loss=(), grad_weights=weights.shape, grad_inputs=inputs.shape)
    probabilities, expansion = outputs["probabilities"], expansion_for(circuit)
    # A gradient that vanishes leaves the rounding of its terms, which grow with the factors of the angles.
    steepest = 10 * max([1.0, *(abs(element.scale) for element in circuit.elements or ())])
    terms, expected = np.zeros(len(inputs)), np.zeros((len(inputs), circuit.inputs))

    def judge(rows: slice) -> tuple[float, float, Host]:
        solution = Solution(circuit, expansion, np.tile(weights, (rows.stop - rows.start, 1)), inputs[rows])
        _expect_light(solution)
        error = check_probabilities(probabilities[rows], solution)
        g, p = scores[rows].astype(float), solution.probabilities
        loss, terms[rows] = np.einsum("rs,rs->", g, p), np.sqrt(np.einsum("rs,rs,rs,rs->r", g, g, p, p))
        for_weights, expected[rows] = np.hsplit(solution.gradient(g), [circuit.weights])
        return error, loss, for_weights.sum(axis=0)

    worst, loss, for_weights = 0.0, 0.0, np.zeros(weights.shape)
    for error, own_loss, own_gradient in chunks.map(judge):
        worst, loss, for_weights = max(worst, error), loss + own_loss, for_weights + own_gradient
    size, errors = float(np.linalg.norm(terms)), [0.0]
    expect_small("loss", abs(float(outputs["loss"]) - loss) / (abs(loss) + size), TOLERANCE[probabilities.dtype.name])
    if circuit.weights:
        errors.append(check_gradient("grad_weights", outputs["grad_weights"], for_weights[None], steepest * size))
    if circuit.inputs:
        errors.append(check_gradient("grad_inputs", outputs["grad_inputs"], expected, steepest * terms))
    return {"check_error": worst, "check_gradient_error": max(errors)}
