"""The check of a training run: its samples, and the steps that the timed run itself took first and last.

A step is a chain: images, the loss and its gradient `g` for them, the gradient for the weights, and Adam's update.
Each link is worked out again from what the run gave it. For a patch `x = p / (max p + 10⁻⁸)`, the gradient for `p` is
`(g - t·Σ g·x) / (max p + 10⁻⁸)`, where `t` marks the maximum.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workloads.base import Host, Outputs, expect_small
from workloads.photonics.check.bounds import check_gradient, expect_shapes
from workloads.photonics.check.generator import check_image, divisor, middle
from workloads.photonics.check.losses import KINKS, check_loss, cross_entropy, energy
from workloads.photonics.check.oracle import Chunks, solver_for
from workloads.photonics.check.scores import mean_distance
from workloads.photonics.circuits.description import Circuit


class Recipe(NamedTuple):
    """What a run was asked to do."""

    loss: str
    iterations: int
    learning_rate: float
    decay: float
    discriminator_rate: float
    latent_scale: float


class AdamState(NamedTuple):
    weights: Host
    mean: Host
    square: Host


class Update(NamedTuple):
    before: AdamState
    grad: Host
    after: AdamState


class GeneratorStep(NamedTuple):
    update: Update
    latent: Host
    real: Host  # (batch, pixels), as are the images and their gradient
    probabilities: Host
    images: Host
    loss: Host
    grad_images: Host


class DiscriminatorStep(NamedTuple):
    update: Update
    images: Host  # the real ones and then as many generated ones, with their noise
    loss: Host


@dataclass
class Audit:
    """The steps of one iteration."""

    generator: list[GeneratorStep] = field(default_factory=list)
    discriminator: list[DiscriminatorStep] = field(default_factory=list)


def _check_adam(name: str, update: Update, number: int, rate: float, betas: tuple[float, float]) -> None:
    """`number` counts this optimiser's steps from 1, so a run that left any out has the wrong bias correction."""
    weights, mean, square = (array.astype(float) for array in update.before)
    g = update.grad.astype(float)
    if number == 1:
        mean = np.zeros_like(g)
        square = np.zeros_like(g)
    beta_1, beta_2 = betas
    new_mean = beta_1 * mean + (1 - beta_1) * g
    new_square = beta_2 * square + (1 - beta_2) * g**2
    move = rate * new_mean / (1 - beta_1**number) / (np.sqrt(new_square / (1 - beta_2**number)) + 1e-8)
    expected = AdamState(weights - move, new_mean, new_square)
    # Each part may be off by one rounding of a number of this size.
    sizes = AdamState(
        weights=np.abs(weights) + 64 * (np.abs(move) + rate),
        mean=16 * (np.abs(mean) + np.abs(g)),
        square=16 * (square + g**2),
    )
    precision = np.finfo(update.grad.dtype)
    for part, found, right, size in zip(AdamState._fields, update.after, expected, sizes, strict=True):
        error = np.max(np.abs(found - right) / (precision.eps * size + precision.tiny))
        expect_small(f"Adam's {part} for the {name}, in units of their rounding", error, 1)


