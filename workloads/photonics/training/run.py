"""A training run: the trial. Only the iterations are timed; the scores for its curves are taken between them."""

import copy
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from backends import Backend
from workloads.base import Host, Phase
from workloads.photonics.check.gan import Audit
from workloads.photonics.training.data import RealImages
from workloads.photonics.training.scores import score, score_real
from workloads.photonics.training.trainers import Trainer

SAMPLES = 256
CHECKPOINTS = 30


class Run:
    """After a call, `audits` holds the steps of its first and last iterations."""

    def __init__(self, trainer: Trainer, real: RealImages, backend: Backend, rng: np.random.Generator) -> None:
        self.trainer = trainer
        self.real = real
        self._backend = backend
        self.real_scores = score_real(real)
        self.audits: dict[int, Audit] = {}
        layout = trainer.generator.layout
        latent = trainer.recipe.latent_scale * rng.standard_normal((SAMPLES, layout.circuit.inputs))
        self._latent = latent.astype(layout.dtype)
        self._rng = copy.deepcopy(rng)
        self._thread_pools = ThreadpoolController()
        self._restart()
        trainer.iterate(0)  # a run is timed only once, so its kernels are loaded or compiled here

    def _restart(self) -> None:
        self.trainer.restart(copy.deepcopy(self._rng))

    def _train(self, first: int, end: int) -> list[float]:
        """The mean losses of these iterations. They add up on the device, which is waited for only at the end."""
        trainer = self.trainer
        totals = [0.0] * len(self.trainer.loss_names)
        for iteration in range(first, end):
            trainer.audit = self.audits.get(iteration)
            totals = [total + loss for total, loss in zip(totals, trainer.iterate(iteration), strict=True)]
        trainer.audit = None
        return [float(self._backend.to_numpy(total)) / (end - first) for total in totals]

    def _score_samples(self, phase: Phase, iteration: int) -> dict[str, Host]:
        images = self.trainer.generator.sample(self._latent)
        scores = score(images, self.real)._asdict()
        for name, value in scores.items():
            phase.log(name, value, iteration)
        return {"images": images} | {name: np.array(value) for name, value in scores.items()}

    def __call__(self, phase: Phase) -> dict[str, Host]:
        iterations = self.trainer.recipe.iterations
        self._restart()
        self.audits = {0: Audit(), iterations - 1: Audit()}
        checkpoints = sorted({iterations * part // CHECKPOINTS for part in range(CHECKPOINTS + 1)})
        # The matrices are too small to share out, and BLAS's waiting threads would take the simulator's cores.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            self._score_samples(phase, 0)
            for first, end in pairwise(checkpoints):
                with phase("train"):
                    losses = self._train(first, end)
                for name, loss in zip(self.trainer.loss_names, losses, strict=True):
                    phase.log(name, loss, end)
                outputs = self._score_samples(phase, end)
        weights = self._backend.to_numpy(self.trainer.generator.weights).copy()
        return outputs | {"weights": weights, "latent": self._latent.copy()}
