import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import DATA, QUIET, WORKLOADS, assert_close, cpu_backend, needs_torch, reference_cases, run_checked
from hypothesis import given
from hypothesis import strategies as st

from workloads import Conflict, run_once
from workloads.base import TOLERANCE, untimed
from workloads.photonics import QGAN, Interferometer
from workloads.photonics.check.oracle import Solution, expansion_for
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.outcomes import count_later, count_table, list_outcomes
from workloads.photonics.circuits.states import spread_sources
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.simulators import simulator_class

CASES = pytest.mark.parametrize("case", reference_cases("photonics"), ids=lambda case: case["name"])
KERNELS = pytest.mark.parametrize("kernel", ["tuned", "reference"])
SPACES = st.sampled_from(["fock", "unbunched"])


def assert_matches_merlin(outputs, case, dtype):
    for key, expected in np.load(DATA / "photonics" / f"{case['name']}.expected.npz").items():
        assert outputs[key].dtype == dtype
        assert_close(outputs[key], expected, TOLERANCE[dtype])


@CASES
@pytest.mark.slow
def test_merlins_answers_through_the_command_line(case, shell, study):
    fields = case["params"] | {"input": f"'{DATA / 'photonics' / case['name']}.input.npz'"}
    overrides = [f"workload={case['workload']}", *(f"workload.{key}={value}" for key, value in fields.items())]
    variants = ("-m", "workload.kernel=tuned,reference", "workload.dtype=float32,float64")
    records = study(*QUIET, *overrides, *variants, "save_outputs=true")["cases"]
    assert [record["verified"] for record in records] == [True] * 4
    for record in records:
        assert_matches_merlin(
            np.load(shell.folder / "study" / record["outputs"]), case, record["params"]["workload.dtype"]
        )


@CASES
@KERNELS
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("backend", ["numpy", pytest.param("torch", marks=needs_torch)])
def test_merlins_answers(case, kernel, dtype, backend):
    file = str(DATA / "photonics" / f"{case['name']}.input.npz")
    workload = WORKLOADS[case["workload"]](**case["params"], input=file, kernel=kernel, dtype=dtype)
    assert_matches_merlin(run_checked(workload, cpu_backend(backend))[0], case, dtype)


@st.composite
def problems(draw):
    modes = draw(st.integers(2, 13))
    sources = spread_sources(modes, draw(st.integers(1, min(modes, 6))))
    shape = draw(st.integers(1, 3)), draw(st.integers(0, modes)), draw(st.sampled_from([2, 4]))
    layout = Layout(
        Circuit(modes, sources, draw(SPACES), *shape), draw(st.integers(1, 3)), draw(st.integers(1, 5)), "float64"
    )
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    angles = rng.uniform(0, 2 * np.pi, (layout.sets, *layout.circuit.angle_shape))
    return layout, angles, rng.normal(size=(layout.batch, layout.circuit.inputs))


def simulator(layout, kernel="tuned", threads=2):
    backend = cpu_backend(threads=threads)
    return simulator_class(kernel, backend)(layout, backend)


@KERNELS
@given(problems())
def test_probabilities_sum_to_one_and_match_permanents(kernel, problem):
    layout, angles, inputs = problem
    circuit, p = layout.circuit, simulator(layout, kernel).forward(angles, inputs)
    assert_close(p.sum(axis=-1), np.ones(p.shape[:2]), 1e-12)
    expected = Solution(circuit, expansion_for(circuit), angles[-1:], inputs[-1:]).probabilities
    assert_close(p[-1, -1:], expected, 1e-12)


@KERNELS
@given(problems())
def test_gradients_of_a_squared_error_match_finite_differences(kernel, problem):
    layout, angles, inputs = problem
    rng, model = np.random.default_rng(0), simulator(layout, kernel)
    p = model.forward(angles, inputs)
    target = rng.random(p.shape) / p.shape[-1]
    grads = model.backward(2 * (p - target), p)
    for which, grad in enumerate(grads):
        direction = rng.normal(size=grad.shape)
        losses = []
        for step in (1e-6, -1e-6):
            moved = [angles, inputs]
            moved[which] = moved[which] + step * direction
            losses.append(np.sum((model.forward(*moved) - target) ** 2))
        assert np.sum(grad * direction) == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-5, abs=1e-8)


@KERNELS
@given(st.floats(0, 2 * np.pi))
def test_two_photon_interference(kernel, theta):
    """Behind one beam splitter, coincidences have the probability cos²θ: none when it is balanced."""
    model = simulator(Layout(Circuit(2, (0, 1), "fock"), 1, 1, "float64"), kernel)
    p = model.forward(np.array([[[[theta, 0.3, 0, 1.1]]]]), np.zeros((1, 0)))[0, 0]
    assert p == pytest.approx([np.sin(theta) ** 2 / 2, np.cos(theta) ** 2, np.sin(theta) ** 2 / 2], abs=1e-12)


@given(st.integers(1, 7), st.integers(1, 4), SPACES)
def test_outcomes_are_in_itertools_order(modes, photons, space):
    combine = itertools.combinations_with_replacement if space == "fock" else itertools.combinations
    outcomes = list_outcomes(modes, photons, space)
    assert list(map(tuple, outcomes.tolist())) == list(combine(range(modes), photons))
    assert count_later(outcomes, count_table(modes, photons, space)).tolist() == list(range(len(outcomes)))[::-1]


