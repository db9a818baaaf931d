"""Tables for plain torch operations, sent to a device once. A CUDA graph cannot record a copy from the host."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from workloads.base import Host
from workloads.photonics.bridge import private

NOT_WARMED_UP = (
    "a photonic module cannot send its tables to the GPU while a CUDA graph is recorded. "
    "Run the same step once before recording it, with the same batch size"
)


def is_recording(tensor: Tensor) -> bool:
    """Whether operations on this tensor now go into a CUDA graph."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


class Constants:
    """It keeps each table for as long as it lives, since a graph may read it. A copy starts empty."""

    def __init__(self) -> None:
        self._kept: dict[object, Tensor] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Constants, ()

    def get(self, name: object, values: Any, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """`values` on that tensor's device. A name must always stand for the same values."""
        if torch.compiler.is_compiling() or private.is_traced():
            return torch.as_tensor(values, dtype=dtype, device=like.device)
        key = (name, like.device, dtype)
        if key in self._kept:
            return self._kept[key]
        if is_recording(like):
            raise RuntimeError(NOT_WARMED_UP)
        with torch.inference_mode(False), private.outside_torch_func():  # or the tensor would belong to those
            return self._kept.setdefault(key, torch.as_tensor(values, dtype=dtype, device=like.device))


class Constant:
    """One table."""

    def __init__(self, array: Host) -> None:
        self._array = np.ascontiguousarray(array)
        self._kept = Constants()

    def like(self, other: Tensor) -> Tensor:
        """The table on that tensor's device: in its precision, or else as indices. It must not be changed."""
        array = self._array
        real = other.dtype.to_real()
        dtype = {"f": real, "c": real.to_complex()}.get(array.dtype.kind, torch.int64)
        if dtype.is_complex and private.is_traced():  # `jit.trace` warns about complex constants
            return torch.complex(Constant(array.real).like(other), Constant(array.imag).like(other))
        return self._kept.get(None, array, other, dtype)
