"""Sums on a GPU. Each builder allocates its buffers and returns the call that queues the work."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from backends import Array, Backend
from backends.cuda import CudaModule, blocks_for
from workloads.base import Host

SOURCE = Path(__file__).with_name("sum.cu")
RESIDENT_THREADS = 2**18  # about what a large GPU holds at once; more would only add partial sums
CHUNK_ELEMENTS = 2**18  # at least; long enough that a copy outlasts its launch
CHUNKS = 32  # at most
GRAIN = 16  # elements that a thread of `unrolled` adds at a time; a chunk is a multiple of it
FINISH_THREADS = 256


def _tree(module: CudaModule, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    levels = [data]
    while len(levels) == 1 or len(levels[-1]) > 1:
        levels.append(backend.zeros((blocks_for(len(levels[-1]), block),), host.dtype))
    launches = [
        module.prepare("tree", len(sums), block, values, len(values), sums) for values, sums in pairwise(levels)
    ]

    def run() -> Array:
        module.run(launches)
        return levels[-1]

    return run


def _atomic(module: CudaModule, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    result = backend.zeros((1,), host.dtype)
    launch = module.prepare("atomic", blocks_for(len(host), block), block, data, len(host), result)

    def run() -> Array:
        result[...] = 0
        module.run([launch])
        return result

    return run


def _unrolled(module: CudaModule, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    """With no `data` on the device, the host's is streamed there in chunks."""
    chunk = GRAIN * blocks_for(max(CHUNK_ELEMENTS, len(host) // CHUNKS), GRAIN)
    length = chunk if data is None else len(host)
    blocks = min(blocks_for(length, GRAIN * block), RESIDENT_THREADS // block)
    result = backend.zeros((1,), "float64")
    partials = backend.native(backend.zeros((blocks_for(len(host), length), blocks), "float64"))
    launches = [module.prepare("finish", 1, FINISH_THREADS, partials, len(partials) * blocks, result)]
    if data is None:
        staging = backend.native(backend.zeros((2, length), host.dtype))
        streaming = (module.prepare("unrolled", blocks, block), module.pinned(host), staging, partials)
    else:
        launches.insert(0, module.prepare("unrolled", blocks, block, data, length, partials))

    def run() -> Array:
        if data is None:
            module.run_streamed(*streaming)
        module.run(launches)
        return result

    return run


def gpu_sum(kernel: str, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    """Build the call that sums `data`, and returns the sum as an array of one element."""
    build = {"tree": _tree, "atomic": _atomic}.get(kernel, _unrolled)
    return build(backend.cuda_module(SOURCE, host.dtype), backend, data, host, block)
