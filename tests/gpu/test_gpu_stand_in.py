"""What only the stand-in can see."""

import os
import re
import sys

import numpy as np
import pytest
from helpers import ROOT, WORKLOADS, run_checked

from backends import Unavailable
from backends.cupy_backend import CuPyBackend
from workloads import run_once
from workloads.base import to_host, untimed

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

    trial = WORKLOADS["qgan"](modes=4, photons=3, heads=2, batch=5).prepare(gpu, np.random.default_rng(0))
    before = len(cupy.launched)
    trial(untimed)
    levels = ["mesh_forward", *["slos_forward"] * 3, "slos_seed", *["slos_backward"] * 3, "slos_gather"]
    assert [name for name in cupy.launched[before:] if name.startswith(("mesh", "slos"))] == [*levels, "mesh_backward"]


SMALL_STEPS = pytest.mark.parametrize(
    ("name", "fields"),
    [("qgan", {"modes": 4, "photons": 2, "batch": 2}), ("interferometer", {"modes": 4, "photons": 2, "batch": 2})],
)


@pytest.fixture
def recording(gpu, monkeypatch):
    """torch's own graphs need a GPU, so the stand-in's record its kernels."""
    monkeypatch.setattr(gpu, "capture", CuPyBackend().open().capture)
    return gpu


@SMALL_STEPS
def test_a_small_step_is_one_graph_each_way(recording, name, fields):
    import cupy

    workload = WORKLOADS[name](**fields)
    _, trial = run_checked(workload, recording)
    trial(untimed)
    for log in (cupy.cuda.replays, cupy.array_calls, cupy.host_reads):
        log.clear()
    before, outputs = len(cupy.launched), trial(untimed)
    assert len(cupy.cuda.replays) == 2
    assert len(cupy.launched) - before - sum(cupy.cuda.replays) == (name == "interferometer")  # Adam's
    assert not cupy.array_calls
    assert not cupy.host_reads
    workload.check(to_host(outputs, recording), trial, recording)


@SMALL_STEPS
def test_a_graph_that_cannot_be_recorded_gives_way_to_plain_launches(recording, name, fields, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_NO_GRAPHS", "1")
    workload = WORKLOADS[name](**fields)
    with pytest.warns(UserWarning, match="launched one by one.*cudaErrorStreamCaptureInvalidated") as caught:
        _, trial = run_checked(workload, recording)
        outputs = [trial(untimed) for _ in range(2)][-1]
    assert len(caught) == 1
    workload.check(to_host(outputs, recording), trial, recording)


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
