"""The modules' engines on a GPU, where work is only queued, and a user's graph may replay it at any later time.

So no engine is used twice. Each call gets a new one, whose arrays come from torch's allocator on the current stream,
and go back there after the backward pass. Only tables are shared: they never change, and live as long as the module.
"""

import hashlib
import warnings
from collections.abc import Callable
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import DTypeLike

from backends import Array, Backend
from backends.gpu import GPUBackend
from workloads.photonics.bridge import private
from workloads.photonics.bridge.constants import NOT_WARMED_UP
from workloads.photonics.bridge.engines import Engine
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.simulators import ShareableSimulator

_MOST_LAYOUTS = 32  # whose launches are kept ready


class _KeepingBackend:
    """Stands for a backend, and keeps all that is uploaded or compiled through it. Equal tables are uploaded once."""

    def __init__(self, backend: GPUBackend) -> None:
        self._backend = backend
        self._kept: dict[object, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def _keep(self, key: object, make: Callable[[], Any]) -> Any:
        if key in self._kept:
            return self._kept[key]
        if self._backend.is_capturing():
            raise RuntimeError(NOT_WARMED_UP)
        with torch.inference_mode(False):
            return self._kept.setdefault(key, make())  # another thread may have been first

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        """torch waits for such a copy to end, so any stream may read the table afterwards."""
        host = np.asarray(array, dtype, order="C")
        key = (host.shape, host.dtype, hashlib.sha256(host.data).digest())
        return self._keep(key, partial(self._backend.asarray, host))

    def cuda_module(self, source: Path, dtype: DTypeLike) -> Any:
        return self._keep((source, dtype), partial(self._backend.cuda_module, source, dtype))


def _alert_not_deterministic() -> None:
    message = (
        "the backward pass of a photonic module's CUDA kernels does not have a deterministic implementation, but "
        'torch.use_deterministic_algorithms(True) is set. Set it before the forward pass, and avoid kernel="cropped"'
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, stacklevel=1)


class _GpuEngine(Engine):
    _simulator: ShareableSimulator

    def twin(self) -> Self:
        twin = copy(self)
        twin._simulator = self._simulator.twin()
        return twin

    def forward(self, weights: torch.Tensor, inputs: torch.Tensor) -> Array:
        self._given = (weights, inputs)
        return super().forward(weights, inputs)

    def backward(self, grad: Array, result: Array) -> tuple[Array, Array]:
        if self._kernel != "reference" and torch.are_deterministic_algorithms_enabled():
            _alert_not_deterministic()
        # With `retain_graph`, a recorded backward pass may be replayed alone. Each replay uses the amplitudes up.
        if private.retains_graph() and cast(GPUBackend, self._backend).is_capturing():
            super().forward(*self._given)
        return super().backward(grad, result)


def _build(circuit: Circuit, backend: Backend, kernel: str, sets: int, batch: int, dtype: str) -> _GpuEngine:
    return _GpuEngine(None, Layout(circuit, sets, batch, dtype), kernel, backend)


class GpuEngines:
    """The source of engines for one circuit on one GPU."""

    def __init__(self, circuit: Circuit, kernel: str, backend: Backend) -> None:
        keeping = cast(Backend, _KeepingBackend(cast(GPUBackend, backend)))
        self._original = lru_cache(_MOST_LAYOUTS)(partial(_build, circuit, keeping))
        self._kernel = kernel
        # The tuned kernels add atomically, in any order. Array code does not, but it cannot crop.
        self._deterministic_kernel = "reference" if circuit.window is None else kernel

    def new(self, sets: int, batch: int, dtype: str) -> Engine:
        kernel = self._deterministic_kernel if torch.are_deterministic_algorithms_enabled() else self._kernel
        return self._original(kernel, sets, batch, dtype).twin()
