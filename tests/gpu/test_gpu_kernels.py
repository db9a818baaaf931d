"""Sizes are odd on purpose, so that no block or warp comes out even."""

import doctest
import inspect
import re

import numpy as np
import pytest
from helpers import DATA, IMAGING, QUIET, WORKLOADS, assert_close, cpu_backend, reference_cases, run_checked

from workloads import run_once
from workloads.base import TOLERANCE, to_host, untimed

pytestmark = pytest.mark.gpu
DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])


def assert_matches_the_cpu(name, fields, gpu, kernel="tuned"):
    workload = WORKLOADS[name](**fields, kernel=kernel)
    actual, trial = run_checked(workload, gpu)
    expected = run_once(WORKLOADS[name](**fields, kernel="reference"), cpu_backend())
    for key, value in actual.items():
        assert value.dtype == expected[key].dtype
        assert_close(value, expected[key], TOLERANCE[fields["dtype"]])
    return actual, trial


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("qgan", {"modes": 9, "photons": 3, "heads": 1, "batch": 7, "depth": 2, "dtype": "float32"}),
        ("qgan", {"modes": 5, "photons": 2, "heads": 2, "batch": 3, "latent_dim": 0, "dtype": "float64"}),
        ("qgan", {"modes": 11, "photons": 5, "space": "unbunched", "batch": 3, "dtype": "float64"}),
        ("interferometer", {"modes": 11, "photons": 4, "space": "fock", "batch": 1, "dtype": "float64"}),
        ("interferometer", {"modes": 7, "photons": 3, "batch": 11, "dtype": "float32"}),
    ],
)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_circuits_match_the_cpu_twice_running(gpu, name, fields, kernel):
    first, trial = assert_matches_the_cpu(name, fields, gpu, kernel)
    for key, value in to_host(trial(untimed), gpu).items():
        assert_close(value, first[key], TOLERANCE[fields["dtype"]])


def test_the_device_passes_its_self_test_and_has_a_name(gpu):
    gpu.self_test()
    assert re.fullmatch("GPU-[0-9a-f-]{36}", gpu.device_id())


def test_cropped(gpu):
    assert_matches_the_cpu("qgan", {"modes": 7, "photons": 3, "batch": 3, "dtype": "float64"}, gpu, "cropped")


@pytest.mark.parametrize("name", IMAGING)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
@DTYPES
def test_imaging_matches_the_cpu(gpu, name, kernel, dtype):
    counts = {"cdp": {"measurements": 2}, "ptychography": {"scans": 3}, "random_cdi": {"layers": 3}}.get(name, {})
    assert_matches_the_cpu(name, {"image_shape": "21x27", "iterations": 3, "dtype": dtype, **counts}, gpu, kernel)


@pytest.mark.parametrize(
    ("kernel", "block"),
    [
        ("reference", None),
        ("tuned", None),
        ("tree", 32),
        ("tree", 128),
        ("atomic", 32),
        ("unrolled", 32),
        ("streamed", 64),
    ],
)
@DTYPES
def test_sums(gpu, kernel, block, dtype, monkeypatch):
    monkeypatch.setattr("workloads.vector_sum.cuda.CHUNK_ELEMENTS", 500)
    workload = WORKLOADS["vector_sum"](dim=37, data="uniform", kernel=kernel, block=block, dtype=dtype)
    outputs, trial = run_checked(workload, gpu)
    assert outputs["sum"] == pytest.approx(trial.host.sum(dtype=float), rel=1e-5 if dtype == "float32" else 1e-13)


def test_gradients_reach_the_inputs(gpu):
    from workloads.photonics.circuits.mesh import layer_circuit
    from workloads.photonics.simulate.blocks.layout import Layout
    from workloads.photonics.simulate.simulators import simulator_class

    layout, rng = Layout(layer_circuit(5, 2, "unbunched", 1, 3, None), 2, 3, "float64"), np.random.default_rng(0)
    arrays, found = (rng.normal(size=(2, *layout.circuit.angle_shape)), rng.normal(size=(3, 3))), []
    for backend, kernel in ((gpu, "tuned"), (cpu_backend(), "reference")):
        simulator = simulator_class(kernel, backend)(layout, backend)
        p = simulator.forward(*map(backend.asarray, arrays))
        found.append(backend.to_numpy(simulator.backward(p * p, p)[1]))
    assert_close(*found, 1e-9)


@pytest.mark.parametrize("case", reference_cases("photonics"), ids=lambda case: case["name"])
@DTYPES
def test_merlins_answers(real_gpu, case, dtype):
    stem = DATA / "photonics" / case["name"]
    outputs = run_once(WORKLOADS[case["workload"]](**case["params"], input=f"{stem}.input.npz", dtype=dtype), real_gpu)
    for key, expected in np.load(f"{stem}.expected.npz").items():
        assert_close(outputs[key], expected, TOLERANCE[dtype])


@pytest.mark.parametrize("name", WORKLOADS)
def test_defaults_pass_their_checks(real_gpu, name):
    assert run_checked(WORKLOADS[name](), real_gpu)[0]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("qgan", {"modes": 16, "photons": 6, "heads": 2, "batch": 5}),
        ("qgan", {"modes": 120, "photons": 2, "batch": 2}),
        ("interferometer", {"modes": 18, "photons": 9, "batch": 1}),
        ("interferometer", {"modes": 14, "photons": 7, "batch": 300}),
        ("cdp", {"image_shape": "250x384", "iterations": 5}),
    ],
)
def test_sizes_that_fill_the_device(real_gpu, name, fields):
    assert_matches_the_cpu(name, fields | {"dtype": "float64"}, real_gpu)


def test_running_out_of_device_memory_is_recognised(real_gpu):
    with pytest.raises((MemoryError, RuntimeError)) as caught:
        real_gpu.empty((2 * real_gpu.describe()["gpu_memory_bytes"] // 4,), "float32")
    assert real_gpu.is_out_of_memory(caught.value)


def test_the_example_in_the_docstring(real_gpu):
    failed, attempted = doctest.testmod(inspect.getmodule(type(real_gpu)))
    assert failed == 0 < attempted


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_a_graphs_scratch_memory_is_counted(real_gpu):
    size, meter = 2**26, real_gpu.memory_meter()
    replay = real_gpu.capture(lambda: real_gpu.zeros((size,), "uint8"))
    replay()
    assert meter.read() == pytest.approx((size, size), rel=0.1)
    meter.close()


def test_a_study_has_gpu_times_and_memory(real_gpu, gpu_name, shell):
    results = shell.study(*QUIET, "workload=vector_sum", "workload.dim=4000", f"backend={gpu_name}")
    (case,) = results["cases"]
    assert case["phases"]["transfer"]["median_s"] > case["phases"]["sum"]["median_s"] > 0
    assert case["memory"]["reserved_bytes"] >= case["memory"]["peak_bytes"] >= 64e6
    assert results["environment"]["gpu"]


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_a_layer_moves_to_the_gpu_and_follows_torchs_stream(real_gpu):
    import torch

    from workloads.photonics.nn import QuantumLayer

    layer, inputs = QuantumLayer(3, 6, 3).double(), torch.randn(5, 3, dtype=torch.float64)
    expected = layer(inputs)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.allclose(layer.cuda()(inputs.cuda()).cpu(), expected)
