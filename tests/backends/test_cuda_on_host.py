"""Everything about the GPU code that can be checked without a GPU."""

import ctypes
import inspect
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from helpers import IMAGING, QUIET, ROOT, TESTS, WORKLOADS, needs_torch

from backends import nvidia
from backends.cuda import compile_options, kernel_source
from backends.torch_backend import TorchCudaBackend
from workloads.base import untimed

SOURCES = [ROOT / "backends" / "self_test.cu", *sorted((ROOT / "workloads").rglob("*.cu"))]
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    cache = tmp_path_factory.mktemp("kernels")
    return {"PYTHONPATH": str(TESTS / "fake_cuda"), "STAND_IN_GPU": "1", "FAKE_CUDA_CACHE": str(cache)}


def run_gpu_tests(variables, *options):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", "tests/gpu", *options]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return int(re.search(r"(\d+) passed", done.stdout)[1])


@needs_compiler
@pytest.mark.slow
def test_kernels_run_on_the_host(stand_in):
    assert run_gpu_tests(stand_in) >= 40


@pytest.fixture
def sanitized(stand_in):
    if sys.platform != "linux":
        pytest.skip("preloads GCC's sanitizer")
    libraries = (subprocess.getoutput(f"g++ -print-file-name={name}") for name in ("libasan.so", "libstdc++.so"))
    return stand_in | {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}


@needs_compiler
@pytest.mark.slow
def test_kernels_stay_in_bounds_under_address_sanitizer(sanitized):
    assert run_gpu_tests(sanitized, "-s", "-k", "not (torch or reference or float32 or perceval)") >= 15


REVERSING = """
import sys, cupy, numpy
code = '''#define KERNEL extern "C" __global__ void
KERNEL reverse(float* data) {
    __shared__ float copy[512];
    copy[threadIdx.x] = data[threadIdx.x];
    BARRIER;
    data[threadIdx.x] = copy[511 - threadIdx.x];
}'''
module = cupy.RawModule(code=code, options=[f"-DBARRIER={sys.argv[1]}"])
module.compile()
data = numpy.arange(int(sys.argv[2]), dtype="float32").view(cupy.ndarray)
module.get_function("reverse")((1,), (512,), (data,))
print("right" if numpy.asarray(data).tolist() == list(range(512))[::-1] else "wrong")
"""


@needs_compiler
@pytest.mark.parametrize(
    ("barrier", "length", "outcome"),
    [("__syncthreads()", 512, "right\n"), ("", 512, "wrong\n"), ("__syncthreads()", 511, "heap-buffer-overflow")],
)
@pytest.mark.slow
def test_the_stand_in_shows_a_missing_barrier_and_a_stray_index(sanitized, barrier, length, outcome):
    command = [sys.executable, "-c", REVERSING, barrier, str(length)]
    done = subprocess.run(command, env=os.environ | sanitized, capture_output=True, text=True, check=False)
    assert outcome in done.stdout + done.stderr


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.slow
def test_nvrtc_compiles(source, dtype, architecture):
    wheels = find_spec("nvidia")
    folders = wheels.submodule_search_locations if wheels else []
    found = [path for folder in folders for path in Path(folder).glob("*/lib/libnvrtc.so.*")]
    if not found:
        assert not os.environ.get("LUMIBENCH_FULL_TESTS")
        pytest.skip("NVRTC is not installed: pip install nvidia-cuda-nvrtc")
    for builtins in found[0].parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
    nvrtc, program, size = ctypes.CDLL(str(found[0])), ctypes.c_void_p(), ctypes.c_size_t()
    # CuPy adds the last two to what we pass.
    options = [option.encode() for option in (*compile_options(dtype), "-ftz=true", f"-arch={architecture}")]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), kernel_source(source).encode(), b"k.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    assert (status, log.value.decode()) == (0, "")
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetCUBIN(program, binary := ctypes.create_string_buffer(size.value))
    assert all(name.encode() in binary.raw for name in re.findall(r"(?m)^KERNEL (\w+)", source.read_text()))


