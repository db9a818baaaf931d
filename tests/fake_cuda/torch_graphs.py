"""Streams and graphs for a torch without CUDA, whose CPU tensors stand for those on a GPU.

A graph notes torch's operations in one list with the stand-in's kernels, and a replay runs them on the same memory.
As on a GPU, recording computes nothing, and a wait for the device or a copy from the host breaks it.
"""

import ctypes
from contextlib import contextmanager, nullcontext
from itertools import count
from types import SimpleNamespace

import torch
import torch._dynamo  # torch.func loads it, and it must not meet what `install` puts in place
from cupy import cuda
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_WAITS = (aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten._linalg_eigh)
_ACTIVE, _BROKEN = 1, 2
_status = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "capture_status")
_handles = count(8)
_streams = [SimpleNamespace(cuda_stream=7)]


def _needs_the_host(operation, arguments):
    if operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    is_upload = operation.overloadpacket is aten.lift_fresh and arguments[0].ndim > 0
    return is_upload or operation.overloadpacket in _WAITS


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class _Recorder(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not cuda.is_capturing():
            return operation(*args, **kwargs)
        if _needs_the_host(operation, args):
            _status.value = _BROKEN
            raise RuntimeError(f"operation not permitted when stream is capturing: {operation}")
        if operation.is_view or operation is aten._unsafe_view.default or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        changes_in_place = operation._schema.is_mutable
        result = kwargs.get("out", args[0]) if changes_in_place else operation(*args, **kwargs)
        # Detached, these hold the memory but not autograd's graph.
        kept_args, kept_kwargs, targets = tree_map_only(torch.Tensor, aten.detach, (args, kwargs, _tensors(result)))

        def run():
            with torch.inference_mode():
                for target, value in zip(targets, _tensors(operation(*kept_args, **kept_kwargs)), strict=True):
                    target.copy_(value)

        cuda.queued(run)()
        for target in targets:
            if target.is_floating_point() and not changes_in_place:
                target.fill_(torch.nan)
        return result


class CUDAGraph:
    """Like torch's, it stays in its recording state if its capture does not end well."""

    unfinished = 0

    def capture_begin(self, capture_error_mode="global"):
        CUDAGraph.unfinished += 1
        _status.value = _ACTIVE
        cuda.Stream.null.begin_capture()

    def capture_end(self):
        was_broken = _status.value != _ACTIVE
        _status.value = 0
        CUDAGraph.unfinished -= not was_broken
        self.replay = cuda.Stream.null.end_capture().launch
        if was_broken:
            raise RuntimeError("operation failed due to a previous error during capture")


@contextmanager
def _on_stream(stream):
    _streams.append(stream)
    try:
        with _Recorder():  # only a side stream can record
            yield
    finally:
        _streams.pop()


def install():
    torch.version.cuda = "13.0"
    torch.backends.cuda.is_built = torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.device = nullcontext
    torch.cuda.set_device = torch.cuda.synchronize = lambda device=None: None
    torch.cuda.Stream = lambda device=None: SimpleNamespace(cuda_stream=next(_handles))
    torch.cuda.stream = _on_stream
    torch.cuda.current_stream = lambda device=None: _streams[-1]
    torch.cuda.CUDAGraph = CUDAGraph
    torch.cuda.is_current_stream_capturing = cuda.is_capturing
