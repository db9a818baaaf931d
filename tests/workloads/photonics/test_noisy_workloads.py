"""Noise in the workloads: each path passes its independent check, and the check sees a wrong answer."""

import numpy as np
import pytest
from helpers import cpu_backend, run_checked

from backends.torch_backend import TorchBackend
from workloads.base import Conflict
from workloads.photonics import QGAN, Interferometer, UserCircuit
from workloads.photonics.training import QGANTraining

SOURCE = {"brightness": 0.8, "transmittance": 0.7, "indistinguishability": 0.6, "g2": 0.1}
NOISES = {
    "loss": {"transmittance": 0.7},
    "distinguishability": {"indistinguishability": 0.8},
    "all of the source": SOURCE,
    "pairs that interfere": {"g2": 0.2, "g2_distinguishable": False},
    "phases": {"phase_error": 0.1, "phase_imprecision": 0.3},
    "rounding and loss": {"phase_imprecision": 0.3, "brightness": 0.5, "g2": 0.05},
}
EACH_NOISE = pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
EACH_KERNEL = pytest.mark.parametrize("kernel", ["reference", pytest.param("tuned", marks=pytest.mark.slow)])


def circuit(noise, **fields):
    fields = {"input_state": [2, 0, 1, 0], "batch": 3, "kernel": "reference"} | fields
    return UserCircuit(arguments={"modes": 4}, noise=noise, **fields)


@EACH_KERNEL
@EACH_NOISE
def test_a_noisy_circuit_passes_its_check(noise, kernel):
    for output in ("probabilities", "clicks", "occupations"):
        run_checked(circuit(noise, output=output, kernel=kernel), cpu_backend())
    run_checked(circuit(noise, space="unbunched", dtype="float64", kernel=kernel), cpu_backend())
    run_checked(circuit(noise, space="dual_rail", input_state=[1, 0, 1, 0], kernel=kernel), cpu_backend())


@EACH_KERNEL
@EACH_NOISE
def test_a_noisy_generator_passes_its_check(noise, kernel):
    run_checked(QGAN(modes=4, photons=2, heads=2, batch=4, noise=noise, kernel=kernel), cpu_backend())


@EACH_KERNEL
def test_torch_and_numpy_do_the_same_work(kernel):
    pytest.importorskip("torch")
    noise = SOURCE | NOISES["phases"]
    for workload in (circuit(noise, kernel=kernel), QGAN(modes=4, photons=2, heads=2, noise=noise, kernel=kernel)):
        on_numpy, on_torch = (run_checked(workload, each)[0] for each in (cpu_backend(), TorchBackend(1).open()))
        np.testing.assert_allclose(on_torch["probabilities"], on_numpy["probabilities"], atol=1e-5)


def test_selected_amplitudes_pass_their_check():
    fields = {"output": "amplitudes", "space": "dual_rail", "input_state": [2, 0, 0, 0]}
    outputs, _ = run_checked(circuit({"transmittance": 0.5, "phase_error": 0.1}, **fields), cpu_backend())
    assert outputs["amplitudes"].shape == (3, 4)


def test_a_noisy_training_passes_its_check():
    noise = {"indistinguishability": 0.5, "phase_error": 0.1}
    workload = QGANTraining(iterations=2, modes=4, photons=2, batch=64, loss="energy", kernel="reference", noise=noise)
    run_checked(workload, cpu_backend())


@pytest.mark.parametrize("field", [*SOURCE, "phase_error"])
def test_the_check_sees_noise_that_is_off_by_a_hundredth(field):
    noise = SOURCE | {"phase_error": 0.5}
    outputs, trial = run_checked(circuit(noise), cpu_backend())
    other = circuit(noise | {field: 1.01 * noise[field]})
    with pytest.raises(AssertionError, match="probabilities"):
        other.check(outputs, trial, cpu_backend(), np.random.default_rng(0))


def test_loss_alone_leaves_the_generator_ideal_and_a_note_says_so():
    workload = QGAN(noise={"transmittance": 0.5, "g2": None})
    assert workload.circuit == QGAN().circuit
    assert workload.noise == {"transmittance": 0.5}
    assert "change nothing" in workload.notes()[0]
    assert not QGAN(noise={"transmittance": 0.5, "g2": 0.01}).notes()


def test_what_is_ideal_only_refuses_noise_by_name():
    with pytest.raises(Conflict, match=r"interferometer.*noise\.g2=0\.1"):
        Interferometer(noise={"g2": 0.1})
    for kind in (QGAN, QGANTraining):
        with pytest.raises(Conflict, match=r"cropped.*noise\.transmittance"):
            kind(kernel="cropped", noise={"transmittance": 0.5})
    with pytest.raises(ValueError, match="space must be one of fock, unbunched"):
        Interferometer(space="dual_rail")


def test_the_estimate_grows_with_the_noise_and_builds_no_table():
    sizes = {"modes": 30, "photons": 8}
    estimates = [
        UserCircuit(arguments=sizes, noise=noise).memory_estimate(cpu_backend())
        for noise in ({}, {"indistinguishability": 0.9}, {"g2": 0.01})
    ]
    assert estimates == sorted(estimates)
    assert estimates[-1] > 2**40
    with pytest.raises(Conflict, match="sets that may interfere"):
        QGAN(modes=20, photons=18, space="unbunched", noise={"indistinguishability": 0.9})


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_the_estimate_covers_what_a_pass_allocates(kernel):
    import tracemalloc

    from workloads import run_once

    for noise in (NOISES["loss"], NOISES["distinguishability"], {"g2": 0.1, "phase_error": 0.1}):
        workload = UserCircuit(arguments={"modes": 8, "photons": 4}, noise=noise, batch=64, kernel=kernel)
        run_once(circuit(noise, kernel=kernel), cpu_backend())  # loads the kernels
        tracemalloc.start()
        run_once(workload, cpu_backend())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 0.2 < peak / workload.worker_memory(cpu_backend()) < 1.2
