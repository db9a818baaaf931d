"""The vector sum's fields, trial and check."""

import math
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Literal

import numpy as np

from backends import Array, Backend
from workloads.base import Host, Outputs, Phase, Precision, expect_small, require_range
from workloads.files.arrays import BARE, ArrayFile

CPU_KERNELS = ("sequential", "simd", "simd_parallel")
GPU_KERNELS = ("tree", "atomic", "unrolled", "streamed")


@dataclass
class VectorSum:
    dim: int = 1000
    data: Literal["ones", "uniform", "constant"] = "ones"
    kernel: Literal[
        "tuned", "reference", "sequential", "simd", "simd_parallel", "tree", "atomic", "unrolled", "streamed"
    ] = "tuned"
    block: int | None = None
    dtype: Precision = "float32"
    input: str | None = None

    presentation: ClassVar[dict[str, Any]] = {
        "settings": ["kernel", "block"],
        "one_off_phases": ["transfer"],
        "plots": {"time_per_element": "s", "error": ""},
        "pivot": "time_per_element",
    }

    def __post_init__(self) -> None:
        require_range(self, 1, math.inf, "dim")
        if self.block is not None and self.block not in [2**n for n in range(5, 11)]:
            raise ValueError(f"block must be a power of two from 32 to 1024; got {self.block}")
        self.elements = self.dim**2
        if self.input is not None:
            self.elements = self._read_input(self.input).size
            self.dim = math.isqrt(self.elements)

    @staticmethod
    def _read_input(name: str) -> Host:
        file = ArrayFile(name)
        key = BARE if BARE in file else "data"
        flat = ArrayFile(name, {"data": np.ravel(file.arrays[key])}) if key in file else file
        return flat.get("data", ("elements",))

    def unsupported(self, backend: Backend) -> str | None:
        own, other = (GPU_KERNELS, CPU_KERNELS) if backend.on_gpu else (CPU_KERNELS, GPU_KERNELS)
        if self.kernel in other:
            needs = "a CPU" if backend.on_gpu else "a GPU"
            return f"kernel={self.kernel} needs {needs} backend. This one has tuned, reference, {', '.join(own)}."
        return None

    def load_kernels(self, backend: Backend) -> None:
        if self.kernel != "reference" and not backend.on_gpu:
            import_module("workloads.vector_sum.kernels")

    def memory_estimate(self, backend: Backend) -> int:
        return self.elements * np.dtype(self.dtype).itemsize // (16 if self.kernel == "streamed" else 1)

    def _values(self, rng: np.random.Generator) -> Host:
        values = Backend(threads=1).zeros((self.elements,), self.dtype)
        if self.input is not None:
            values[...] = self._read_input(self.input)
        elif self.data == "uniform":
            rng.random(dtype=values.dtype, out=values)
        else:
            values.fill(1 if self.data == "ones" else 1 / 255)
        return values

    def prepare(self, backend: Backend, rng: np.random.Generator) -> "_Trial":
        host = self._values(rng)
        if not backend.on_gpu:
            data = backend.xp.asarray(host)
        else:
            data = None if self.kernel == "streamed" else backend.empty(host.shape, host.dtype)
        if self.kernel == "reference":
            return _Trial(backend, host, data, data.sum)
        if backend.on_gpu:
            from workloads.vector_sum.cuda import gpu_sum

            block = self.block or (256 if self.kernel in ("tuned", "streamed") else 32)
            return _Trial(backend, host, data, gpu_sum(self.kernel, backend, data, host, block))
        from workloads.vector_sum.kernels import cpu_sum

        return _Trial(backend, host, data, cpu_sum(self.kernel, host, backend.thread_count))

    def error_bound(self) -> float:
        """The method's worst error, as a share of the sum of magnitudes: a rounding for each chained addition."""
        n, unit, double_unit = self.elements, float(np.finfo(self.dtype).eps) / 2, 2.0**-53
        if self.kernel in ("sequential", "atomic"):
            return n * unit
        if self.kernel == "tree":
            return (math.log2(n) + 10) * unit
        if self.kernel == "reference":  # libraries add in blocks whose length they do not state
            return (math.sqrt(n) + 32) * unit
        return 18 * unit + (n / 256 + 128) * double_unit

    def check(self, outputs: Outputs, trial: "_Trial") -> dict[str, float]:
        exact = magnitude = np.longdouble(0)
        for chunk in np.array_split(trial.host, self.elements // 2**20 + 1):
            exact += chunk.astype(np.longdouble).sum()
            magnitude += np.abs(chunk).sum(dtype=float)
        difference = float(abs(outputs["sum"] - exact))
        expect_small("sum", difference / max(float(magnitude), 1e-300), self.error_bound())
        return {"error": difference / (float(abs(exact) or magnitude) or 1)}

    def metrics(self, trial: "_Trial", timings: Mapping[str, float]) -> dict[str, Any]:
        seconds = timings["sum"]
        metrics: dict[str, Any] = {
            "elements": self.elements,
            "time_per_element": seconds / self.elements,
            "bytes_per_second": trial.host.nbytes / seconds,
        }
        if trial.backend.on_gpu:
            on_host, with_copy = min(timeit.repeat(trial.host.sum, number=1, repeat=5)), sum(timings.values())
            metrics |= {"host_sum_s": on_host, "copy_outweighs_gain": int(with_copy > on_host)}
            if with_copy > on_host:
                metrics["note"] = "The copy outweighs the GPU's gain: numpy.sum on the host is done sooner."
        return metrics


@dataclass
class _Trial:
    backend: Backend
    host: Host
    data: Array
    add: Callable[[], Array]

    def __call__(self, phase: Phase) -> dict[str, Array]:
        if self.backend.on_gpu and self.data is not None:
            with phase("transfer"):
                self.backend.upload(self.host, self.data)
        with phase("sum"):
            result = self.add()
        return {"sum": result.reshape(()) if self.backend.on_gpu else result}
