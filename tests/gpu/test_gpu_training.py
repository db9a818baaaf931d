import pytest
from helpers import assert_close, cpu_backend, run_checked

from workloads import run_once
from workloads.photonics.training import QGANTraining, run

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("loss", ["adversarial", "energy"])
def test_training_passes_its_check_and_matches_the_cpu(gpu, loss, monkeypatch):
    monkeypatch.setattr(run, "SAMPLES", 3)
    fields = {"loss": loss, "iterations": 4, "modes": 5, "photons": 2, "heads": 2, "batch": 3, "dtype": "float64"}
    expected = run_once(QGANTraining(**fields, kernel="reference"), cpu_backend())
    for name, value in run_checked(QGANTraining(**fields), gpu)[0].items():
        assert_close(value, expected[name], 1e-6)
