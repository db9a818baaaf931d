import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    CPU_BACKENDS,
    DATA,
    IMAGING,
    ROOT,
    WORKLOADS,
    assert_close,
    cpu_backend,
    reference_cases,
    run_checked,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from workloads import run_once
from workloads.base import untimed
from workloads.imaging.check import check_solve
from workloads.imaging.problem import apply_centred_fft, complex_normal
from workloads.imaging.quality import convergence, nmse, residual_floor
from workloads.imaging.solver import Solver, propagate
from workloads.imaging.state import Settings, State

MODELS = pytest.mark.parametrize("name", IMAGING)
SHAPES = st.tuples(st.integers(16, 50), st.integers(16, 50))
JUNK = st.sampled_from([np.nan, np.inf, -1, 1e30])


def small(name, **fields):
    return WORKLOADS[name](**({"scans": 9} if name == "ptychography" else {}) | fields)


def final_error(workload, backend):
    outputs, trial = run_checked(workload, backend)
    return nmse(outputs["object"], trial.problem, trial.problem.region())


def with_bad_pixels(workload, planes, junk):
    """One pixel in twenty, in one plane for all views or in a plane for each."""
    problem = workload.problem(rng := np.random.default_rng(0))
    problem.bad_pixels = rng.random(problem.amplitudes.shape[planes == "one" :]) < 0.05
    np.copyto(problem.amplitudes, junk, where=problem.bad_pixels)
    return problem


def solve_checked(problem, settings, kernel, iterations, backend="numpy", threads=1):
    backend = cpu_backend(backend, threads)
    solver = Solver(State(problem, settings, backend, problem.amplitudes.dtype.name), kernel)
    x = backend.to_numpy(solver.solve(iterations)).copy()
    check_solve(x, problem, solver, iterations, np.random.default_rng(0))
    return x, solver


def adjoint(problem, wave, view):
    wave = wave.copy()
    problem.apply_adjoint(wave, view)
    return wave


def solve_plainly(problem, damping, cap, iterations):
    """The whole loop as the manual states it, with the messages in the detector's plane."""
    v, x, prior = problem.noise_variance, problem.start, problem.prior_precision()
    tau = [1 / np.mean(problem.weight(b) / prior[problem.patch(b)]) for b in problem.views]
    p = [problem.wave(x, b) for b in problem.views]
    s, gamma, beta, accepted = [0] * len(p), [1] * len(p), 1, []
    for iteration in range(iterations):
        d = 1 - beta if damping == "auto" else damping if iteration else 0
        weighted, precision, misfits = np.zeros(problem.shape, complex), prior.copy(), []
        for b in problem.views:
            y, bad = problem.amplitudes[b], problem.bad(b)
            u, rho = 1 / tau[b], y / np.maximum(np.abs(p[b]), 1e-12)
            z = np.where(bad, p[b], p[b] * (u * rho + 2 * v) / (u + 2 * v))
            q = np.where(bad, u, u * (u * rho + 4 * v) / (2 * u + 4 * v))
            t = 1 / np.mean(np.clip(q, 1e-12, cap and cap * u))
            misfits.extend((np.abs(z) - y)[~bad] ** 2 / v)
            fresh = max(t - tau[b], t / 100)
            s[b] = (1 - d) * (t * z - tau[b] * p[b]) / fresh + d * s[b]
            gamma[b] = ((1 - d) * fresh**-0.5 + d * gamma[b] ** -0.5) ** -2
            weighted[problem.patch(b)] += gamma[b] * adjoint(problem, s[b], b)
            precision[problem.patch(b)] += gamma[b] * problem.weight(b)
        x = weighted / precision
        for b in problem.views:
            t = 1 / np.mean(problem.weight(b) / precision[problem.patch(b)])
            tau[b] = max(t - gamma[b], t / 100)
            p[b] = (t * problem.wave(x, b) - gamma[b] * s[b]) / tau[b]
        if np.mean(misfits) <= max(accepted[-3:], default=np.inf) or beta <= 0.05:
            beta, accepted = min(1.4 * beta, 1), [*accepted, np.mean(misfits)]
        else:
            beta = max(0.8 * beta, 0.05)
    return x


@pytest.mark.parametrize("case", reference_cases("imaging"), ids=lambda case: case["name"])
@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize("kernel", ["tuned", pytest.param("reference", marks=pytest.mark.slow)])
def test_ends_within_a_tenth_of_gpies_error(case, backend, kernel):
    file = str(DATA / "imaging" / f"{case['name']}.input.npz")
    workload = WORKLOADS[case["workload"]](**case["params"], input=file, kernel=kernel)
    assert final_error(workload, cpu_backend(backend, threads=1)) == pytest.approx(case["gpie_nmse"], rel=0.1)


