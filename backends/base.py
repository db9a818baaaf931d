"""The interface of a backend. Its defaults are those of NumPy on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backends import machine
from backends.clock import Clock, HostClock, Ledger
from backends.fft import FFTPlan, NumpyPlan, aligned_zeros
from backends.memory import HostMeter, Meter

Array: TypeAlias = Any  # an array of the backend's own library
MAX_THREADS = 1024
_UNTIMED = nullcontext()


class Unavailable(RuntimeError):
    """This cannot run here. The message gives the reason and the cure, and the case is skipped."""

    def __str__(self) -> str:
        return super().__str__() or "it is unavailable here, for no stated reason. Pass one to Unavailable()."


class DeviceFacts(TypedDict, total=False):
    """What `describe` puts on record. A backend of your own may add keys, with values that JSON can hold."""

    fftw: str  # its version
    torch_threads: int
    gpu: str  # its model
    gpu_memory_bytes: int
    cuda: str  # the version that the library was built for
    driver: str
    warning: str  # of a doubtful installation


def install_line(extra: str) -> str:
    return f'pip install ".[{extra}]" in the lumibench checkout'


@dataclass
class Backend:
    """Where a workload's arrays live, and how its time and memory are measured there.

    Building one only checks its fields; `open` imports its libraries and claims the device. A backend of
    your own overrides what differs from NumPy on the CPU.

    Args:
        threads: The CPU threads that kernels and libraries may use. None is all that this process has.

    Example:
        >>> backend = Backend(threads=1).open()
        >>> vector = backend.asarray([3, 4], "float32")
        >>> float(backend.xp.sum(vector * vector))
        25.0
    """

    threads: int | None = None

    on_gpu: ClassVar[bool] = False
    library: ClassVar[str] = "numpy"
    requires: ClassVar[dict[str, str]] = {}  # module -> how to install it
    planner_field: ClassVar[str | None] = None  # the field that trades planning time for quicker calls, if any
    _ledger = None  # type: Ledger | None  # an annotation would make it a field of the config

    def __post_init__(self) -> None:
        if self.threads is None:
            self.threads = machine.usable_cpus()
        if not 1 <= self.threads <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, or null for all; got {self.threads}")

    @property
    def thread_count(self) -> int:
        return self.threads or machine.usable_cpus()

    def check_installed(self) -> None:
        """Raise `Unavailable` if a library is missing, without importing any."""
        for module, cure in self.requires.items():
            if find_spec(module) is None:
                raise Unavailable(f"{module} is not installed. Run {cure}.")

    def open(self) -> Self:
        """Do all that must not count as a case's set-up, or raise `Unavailable`."""
        self.check_installed()
        return self

    def describe(self) -> DeviceFacts:
        """Facts about the opened device, for the record."""
        return {}

    def device_id(self) -> str | None:
        """A name of the opened physical device that is safe in a file name, or None for the CPU."""
        return None

    def self_test(self) -> None:
        """Try the parts that opening leaves untouched, and raise `Unavailable` if one does not work."""

    @property
    def xp(self) -> Any:
        """The array library, under the names of the array API standard."""
        return np

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        """A contiguous copy of a host array on the device. `dtype` is a NumPy type."""
        host = np.asarray(array)
        copy = aligned_zeros(host.shape, dtype or host.dtype)
        copy[...] = host
        return copy

    def upload(self, host: NDArray[Any], target: Array) -> None:
        """Copy a host array into an existing array of the same shape and type."""
        target[...] = host

    def to_numpy(self, array: Array) -> NDArray[Any]:
        """The array on the host: a copy from a GPU, and the same memory otherwise."""
        return np.asarray(array)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return aligned_zeros(shape, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)

    def native(self, array: Array) -> Any:
        """The same memory as kernels take it: a NumPy array on the CPU, a CuPy array on a GPU."""
        return array

    def fft_plan(self, shape: tuple[int, ...], dtype: DTypeLike) -> FFTPlan:
        """Transforms over the last two axes of `shape`, for a complex `dtype`."""
        return NumpyPlan(shape, dtype)

    def cuda_module(self, source: Path, dtype: DTypeLike) -> Any:
        """The kernels of a `.cu` file, as a `backends.cuda.CudaModule`."""
        raise Unavailable(f"{type(self).__name__} cannot run CUDA kernels. Use workload.kernel=reference.")

    def replayable(self, step: Callable[[], None]) -> Callable[[], None]:
        """A call that does what `step` does. A GPU records the step once, and then replays it.

        The step must always do the same to the same arrays, and must have run once before it is recorded.
        """
        return step

    def synchronize(self) -> None:
        """Wait until the device has finished all queued work."""

    def clock(self) -> Clock:
        return HostClock(self.synchronize)

    def memory_meter(self) -> Meter:
        return HostMeter()

    def available_memory(self) -> int:
        """Bytes that are free on the device."""
        return machine.available_memory()

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, MemoryError)

    def operation(self, name: str) -> AbstractContextManager[None]:
        """Mark a step for the breakdown by operation. Outside `breakdown` it does nothing."""
        return _UNTIMED if self._ledger is None else self._ledger(name)

    @contextmanager
    def breakdown(self) -> Iterator[dict[str, float]]:
        """Add up the seconds of each marked operation."""
        self._ledger = Ledger(self.clock())
        try:
            yield self._ledger.seconds
        finally:
            self._ledger = None
