"""What the two GPU backends share: the device, CuPy's import, the event clock and the memory meter."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from backends import nvidia
from backends.base import Backend, DeviceFacts, Unavailable, install_line
from backends.clock import Clock, one_off_costs
from backends.cuda import WARP
from backends.memory import Meter, Reading

INSTALL_CUPY = install_line("cuda12") + " (cuda13 for CUDA 13)"


def one_line(message: object) -> str:
    """A library's error or warning without its frame of dashes, and short enough for a table."""
    words = [word for word in str(message).split() if word.strip("-=")]
    return " ".join(words)[:400]


class PoolUse(NamedTuple):
    """Bytes of a library's pool of device memory."""

    allocated: int
    peak: int  # of `allocated`, since the last reset
    reserved: int  # taken from the driver


@dataclass
class GPUBackend(Backend):
    """A subclass supplies the methods that raise `NotImplementedError`, from its own library."""

    device: int = 0

    on_gpu: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.device < 0:
            raise ValueError(f"device must be the number of a GPU, from 0; got {self.device}")
        self._warnings: list[str] = []

    # The installation and the device

    @property
    def install_cupy(self) -> str:
        """The command that installs the right CuPy."""
        return INSTALL_CUPY

    def warn(self, message: str) -> None:
        """Warn of a doubtful installation. It is a note on a case that runs, and part of the reason if it cannot."""
        if message not in self._warnings:
            self._warnings.append(message)
            warnings.warn(message, stacklevel=1)

    def unavailable(self, reason: str) -> Unavailable:
        return Unavailable(" Also: ".join([reason, *self._warnings]))

    def import_cupy(self) -> Any:
        """Import CuPy and keep its warnings, such as that its packages for two versions of CUDA are installed."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            try:
                cupy = import_module("cupy")
                failure = ""
            except ImportError as error:
                cupy = None
                failure = one_line(error)
        for warning in caught:
            if warning.category is UserWarning:
                self.warn(one_line(warning.message))
        if cupy is None:
            raise self.unavailable(f"CuPy does not load ({failure}). Run {self.install_cupy}.")
        return cupy

    def check_device(self, count: int, detail: str = "") -> None:
        if count == 0:
            cause = f" ({detail})" if detail else ""
            raise self.unavailable(
                f"no NVIDIA GPU is usable{cause}. Check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES; "
                "or choose a CPU backend."
            )
        if self.device >= count:
            raise Unavailable(f"there is no GPU {self.device}. Set backend.device from 0 to {count - 1}.")

    def device_id(self) -> str:
        return nvidia.device_uuid(self.device)

    def describe(self) -> DeviceFacts:
        facts: DeviceFacts = {}
        driver = nvidia.driver_version()
        if driver:
            facts["driver"] = driver
        if self._warnings:
            facts["warning"] = " ".join(self._warnings)
        return facts

    def self_test(self) -> None:
        for part, gives_right_answer in (("NVRTC", self._try_kernel), ("cuFFT", self._try_fft)):
            try:
                if gives_right_answer():
                    continue
                cause = "it gave a wrong answer"
            except Unavailable:
                raise
            except Exception as error:  # each library has its own kinds of error
                cause = one_line(error)
            raise self.unavailable(f"{part} does not work ({cause}). Run {self.install_cupy}.")

    def _try_kernel(self) -> bool:
        module = self.cuda_module(Path(__file__).with_name("self_test.cu"), np.float32)
        numbers = self.zeros((WARP,), np.float32)
        module.run([module.prepare("number_threads", 1, WARP, numbers)])
        return np.array_equal(self.to_numpy(numbers), np.arange(WARP))

    def _try_fft(self) -> bool:
        field = np.arange(16, dtype=np.complex64).reshape(4, 4)
        spectrum = self.fft_plan(field.shape, field.dtype).transform(self.asarray(field))
        return np.allclose(self.to_numpy(spectrum), np.fft.fft2(field, norm="ortho"), atol=1e-4)

    # CUDA graphs

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        """Record what `step` queues as a CUDA graph, without running it. Returns the call that runs it."""
        raise NotImplementedError

    def is_capturing(self) -> bool:
        """Whether the caller is recording a graph of its own, inside which no other can be recorded or replayed."""
        return False

    def replayable(self, step: Callable[[], None]) -> Callable[[], None]:
        return self.replayable_together(step)[0]

    def replayable_together(self, *steps: Callable[[], Any]) -> list[Callable[[], Any]]:
        """As `replayable`, for steps that always follow each other. Either all of them are recorded, or none.

        A replay returns the arrays that its step returned while it was recorded, with new values in them.
        """

        @cache
        def recorded_once() -> Sequence[Callable[[], Any]]:
            try:
                with one_off_costs("planning_s"):
                    return [self._capture_with_result(step) for step in steps]
            except Exception as error:  # of any library; a fault of the step itself is raised again when it runs
                self.warn(f"Kernels were launched one by one, as no CUDA graph could be recorded: {one_line(error)}")
                return steps

        def replay(number: int) -> Any:
            in_breakdown = self._ledger is not None  # which times the operations one by one
            calls = steps if in_breakdown or self.is_capturing() else recorded_once()
            return calls[number]()

        return [partial(replay, number) for number in range(len(steps))]

    def _capture_with_result(self, step: Callable[[], Any]) -> Callable[[], Any]:
        results: list[Any] = []
        launch = self.capture(lambda: results.append(step()))

        def replay() -> Any:
            launch()
            return results[-1]

        return replay

    # Time

    def clock(self) -> Clock:
        return _EventClock(self)

    def record_event(self) -> Any:
        """Queue a CUDA event that notes when the device reaches it."""
        raise NotImplementedError

    def milliseconds(self, start: Any, end: Any) -> float:
        """The time between two events that the device has reached."""
        raise NotImplementedError

    def push_range(self, name: str) -> None:
        """Begin an NVTX range, for profilers."""
        raise NotImplementedError

    def pop_range(self) -> None:
        raise NotImplementedError

    # Memory

    def memory_meter(self) -> Meter:
        return _PoolMeter(self)

    def pool_use(self) -> PoolUse:
        raise NotImplementedError

    def reset_pool_peak(self) -> None:
        raise NotImplementedError

    def watch_pool(self) -> Callable[[], None]:
        """Empty the library's caches and start following its peak. Returns the call that stops that."""
        raise NotImplementedError


class _EventClock:
    def __init__(self, backend: GPUBackend) -> None:
        self._backend = backend

    def start(self, name: str) -> Any:
        self._backend.synchronize()
        self._backend.push_range(name)
        return self._backend.record_event()

    def stop(self, mark: Any) -> float:
        end = self._backend.record_event()
        self._backend.synchronize()
        self._backend.pop_range()
        return self._backend.milliseconds(mark, end) / 1000


class _PoolMeter:
    def __init__(self, backend: GPUBackend) -> None:
        self._backend = backend
        self._stop = backend.watch_pool()
        self._baseline = backend.pool_use().allocated
        self._peak = 0
        self.reset_peak()

    def reset_peak(self) -> None:
        self._backend.reset_pool_peak()

    def read(self) -> Reading:
        self._backend.synchronize()
        use = self._backend.pool_use()
        self._peak = max(self._peak, use.peak)
        return Reading(use.allocated - self._baseline, use.peak - self._baseline)

    def close(self) -> dict[str, int]:
        self._stop()
        figures = {"allocated_bytes": self._peak, "reserved_bytes": self._backend.pool_use().reserved}
        in_use = nvidia.memory_in_use(self._backend.device)
        if in_use is not None:
            figures["nvml_bytes"] = in_use
        return figures
