"""What NVIDIA's driver says about a GPU, whichever library uses it. CUDA must have been started."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from backends.base import Unavailable

Answer = TypeVar("Answer")

_CAPTURE_STATUS_ACTIVE = 1
_CAPTURE_MODE_THREAD_LOCAL = 1


def device_uuid(device: int) -> str:
    """The UUID that `nvidia-smi -L` shows. Unlike the device's number, it is the same in every process."""
    from uuid import UUID

    driver = ctypes.CDLL("libcuda.so.1")
    handle = ctypes.c_int()
    uuid = ctypes.create_string_buffer(16)
    error = driver.cuDeviceGet(ctypes.byref(handle), device) or driver.cuDeviceGetUuid(uuid, handle)
    if error:
        raise Unavailable(f"the driver cannot name GPU {device} (error {error}). Check it with nvidia-smi.")
    return f"GPU-{UUID(bytes=uuid.raw)}"


def renew_broken_capture(stream: int) -> None:
    """If a forbidden call has broken the recording of a graph on this stream, put an empty one in its place."""
    driver = ctypes.CDLL("libcuda.so.1")
    handle = ctypes.c_void_p(stream)
    status = ctypes.c_int()
    driver.cuStreamIsCapturing(handle, ctypes.byref(status))
    if status.value != _CAPTURE_STATUS_ACTIVE:
        driver.cuStreamEndCapture(handle, ctypes.byref(ctypes.c_void_p()))  # it reports the break, and gives no graph
        driver.cuStreamBeginCapture_v2(handle, _CAPTURE_MODE_THREAD_LOCAL)


def _ask_nvml(question: Callable[[Any], Answer]) -> Answer | None:
    """Ask NVIDIA's management library. The answer is None where that is missing or refuses."""
    with suppress(ImportError):
        import pynvml

        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            try:
                return question(pynvml)
            finally:
                pynvml.nvmlShutdown()
    return None


def driver_version() -> str | None:
    return _ask_nvml(lambda nvml: nvml.nvmlSystemGetDriverVersion())


def memory_in_use(device: int) -> int | None:
    """The bytes that this process holds. In a container, which hides its id, they are the whole device's."""

    def question(nvml: Any) -> int:
        handle = nvml.nvmlDeviceGetHandleByUUID(device_uuid(device))  # NVML's numbers ignore CUDA_VISIBLE_DEVICES
        for process in nvml.nvmlDeviceGetComputeRunningProcesses(handle):
            if process.pid == os.getpid() and process.usedGpuMemory:
                return process.usedGpuMemory
        return nvml.nvmlDeviceGetMemoryInfo(handle).used

    return _ask_nvml(question)