class TrainingJudge:
    def __init__(self, recipe: Recipe, circuit: Circuit, image_shape: tuple[int, ...], threads: int) -> None:
        self._recipe = recipe
        self._circuit = circuit
        self._image_shape = image_shape
        self._threads = threads
        self._adversarial = recipe.loss == "adversarial"
        self._betas = (0.5, 0.99) if self._adversarial else (0.9, 0.999)

    def _solve(self, weights: Host, latent: Host, step: GeneratorStep | None = None) -> tuple[Host, Host]:
        """The images `(batch, heads, patch)` and, from a step's gradient for them, that for `weights`."""
        circuit = self._circuit
        heads = len(weights)
        batch = len(latent)
        images = np.zeros((batch, *self._image_shape)).reshape(batch, heads, -1)
        grad = np.zeros(weights.shape)
        shown = min(images.shape[-1], circuit.states)
        pixels = middle(images.shape[-1], shown)
        outcomes = middle(circuit.states, shown)
        solver = solver_for(circuit, None if circuit.window is None else range(circuit.states)[outcomes])
        kept = outcomes if circuit.window is None else slice(None)

        def solve(rows: slice) -> tuple[Host, Host | float]:
            head, sample = np.divmod(np.arange(rows.start, rows.stop), batch)
            solution = solver(weights[head], latent[sample], head)
            p = solution.probabilities[:, kept]
            x = p / divisor(p)
            images[sample, head, pixels] = x
            if step is None:
                return head, 0.0
            seen = step.probabilities[head, sample, kept]  # rounding may order a near tie either way
            at_top = seen == seen.max(axis=1, keepdims=True)
            g = step.grad_images.reshape(images.shape)[sample, head, pixels]
            through_top = at_top / at_top.sum(axis=1, keepdims=True) * np.sum(g * x, axis=1, keepdims=True)
            grad_p = np.zeros(solution.probabilities.shape)
            grad_p[:, kept] = (g - through_top) / divisor(p)
            return head, solution.gradients(grad_p)[0]

        for head, row_grads in Chunks(circuit, heads * batch, self._threads).map(solve):
            np.add.at(grad, head, row_grads)
        return images, grad

    def check_samples(self, outputs: Outputs, count: int) -> float:
        """Returns the largest error of a pixel."""
        expect_shapes(outputs, images=(count, *self._image_shape), latent=(count, self._circuit.input_width))
        expected, _ = self._solve(outputs["weights"], outputs["latent"])
        return check_image(outputs["images"].reshape(expected.shape), expected, "images of the weights and latent")

    def _check_generator(self, step: GeneratorStep, losses: list[Callable[[Host], complex]]) -> float:
        images, grad = self._solve(step.update.before.weights, step.latent, step)
        check_image(step.images.reshape(images.shape), images, "a step's images")
        error = check_loss("the generator's loss", losses, step.images, step.loss, step.grad_images)
        scale = float(np.linalg.norm(step.grad_images))
        return max(error, check_gradient("the gradient for the weights", step.update.grad, grad, scale))

    def _check_discriminator(self, step: DiscriminatorStep, iteration: int) -> float:
        def loss(weights: Host, kink: float) -> complex:
            real, fake = np.split(step.images, 2)
            return cross_entropy(weights, real, 0.9, kink) + cross_entropy(weights, fake, 0, kink)

        update = step.update
        losses = [partial(loss, kink=kink) for kink in KINKS]
        error = check_loss("the discriminator's loss", losses, update.before.weights, step.loss, update.grad)
        _check_adam("discriminator", update, iteration + 1, self._recipe.discriminator_rate, self._betas)
        return error

    def _check_iteration(self, iteration: int, audit: Audit, real_spread: float) -> float:
        recipe = self._recipe
        steps = audit.generator
        rate = np.interp(iteration / recipe.iterations, (1 - recipe.decay, 1), (recipe.learning_rate, 0))
        counts = (len(steps), len(audit.discriminator))
        expected_counts = (3, 1) if self._adversarial else (1, 0)
        if counts != expected_counts:
            raise AssertionError(f"iteration {iteration}: the generator and the discriminator took {counts} steps")
        errors = [self._check_discriminator(step, iteration) for step in audit.discriminator]
        losses: list[Callable[[Host], complex]]
        if self._adversarial:
            weights = audit.discriminator[0].update.after.weights.astype(float)
            losses = [partial(cross_entropy, weights, label=0.9, kink=kink) for kink in KINKS]
        else:
            losses = [partial(energy, real=steps[0].real, real_spread=real_spread)]
        for number, step in enumerate(steps, iteration * len(steps) + 1):
            errors.append(self._check_generator(step, losses))
            _check_adam("generator", step.update, number, rate, self._betas)
        for earlier, later in pairwise(step.update for step in steps):
            _expect_equal("a step's weights", later.before.weights, earlier.after.weights)
        return max(errors)

    def check_steps(self, audits: Mapping[int, Audit], outputs: Outputs, training: Host) -> float:
        """Returns the largest error of a gradient, as a share of its size."""
        last = self._recipe.iterations - 1
        real_spread = mean_distance(training)
        error = max(self._check_iteration(i, audits.get(i, Audit()), real_spread) for i in sorted({0, last}))
        trained = audits[last].generator[-1].update.after.weights
        expect_shapes(outputs, weights=trained.shape)
        _expect_equal("weights", outputs["weights"], trained)
        return error


def _expect_equal(name: str, weights: Host, stepped: Host) -> None:
    expect_small(f"{name} against those that the step before left", np.abs(weights - stepped).max(), 0)
