"""The check of the QGAN's generator.

A head's patch is `x = p / (max p + 10⁻⁸)` over the middle outcomes, and the loss is the mean of `x²` over all `N`
pixels. Its gradient for `p` is `2·(x - t·Σ x²) / (N·(max p + 10⁻⁸))`, where `t` is 1 at the maximum and else 0.
"""

import math

import numpy as np

from workloads.base import TOLERANCE, Host, Outputs, expect_small, relative_error
from workloads.photonics.check.bounds import check_gradient, check_probabilities, expect_shapes, signed_root
from workloads.photonics.check.oracle import Chunks, solver_for


def middle(length: int, count: int) -> slice:
    return slice((length - count) // 2, (length - count) // 2 + count)


def divisor(p: Host) -> Host:
    return p.max(axis=1, keepdims=True).astype(float) + 1e-8


def _loss_gradient(p: Host, seen: Host, pixels: int) -> Host:
    """The timed values `seen` decide where the maximum is, since rounding may order a near tie either way."""
    x = p / divisor(p)
    at_top = seen == seen.max(axis=1, keepdims=True)
    t = at_top / at_top.sum(axis=1, keepdims=True)  # equal maxima share the term
    return 2 * (x - t * np.sum(x**2, axis=1, keepdims=True)) / (pixels * divisor(p))


def _check_scaling(patches: Host, p: Host) -> None:
    """A patch is one division away from the timed probabilities, so each pixel must match them almost exactly."""
    expected = p / divisor(p)
    precision = np.finfo(p.dtype)
    underflow = 1e16 * float(precision.tiny)
    error = np.max(np.abs(patches - expected) / (expected + underflow))
    expect_small("image against the probabilities", error, 16 * float(precision.eps))


def check_image(image: Host, expected: Host, name: str = "image") -> float:
    """Returns the largest error as a share of the brightest pixel. Roots show the errors of dim pixels."""
    brightest = max(expected.max(), 1e-300)
    tolerance = TOLERANCE[image.dtype.name]
    worst = 0.0
    for found, right in zip(image, expected, strict=True):
        worst = max(worst, expect_small(name, np.abs(found - right).max() / brightest, tolerance))
        root_error = np.abs(signed_root(found) - np.sqrt(right)).max() / math.sqrt(brightest)
        expect_small(f"square root of the {name}", root_error, tolerance)
    return worst


def check_generator(
    outputs: Outputs, weights: Host, latent: Host, image_shape: tuple[int, ...], chunks: Chunks
) -> dict[str, float]:
    """Row `head * batch + sample` is one head on one latent vector, which any phase errors follow."""
    circuit = chunks.circuit
    heads = len(weights)
    batch = len(latent)
    states = circuit.states
    cropped = circuit.window is not None
    expect_shapes(outputs, image=(batch, *image_shape), grad_weights=weights.shape, loss=())
    if not cropped:
        expect_shapes(outputs, probabilities=(heads, batch, states))
    image = outputs["image"].reshape(batch, heads, -1)
    expect_small("image's count of NaNs", int(np.isnan(image).sum()), 0)
    shown = min(image.shape[-1], states)
    pixels = middle(image.shape[-1], shown)
    outcomes = middle(states, shown)
    solve = solver_for(circuit, range(states)[outcomes] if cropped else None)
    kept = slice(None) if cropped else outcomes
    expected_image = np.zeros(image.shape)
    expected_grad = np.zeros(weights.shape)

    def judge(rows: slice) -> tuple[Host, Host]:
        head, sample = np.divmod(np.arange(rows.start, rows.stop), batch)
        solution = solve(weights[head], latent[sample], head)
        p = solution.probabilities[:, kept]
        seen = image[sample, head, pixels]
        expected_image[sample, head, pixels] = p / divisor(p)
        if not cropped:
            probabilities = outputs["probabilities"].reshape(-1, states)[rows]
            check_probabilities(probabilities, solution)
            _check_scaling(seen, probabilities[:, kept])
            seen = probabilities[:, kept]
        g = np.zeros(solution.probabilities.shape)
        g[:, kept] = _loss_gradient(p, seen, image.size)
        return head, solution.gradients(g)[0]

    for head, row_grads in chunks.map(judge):
        np.add.at(expected_grad, head, row_grads)
    error = check_image(image, expected_image)
    loss = np.einsum("bhx,bhx->", expected_image, expected_image) / image.size
    expect_small("loss", relative_error(outputs["loss"], loss), TOLERANCE[image.dtype.name])
    gradient_error = check_gradient("grad_weights", outputs["grad_weights"], expected_grad, loss)
    return {"check_error": error, "check_gradient_error": gradient_error}
