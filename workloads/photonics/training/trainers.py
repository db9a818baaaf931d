"""An iteration of each loss. While a trainer's `audit` is set, it records every step there for the check."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from backends import Array, Backend
from backends.gpu import GPUBackend
from workloads.base import Host
from workloads.photonics.adam import BETA_1, BETA_2, Adam, PlannedAdam, adam_class
from workloads.photonics.check.gan import AdamState, Audit, DiscriminatorStep, GeneratorStep, Recipe, Update
from workloads.photonics.circuits.phases import draw_errors
from workloads.photonics.recording import is_recorded_by_torch
from workloads.photonics.training.data import MOST_SCORED
from workloads.photonics.training.discriminator import Discriminator, draw_weights
from workloads.photonics.training.energy import EnergyLoss
from workloads.photonics.training.generator import Generator
from workloads.photonics.training.scores import spread

REAL_LABEL = 0.9  # below 1, so that the discriminator does not grow too sure
# The standard deviation of the noise on the images that the discriminator learns from. Real backgrounds are exactly 0.
# Without noise it fixes on that, and can drive the generator to a few bright pixels, from which there is no way back.
NOISE = 0.2


class TrainerState(NamedTuple):
    """All that a trainer needs to go on between two iterations, on the host."""

    rng: dict[str, Any]
    optimisers: list[tuple[AdamState, int]]  # each with the number of steps that it has taken


class Trainer:
    """Draws each iteration's latent vectors and real images on the host, so that all backends get the same ones."""

    loss_names: ClassVar[tuple[str, ...]]  # of what an iteration returns
    passes: ClassVar[int]  # through the generator, in an iteration
    generator_steps: ClassVar[int] = 1  # in an iteration
    betas: ClassVar[tuple[float, float]]

    def __init__(self, recipe: Recipe, generator: Generator, real: Host, kernel: str, backend: Backend) -> None:
        layout = generator.layout
        self.recipe = recipe
        self.generator = generator
        self._backend = backend
        self._batch = layout.batch
        self.audit: Audit | None = None
        self._real_images = real.reshape(len(real), -1).astype(layout.dtype, copy=False)
        self.latents = backend.zeros((self.passes, layout.batch, layout.circuit.input_width), layout.dtype)
        self.real = backend.zeros((layout.batch, self._real_images.shape[1]), layout.dtype)
        self._kernel = kernel
        self._is_recorded = is_recorded_by_torch(layout, kernel, backend)
        self._replay: Callable[[], tuple[Array, ...]] | None = None
        self._optimisers: list[Adam] = []
        self._adam = self._add_optimiser(generator.weights, recipe.learning_rate, self.generator_steps)

    def _add_optimiser(self, weights: Array, rate: float, steps: int) -> Adam:
        """One that takes so many `steps` in an iteration."""
        backend = self._backend
        if self._is_recorded:
            self._optimisers.append(PlannedAdam(weights, rate, backend, self.betas, steps))
        else:
            self._optimisers.append(adam_class(self._kernel, backend)(weights, rate, backend, self.betas))
        return self._optimisers[-1]

    def warm_up(self) -> None:
        """Load or compile the kernels, and on torch-cuda record all steps of an iteration as one graph."""
        self.iterate(0)
        if self._is_recorded:
            (self._replay,) = cast(GPUBackend, self._backend).replayable_together(self._planned_steps)
            self.iterate(0)

    def _planned_steps(self) -> tuple[Array, ...]:
        for adam in self._optimisers:
            cast(PlannedAdam, adam).rewind()
        return self._steps()

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._start_from(self._adam, rng.normal(0, np.pi, self.generator.weights.shape))

    def state(self) -> TrainerState:
        optimisers = [(self._state(adam), adam.steps) for adam in self._optimisers]
        return TrainerState(dict(self._rng.bit_generator.state), optimisers)

    def go_on_from(self, state: TrainerState) -> None:
        self._rng.bit_generator.state = state.rng
        for adam, (arrays, steps) in zip(self._optimisers, state.optimisers, strict=True):
            for saved, array in zip(arrays, (adam.weights, adam.mean, adam.square), strict=True):
                self._backend.upload(saved, array)
            adam.steps = steps

    def iterate(self, iteration: int) -> tuple[Array, ...]:
        """Take the steps of this iteration, counted from 0, and return its losses."""
        recipe = self.recipe
        self._draw()
        share_left = 1 - iteration / recipe.iterations
        decay_factor = share_left / recipe.decay if share_left < recipe.decay else 1
        self._adam.learning_rate = recipe.learning_rate * decay_factor
        if self._is_recorded:
            for adam in self._optimisers:
                cast(PlannedAdam, adam).plan()
        return self._replay() if self._replay and not self.audit else self._steps()

    def _draw(self) -> None:
        """Upload all that is random in an iteration."""
        self._draw_latents()
        self._backend.upload(self._real_images[self._rng.integers(len(self._real_images), size=self._batch)], self.real)

    def _steps(self) -> tuple[Array, ...]:
        raise NotImplementedError

    def _generator_loss(self, images: Array) -> tuple[Array, Array]:
        """The loss, and its gradient for the images."""
        raise NotImplementedError

    def _step_generator(self, latent: Array) -> Array:
        images = self.generator.forward(latent)
        with self._backend.operation("loss"):
            loss, grad_images = self._generator_loss(images)
        update = self._step(self._adam, self.generator.backward(grad_images))
        if self.audit and update:
            arrays = self._copies(latent, self.real, self.generator.probabilities, images, loss, grad_images)
            self.audit.generator.append(GeneratorStep(update, *arrays))
        return loss

    def _step(self, adam: Adam, grad: Array) -> Update | None:
        """Take one step of Adam. During an audit, it returns a record of the step."""
        before = self._state(adam) if self.audit else None
        with self._backend.operation("adam"):
            adam.step(grad)
        if before is None:
            return None
        return Update(before, self._copies(grad)[0], self._state(adam))

    def _draw_latents(self) -> None:
        """With phase noise, each vector is followed by its phase errors."""
        circuit = self.generator.layout.circuit
        rows = self.passes * self._batch
        latents = self._rng.normal(0, self.recipe.latent_scale, (rows, circuit.inputs))
        if circuit.input_width > circuit.inputs:
            latents = np.hstack([latents, draw_errors(circuit, rows, self._rng)])
        self._backend.upload(latents.astype(self._real_images.dtype).reshape(self.latents.shape), self.latents)

    def _draw_normal(self, target: Array, deviation: float) -> None:
        self._backend.upload(self._rng.normal(0, deviation, target.shape).astype(self._real_images.dtype), target)

    def _start_from(self, adam: Adam, weights: Host) -> None:
        self._backend.upload(weights.astype(self._real_images.dtype), adam.weights)
        adam.reset()

    def _state(self, adam: Adam) -> AdamState:
        return AdamState(*self._copies(adam.weights, adam.mean, adam.square))

    def _copies(self, *arrays: Array) -> list[Host]:
        return [self._backend.to_numpy(array).copy() for array in arrays]