@MODELS
@pytest.mark.slow
def test_the_defaults_converge(name):
    assert final_error(WORKLOADS[name](), cpu_backend("fftw")) < 5e-3


@MODELS
@given(shape=SHAPES, backend=st.sampled_from(["numpy", "fftw"]), threads=st.integers(1, 2), layers=st.integers(1, 3))
def test_tuned_reference_and_plain_agree_on_any_shape(name, shape, backend, threads, layers):
    fields = {"image_shape": shape, "iterations": 5, "dtype": "float64"}
    if name == "random_cdi":
        fields["layers"] = layers
    workload = small(name, **fields)
    problem = workload.problem(np.random.default_rng(0))
    plain = solve_plainly(problem, workload.damping, workload.variance_cap, 5)
    tuned, reference = (
        run_once(small(name, **fields, kernel=kernel), cpu_backend(backend, threads))["object"]
        for kernel in ("tuned", "reference")
    )
    assert_close(tuned, reference, 1e-9)
    assert_close(tuned, plain, 1e-9)


@MODELS
@settings(max_examples=3)
@given(shape=SHAPES, threads=st.integers(1, 2), planes=st.sampled_from(["one", "each"]), junk=JUNK)
@pytest.mark.parametrize(("damping", "iterations"), [(0.3, 5), ("auto", 20)])
def test_bad_pixels_and_adaptive_damping_follow_the_manual(name, shape, threads, planes, junk, damping, iterations):
    """By 20 iterations the step has shrunk to its least and grown again.

    The iteration amplifies rounding, so the tolerance grows by what one rounding of the start does to the plain loop.
    """
    workload = small(name, image_shape=shape, dtype="float64")
    problem = with_bad_pixels(workload, planes, junk=0)
    plain = solve_plainly(problem, damping, workload.variance_cap, iterations)
    nudged = solve_plainly(
        replace(problem, start=problem.start * (1 + 2e-16)), damping, workload.variance_cap, iterations
    )
    tolerance = 1e-9 + 100 * np.abs(nudged - plain).max() / np.abs(plain).max()
    for kernel in ("tuned", "reference"):
        spoilt = with_bad_pixels(workload, planes, junk)
        x, _ = solve_checked(spoilt, Settings(damping, workload.variance_cap), kernel, iterations, threads=threads)
        assert_close(x, plain, tolerance)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_what_stands_in_a_bad_pixel_changes_nothing(backend, kernel):
    results = []
    for junk in (0, np.nan, -np.inf, 3e38):
        problem = with_bad_pixels(small("ptychography", image_shape="37x50"), "each", junk)
        x, solver = solve_checked(problem, Settings("auto", 1), kernel, 3, backend)
        results.append((x.tobytes(), convergence(x, problem, solver, 3), residual_floor(problem)))
    assert all(result == results[0] for result in results)


@MODELS
def test_the_object_is_recovered_through_a_mask_and_not_without(name):
    workload, errors = small(name, image_shape=48), []
    problem = with_bad_pixels(workload, "one", junk=30)
    for own in (replace(problem, bad_pixels=None), problem):
        x, solver = solve_checked(own, Settings(workload.damping, workload.variance_cap), "tuned", 150)
        errors.append(nmse(x, own, own.region()))
    assert errors[0] > 0.5
    assert errors[1] < 0.02
    assert 0.3 < convergence(x, problem, solver, 150)["residual"][-1] / residual_floor(problem) < 1.2


@MODELS
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_data_without_noise_converge_in_float32(name, kernel):
    assert final_error(WORKLOADS[name](image_shape=32, noise_variance=0, kernel=kernel), cpu_backend()) < 1e-6


@pytest.mark.parametrize("unevenness", [0, 1e-6, 0.5])
def test_runs_of_equal_rows_in_masks_and_support_change_nothing(unevenness):
    """The tuned kernels read one row for each run, and weigh one if the light is even."""
    rng = np.random.default_rng(0)
    problem = small("cdp", image_shape="12x21", dtype="float64").problem(rng)
    problem.masks = np.repeat(problem.masks[:, ::3], 3, axis=1)
    problem.masks[1, 4] *= 1 + unevenness
    problem.masks[2, 0] = problem.masks[1, -1]
    problem.support = np.repeat(rng.random((3, 21)) < 0.8, 4, axis=0)
    x, _ = solve_checked(problem, Settings(0.3, None), "tuned", 3, threads=2)
    assert_close(x, solve_plainly(problem, 0.3, None, 3), 1e-10)


@MODELS
@given(shape=SHAPES)
def test_each_view_passes_the_adjoint_test(name, shape):
    rng = np.random.default_rng(0)
    problem = small(name, image_shape=shape, dtype="float64").problem(rng)
    x, wave = complex_normal(rng, shape), complex_normal(rng, problem.masks.shape[1:])
    for view in problem.views:
        offset = problem.wave(0 * x, view)
        forward = np.vdot(problem.wave(x, view) - offset, wave)
        assert forward == pytest.approx(np.vdot(x[problem.patch(view)], adjoint(problem, wave + offset, view)))


