"""The vector sum's fields, trial and metrics."""

import math
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar, Literal

import numpy as np

from backends import Array, Backend
from backends.fft import aligned_zeros
from workloads import Metrics, Phase, Presentation
from workloads.base import Host, Outputs, Precision, require_range
from workloads.files.arrays import BARE, ArrayFile, largest_part
from workloads.vector_sum.check import CHUNK, CHUNK_BYTES, check_sum

CPU_KERNELS = ("sequential", "simd", "simd_parallel")
GPU_KERNELS = ("tree", "atomic", "unrolled", "streamed")
BLOCKS = (32, 64, 128, 256, 512, 1024)
MAX_DIM = 2**31  # so that an index fits 64 bits
WORTH_SHARING = 2**18  # bytes, from which threads save more than they cost


def tuned_cpu_kernel(vector_bytes: int, threads: int) -> str:
    return "simd_parallel" if threads > 1 and vector_bytes >= WORTH_SHARING else "simd"


@dataclass
class SumTrial:
    backend: Backend
    host: Host
    data: Array  # on the device; None if the kernel streams it there
    add: Callable[[], Array]

    def __call__(self, phase: Phase) -> dict[str, Array]:
        if self.backend.on_gpu and self.data is not None:
            with phase("transfer"):
                self.backend.upload(self.host, self.data)
        with phase("sum"):
            result = self.add()
        return {"sum": result.reshape(()) if self.backend.on_gpu else result}


def _stored_values(file: ArrayFile) -> Host:
    """The file's values, in whatever shape they were saved."""
    key = BARE if BARE in file else "data"
    rank = len(file.shape_of(key)) if key in file else 1
    values = file.get(key, ("elements",) * max(rank, 1))
    if values.size == 0:
        raise file.fault("its array is empty, so there is nothing to sum")
    return values


def _count_rounded(values: Host, dtype: str) -> int:
    """How many values change as they are cast."""
    if values.dtype == dtype:
        return 0
    chunks = (values.flat[first : first + CHUNK] for first in range(0, values.size, CHUNK))
    return sum(int(np.sum(chunk.astype(dtype) != chunk.astype(np.longdouble))) for chunk in chunks)