class EnergyTrainer(Trainer):
    """One step on the energy distance."""

    loss_names = ("generator_loss",)
    passes = 1
    betas = (BETA_1, BETA_2)

    def __init__(self, recipe: Recipe, generator: Generator, real: Host, kernel: str, backend: Backend) -> None:
        super().__init__(recipe, generator, real, kernel, backend)
        self._loss = EnergyLoss(self._batch, spread(real[:MOST_SCORED]), backend)

    def _generator_loss(self, images: Array) -> tuple[Array, Array]:
        return self._loss(images, self.real)

    def _steps(self) -> tuple[Array, ...]:
        return (self._step_generator(self.latents[0]),)


class AdversarialTrainer(Trainer):
    """One step of the discriminator, then three of the generator, which wants its images to be taken for real."""

    loss_names = ("generator_loss", "discriminator_loss")
    passes = 4
    generator_steps = 3
    betas = (0.5, 0.99)

    def __init__(self, recipe: Recipe, generator: Generator, real: Host, kernel: str, backend: Backend) -> None:
        super().__init__(recipe, generator, real, kernel, backend)
        dtype = generator.layout.dtype
        self.discriminator = Discriminator(generator.image_map.pixels, dtype, backend)
        self._discriminator_adam = self._add_optimiser(self.discriminator.weights, recipe.discriminator_rate, 1)
        self._labels = backend.asarray(np.repeat([[REAL_LABEL], [0]], self._batch, axis=0), dtype)
        self._wanted = self._labels[: self._batch]
        self.noise = backend.zeros((2 * self._batch, generator.image_map.pixels), dtype)

    def restart(self, rng: np.random.Generator) -> None:
        super().restart(rng)
        self._start_from(self._discriminator_adam, draw_weights(self.generator.image_map.pixels, rng))

    def _generator_loss(self, images: Array) -> tuple[Array, Array]:
        return self.discriminator.image_gradient(images, self._wanted, 1 / self._batch)

    def _draw(self) -> None:
        super()._draw()
        with self._backend.operation("discriminator"):
            self._draw_normal(self.noise, NOISE)

    def _step_discriminator(self, latent: Array) -> Array:
        fake = self.generator.forward(latent)
        with self._backend.operation("discriminator"):
            both = self._backend.xp.concatenate([self.real, fake]) + self.noise
            loss, grad = self.discriminator.weight_gradient(both, self._labels, 1 / self._batch)
        update = self._step(self._discriminator_adam, grad)
        if self.audit and update:
            self.audit.discriminator.append(DiscriminatorStep(update, *self._copies(both, loss)))
        return loss

    def _steps(self) -> tuple[Array, ...]:
        discriminator_loss = self._step_discriminator(self.latents[0])
        losses = [self._step_generator(self.latents[i]) for i in range(1, self.passes)]
        return sum(losses) / len(losses), discriminator_loss
