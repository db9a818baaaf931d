"""A training that goes on from any of its saves ends as an unbroken one."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from helpers import cpu_backend, needs_torch

from workloads.photonics.training import QGANTraining, run


class Saving:
    """A `phase` that keeps every save, each with the curves so far."""

    def __init__(self, save=None):
        self.state, self.curves = pickle.loads(save) if save else (None, {})
        self.saves = []

    def __call__(self, name):
        return nullcontext()

    def log(self, name, value, step):
        self.curves.setdefault(name, []).append((step, value))

    def save(self, state):
        self.saves.append(pickle.dumps((state, self.curves)))

    def restore(self):
        return self.state


@pytest.mark.parametrize(
    ("loss", "backend_name"), [("adversarial", "numpy"), pytest.param("energy", "torch", marks=needs_torch)]
)
def test_every_save_leads_to_the_same_weights_and_curves(loss, backend_name, monkeypatch):
    for name, value in {"SAMPLES": 10, "STRETCHES": 2, "SECONDS_BETWEEN_SAVES": 0, "_WORK_FOR_A_SAVE": 0}.items():
        monkeypatch.setattr(run, name, value)
    workload = QGANTraining(loss=loss, iterations=6, kernel="reference", modes=6, photons=2)
    backend = cpu_backend(backend_name, threads=1)
    unbroken = Saving()
    expected = workload.prepare(backend, np.random.default_rng(0))(unbroken)
    assert [pickle.loads(save)[0].iteration for save in unbroken.saves] == list(range(6))
    for save in unbroken.saves:
        phase = Saving(save)
        trial = workload.prepare(backend, np.random.default_rng(0))
        outputs = trial(phase)
        assert np.array_equal(outputs["weights"], expected["weights"])
        assert phase.curves == unbroken.curves
        assert all(pickle.loads(later)[0].iteration >= phase.state.iteration for later in phase.saves)
        workload.check(outputs, trial, backend)