@pytest.mark.parametrize("batch", [1, 3, 8, 13])
@pytest.mark.parametrize("space", ["fock", "unbunched"])
def test_levels_that_threads_share_match_the_reference(batch, space):
    fields = {"modes": 12 if space == "fock" else 17, "photons": 7, "space": space, "batch": batch}
    expected = run_once(QGAN(**fields, kernel="reference", dtype="float64"), cpu_backend())
    for threads in (1, 2):
        for key, value in run_once(QGAN(**fields), cpu_backend(threads=threads)).items():
            assert_close(value, expected[key], 1e-3)


@pytest.mark.parametrize("amplitudes", [False, True])
@pytest.mark.parametrize(("batch", "threads"), [(1, 1), (3, 2), (8, 2)])
@pytest.mark.parametrize(("modes", "photons", "space"), [(12, 7, "fock"), (18, 8, "unbunched"), (9, 6, "unbunched")])
def test_covering_the_lowest_levels_changes_no_bit(modes, photons, space, batch, threads, amplitudes, monkeypatch):
    circuit = replace(Circuit(modes, spread_sources(modes, photons), space), amplitudes=amplitudes)
    layout = Layout(circuit, batch, 1, "float64")
    backend = cpu_backend(threads=threads)
    rng = np.random.default_rng(0)
    angles = rng.normal(size=(batch, *circuit.angle_shape))
    grad = rng.normal(size=(batch, 1, *circuit.result_shape))

    def second_pass():
        simulator = simulator_class("tuned", backend)(layout, backend)
        for scale in (np.nan, 1):
            result = simulator.forward(scale * angles, np.zeros((1, 0)))
            grad_angles, _ = simulator.backward(grad, result)
        return result, grad_angles

    assert layout.covered_levels == 0
    expected = second_pass()
    monkeypatch.setattr("workloads.photonics.simulate.blocks.layout.WORTH_COVERING", 0)
    assert layout.covered_levels >= 3
    for found, wanted in zip(second_pass(), expected, strict=True):
        assert np.array_equal(found, wanted)


def test_the_largest_published_interferometer_is_estimated_below_one_and_a_half_gib():
    assert Interferometer(modes=24, photons=12, batch=16).memory_estimate(cpu_backend()) < 1.5 * 2**30


@given(st.integers(4, 12), st.integers(1, 4), st.sampled_from([1, 2, 4]), st.sampled_from(["1x4x4", "3x8x8"]))
def test_cropped_is_exact(modes, photons, heads, shape):
    fields = {"modes": modes, "photons": photons, "heads": heads, "batch": 3, "image_shape": shape, "dtype": "float64"}
    cropped, whole = (run_checked(QGAN(**fields, kernel=kernel), cpu_backend())[0] for kernel in ("cropped", "tuned"))
    assert set(cropped) == {"image", "loss", "grad_weights"}
    for key, value in cropped.items():
        assert_close(value, whole[key], 1e-9)


def test_cropped_reaches_sizes_that_no_memory_holds():
    workload = QGAN(modes=40, photons=10, kernel="cropped")
    assert workload.circuit.states == math.comb(49, 10)
    assert run_checked(workload, cpu_backend())[0]["image"].max() > 0
    with pytest.raises(Conflict, match="space=fock"):
        QGAN(space="unbunched", kernel="cropped")


@pytest.mark.parametrize(
    "fields", [{"modes": 2, "photons": 1}, {"modes": 3, "photons": 2}, {"modes": 120, "photons": 2}]
)
def test_smallest_and_widest_circuits_pass_their_checks(fields):
    assert run_checked(Interferometer(**fields, batch=1), cpu_backend())[0]["probabilities"].sum() == pytest.approx(1)
    assert run_checked(QGAN(**fields, latent_dim=2, heads=16, batch=1), cpu_backend())[0]["image"].shape == (1, 1, 4, 4)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("torch", marks=needs_torch)])
def test_training_lowers_the_loss_a_hundredfold(backend):
    workload = Interferometer(modes=6, photons=3, batch=4, steps=400, learning_rate=0.03)
    losses = workload.metrics(workload.prepare(cpu_backend(backend), np.random.default_rng(0)))["loss"]
    assert len(losses) == 401
    assert losses[-1] < losses[0] / 100


def test_a_nan_input_does_not_poison_later_calls():
    trial = QGAN(modes=9, batch=3).prepare(cpu_backend(), np.random.default_rng(0))
    expected, weights = trial(untimed)["grad_weights"], trial.weights.copy()
    trial.weights[...] = np.nan
    trial(untimed)
    trial.weights[...] = weights
    assert_close(trial(untimed)["grad_weights"], expected, 1e-6)


@pytest.mark.parametrize(
    "line",
    [
        "workload=qgan workload.modes=16 workload.photons=8 workload.heads=2",
        "workload=interferometer workload.modes=20 workload.photons=10 workload.batch=16",
        "workload=qgan workload.modes=16 workload.photons=8 workload.kernel=reference",
    ],
)
@pytest.mark.slow
def test_the_estimate_is_within_a_quarter_of_the_peak(line, study):
    memory = study(*QUIET, "measure.samples=1", *line.split())["cases"][0]["memory"]
    assert memory["peak_bytes"] > 100 * 2**20
    assert memory["estimate_bytes"] == pytest.approx(memory["peak_bytes"], rel=0.25)


def test_what_cannot_fit_is_refused_before_it_allocates(study):
    sizes = ("workload.modes=24", "workload.photons=12", "workload.batch=1024", "workload.space=fock")
    (case,) = study(*QUIET, "workload=interferometer", *sizes, code=1)["cases"]
    assert (case["status"], case["log"]) == ("skipped", None)
    assert "more than the" in case["reason"]
    # At batch 16 the output, its target and their difference take 50 GiB each, and the two highest levels 134 GiB.
    assert Interferometer(24, 12, "fock", 16).memory_estimate(cpu_backend()) > 284 * 2**30
