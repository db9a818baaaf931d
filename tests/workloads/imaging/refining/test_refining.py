"""The refining solver recovers the object itself, and all its kernels and backends agree."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from generated_scans import EVERYTHING, generated, solved
from helpers import CPU_BACKENDS, assert_close, cpu_backend
from hypothesis import given
from hypothesis import strategies as st

from backends.cupy_backend import CuPyBackend
from workloads.base import untimed
from workloads.imaging.refining import Footprint, NearField, schedule, score_orientations, unsupported
from workloads.imaging.refining.alignment import aligned
from workloads.imaging.refining.model import angular_spectrum, shifted
from workloads.imaging.refining.previews import Orientation
from workloads.imaging.refining.schedule import Schedule


@pytest.fixture(scope="module")
def backend():
    return cpu_backend("fftw", threads=1)


def scored(scan, backend, iterations=50, **options):
    trial, outputs = solved(scan, backend, iterations, **options)
    trial.check(outputs)
    return outputs, trial.metrics(outputs, {"solve": 1.0})


@pytest.mark.parametrize(
    "kind",
    [{"defocus": 1}, {"defocus": -1, "frame": (35, 24)}, {"defocus": 0.3, "seed": 1}, {"near": True}],
    ids=["before the focus", "behind it", "near it", "near field"],
)
def test_the_object_is_recovered_with_no_probe_gaps_and_wrong_positions(backend, kind):
    scan, truth = generated(error=0.6, **kind)
    outputs, metrics = scored(scan, backend, refine=("positions",))
    assert metrics["nmse"] < np.var(scan.truth) / np.mean(np.abs(scan.truth) ** 2) / 10  # a tenth of a blank object's
    assert metrics["residual"][-1] < 1.2 * metrics["residual_floor"]
    errors, grid = outputs["positions"] - truth.positions, np.c_[truth.positions, np.ones(scan.views)]
    if scan.near_field:  # there, the probe's curvature all but hides a stretch of the whole scan
        errors -= grid @ np.linalg.lstsq(grid, errors)[0]
    assert np.std(errors, axis=0).max() < 0.2


def test_wrong_positions_spoil_the_object_unless_they_are_refined(backend):
    scan, _ = generated(error=0.8, known=True)
    kept, refined = (scored(scan, backend, 25, refine=refine)[1]["nmse"] for refine in [(), ("positions",)])
    assert refined < kept / 10


def test_a_second_mode_is_found(backend):
    scan, truth = generated(modes=2)
    (_, one), (outputs, two) = (scored(scan, backend, probe_modes=modes) for modes in (1, 2))
    assert two["residual"][-1] < 1.2 * two["residual_floor"] < one["residual"][-1] / 2
    rows, true = outputs["probe"].reshape(2, -1), np.linalg.svd(truth.probe.reshape(2, -1), compute_uv=False) ** 2
    assert_close(rows @ rows.conj().T / np.sum(np.abs(rows) ** 2), np.diag(true / true.sum()), 0.05)


def test_background_and_flux_are_found(backend):
    scan, truth = generated(flux=0.2, background=20, known=True)
    outputs, metrics = scored(scan, backend, refine=("background", "flux"))
    assert metrics["nmse"] < 0.002
    assert np.std(outputs["flux"] - truth.flux) < np.std(truth.flux) / 4
    assert np.median(outputs["background"][scan.valid]) == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize("name", CPU_BACKENDS)
def test_all_kernels_and_backends_agree(name, near):
    scan, _ = generated(frame=(13, 21), grid=(3, 5), near=near, error=0.5, known=True)
    scan.start = scan.truth.conj()  # a blank one would leave pixels dark, and their phase to rounding
    options = {"iterations": 8, "refine": EVERYTHING, "probe_modes": 2}
    _, expected = solved(scan, cpu_backend(threads=1), kernel="reference", **options)
    for kernel in ("tuned", "reference"):
        trial, outputs = solved(scan, cpu_backend(name), kernel=kernel, **options)
        trial.check(outputs)
        for key in ("object", "positions", "background", "flux"):
            assert_close(outputs[key], expected[key], 2e-3)
        assert_close(np.abs(outputs["probe"]), np.abs(expected["probe"]), 2e-3)  # each mode's phase is free


def test_each_call_starts_afresh_even_after_the_check(backend):
    trial, first = solved(generated(grid=(3, 3))[0], backend, 8, refine=EVERYTHING)
    trial.check(first)
    metrics = trial.metrics(first, {"solve": 1.0})
    assert len(metrics["residual"]) == 9
    assert all(np.array_equal(first[name], again) for name, again in trial(untimed).items())


@pytest.mark.parametrize("unit", [2.0**-50, 2.0**40])
def test_the_data_may_have_any_unit(backend, unit):
    scan, _ = generated(grid=(3, 3))
    scaled = replace(scan, amplitudes=scan.amplitudes * unit)
    (_, plain), (trial, outputs) = (solved(one, backend, refine=EVERYTHING) for one in (scan, scaled))
    trial.check(outputs)
    assert_close(outputs["object"], plain["object"], 1e-4)


def test_the_safeguard_tames_steps_that_would_diverge(backend, monkeypatch):
    scan, _ = generated(known=True)
    monkeypatch.setattr(schedule, "STEP_SIZES", schedule.StepSizes(object=1.6, momentum=0.95))
    _, guarded = scored(scan, backend, 40)
    assert guarded["residual"][-1] < 1.2 * guarded["residual_floor"]
    monkeypatch.setattr(schedule, "RISE", np.inf)
    trial, outputs = solved(scan, backend, 40)
    assert not trial.metrics(outputs, {"solve": 1.0})["residual"][-1] < 3 * guarded["residual_floor"]


@given(st.integers(1, 12), st.lists(st.floats(0, 1), min_size=1, max_size=40))
def test_batches_only_grow_and_end_as_the_whole_scan(first, residuals):
    plan, counts = Schedule(len(residuals), first), []
    for residual in residuals:
        counts.append(plan.batches)
        plan.advance(residual)
    assert counts == sorted(counts, reverse=True)
    assert counts[-1] == 1


@given(st.tuples(*[st.floats(-4, 4)] * 2), st.tuples(*[st.floats(-0.3, 0.3)] * 2), st.floats(-3, 3))
def test_alignment_removes_a_factor_a_ramp_and_a_shift_but_no_more(move, tilt, turn):
    truth = generated(grid=(2, 2))[0].truth
    region = np.pad(np.ones(np.subtract(truth.shape, 12), bool), 6)
    x = 3 * shifted(truth, np.array(move)) * np.exp(1j * (turn + np.tensordot(tilt, np.indices(truth.shape), 1)))
    assert_close(aligned(x, truth, region, ramp=True, shift=True)[region], truth[region], 0.01)
    assert np.abs(aligned(x.conj(), truth, region, ramp=True, shift=True) - truth)[region].max() > 0.1


def test_a_cone_beam_is_magnified_and_steep_waves_never_arrive():
    assert NearField.of_detector(1, 3, (8, 4), focus_distance=1) == NearField(1, 0.75, (2, 1))
    transfer = angular_spectrum(NearField(wavelength=1, distance=2, pixel=(1, 0.25)), (1, 8))
    assert_close(transfer[0, :4], [1, np.exp(4j * np.pi * (0.75**0.5 - 1)), 0, 0], 1e-12)


@pytest.mark.parametrize("wrong", [Orientation(False, True, True), Orientation(True, True, False)])
def test_the_right_orientation_scores_best(wrong):
    scan, truth = generated(frame=(20, 24), grid=(4, 5), known=True)
    given_positions = wrong.apply(scan.positions)
    best, second, *_ = score_orientations(replace(scan, positions=given_positions), refine_probe=False)
    assert best.residual < 0.7 * second.residual
    assert_close(best.apply(given_positions), truth.positions - truth.positions.min(axis=0), 1e-12)


@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_the_memory_estimate_is_near_the_peak(backend, kernel):
    scan, _ = generated(frame=(64, 80), grid=(7, 7), known=True)
    scan.amplitudes, options = scan.amplitudes.astype("float32"), {"refine": EVERYTHING, "kernel": kernel}
    solved(generated(grid=(2, 2), known=True)[0], backend, **options)  # loads the kernels
    tracemalloc.start()
    trial, outputs = solved(scan, backend, 1, **options)
    solving = tracemalloc.get_traced_memory()[1] + scan.amplitudes.nbytes
    trial.check(outputs)
    trial.metrics(outputs, {"solve": 1.0})
    checking = tracemalloc.get_traced_memory()[1] + scan.amplitudes.nbytes
    tracemalloc.stop()
    footprint = Footprint(trial.options, scan.views, scan.frame, scan.shape)
    assert 0.9 < footprint.trial(backend) / solving < 1.3
    assert 1 <= footprint.worker(backend) / checking < 1.6


def test_tuned_cuda_is_refused_with_the_cure(backend):
    assert "kernel=reference" in unsupported("tuned", CuPyBackend())
    assert unsupported("reference", CuPyBackend()) is unsupported("tuned", backend) is None
