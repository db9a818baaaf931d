"""The checks must fail on any wrong entry, and their oracle must be right."""

import itertools
import math
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from helpers import QUIET, ROOT, assert_close, cpu_backend, run_checked
from hypothesis import given
from hypothesis import strategies as st
from spoiling import assert_each_spoilt_output_is_caught, halved_in_part, one_nan, swapped, zeroed

from workloads import photonics
from workloads.photonics import QGAN, Interferometer
from workloads.photonics.check.optics import LightPath
from workloads.photonics.check.oracle import Solution, expansion_for
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.states import spread_sources

CASES = {
    "small qgan": QGAN(modes=4, photons=2, heads=2, batch=2),
    "large qgan": QGAN(modes=14, photons=6, heads=2, batch=5, image_shape="1x8x8"),
    "small interferometer": Interferometer(modes=4, photons=2, batch=2),
    "large interferometer": Interferometer(modes=17, photons=8, batch=7),
    "many rows": Interferometer(modes=10, photons=5, batch=2048),
    "cropped": QGAN(modes=40, photons=10, batch=3, kernel="cropped"),
}


@pytest.mark.parametrize("workload", CASES.values(), ids=CASES)
def test_each_spoilt_output_is_caught(workload):
    backend = cpu_backend()
    outputs, trial = run_checked(workload, backend)
    assert_each_spoilt_output_is_caught(outputs, lambda spoilt: workload.check(spoilt, trial, backend))


@pytest.mark.parametrize("spoil", [zeroed, halved_in_part, swapped, one_nan])
def test_a_spoilt_update_is_caught(spoil):
    workload, backend = Interferometer(batch=3), cpu_backend()
    outputs, trial = run_checked(workload, backend)
    step = (trial.angles - trial.start).reshape(-1)
    if spoil is swapped:  # Adam's first steps differ only in their signs
        step[[step.argmin(), step.argmax()]] *= -1
    else:
        spoil(step)
    trial.angles[...] = trial.start + step.reshape(trial.start.shape)
    with pytest.raises(AssertionError, match="Adam"):
        workload.check(outputs, trial, backend)


def test_faint_and_close_probabilities_are_told_apart_in_every_row():
    workload, backend = Interferometer(modes=16, photons=7, batch=5), cpu_backend()
    outputs, trial = run_checked(workload, backend)
    for row in range(workload.batch):
        for share, ratio in ((1e-6, 2), (0.01, 1.02)):
            spoilt = outputs["probabilities"].copy()
            p = spoilt[row]
            first = np.where(p >= share * p.max(), p, np.inf).argmin()
            pair = [first, np.where(p >= ratio * p[first], p, np.inf).argmin()]
            p[pair] = p[pair[::-1]]
            with pytest.raises(AssertionError, match="probabilities"):
                workload.check(outputs | {"probabilities": spoilt}, trial, backend)


def test_a_wrong_unbunched_sum_is_caught_though_the_image_hides_it():
    workload, backend = QGAN(modes=8, space="unbunched", heads=2), cpu_backend()
    outputs, trial = run_checked(workload, backend)
    outputs["probabilities"][1, 5] *= 1.0005
    with pytest.raises(AssertionError, match="probabilities"):
        workload.check(outputs, trial, backend)


def test_a_spoilt_output_ends_incorrect(shell, study):
    shell.write(
        "spoilt.py",
        """
from workloads.photonics import QGAN

class Spoilt(QGAN):
    def prepare(self, backend, rng):
        trial = super().prepare(backend, rng)

        def spoilt(phase):
            outputs = trial(phase)
            p = outputs["probabilities"][0, 3]
            p[[1000, 7000]] = p[[7000, 1000]]
            return outputs

        spoilt.weights, spoilt.latent = trial.weights, trial.latent
        return spoilt
""",
    )
    (case,) = study(*QUIET, "workload=qgan", "workload._target_=spoilt.Spoilt", code=1)["cases"]
    assert case["status"] == "incorrect"
    assert "probabilities" in case["reason"]


