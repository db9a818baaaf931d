"""The bridge between PyTorch's autograd and the simulators.

A simulator gives values, and first derivatives in reverse mode. A call takes one of three ways:

    ordinary autograd               `_Simulate`, which keeps its simulator from the forward pass to the backward one
    torch.func, torch.compile       transforms.py, which runs the same kernels as functions without state
    higher and forward derivatives  the slower `TorchOps`, which autograd can see into
"""

import math
from collections import deque
from functools import cached_property, partial
from typing import Any, NamedTuple

import array_api_compat.torch
import torch
from torch.autograd import forward_ad

from backends import Backend
from backends.torch_backend import TorchBackend, backend_for, share_threads
from workloads.photonics import transforms
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.circuit import FLOAT32_PHOTONS, Circuit
from workloads.photonics.engines import Engine
from workloads.photonics.image import ImageMap
from workloads.photonics.simulators import check_memory, simulator_bytes
from workloads.photonics.torch_ops import TorchOps

_DTYPES = {torch.float32: "float32", torch.float64: "float64"}
_SMALL, _IDLE_IF_SMALL, _IDLE = 2**22, 8, 2  # more idle simulators are kept if they hold few bytes
_TORCH = TorchBackend(1)  # for array code on any device
_TORCH.xp = array_api_compat.torch  # torch.compile cannot follow an import

# torch has no public way to ask these.
_inside_torch_func = torch._C._are_functorch_transforms_active
_is_vectorised = torch._C._functorch.is_legacy_batchedtensor
_is_jit_tracing = torch._C._is_tracing

share_threads()


def _in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def _is_traced() -> bool:
    """Whether `jit.trace`, `make_fx` or `functionalize` is watching, none of which sees what a kernel does."""
    kinds = {level.key().name for level in torch._C._functorch.get_interpreter_stack() or ()}
    return _is_jit_tracing() or torch._C._len_torch_dispatch_stack() > 0 or "Functionalize" in kinds


def _keep_whole() -> None:
    """Tell `torch.compile` not to read into that function. It runs while compiling, since the import takes seconds."""
    torch.compiler.allow_in_graph(transforms.simulate_in_transform)


_keep_whole._dynamo_marked_constant = True  # type: ignore[attr-defined]  # `assume_constant_result`, with no import


def rows_of(inputs: Any, size: int) -> tuple[int, ...]:
    """The shape of an input without its last axis, which must have this length."""
    if not isinstance(inputs, torch.Tensor):
        raise TypeError(f"the input must be a tensor of shape (..., {size}); got {type(inputs).__name__}")
    shape = tuple(inputs.shape)
    if not shape or shape[-1] != size:
        raise ValueError(f"the input's last axis must have length {size}; got shape {shape}")
    return shape[:-1]


class Request(NamedTuple):
    """What a call returns: the simulator's result in this shape, or else images of it."""

    shape: tuple[int, ...]
    image_map: ImageMap | None = None

    def finish(self, result: torch.Tensor) -> torch.Tensor:
        """In differentiable operations."""
        return (result if self.image_map is None else self.image_map.forward(result, _TORCH)).reshape(self.shape)


