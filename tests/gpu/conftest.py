"""The same tests run on a real GPU, or, with STAND_IN_GPU set, on tests/fake_cuda (see test_cuda_on_host.py)."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from backends import Unavailable
from backends.cupy_backend import CuPyBackend
from backends.torch_backend import TorchCudaBackend

STAND_IN = bool(os.environ.get("STAND_IN_GPU"))


class TorchOnHost(TorchCudaBackend):
    """The torch-cuda backend with its tensors left on the CPU, and the calls that need a GPU stubbed."""

    torch_device = "cpu"

    def capture(self, step):
        return step

    def open(self):
        torch = self.torch
        torch.version.cuda = "13.0"
        torch.backends.cuda.is_built = torch.cuda.is_available = lambda: True
        torch.cuda.device_count = lambda: 1
        torch.cuda.device = nullcontext
        torch.cuda.is_current_stream_capturing = lambda: False
        torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=7)
        torch.cuda.set_device = torch.cuda.synchronize = lambda device: None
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
