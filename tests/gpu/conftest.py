"""The same tests run on a real GPU, or, with STAND_IN_GPU set, on tests/fake_cuda (see test_cuda_on_host.py)."""

import os

import pytest

from backends import Unavailable
from backends.cupy_backend import CuPyBackend
from backends.torch_backend import TorchCudaBackend

STAND_IN = bool(os.environ.get("STAND_IN_GPU"))


class TorchOnHost(TorchCudaBackend):
    """The torch-cuda backend with its tensors left on the CPU, and the stand-in's streams and graphs."""

    torch_device = "cpu"

    def open(self):
        import torch_graphs

        torch_graphs.install()
        return super().open()


@pytest.fixture(params=["cupy", "torch-cuda"])
def gpu_name(request):
    return request.param


@pytest.fixture
def gpu(gpu_name):
    backend = CuPyBackend() if gpu_name == "cupy" else (TorchOnHost if STAND_IN else TorchCudaBackend)()
    try:
        backend.check_installed()
        return backend.open()
    except Unavailable as error:
        pytest.skip(f"{gpu_name}: {error}")


@pytest.fixture
def real_gpu(gpu):
    if STAND_IN:
        pytest.skip("needs a real GPU")
    return gpu


@pytest.fixture
def on_gpu(gpu, monkeypatch):
    """Moves a module or a tensor to the GPU. The stand-in gets a module's calls by being its backend."""
    if STAND_IN:
        monkeypatch.setattr("workloads.photonics.bridge.constants.is_recording", lambda _: gpu.is_capturing())

    def move(value):
        if STAND_IN and hasattr(value, "_pool"):
            value._pool.fixed_backend = gpu
        return value.to(gpu.torch_device)

    return move