@MODELS
@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_the_solvers_propagation_passes_the_adjoint_test(name, backend, kernel):
    rng, backend = np.random.default_rng(0), cpu_backend(backend)
    trial = small(name, image_shape="19x30", dtype="float64", kernel=kernel).prepare(backend, rng)
    plan, (a, b), results = trial.solver.state.plan, complex_normal(rng, (2, *trial.problem.amplitudes.shape)), []
    for wave, inverse in ((a, False), (b, True)):
        plan.data[...] = backend.asarray(wave)
        propagate(trial.solver.state, trial.solver.steps, inverse)
        results.append(backend.to_numpy(plan.data).copy())
    assert np.vdot(results[0], b) == pytest.approx(np.vdot(a, results[1]))


@MODELS
@pytest.mark.parametrize("backend", ["numpy", "fftw"])
def test_the_tuned_loop_allocates_no_array(name, backend):
    trial = small(name, image_shape=256, iterations=3).prepare(cpu_backend(backend), np.random.default_rng(0))
    trial(untimed)
    tracemalloc.start()
    try:
        trial.solver.solve(3)
        assert tracemalloc.get_traced_memory()[1] < 16_000  # Python's own objects; one plane is 512 KiB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(5, 8), (131, 260)])
def test_the_centred_fft_in_place(shape):
    plane = complex_normal(np.random.default_rng(0), shape)
    expected = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(plane), norm="ortho"))
    apply_centred_fft(plane)
    assert_close(plane, expected, 1e-14)


@MODELS
def test_the_curves_end_at_the_score_of_the_output(name):
    workload, backend = small(name, image_shape=32, iterations=4), cpu_backend()
    outputs, trial = run_checked(workload, backend)
    longer = small(name, image_shape=32, iterations=5).metrics(outputs, trial, backend, {"solve": 1})
    assert longer["time_per_iteration_s"] == 0.2
    for curve in ("residual", "nmse"):  # the fifth iteration starts from the output
        assert longer[curve][4] == pytest.approx(longer[curve][5], rel=1e-4)
    assert workload.metrics({"object": 0 * outputs["object"]}, trial, backend, {"solve": 1})["nmse"][-1] == 1
    of_truth = workload.metrics({"object": trial.problem.truth}, trial, backend, {"solve": 1})
    noise = np.sqrt(1e-4 / np.mean(trial.problem.amplitudes**2))
    assert of_truth["residual"][-1] == pytest.approx(noise, rel=0.1)
    assert of_truth["nmse"][-1] < 1e-12


@pytest.mark.slow
def test_curves_profile_pictures_and_the_planner_plot(shell, study):
    arguments = (
        "workload=cdp",
        "workload.image_shape=16",
        "workload.iterations=7",
        "sweep=planner",
        "backend.threads=1",
    )
    results = study("tracking.enabled=false", "measure=quick", "profile=true", *arguments)
    case = results["cases"][0]
    assert [c["params"]["backend.planner"] for c in results["cases"]] == ["estimate", "measure", "patient"]
    assert [len(case["curves"][name]) for name in ("nmse", "residual")] == [8, 8]
    operations = {key.removeprefix("operation_s/") for key in case["metrics"] if key.startswith("operation_s/")}
    assert operations == {"fft", "measurement update", "message update", "reductions", "other"}
    assert 0 < case["metrics"]["fft_share"] < 1
    assert case["metrics"]["planning_s"] > 0
    assert "solve" in (shell.folder / "study" / case["profile"]).with_suffix(".txt").read_text()
    assert [p["name"] for p in case["pictures"]] == [
        "recovered amplitude",
        "recovered phase",
        "true amplitude",
        "true phase",
        "difference",
    ]
    plots = {path.stem for path in (shell.folder / "study" / "plots").glob("*.png")}
    assert {"planner_payoff", "operations", "nmse_curve", "residual_curve", "total_time"} <= plots


STAR = ROOT.parent / "shared" / "data" / "siemens-star-small.npz.bz2"


@pytest.mark.skipif(not STAR.exists(), reason="tike's Siemens star data is not beside the checkout")
@pytest.mark.slow
def test_the_measured_siemens_star():
    workload = WORKLOADS["ptychography"](input=str(STAR), iterations=20)
    outputs, trial = run_checked(workload, cpu_backend("fftw"))
    residuals = convergence(outputs["object"], trial.problem, trial.solver, 20)["residual"]
    assert residuals[0] == pytest.approx(0.446, abs=0.001)
    assert residuals[-1] <= 0.34
    assert any("in the corner" in note for note in workload.notes())