@needs_compiler
@pytest.mark.slow
def test_a_cupy_study_through_the_runner(shell, stand_in):
    arguments = (*QUIET, "workload=vector_sum", "workload.dim=20", "backend=cupy", "-m")
    results = shell.study(*arguments, "workload.kernel=tuned,simd", "backend.device=0,3", env=stand_in)
    good, no_device, wrong_kernel, _ = results["cases"]
    assert list(good["phases"]) == ["transfer", "sum"]
    assert good["metrics"]["compile_s"] > 0
    assert good["memory"]["reserved_bytes"] >= good["memory"]["peak_bytes"] >= 1600
    assert "copy outweighs" in good["notes"][0]
    assert results["environment"]["gpu"] == "Stand-in"
    assert "no GPU 3" in no_device["reason"]
    assert "needs a CPU backend" in wrong_kernel["reason"]
    full = shell.study(*arguments, name="full", env=stand_in | {"FAKE_CUDA_FULL": "1"}, code=1)
    assert full["cases"][0]["status"] == "out_of_memory"


@needs_compiler
@pytest.mark.slow
def test_a_graph_that_cannot_be_recorded_leaves_a_note(shell, stand_in):
    arguments = (*QUIET, "workload=circuit", "workload.arguments.modes=3", "workload.batch=2", "backend=cupy")
    (case,) = shell.study(*arguments, env=stand_in | {"FAKE_CUDA_NO_GRAPHS": "1"})["cases"]
    assert case["verified"]
    assert any("launched one by one" in note for note in case["notes"])


@needs_compiler
@pytest.mark.slow
def test_cupys_warning_of_two_packages_reaches_the_user(shell, stand_in):
    arguments = (*QUIET, "workload=vector_sum", "workload.dim=20", "backend=cupy")
    variables = stand_in | {"FAKE_CUDA_TWO_PACKAGES": "1"}
    warning = "Two packages are installed: cupy-cuda12x, cupy-cuda13x"
    (ran,) = shell.study(*arguments, env=variables)["cases"]
    assert warning in ran["notes"]
    (skipped,) = shell.study(*arguments, name="broken", env=variables | {"FAKE_CUDA_MISSING": "runtime"}, code=1)[
        "cases"
    ]
    assert re.search(f"CuPy does not load .libcudart.*{warning}", skipped["reason"])


@pytest.mark.slow
def test_without_a_gpu_its_cases_are_skipped_and_the_rest_runs(shell):
    arguments = ("-m", "workload=vector_sum", "workload.dim=10", "backend=cupy,numpy,torch-cuda")
    cases = shell.study(*QUIET, *arguments, env={"CUDA_VISIBLE_DEVICES": ""})["cases"]
    assert [case["status"] for case in cases] == ["skipped", "ok", "skipped"]
    assert all(re.search("[Ii]nstall|nvidia-smi", case["reason"]) for case in cases[::2])


class MetaBackend(TorchCudaBackend):
    """Meta tensors have no data, so reading one, or mixing it with a CPU tensor, raises."""

    torch_device = "meta"

    def native(self, array):
        return array

    def synchronize(self):
        pass

    def capture(self, step):
        step()
        return step

    def is_capturing(self):
        return False

    def cuda_module(self, source, dtype):
        def check(name, *arguments, **named):
            for each in (*arguments, *named.values()):
                assert isinstance(each, int | float | str) or (each.is_meta and each.is_contiguous()), name

        return SimpleNamespace(prepare=check, run=check)


SMALL = {name: {"image_shape": 16, "iterations": 2} for name in IMAGING} | {
    "ptychography": {"image_shape": 16, "iterations": 2, "scans": 3},
    "qgan": {"modes": 7, "space": "unbunched", "image_shape": 8},
    "interferometer": {"modes": 7},
    "vector_sum": {"dim": 9},
}


@needs_torch
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_the_torch_path_on_the_meta_device(name, kernel):
    outputs = WORKLOADS[name](**SMALL[name], kernel=kernel).prepare(MetaBackend(), np.random.default_rng(0))(untimed)
    assert outputs
    assert all(output.is_meta for output in outputs.values())


