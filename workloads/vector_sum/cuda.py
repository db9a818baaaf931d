"""Sums on a GPU. Each builder allocates its buffers and returns the call that queues the work."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backends import Array, Backend
from backends.cuda import blocks_for
from workloads.base import Host

SOURCE = Path(__file__).with_name("sum.cu")
RESIDENT_THREADS = 2**18  # about what a large GPU holds at once; more would only add partial sums
CHUNK_ELEMENTS = 2**18  # at least; long enough that a copy outlasts its launch
FINISH_THREADS = 256


def _tree(module: Any, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    levels = [data]
    while len(levels) == 1 or len(levels[-1]) > 1:
        levels.append(backend.zeros((blocks_for(len(levels[-1]), block),), host.dtype))
    views = [backend.native(level) for level in levels]

    def run() -> Array:
        for source, target in itertools.pairwise(views):
            module.launch("tree", len(target), block, source, len(source), target)
        return levels[-1]

    return run


def _atomic(module: Any, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    result = backend.zeros((1,), host.dtype)
    source, target = backend.native(data), backend.native(result)

    def run() -> Array:
        result[...] = 0
        module.launch("atomic", blocks_for(len(host), block), block, source, len(host), target)
        return result

    return run


def _unrolled(module: Any, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    """With no `data` on the device, the host's is streamed there in chunks."""
    length = len(host) if data is not None else 16 * blocks_for(max(CHUNK_ELEMENTS, len(host) // 32), 16)
    blocks = min(blocks_for(length, 16 * block), RESIDENT_THREADS // block)
    result = backend.zeros((1,), "float64")
    target = backend.native(result)
    partials = backend.native(backend.zeros((blocks_for(len(host), length), blocks), "float64"))
    if data is None:
        pinned, staging = module.pinned(host), backend.native(backend.zeros((2, length), host.dtype))
    else:
        source = backend.native(data)

    def run() -> Array:
        if data is None:
            module.launch_streamed("unrolled", blocks, block, pinned, staging, partials)
        else:
            module.launch("unrolled", blocks, block, source, length, partials)
        module.launch("finish", 1, FINISH_THREADS, partials, len(partials) * blocks, target)
        return result

    return run


def gpu_sum(kernel: str, backend: Backend, data: Array, host: Host, block: int) -> Callable[[], Array]:
    """The call returns an array of one element."""
    build = {"tree": _tree, "atomic": _atomic}.get(kernel, _unrolled)
    return build(backend.cuda_module(SOURCE, host.dtype), backend, data, host, block)