@dataclass
class VectorSum:
    """The sum `x_1 + ... + x_n` of a vector of `n = dim²` elements, by one of several methods.

    Args:
        dim: The square root of the number of elements.
        data: The elements: `ones`, `uniform` from 0 to 1, or the `constant` 1/255.
        kernel: The method. `tuned` and `reference` run anywhere, and the others on a CPU or on a GPU alone.
        block: The threads in a CUDA block. `None` is 256 for `tuned` and `streamed`, and else 32.
        dtype: The precision of the elements.
        input: An `.npy` file, or an `.npz` file with `data`, in place of `dim` and `data`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> float(run_once(VectorSum(dim=30), NumpyBackend().open())["sum"])
        900.0
    """

    dim: int = 1000
    data: Literal["ones", "uniform", "constant"] = "ones"
    kernel: Literal[
        "tuned", "reference", "sequential", "simd", "simd_parallel", "tree", "atomic", "unrolled", "streamed"
    ] = "tuned"
    block: int | None = None
    dtype: Precision = "float32"
    input: str | None = None

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel", "block"],
        "one_off_phases": ["transfer"],
        "plots": {"time_per_element": "s", "error": ""},
        "pivot": "time_per_element",
        "error_metrics": ["error"],
        "precision_field": "dtype",
    }

    def __post_init__(self) -> None:
        require_range(self, 1, MAX_DIM, "dim")
        if self.block is not None and self.block not in BLOCKS:
            raise ValueError(f"block must be a power of two from 32 to 1024; got {self.block}")
        self.elements = self.dim**2
        self._notes: list[str] = []
        self._file_bytes = 0
        if self.input is not None:
            self._settle_from(ArrayFile(self.input))

    def _settle_from(self, file: ArrayFile) -> None:
        values = _stored_values(file)
        cure = "workload.dtype=float64" if self.dtype == "float32" else None
        largest = largest_part(values)
        if largest > float(np.finfo(self.dtype).max):
            raise file.fault(f"it reaches {largest:.3g}, which {self.dtype} cannot hold. Use {cure or 'smaller units'}")
        rounded = _count_rounded(values, self.dtype)
        if rounded:
            note = f"Rounded {rounded:,} of the {values.dtype.name} values in {file.name} to {self.dtype}"
            self._notes.append(f"{note}; {cure} keeps more of their digits." if cure else f"{note}.")
        if self.data != VectorSum.data:
            self._notes.append(f"data={self.data} has no effect: the values are those in {file.name}.")
        if self.dim != VectorSum.dim and self.elements != values.size:
            self._notes.append(f"dim={self.dim} has no effect: {file.name} has {values.size:,} values.")
        self._notes += file.notes_on_unused()
        self.elements = values.size
        self.dim = math.isqrt(values.size)
        self._file_bytes = file.nbytes

    def notes(self) -> list[str]:
        return self._notes

    def resolved(self, backend: Backend) -> dict[str, object]:
        """`tuned` is another name for one of the kernels, and only CUDA kernels have blocks."""
        kernel: str = self.kernel
        if kernel == "tuned":
            kernel = "unrolled" if backend.on_gpu else tuned_cpu_kernel(self._vector_bytes, backend.thread_count)
        values: dict[str, object] = {
            "kernel": kernel,
            "block": self._threads_in_block if kernel in GPU_KERNELS else None,
        }
        return values if self.input is None else values | {"dim": self.dim, "data": VectorSum.data}

    def unsupported(self, backend: Backend) -> str | None:
        own = GPU_KERNELS if backend.on_gpu else CPU_KERNELS
        other = CPU_KERNELS if backend.on_gpu else GPU_KERNELS
        if self.kernel in other:
            needs = "a CPU" if backend.on_gpu else "a GPU"
            return f"kernel={self.kernel} needs {needs} backend. This one has tuned, reference, {', '.join(own)}."
        return None

    def load_kernels(self, backend: Backend) -> None:
        if self.kernel != "reference" and not backend.on_gpu:
            import_module("workloads.vector_sum.kernels")

    @property
    def _vector_bytes(self) -> int:
        return self.elements * np.dtype(self.dtype).itemsize

    @property
    def _threads_in_block(self) -> int:
        return self.block or (256 if self.kernel in ("tuned", "streamed") else 32)

    def memory_estimate(self, backend: Backend) -> int:
        if self.kernel == "streamed":  # two chunks, each a 32nd of the vector
            return self._vector_bytes // 16
        levels = self._vector_bytes // (self._threads_in_block - 1) if self.kernel == "tree" else 0
        return self._vector_bytes + levels

    def worker_memory(self, backend: Backend) -> int:
        pinned = self._vector_bytes if self.kernel == "streamed" else 0
        return self._vector_bytes + pinned + self._file_bytes + CHUNK_BYTES

    def _values(self, rng: np.random.Generator) -> Host:
        values = aligned_zeros((self.elements,), self.dtype)
        if self.input is not None:
            stored = _stored_values(ArrayFile(self.input))
            values.reshape(stored.shape)[...] = stored
        elif self.data == "uniform":
            rng.random(dtype=values.dtype, out=values)
        else:
            values.fill(1 if self.data == "ones" else 1 / 255)
        return values

    def prepare(self, backend: Backend, rng: np.random.Generator) -> SumTrial:
        host = self._values(rng)
        if not backend.on_gpu:
            data = backend.xp.asarray(host)
        else:
            data = None if self.kernel == "streamed" else backend.empty(host.shape, host.dtype)
        if self.kernel == "reference":
            return SumTrial(backend, host, data, data.sum)
        if backend.on_gpu:
            from workloads.vector_sum.cuda import gpu_sum

            return SumTrial(backend, host, data, gpu_sum(self.kernel, backend, data, host, self._threads_in_block))
        from workloads.vector_sum.kernels import cpu_sum

        threads = backend.thread_count
        kernel = tuned_cpu_kernel(host.nbytes, threads) if self.kernel == "tuned" else self.kernel
        return SumTrial(backend, host, data, cpu_sum(kernel, host, threads))

    def check(self, outputs: Outputs, trial: SumTrial) -> Metrics:
        return {"error": check_sum(float(outputs["sum"]), trial.host, self.kernel)}

    def metrics(self, trial: SumTrial, timings: Mapping[str, float]) -> Metrics:
        metrics: dict[str, float | str] = {
            "elements": self.elements,
            "time_per_element": timings["sum"] / self.elements,
            "bytes_per_second": trial.host.nbytes / timings["sum"],
        }
        if self.block is not None and (self.kernel == "reference" or not trial.backend.on_gpu):
            metrics["block_note"] = f"block={self.block} has no effect: only the CUDA kernels have blocks."
        if trial.backend.on_gpu:
            on_host = min(timeit.repeat(trial.host.sum, number=1, repeat=5))
            with_copy = sum(timings.values())
            metrics |= {"host_sum_s": on_host, "copy_outweighs_gain": int(with_copy > on_host)}
            if with_copy > on_host:
                metrics["note"] = "The copy outweighs the GPU's gain: numpy.sum on the host is done sooner."
        return metrics