def test_every_call_exists_in_the_real_cupy():
    cupy = pytest.importorskip("cupy")
    sources = "".join(
        path.read_text() for folder in ("backends", "workloads") for path in (ROOT / folder).rglob("*.py")
    )
    paths = set(re.findall(r"(?<!\")(?:\b|_)cupy\.([\w.]+)", sources)) | set(re.findall(r"\bxp\.(\w+)", sources))
    paths |= {f"cuda.runtime.{name}" for name in re.findall(r"\bruntime\.(\w+)\(", sources)}
    paths |= {f"cuda.Stream.{name}" for name in ("record", "wait_event", "begin_capture", "end_capture")}
    paths |= {"ndarray.set", "RawModule.compile", "cuda.Graph.launch"}
    paths |= {f"cuda.Device.{name}" for name in ("use", "synchronize", "mem_info")}
    assert len(paths) > 35
    for path in paths:
        owner = cupy
        for part in path.rstrip(".").split("."):
            owner = inspect.getattr_static(owner, part, None) or getattr(owner, part)


@needs_torch
def test_every_call_exists_in_torch_cuda():
    import torch

    source = (ROOT / "backends" / "torch_backend.py").read_text()
    names = set(re.findall(r"(?<![\w.])(?:self\.torch\.)?cuda\.((?:nvtx\.)?\w+)", source))
    assert len(names) > 12
    for name in names:
        assert callable(getattr(torch.cuda.nvtx if "." in name else torch.cuda, name.split(".")[-1]))


def test_nvml_is_optional_and_its_calls_exist(monkeypatch):
    nvml = pytest.importorskip("pynvml")
    for name in re.findall(r"nvml\.(nvml\w+)", inspect.getsource(nvidia)):
        assert callable(getattr(nvml, name))

    def refuse():
        raise nvml.NVMLError(nvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(nvml, "nvmlInit", refuse)
    assert (nvidia.driver_version(), nvidia.memory_in_use(0)) == (None, None)


@pytest.mark.parametrize(("pid", "expected"), [(os.getpid(), 5), (0, 9)], ids=["listed", "in a container"])
def test_nvml_gives_the_processs_memory_or_else_the_devices(monkeypatch, pid, expected):
    nvml = pytest.importorskip("pynvml")
    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetHandleByUUID": None,
        "nvmlDeviceGetComputeRunningProcesses": [nvml.c_nvmlProcessInfo_t(pid=pid, usedGpuMemory=5)],
        "nvmlDeviceGetMemoryInfo": nvml.c_nvmlMemory_t(used=9),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(nvml, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(nvidia, "device_uuid", str)
    assert nvidia.memory_in_use(0) == expected


class TorchAllocator:
    """Keeps count as `torch.cuda` does: what a graph frees is no longer allocated, but stays in its pool."""

    def __init__(self):
        self.allocated = self.peak = self.graph_pool = 0

    def take(self, size):
        self.allocated += size
        self.peak = max(self.peak, self.allocated)

    def take_briefly(self, size):
        self.take(size)
        self.take(-size)

    def capture_end(self):
        self.graph_pool = self.peak - self.allocated

    def as_module(self):
        def segments():
            rows = [(0, (0, 0), 900), (0, (1, 0), self.graph_pool), (1, (2, 0), 700)]
            keys = ("device", "segment_pool_id", "total_size")
            return [dict(zip(keys, row, strict=True), allocated_size=0) for row in rows]

        return MagicMock(
            CUDAGraph=lambda: MagicMock(capture_end=self.capture_end),
            get_allocator_backend=lambda: "native",
            memory_snapshot=segments,
            memory_allocated=lambda _: self.allocated,
            max_memory_allocated=lambda _: self.peak,
            reset_peak_memory_stats=lambda _: setattr(self, "peak", self.allocated),
        )


def test_recording_leaves_torchs_peak_alone_unless_a_meter_is_open(monkeypatch):
    monkeypatch.setattr(nvidia, "memory_in_use", lambda _: None)
    backend, allocator = TorchCudaBackend(), TorchAllocator()
    backend.torch = MagicMock(cuda=allocator.as_module())
    backend.memory_meter().close()
    allocator.take_briefly(500)
    backend.capture(lambda: allocator.take_briefly(30))
    assert allocator.peak == 500


def test_torchs_graph_pool_is_counted_once():
    backend, allocator = TorchCudaBackend(), TorchAllocator()
    backend.torch = MagicMock(cuda=allocator.as_module())
    meter = backend.memory_meter()
    allocator.take(100)
    backend.capture(lambda: allocator.take_briefly(30))
    assert meter.read() == (130, 130)
    allocator.take_briefly(20)
    assert meter.read() == (130, 150)