@st.composite
def circuits(draw):
    modes = draw(st.integers(2, 6))
    sources = spread_sources(modes, draw(st.integers(1, min(modes, 4))))
    space, cell_angles = draw(st.sampled_from(["fock", "unbunched"])), draw(st.sampled_from([2, 4]))
    circuit = Circuit(modes, sources, space, draw(st.integers(1, 2)), draw(st.integers(0, modes)), cell_angles)
    window = range(circuit.states // 3, circuit.states - 1) if space == "fock" and draw(st.booleans()) else None
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    return circuit, window, rng.uniform(0, 7, (1, *circuit.angle_shape)), rng.normal(size=(1, circuit.inputs))


@given(circuits())
def test_the_oracle_follows_the_definition_of_a_permanent(problem):
    circuit, window, angles, inputs = problem
    (columns,), n = LightPath(circuit, angles, inputs).light, circuit.photons
    assert_close(columns.conj().T @ columns, np.eye(n), 1e-12)
    combine = itertools.combinations_with_replacement if circuit.space == "fock" else itertools.combinations
    expected = np.array(
        [
            abs(sum(columns[order, range(n)].prod() for order in itertools.permutations(outcome))) ** 2
            / math.prod(map(math.factorial, Counter(outcome).values()))
            for outcome in combine(range(circuit.modes), n)
        ]
    )
    expected = expected / expected.sum() if window is None else expected[window]
    assert_close(Solution(circuit, expansion_for(circuit, window), angles, inputs).probabilities[0], expected, 1e-12)


@given(circuits())
def test_the_oracles_gradient_matches_finite_differences(problem):
    circuit, window, angles, inputs = problem
    rng, expansion = np.random.default_rng(0), expansion_for(circuit, window)
    direction = rng.normal(size=angles.shape)
    here, ahead, behind = (Solution(circuit, expansion, angles + h * direction, inputs) for h in (0, 1e-6, -1e-6))
    g = rng.normal(size=here.probabilities.shape)
    slope = np.sum(g * (ahead.probabilities - behind.probabilities)) / 2e-6
    assert np.sum(here.gradients(g)[0] * direction) == pytest.approx(slope, rel=1e-5, abs=1e-7)


WORKER_PEAK = """
import sys
from helpers import cpu_backend, run_checked
from workloads.photonics import QGAN, Interferometer, UserCircuit

def peak(workload):
    outputs, trial = run_checked(workload, cpu_backend())
    if isinstance(workload, Interferometer):
        workload.metrics(trial), workload.images(trial, cpu_backend())
    return 1024 * int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])

tiny, large = map(eval, sys.argv[1:])
before = peak(tiny)
print((peak(large) - before) / large.worker_memory(cpu_backend()))
"""


@pytest.mark.parametrize(
    ("tiny", "large"),
    [
        ("QGAN()", "QGAN(16, 9, batch=8)"),
        ("Interferometer()", "Interferometer(21, 10, batch=16, steps=1)"),
        ("UserCircuit(batch=4)", "UserCircuit(arguments={'modes': 16, 'photons': 9}, batch=4)"),
    ],
)
@pytest.mark.slow
def test_worker_memory_covers_the_check_and_the_training_run(tiny, large):
    run_checked(eval(tiny, vars(photonics)), cpu_backend())  # compiles here, and not in the process that is measured
    command = [sys.executable, "-c", WORKER_PEAK, tiny, large]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=ROOT / "tests", env=variables, capture_output=True, check=True)
    assert 0.75 < float(done.stdout) < 1.25


@pytest.mark.parametrize("kernel", ["tuned", "reference"])
@pytest.mark.parametrize("learning_rate", [1e-3, 0.1, 100])
def test_a_step_of_adam_that_is_a_thousandth_too_long_is_caught(kernel, learning_rate):
    workload, backend = Interferometer(modes=5, photons=2, learning_rate=learning_rate, kernel=kernel), cpu_backend()
    outputs, trial = run_checked(workload, backend)
    trial.angles += (trial.angles - trial.start) / 1000
    with pytest.raises(AssertionError, match="Adam's step"):
        workload.check(outputs, trial, backend)
