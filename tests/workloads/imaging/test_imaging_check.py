"""The check catches a wrong solver, and lets every right one pass."""

import numpy as np
import pytest
from helpers import IMAGING, WORKLOADS, cpu_backend, run_checked
from hypothesis import given
from hypothesis import strategies as st

from workloads.base import to_host, untimed
from workloads.imaging import CodedDiffraction, Ptychography
from workloads.imaging.damping import STEP
from workloads.imaging.reference import ReferenceSteps
from workloads.imaging.solver import Solver


def assert_caught(reason, **fields):
    with pytest.raises(AssertionError, match=reason):
        run_checked(CodedDiffraction(image_shape=24, kernel="reference", **fields), cpu_backend())


@pytest.mark.parametrize("name", IMAGING)
@given(
    iterations=st.sampled_from([1, 2, 3, 20]),
    noise_variance=st.sampled_from([0, 1e-4, 10]),
    damping=st.sampled_from([0, 0.3, 0.99, "auto"]),
    variance_cap=st.sampled_from([None, 1]),
    kernel=st.sampled_from(["tuned", "reference"]),
    dtype=st.sampled_from(["float32", "float64"]),
    image_shape=st.sampled_from(["16x16", "19x34"]),
)
def test_a_right_solver_passes(name, **fields):
    counts = {"scans": 5} if name == "ptychography" else {}
    assert run_checked(WORKLOADS[name](**counts, **fields), cpu_backend())[0]["object"].any()


@pytest.mark.parametrize("name", IMAGING)
def test_a_right_solver_passes_while_its_precisions_run_away(name):
    """They pass the detector's limit, and the terms of a prediction cancel to nothing."""
    workload = WORKLOADS[name](image_shape="19x34", iterations=20, damping=0, variance_cap=1e-3, dtype="float64")
    assert run_checked(workload, cpu_backend())[1].solver.state.precisions.max() > 1e12


@pytest.mark.parametrize("iterations", [1, 4])
@pytest.mark.parametrize("backend", ["numpy", "fftw"])
def test_a_flat_start_under_a_flat_probe_passes(tmp_path, iterations, backend):
    """All frequencies but one are dark, and their phase is rounding noise."""
    amplitudes = np.random.default_rng(0).random((2, 15, 21))
    np.savez(file := tmp_path / "flat.npz", amplitudes=amplitudes, probe=np.ones((15, 21)), positions=[[0, 0], [3, 4]])
    assert run_checked(Ptychography(input=str(file), iterations=iterations), cpu_backend(backend))[0]["object"].any()


@pytest.mark.parametrize("seed", range(3))
def test_solves_that_differ_by_rounding_pass(monkeypatch, seed):
    """As with atomic additions. The iteration amplifies the difference far beyond the tolerance."""
    rng, combine = np.random.default_rng(seed), ReferenceSteps.combine

    def combine_in_another_order(self):
        self._state.plan.data[...] *= 1 + 1e-7 * rng.standard_normal(self._state.plan.data.shape)
        combine(self)

    monkeypatch.setattr(ReferenceSteps, "combine", combine_in_another_order)
    outputs, trial = run_checked(CodedDiffraction(image_shape=48, iterations=30, kernel="reference"), cpu_backend())
    assert np.abs(trial(untimed)["object"] - outputs["object"]).max() > 0.01


def test_a_wrong_damping_is_caught(monkeypatch):
    reduce = ReferenceSteps.reduce

    def damp_less(self):
        self._state.schedule[STEP] = 0.703 if self._state.messages.any() else 1
        reduce(self)

    monkeypatch.setattr(ReferenceSteps, "reduce", damp_less)
    assert_caught("iteration 2")


@pytest.mark.parametrize("constant", ["state.OUTSIDE_SUPPORT", "reference.LEAST_SHARE"])
def test_the_check_has_constants_of_its_own(monkeypatch, constant):
    monkeypatch.setattr(f"workloads.imaging.{constant}", 0.9)
    with pytest.raises(AssertionError):
        run_checked(WORKLOADS["holography"](image_shape=24, kernel="reference"), cpu_backend())


@pytest.mark.parametrize(("constant", "value"), [("GROWTH", 1.5), ("SHRINKAGE", 0.81), ("LEAST_STEP", 0.06)])
def test_a_wrong_rule_of_adaptive_damping_is_caught(monkeypatch, constant, value):
    monkeypatch.setattr(f"workloads.imaging.damping.{constant}", value)
    assert_caught("the damping after iteration", damping="auto", iterations=25)


def test_a_wrong_misfit_is_caught(monkeypatch):
    misfit = ReferenceSteps._misfit
    monkeypatch.setattr(ReferenceSteps, "_misfit", lambda self, gap: 1.01 * misfit(self, gap))
    assert_caught("the misfit of iteration 1", damping="auto")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda self, value, otherwise: np.nan_to_num(otherwise), "the messages' precision"),
        (lambda self, value, otherwise: np.nan_to_num(otherwise, nan=value or -1), "the correction"),
    ],
)
def test_a_bad_pixel_that_is_taken_for_a_measurement_is_caught(monkeypatch, tmp_path, spoil, reason):
    rng, file = np.random.default_rng(0), tmp_path / "gap.npz"
    np.savez(file, amplitudes=rng.random((2, 12, 12)), masks=rng.normal(size=(2, 12, 12)), mask=np.eye(12))
    workload = CodedDiffraction(input=str(file), kernel="reference", iterations=2)
    assert run_checked(workload, cpu_backend())[1].problem.bad_pixels.sum() == 12
    monkeypatch.setattr(ReferenceSteps, "_where_bad", spoil)
    with pytest.raises(AssertionError, match=reason):
        run_checked(workload, cpu_backend())


def test_wrong_start_precisions_are_caught(monkeypatch):
    monkeypatch.setattr("workloads.imaging.state._start_precisions", lambda *_: np.tile([1.01, 0, 1.01], (4, 1)))
    assert_caught("the start's precisions")


def test_stopping_early_is_caught_though_the_solver_has_converged(monkeypatch):
    solve = Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda self, iterations: solve(self, iterations - 1))
    assert_caught("made 199 iterations, not 200", iterations=200)


def test_idling_after_the_first_iterations_is_caught(monkeypatch):
    count = Solver._count_iteration

    def stop_stepping(self):
        count(self)
        if self.iterations_done == 3:
            self.state.schedule[STEP] = 0

    monkeypatch.setattr(Solver, "_count_iteration", stop_stepping)
    assert_caught("iteration 8", iterations=8)


def test_the_output_of_another_start_is_caught():
    workload, backend, rng = CodedDiffraction(image_shape=24, iterations=9), cpu_backend(), np.random.default_rng(0)
    trial = workload.prepare(backend, rng)
    outputs = to_host({"object": trial.solver.solve(9, trial.problem.truth).copy()}, backend)
    with pytest.raises(AssertionError, match="against a replay"):
        workload.check(outputs, trial, rng)