class SimulatorPool:
    """A forward pass keeps its simulator until its backward pass, so passes that overlap need one each.

    Idle simulators are kept for reuse, since their tables and buffers are costly. Copies start empty.
    """

    def __init__(self, circuit: Circuit, kernel: str) -> None:
        self.circuit, self.kernel = circuit, kernel
        self.fixed_backend: Backend | None = None
        self.idle: deque[Engine] = deque(maxlen=_IDLE_IF_SMALL)
        self._handle, self._name = transforms.register(self)
        self._angle_shape, self.result_shape = circuit.angle_shape, circuit.result_shape
        self._needs_float64 = circuit.space == "fock" and circuit.photons > FLOAT32_PHOTONS

    def __reduce__(self) -> tuple[Any, ...]:
        return SimulatorPool, (self.circuit, self.kernel)

    @cached_property
    def torch_ops(self) -> TorchOps:
        return TorchOps(self.circuit)

    def lease(self, weights: torch.Tensor, sets: int, batch: int) -> "Lease":
        key = (sets, batch, weights.dtype, weights.device, torch.get_num_threads(), torch.is_inference_mode_enabled())
        for engine in tuple(self.idle):
            if engine.key == key:
                try:
                    self.idle.remove(engine)
                except ValueError:  # another thread took it
                    continue
                return Lease(self, engine)
        layout = Layout(self.circuit, sets, batch, _DTYPES[weights.dtype])
        backend = self.fixed_backend or backend_for(weights.device)
        if self.fixed_backend is None and not backend.on_gpu:
            check_memory(layout, self.kernel, backend)
        if self.idle.maxlen != _IDLE and simulator_bytes(layout, self.kernel, backend) > _SMALL:
            self.idle = deque(maxlen=_IDLE)
        return Lease(self, Engine(key, layout, self.kernel, backend))

    def simulate(
        self, weights: torch.Tensor, sets: int, inputs: torch.Tensor, request: Request
    ) -> tuple[torch.Tensor, "Lease | torch.Tensor"]:
        """`sets` sets of weights on `inputs (..., inputs)`: what is requested, and what gives the raw result."""
        dtype, shape = weights.dtype, inputs.shape
        if inputs.dtype != dtype or dtype not in _DTYPES or inputs.device != weights.device:
            inputs = _converted(inputs, weights)
        batch = math.prod(shape[:-1])
        is_special = torch.compiler.is_compiling() or _inside_torch_func() or _in_forward_mode() or _is_jit_tracing()
        if is_special or batch == 0 or self._needs_float64:
            result = self._as_function(weights.reshape(sets, *self._angle_shape), inputs.reshape(batch, shape[-1]))
            return request.finish(result), result
        lease = self.lease(weights, sets, batch)
        return _Simulate.apply(weights.contiguous(), inputs.contiguous(), lease, request), lease

    def _as_function(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """From `(sets, *angle_shape)` and `(batch, inputs)`, as `Simulator.forward`."""
        if self._needs_float64 and angles.dtype == torch.float32:
            return self._as_function(angles.double(), inputs.double()).float()
        if inputs.shape[0] == 0:
            return angles.new_zeros((len(angles), 0, *self.result_shape)) * (angles.sum() + inputs.sum())
        if _in_forward_mode():
            return self.torch_ops.result(angles, inputs)
        if not torch.compiler.is_compiling():
            return (
                self.torch_ops.result(angles, inputs)
                if _is_traced()
                else transforms.Forward.apply(angles, inputs, self)
            )
        if _inside_torch_func():
            _keep_whole()
            return transforms.simulate_in_transform(angles, inputs, self._name)
        return transforms.simulate(angles, inputs, self._handle, list(self.result_shape))

    def values(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """As `Simulator.forward`. On the CPU, the simulator remembers what it ran."""
        lease = self.lease(angles, len(angles), len(inputs))
        result = lease.engine.forward(angles.contiguous(), inputs.contiguous())
        if angles.is_cpu:  # elsewhere, comparing would wait for the device
            lease.engine.holds = (angles.detach().clone(), inputs.detach().clone())
        return lease.engine.wrap(result)

    def gradients(
        self, grad: torch.Tensor, result: torch.Tensor, angles: torch.Tensor, inputs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """As `Simulator.backward`. It runs the forward pass again, unless a simulator still holds it."""
        lease = self.lease(angles, len(angles), len(inputs))
        engine = lease.engine
        if not (engine.holds and all(map(torch.equal, engine.holds, (angles, inputs)))):
            engine.forward(angles.contiguous(), inputs.contiguous())
        for_angles, for_inputs = engine.backward(engine.unwrap(grad.contiguous()), engine.unwrap(result.contiguous()))
        return engine.wrap(for_angles), engine.wrap(for_inputs)

    def needs_torch_ops(self, grad: torch.Tensor) -> bool:
        """Whether a backward pass gets a gradient that the kernels cannot take."""
        return _in_forward_mode() or _is_vectorised(grad)


def _converted(inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    if weights.dtype not in _DTYPES:
        raise TypeError(f"photonic layers compute in float32 or float64, not {weights.dtype}")
    if inputs.is_complex():
        raise TypeError(f"the input holds phases, which are real; got {inputs.dtype}. Pass its .angle() or .real")
    if inputs.device != weights.device:
        raise ValueError(f"the input is on {inputs.device} but the layer is on {weights.device}; use .to()")
    return inputs.to(weights.dtype)


class Lease:
    """Gives its engine back when the last reference goes, also with a graph that is never used."""

    result: Any  # of the engine's forward pass

    def __init__(self, pool: SimulatorPool, engine: Engine) -> None:
        self.pool, self.engine = pool, engine

    def detach(self) -> torch.Tensor:
        """The result `(sets, batch, outputs)`, as a tensor that has no gradient."""
        return self.engine.wrap(self.result)

    def __del__(self) -> None:
        self.pool.idle.appendleft(self.engine)


def _in_torch_ops(pool: SimulatorPool, rows: tuple[int, ...], request: Request, *given: torch.Tensor) -> torch.Tensor:
    (sets, batch), (weights, inputs), circuit = rows, given, pool.circuit
    angles = weights.reshape(sets, *circuit.angle_shape)
    return request.finish(pool.torch_ops.result(angles, inputs.reshape(batch, circuit.inputs)))


class _Simulate(torch.autograd.Function):
    """A module's whole call as one node of the graph."""

    @staticmethod
    def forward(ctx: Any, weights: torch.Tensor, inputs: torch.Tensor, lease: Lease, request: Request) -> torch.Tensor:
        engine = lease.engine
        ctx.lease, ctx.call = lease, (lease.pool, engine.shape[:2], request)
        lease.result = engine.forward(weights, inputs)
        if request.image_map is not None:
            ctx.save_for_backward(weights, inputs)
            return engine.wrap(engine.painter(request.image_map).paint(lease.result).reshape(request.shape))
        output = engine.wrap(lease.result.reshape(request.shape))
        ctx.save_for_backward(weights, inputs, output)  # torch then notices a change in place
        return output

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        lease, ctx.lease = ctx.lease, None
        (pool, rows, request), (weights, inputs, *_) = ctx.call, ctx.saved_tensors
        if torch.is_grad_enabled() or _inside_torch_func() or pool.needs_torch_ops(grad):  # first: create_graph=True
            _, pull_back = torch.func.vjp(partial(_in_torch_ops, *ctx.call), weights, inputs)
            return *pull_back(grad), None, None
        if lease is None:  # a retained graph: the first backward pass overwrote the amplitudes
            lease = pool.lease(weights, *rows)
            lease.result = lease.engine.forward(weights, inputs)
        engine = lease.engine
        own = engine.unwrap(grad.contiguous())
        if request.image_map is not None:
            images = own.reshape(rows[1], *request.image_map.shape)
            own = engine.painter(request.image_map).adjoint(images, lease.result)
        for_weights, for_inputs = engine.backward(own, lease.result)
        to_inputs = engine.wrap(for_inputs.reshape(inputs.shape)) if ctx.needs_input_grad[1] else None
        return engine.wrap(for_weights.reshape(weights.shape)), to_inputs, None, None
