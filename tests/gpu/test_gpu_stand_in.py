"""What only the stand-in can see."""

import os
import re
import sys
import weakref
from functools import partial

import numpy as np
import pytest
from helpers import ROOT, WORKLOADS, run_checked

from backends import Unavailable
from backends.clock import HostClock
from backends.cupy_backend import CuPyBackend
from workloads import run_once
from workloads.base import to_host, untimed
from workloads.photonics import UserCircuit
from workloads.photonics.training import QGANTraining

pytestmark = pytest.mark.skipif(not os.environ.get("STAND_IN_GPU"), reason="run by test_cuda_on_host.py")


@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_the_imaging_loop_never_waits_for_the_device(gpu, kernel):
    import cupy

    trial = WORKLOADS["cdp"](image_shape=8, iterations=2, kernel=kernel).prepare(gpu, np.random.default_rng(0))
    cupy.host_reads.clear()
    trial(untimed)
    assert not cupy.host_reads


def test_all_heads_and_rows_share_one_launch_a_level(gpu):
    import cupy

    _, trial = run_checked(WORKLOADS["qgan"](modes=4, photons=3, heads=2, batch=5), gpu)
    before = len(cupy.launched)
    trial(untimed)
    levels = ["mesh_forward", *["slos_forward"] * 3, "slos_seed", *["slos_backward"] * 3, "slos_gather"]
    assert [name for name in cupy.launched[before:] if name.startswith(("mesh", "slos"))] == [*levels, "mesh_backward"]


SMALL_STEPS = pytest.mark.parametrize(
    ("name", "fields"),
    [("qgan", {"modes": 4, "photons": 2, "batch": 2}), ("interferometer", {"modes": 4, "photons": 2, "batch": 2})],
)


@SMALL_STEPS
def test_a_small_step_is_one_graph_each_way(gpu, name, fields):
    import cupy

    workload = WORKLOADS[name](**fields)
    _, trial = run_checked(workload, gpu)
    trial(untimed)
    for log in (cupy.cuda.replays, cupy.cuda.outside_graphs, cupy.array_calls, cupy.host_reads):
        log.clear()
    outputs = trial(untimed)
    assert len(cupy.cuda.replays) == 2
    assert len(cupy.cuda.outside_graphs) == (name == "interferometer")  # Adam's
    assert not cupy.array_calls
    assert not cupy.host_reads
    workload.check(to_host(outputs, gpu), trial, gpu)


