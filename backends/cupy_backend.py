"""CuPy's arrays and cuFFT's plans on an NVIDIA GPU."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backends.base import Array, DeviceFacts
from backends.clock import one_off_costs
from backends.cuda import CudaModule
from backends.fft import FFTPlan
from backends.gpu import INSTALL_CUPY, GPUBackend, PoolUse, one_line

_ALLOCATION_FAILURES = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "CUFFT_ALLOC_FAILED")


class _CuFFTPlan(FFTPlan):
    def __init__(self, buffer: Array) -> None:
        from cupy.cuda import cufft
        from cupyx.scipy.fft import get_fft_plan

        super().__init__(buffer, buffer.shape[-1])
        self._cufft = cufft
        with one_off_costs("planning_s"):
            self._plan = get_fft_plan(buffer, axes=(buffer.ndim - 2, buffer.ndim - 1))

    def forward(self) -> None:
        self._plan.fft(self.buffer, self.buffer, self._cufft.CUFFT_FORWARD)

    def inverse(self) -> None:
        self._plan.fft(self.buffer, self.buffer, self._cufft.CUFFT_INVERSE)


@dataclass
class CuPyBackend(GPUBackend):
    """CuPy's arrays, cuFFT's plans and the CUDA kernels, on one NVIDIA GPU.

    Args:
        threads: The CPU threads of work on the host; None is all.
        device: The GPU's number, among those in `CUDA_VISIBLE_DEVICES`.

    Example:
        >>> backend = CuPyBackend(device=0).open()
        >>> vector = backend.asarray([3, 4], "float32")  # copied to the GPU
        >>> backend.to_numpy(vector * vector).tolist()
        [9.0, 16.0]
    """

    library: ClassVar[str] = "cupy"
    requires: ClassVar[dict[str, str]] = {"cupy": INSTALL_CUPY}

    def open(self) -> Self:
        super().open()
        cupy = self.import_cupy()
        try:
            count = cupy.cuda.runtime.getDeviceCount()
            detail = ""
        except RuntimeError as error:  # CUDARuntimeError, or a runtime library that was not found
            count = 0
            detail = one_line(error)
        self.check_device(count, detail)
        self._cupy = cupy
        self._peak = 0
        self._device = cupy.cuda.Device(self.device)
        self._device.use()
        self.synchronize()  # creates the context
        with suppress(ImportError):  # only a case that plans an FFT needs it, and that one will report the error
            import_module("cupyx.scipy.fft")
        return self

    def describe(self) -> DeviceFacts:
        runtime = self._cupy.cuda.runtime
        return super().describe() | {
            "gpu": runtime.getDeviceProperties(self.device)["name"].decode(),
            "gpu_memory_bytes": self._device.mem_info[1],
            "cuda": str(runtime.runtimeGetVersion()),
        }

    @property
    def xp(self) -> Any:
        return self._cupy

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        return self._cupy.array(np.asarray(array, dtype, order="C"))

    def upload(self, host: NDArray[Any], target: Array) -> None:
        target.set(host)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return self._cupy.asnumpy(array)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self._cupy.zeros(shape, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self._cupy.empty(shape, dtype)

    def fft_plan(self, shape: tuple[int, ...], dtype: DTypeLike) -> FFTPlan:
        return _CuFFTPlan(self.zeros(shape, dtype))

    def cuda_module(self, source: Path, dtype: DTypeLike) -> CudaModule:
        return CudaModule(source, dtype, self, nullcontext)

    def synchronize(self) -> None:
        self._device.synchronize()

    def available_memory(self) -> int:
        return self._device.mem_info[0]

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError) or any(code in str(error) for code in _ALLOCATION_FAILURES)

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        with self._cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                step()
            finally:
                graph = stream.end_capture()
        return graph.launch

    def record_event(self) -> Any:
        return self._cupy.cuda.get_current_stream().record(self._cupy.cuda.Event())

    def milliseconds(self, start: Any, end: Any) -> float:
        return self._cupy.cuda.get_elapsed_time(start, end)

    def push_range(self, name: str) -> None:
        self._cupy.cuda.nvtx.RangePush(name)

    def pop_range(self) -> None:
        self._cupy.cuda.nvtx.RangePop()

    def pool_use(self) -> PoolUse:
        pool = self._cupy.get_default_memory_pool()
        self._peak = max(self._peak, pool.used_bytes())
        return PoolUse(pool.used_bytes(), self._peak, pool.total_bytes())

    def reset_pool_peak(self) -> None:
        self._peak = 0

    def watch_pool(self) -> Callable[[], None]:
        pool_use = self.pool_use

        class PeakHook(self._cupy.cuda.MemoryHook):  # type: ignore[name-defined]
            name = "lumibench"

            def malloc_postprocess(self, **_: int) -> None:
                pool_use()  # CuPy's pool keeps no peak of its own

        self._cupy.get_default_memory_pool().free_all_blocks()
        stack = ExitStack()
        stack.enter_context(PeakHook())
        return stack.close
