"""A training run: the trial. Only the iterations are timed; the scores for its curves are taken between them."""

import copy
import math
from itertools import pairwise
from time import monotonic
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from backends import Array, Backend
from workloads.base import Host, Phase
from workloads.photonics.check.gan import Audit
from workloads.photonics.circuits.phases import draw_errors
from workloads.photonics.training.data import RealImages
from workloads.photonics.training.scores import score, score_real
from workloads.photonics.training.trainers import Trainer, TrainerState

SAMPLES = 256
STRETCHES = 30  # of iterations; the samples are scored after each
SECONDS_BETWEEN_SAVES = 2.0
_WORK_FOR_A_SAVE = 100  # the wait after a save is at least so many times its cost, so saving takes at most 1%


class SavedRun(NamedTuple):
    iteration: int  # the next one to take
    totals: list[Host]  # of the losses, since its stretch began
    trainer: TrainerState
    audits: dict[int, Audit]


class Run:
    """After a call, `audits` holds the intermediate values of its first and last iterations, for the check."""

    def __init__(self, trainer: Trainer, real: RealImages, backend: Backend, rng: np.random.Generator) -> None:
        self.trainer = trainer
        self.real = real
        self._backend = backend
        self.real_scores = score_real(real)
        self.audits: dict[int, Audit] = {}
        layout = trainer.generator.layout
        latent = trainer.recipe.latent_scale * rng.standard_normal((SAMPLES, layout.circuit.inputs))
        self._latent = np.hstack([latent, draw_errors(layout.circuit, SAMPLES, rng)]).astype(layout.dtype)
        self._rng = copy.deepcopy(rng)
        self._thread_pools = ThreadpoolController()
        self._restart()
        trainer.warm_up()  # a run is timed only once

    def _restart(self) -> None:
        self.trainer.restart(copy.deepcopy(self._rng))

    def _save(self, phase: Phase, iteration: int, totals: list[Array]) -> None:
        began = monotonic()
        on_host = [np.array(self._backend.to_numpy(total)) for total in totals]
        phase.save(SavedRun(iteration, on_host, self.trainer.state(), self.audits))
        cost = monotonic() - began
        self._next_save = monotonic() + max(SECONDS_BETWEEN_SAVES, _WORK_FOR_A_SAVE * cost)

    def _begin(self, phase: Phase) -> SavedRun | None:
        """Go to the start, or to the last save. A program may pass its own `phase`, which lacks saves."""
        self._restart()
        self.audits = {0: Audit(), self.trainer.recipe.iterations - 1: Audit()}
        can_save = hasattr(phase, "save")
        self._next_save = monotonic() + SECONDS_BETWEEN_SAVES if can_save else math.inf
        saved: SavedRun | None = phase.restore() if can_save else None
        if saved:
            self.trainer.go_on_from(saved.trainer)
            self.audits = saved.audits
        return saved

    def _train(self, phase: Phase, first: int, end: int, saved: SavedRun | None) -> list[float]:
        """The mean losses of these iterations. They add up on the device, which is waited for only at the end."""
        trainer = self.trainer
        start = first
        totals = [0.0] * len(trainer.loss_names)
        if saved and saved.iteration > first:
            start = saved.iteration
            totals = [self._backend.asarray(total) for total in saved.totals]
        for iteration in range(start, end):
            if iteration > start and monotonic() >= self._next_save:
                self._save(phase, iteration, totals)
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
        saved = self._begin(phase)
        bounds = sorted({iterations * part // STRETCHES for part in range(STRETCHES + 1)})
        # The matrices are too small to share out, and BLAS's waiting threads would take the simulator's cores.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            if not saved:
                self._score_samples(phase, 0)
            for first, end in pairwise(bounds):
                if saved and end <= saved.iteration:
                    continue
                is_restored_within = saved is not None and saved.iteration > first
                if not is_restored_within and monotonic() >= self._next_save:
                    self._save(phase, first, [])
                with phase("train"):
                    losses = self._train(phase, first, end, saved)
                for name, loss in zip(self.trainer.loss_names, losses, strict=True):
                    phase.log(name, loss, end)
                outputs = self._score_samples(phase, end)
        weights = self._backend.to_numpy(self.trainer.generator.weights).copy()
        return outputs | {"weights": weights, "latent": self._latent.copy()}
