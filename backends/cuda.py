"""Compiling and launching CUDA kernels through CuPy, for both GPU backends."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backends.base import Array, Backend
from backends.clock import one_off_costs

MAX_BLOCKS = 2**31 - 1
WARP = 32
_NOT_CONTIGUOUS = "a CUDA kernel was given an array that is not contiguous"


def kernel_source(path: Path) -> str:
    """The source with the common header pasted before it, since CuPy's cache does not notice changes to headers."""
    return Path(__file__).with_name("common.cuh").read_text("utf-8") + path.read_text("utf-8")


def compile_options(dtype: DTypeLike) -> tuple[str, ...]:
    real = "float" if np.dtype(dtype) == np.float32 else "double"
    return "--std=c++17", f"-DREAL={real}"


def blocks_for(count: int, each: int) -> int:
    """The blocks that cover `count` items with `each` a block. A launch needs at least one."""
    return max((count + each - 1) // each, 1)


class KernelLaunch(NamedTuple):
    """A kernel with its leading arguments already converted, since converting them can take longer than the kernel."""

    kernel: Any
    grid: tuple[int]
    block: tuple[int]
    arguments: tuple[Any, ...]

    def queue(self, *more: Any) -> None:
        self.kernel(self.grid, self.block, self.arguments + more)

    def filled(self, arrays: dict[str, Any]) -> "KernelLaunch":
        """With each argument that is a name replaced by that array."""
        arguments = [arrays[each] if isinstance(each, str) else each for each in self.arguments]
        return KernelLaunch(self.kernel, self.grid, self.block, tuple(arguments))


Launch = KernelLaunch  # the name that released programs use


class CudaModule:
    """The compiled kernels of one `.cu` file. `scope` makes the backend's device and stream CuPy's current ones."""

    def __init__(
        self, source: Path, dtype: DTypeLike, backend: Backend, scope: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        import cupy

        self._backend = backend
        self._scope = scope
        self._copy_streams: list[Any] = []
        with scope(), one_off_costs("compile_s"):
            self._module = cupy.RawModule(code=kernel_source(source), options=compile_options(dtype))
            self._module.compile()

    def _argument(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, int | np.integer):
            return np.int64(value)
        if isinstance(value, float | np.floating):
            return np.float64(value)
        array = self._backend.native(value)
        if not array.flags.c_contiguous:
            raise ValueError(_NOT_CONTIGUOUS)
        return array

    def _borrowed(self, array: Array) -> Any:
        """An array for one run. A tensor goes as its address, which spares the many calls that DLPack takes."""
        if self._backend.library != "torch":
            return self._argument(array)
        if not array.is_contiguous():
            raise ValueError(_NOT_CONTIGUOUS)
        return np.uint64(array.data_ptr())

    def prepare(self, name: str, blocks: int, threads: int, *arguments: Any) -> KernelLaunch:
        """Integers arrive as `i64` and floats as `double`. The launch keeps its arrays alive.

        A string stands for the array that each `run` gives under that name.
        """
        if blocks > MAX_BLOCKS:
            raise ValueError(f"{name} needs {blocks} blocks, more than one launch can have")
        with self._scope():
            kernel = self._module.get_function(name)
        return KernelLaunch(kernel, (int(blocks),), (threads,), tuple(map(self._argument, arguments)))

    def run(self, launches: Iterable[KernelLaunch], *more: Any, **named: Array) -> None:
        """Queue the kernels on the backend's stream, each with `more` as its last arguments."""
        more = tuple(map(self._argument, more))
        if named:
            arrays = {name: self._borrowed(array) for name, array in named.items()}
            launches = [launch.filled(arrays) for launch in launches]
        with self._scope():
            for launch in launches:
                launch.queue(*more)

    def pinned(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy in page-locked host memory, which the GPU can fetch while it computes."""
        import cupyx

        with self._scope():
            copy = cupyx.empty_pinned(array.shape, array.dtype)
        copy[...] = array
        return copy

    def run_streamed(self, launch: KernelLaunch, pinned: NDArray[Any], staging: Array, out: Array) -> None:
        """Run `launch(chunk, length, out[i])` on each chunk, with one stream for each row of `staging`."""
        import cupy

        with self._scope():
            staging = self._backend.native(staging)
            out = self._backend.native(out)
            main = cupy.cuda.get_current_stream()
            lanes, length = staging.shape
            if not self._copy_streams:
                self._copy_streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(lanes)]
            ready = main.record()
            for stream in self._copy_streams:
                stream.wait_event(ready)
            for i, first in enumerate(range(0, len(pinned), length)):
                chunk = pinned[first : first + length]
                with self._copy_streams[i % lanes] as stream:
                    target = staging[i % lanes, : len(chunk)]
                    target.set(chunk, stream=stream)
                    launch.queue(target, np.int64(len(chunk)), out[i])
            for stream in self._copy_streams:
                main.wait_event(stream.record())