@SMALL_STEPS
def test_a_graph_that_cannot_be_recorded_gives_way_to_plain_launches(gpu, name, fields, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_NO_GRAPHS", "1")
    workload = WORKLOADS[name](**fields)
    with pytest.warns(UserWarning, match="launched one by one.*cudaErrorStreamCaptureInvalidated") as caught:
        _, trial = run_checked(workload, gpu)
        outputs = [trial(untimed) for _ in range(2)][-1]
    assert len(caught) == 1
    workload.check(to_host(outputs, gpu), trial, gpu)


@pytest.mark.parametrize(
    ("gpu_name", "fields"),
    [
        ("cupy", {}),
        ("torch-cuda", {}),
        ("torch-cuda", {"output": "amplitudes", "space": "unbunched"}),
        ("torch-cuda", {"output": "clicks", "noise": {"transmittance": 0.7, "phase_error": 0.1}}),
    ],
)
def test_a_users_circuit_is_one_graph_each_way(gpu, fields):
    import cupy

    workload = UserCircuit(arguments={"modes": 3, "photons": 2}, batch=2, **fields)
    _, trial = run_checked(workload, gpu)
    cupy.cuda.replays.clear()
    outputs = to_host(trial(untimed), gpu)
    assert len(cupy.cuda.replays) == 2
    workload.check(outputs, trial, gpu, None)


@SMALL_STEPS
def test_a_breakdown_between_replays_names_the_operations_and_spoils_nothing(gpu, name, fields, monkeypatch):
    monkeypatch.setattr(gpu, "clock", lambda: HostClock(gpu.synchronize))
    workload = WORKLOADS[name](**fields)
    _, trial = run_checked(workload, gpu)
    with gpu.breakdown() as seconds:
        workload.check(to_host(trial(untimed), gpu), trial, gpu)
    assert {"mesh", "slos", "slos adjoint", "mesh adjoint"} <= set(seconds)
    workload.check(to_host(trial(untimed), gpu), trial, gpu)


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
@pytest.mark.parametrize("loss", ["adversarial", "energy"])
def test_an_iteration_of_training_is_one_graph(gpu, loss):
    import cupy

    workload = QGANTraining(loss=loss, iterations=4, modes=4, photons=2, batch=2)
    trainer = workload.prepare(gpu, np.random.default_rng(0)).trainer
    cupy.cuda.replays.clear()
    trainer.iterate(1)
    assert len(cupy.cuda.replays) == 1


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_training_goes_on_if_its_iteration_cannot_be_recorded(gpu, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_NO_GRAPHS", "1")
    monkeypatch.setattr("workloads.photonics.training.run.SAMPLES", 3)
    with pytest.warns(UserWarning, match="launched one by one"):
        assert run_checked(QGANTraining(loss="adversarial", iterations=3, modes=4, photons=2, batch=2), gpu)[0]


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_a_module_records_no_graph_and_launches_on_the_current_stream(gpu, on_gpu):
    import cupy
    import torch

    from workloads.photonics.nn import QuantumLayer

    layer = on_gpu(QuantumLayer(2, 4, 2))
    cupy.cuda.replays.clear()
    for stream in [torch.cuda.Stream() for _ in range(3)]:
        cupy.launch_streams.clear()
        with torch.cuda.stream(stream):
            layer(torch.ones(2, 2)).square().sum().backward()
        assert set(cupy.launch_streams) == {stream.cuda_stream}
    assert not cupy.cuda.replays


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_a_module_keeps_only_its_tables_and_keeps_them_as_long_as_it_lives(gpu, on_gpu, monkeypatch):
    import torch

    from workloads.photonics.nn import PhotonicGenerator

    made = {"asarray": [], "empty": []}

    def noted(name, make, *arguments):
        tensor = make(*arguments)
        made[name].append(weakref.ref(tensor))
        return tensor

    for name in made:
        monkeypatch.setattr(gpu, name, partial(noted, name, getattr(gpu, name)))
    monkeypatch.setattr("workloads.photonics.bridge.gpu_engines._MOST_LAYOUTS", 1)
    generator = on_gpu(PhotonicGenerator(4, 2))
    with torch.inference_mode():
        generator(torch.ones(8, 4))
    tables = len(made["asarray"])
    generator(torch.ones(16, 4)).sum().backward()
    generator.weights.grad = None
    assert len(made["asarray"]) == tables > 0
    assert not any(table().is_inference() for table in made["asarray"])
    assert all(array() is None for array in made["empty"])
    del generator
    assert all(table() is None for table in made["asarray"])


def test_both_backends_name_the_device_as_its_driver_does(gpu):
    assert gpu.device_id() == "GPU-00010203-0405-0607-0809-0a0b0c0d0e00"


@pytest.mark.parametrize("part", ["NVRTC", "cuFFT"])
def test_the_self_test_names_a_missing_library(part, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_MISSING", part.lower())
    with pytest.raises(Unavailable, match=rf"{part} does not work \(.*lib{part.lower()}.*pip install"):
        CuPyBackend().open().self_test()


def test_opening_imports_what_set_up_will_need(gpu, gpu_name, monkeypatch):
    needed = "cupyx.scipy.fft" if gpu_name == "cupy" else "cupy"
    monkeypatch.delitem(sys.modules, needed)
    gpu.open()
    assert needed in sys.modules


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_a_broken_cupy_stops_only_torchs_tuned_kernels(gpu, monkeypatch):
    monkeypatch.delitem(sys.modules, "cupy")
    monkeypatch.setenv("FAKE_CUDA_MISSING", "runtime")
    assert run_once(WORKLOADS["vector_sum"](dim=3, kernel="reference"), gpu.open())
    with pytest.raises(Unavailable, match=r"CuPy does not load \(libcudart.*\[cuda13\]"):
        run_once(WORKLOADS["vector_sum"](dim=3), gpu)


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_cupy_for_another_cuda_than_torchs_is_named(gpu, monkeypatch):
    monkeypatch.setattr("cupy.cuda.runtime.runtimeGetVersion", lambda: 12090)
    clash = r"CuPy is built for CUDA 12 and PyTorch for CUDA 13.*Uninstall cupy-cuda12x.*\[cuda13\]"
    with pytest.warns(UserWarning, match=clash):
        gpu.self_test()
    monkeypatch.setenv("FAKE_CUDA_MISSING", "nvrtc")
    with pytest.raises(Unavailable, match=f"NVRTC does not work.*{clash}"):
        gpu.self_test()


def test_every_kernel_has_run():
    import cupy

    sources = "".join(path.read_text() for path in (ROOT / "workloads").rglob("*.cu"))
    names = set(re.findall(r"(?m)^KERNEL (\w+)", sources))
    assert len(names) >= 16
    assert names <= set(cupy.launched)
