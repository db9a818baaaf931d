"""PyTorch's tensors and FFT, on the CPU or on an NVIDIA GPU."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backends import nvidia
from backends.base import Array, Backend, DeviceFacts, Unavailable, install_line
from backends.cuda import CudaModule
from backends.fft import FFTPlan
from backends.gpu import GPUBackend, PoolUse
from backends.openmp import borrow_threads

_WORTH_HUGE_PAGES = 2**20  # elements
_ORDINARY_POOL = (0, 0)  # the id of the memory that belongs to no CUDA graph


def share_threads() -> None:
    """Let the CPU kernels run on torch's own threads. None of torch's settings changes."""
    borrow_threads(import_module("torch")._C.__file__)


class _TorchPlan(FFTPlan):
    """torch has no transform in place, and `out=` only adds a copy, so each result becomes the buffer."""

    def __init__(self, buffer: Array, fft: Any) -> None:
        super().__init__(buffer, buffer.shape[-1])
        self._fft = fft

    def forward(self) -> None:
        self.buffer = self._fft.fft2(self.buffer).contiguous()

    def inverse(self) -> None:
        self.buffer = self._fft.ifft2(self.buffer, norm="forward").contiguous()


@dataclass
class TorchBackend(Backend):
    """PyTorch's tensors and FFT on the CPU. The tuned kernels work in the tensors' own memory.

    Args:
        threads: The threads of torch and of the tuned kernels; None is all. `open` sets torch's.

    Example:
        >>> backend = TorchBackend(threads=2).open()
        >>> backend.asarray([3, 4], "float32")
        tensor([3., 4.])
    """

    library: ClassVar[str] = "torch"
    requires: ClassVar[dict[str, str]] = {"torch": install_line("torch")}

    @cached_property
    def torch(self) -> Any:
        return import_module("torch")

    @cached_property
    def xp(self) -> Any:  # type: ignore[override]
        return import_module("array_api_compat.torch")

    @property
    def torch_device(self) -> str:
        return "cpu"

    def open(self) -> Self:
        super().open()
        self.torch.set_num_threads(self.thread_count)
        share_threads()
        import_module("array_api_compat.torch")
        return self

    def describe(self) -> DeviceFacts:
        return super().describe() | {"torch_threads": self.torch.get_num_threads()}

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        return self.torch.from_numpy(super().asarray(array, dtype)).to(self.torch_device)

    def upload(self, host: NDArray[Any], target: Array) -> None:
        target.copy_(self.torch.from_numpy(host))

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return array.numpy(force=True) if isinstance(array, self.torch.Tensor) else np.asarray(array)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.empty(shape, dtype).zero_()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        if self.torch_device == "cpu" and np.prod(shape) > _WORTH_HUGE_PAGES:
            # NumPy asks for huge pages, which saves most page faults of a large new array.
            return self.torch.from_numpy(np.empty(shape, dtype))
        return self.torch.empty(shape, dtype=getattr(self.torch, np.dtype(dtype).name), device=self.torch_device)

    def native(self, array: Array) -> Any:
        return array.numpy()

    def fft_plan(self, shape: tuple[int, ...], dtype: DTypeLike) -> FFTPlan:
        return _TorchPlan(self.zeros(shape, dtype), self.torch.fft)

    def is_out_of_memory(self, error: BaseException) -> bool:
        signs = ("can't allocate memory", "not enough memory", "out of memory", "CUFFT_ALLOC_FAILED")
        if isinstance(error, RuntimeError):
            return any(sign in str(error) for sign in signs)
        return isinstance(error, MemoryError)


@dataclass
class TorchCudaBackend(TorchBackend, GPUBackend):
    """PyTorch's tensors and FFT on one NVIDIA GPU.

    CuPy compiles the tuned kernels. They work in the tensors' own memory, and run on torch's current stream.

    Args:
        threads: The CPU threads of work on the host; None is all.
        device: The GPU's number, among those in `CUDA_VISIBLE_DEVICES`.

    Example:
        >>> backend = TorchCudaBackend(device=0).open()
        >>> backend.asarray([3, 4], "float32")
        tensor([3., 4.], device='cuda:0')
    """

    _peak_until_capture = 0
    _is_watched = False  # by a memory meter; otherwise torch's peak is the user's own

    @property
    def torch_device(self) -> str:
        return f"cuda:{self.device}"

    @property
    def _cuda_major(self) -> str:
        return str(self.torch.version.cuda).partition(".")[0]

    @property
    def install_cupy(self) -> str:
        return install_line(f"cuda{self._cuda_major}") if self._cuda_major in ("12", "13") else super().install_cupy

    def open(self) -> Self:
        super().open()
        if not self.torch.backends.cuda.is_built():
            raise Unavailable("this PyTorch was built without CUDA. Install a CUDA build; see pytorch.org.")
        self.check_device(self.torch.cuda.device_count() if self.torch.cuda.is_available() else 0)
        self.torch.cuda.set_device(self.device)
        self.synchronize()  # creates the context
        with suppress(Unavailable):  # only a tuned kernel needs it, and `cuda_module` will report the error
            self.import_cupy()
        return self

    def describe(self) -> DeviceFacts:
        gpu = self.torch.cuda.get_device_properties(self.device)
        facts: DeviceFacts = {"gpu": gpu.name, "gpu_memory_bytes": gpu.total_memory, "cuda": self.torch.version.cuda}
        return super().describe() | facts

    @contextmanager
    def _scope(self) -> Iterator[None]:
        import cupy

        handle = self.torch.cuda.current_stream(self.device).cuda_stream
        with self.torch.cuda.device(self.device), cupy.cuda.Device(self.device):
            foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle))  # older torch lacks the protocol
            with cupy.cuda.Stream.from_external(foreign) if handle else cupy.cuda.Stream.null:
                yield

    def native(self, array: Array) -> Any:
        if not isinstance(array, self.torch.Tensor):
            return array
        import cupy

        with self._scope():
            if array.numel() == 0:  # it has no memory to share
                return cupy.empty(tuple(array.shape), str(array.dtype).removeprefix("torch."))
            return cupy.from_dlpack(array)

    def cuda_module(self, source: Path, dtype: DTypeLike) -> CudaModule:
        if find_spec("cupy") is None:
            raise Unavailable(f"CUDA kernels are compiled by CuPy. Run {self.install_cupy}, or use kernel=reference.")
        cupy_major = str(self.import_cupy().cuda.runtime.runtimeGetVersion() // 1000)  # 12080 is 12.8
        if cupy_major != self._cuda_major:
            self.warn(
                f"CuPy is built for CUDA {cupy_major} and PyTorch for CUDA {self._cuda_major}, so their libraries "
                f"may clash. Uninstall cupy-cuda{cupy_major}x, and run {self.install_cupy}."
            )
        return CudaModule(source, dtype, self, self._scope)

    def synchronize(self) -> None:
        self.torch.cuda.synchronize(self.device)

    def available_memory(self) -> int:
        return self.torch.cuda.mem_get_info(self.device)[0]

    def is_capturing(self) -> bool:
        return self.torch.cuda.is_current_stream_capturing()

    @cached_property
    def _capture_stream(self) -> Any:
        """One for all graphs, since autograd runs a backward pass on the stream of its forward pass."""
        return self.torch.cuda.Stream(self.device)

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """While it records, other threads must neither draw random numbers on the device nor synchronise it."""
        cuda = self.torch.cuda
        self.synchronize()
        cuda.empty_cache()  # the graph has a pool of its own, and no memory can be given back while it is recorded
        with cuda.device(self.device), cuda.stream(self._capture_stream):
            with self.torch.inference_mode(False):  # torch makes tensors here that all later graphs change in place
                graph = cuda.CUDAGraph()
                graph.capture_begin(capture_error_mode="thread_local")
            try:
                step()
            except BaseException:
                self._abandon(graph)
                raise
            graph.capture_end()
        if self._is_watched:  # from here on the graph's pool is counted whole, so its tensors must not count as well
            self._peak_until_capture = max(self._peak_until_capture, cuda.max_memory_allocated(self.device))
            cuda.reset_peak_memory_stats(self.device)
        return graph.replay

    def _abandon(self, graph: Any) -> None:
        """torch's allocator and generator leave their recording state only if a capture ends well, so it gets one."""
        nvidia.renew_broken_capture(self._capture_stream.cuda_stream)
        with warnings.catch_warnings(action="ignore"):  # that the graph is empty
            graph.capture_end()

    def record_event(self) -> Any:
        return self.torch.cuda.current_stream(self.device).record_event(self.torch.cuda.Event(enable_timing=True))

    def milliseconds(self, start: Any, end: Any) -> float:
        return start.elapsed_time(end)

    def push_range(self, name: str) -> None:
        self.torch.cuda.nvtx.range_push(name)

    def pop_range(self) -> None:
        self.torch.cuda.nvtx.range_pop()

    def _scratch_of_graphs(self) -> int:
        """Each replay of a graph uses its private pool, though torch counts that as free once it is recorded."""
        if self.torch.cuda.get_allocator_backend() != "native":  # only torch's own allocator lists its pools
            return 0
        return sum(
            segment["total_size"] - segment["allocated_size"]
            for segment in self.torch.cuda.memory_snapshot()
            if segment["device"] == self.device and tuple(segment["segment_pool_id"]) != _ORDINARY_POOL
        )

    def pool_use(self) -> PoolUse:
        cuda = self.torch.cuda
        scratch = self._scratch_of_graphs()
        return PoolUse(
            allocated=cuda.memory_allocated(self.device) + scratch,
            peak=max(cuda.max_memory_allocated(self.device) + scratch, self._peak_until_capture),
            reserved=cuda.memory_reserved(self.device),
        )

    def reset_pool_peak(self) -> None:
        self._peak_until_capture = 0
        self.torch.cuda.reset_peak_memory_stats(self.device)

    def watch_pool(self) -> Callable[[], None]:
        self.torch.cuda.empty_cache()
        self._is_watched = True
        return partial(setattr, self, "_is_watched", False)


def backend_for(device: Any) -> TorchBackend:
    """The backend for tensors on a `torch.device`. It changes none of torch's settings."""
    threads = import_module("torch").get_num_threads()
    if device.type == "cuda":
        return TorchCudaBackend(threads, device.index)
    if device.type != "cpu":
        raise Unavailable(f"the kernels run on cpu and cuda devices, not on {device.type}. Move the module with .to().")
    return TorchBackend(threads)
