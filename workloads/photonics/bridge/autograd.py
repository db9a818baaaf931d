"""The bridge between PyTorch's autograd and the simulators.

A simulator gives values, and first derivatives in reverse mode. A call takes one of four ways:

    ordinary autograd             `_Simulate`, which keeps its simulator from the forward pass to the backward one
    torch.func, torch.compile     transforms.py, which runs the same kernels as functions without state
    create_graph=True             higher_orders.py, where its CPU kernel suits the call
    other higher and forward      the slower `TorchOps`, which autograd and tracers can see into
    derivatives, traces, exports
"""

import math
from collections import deque
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import torch

from backends import Backend
from backends.torch_backend import backend_for, share_threads
from workloads.photonics.bridge import private, transforms
from workloads.photonics.bridge.device_ops import DeviceOps, PhaseNoiseOps, torch_ops_for
from workloads.photonics.bridge.engines import ANY_DEVICE, Engine
from workloads.photonics.bridge.gpu_engines import GpuEngines
from workloads.photonics.bridge.higher_orders import HigherOrders
from workloads.photonics.bridge.torch_ops import TorchOps
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.readout.images import ImageMap
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import check_memory, simulator_bytes

_DTYPES = {torch.float32: "float32", torch.float64: "float64"}
_HALF_DTYPES = (torch.float16, torch.bfloat16)
# How many idle simulators a pool keeps depends on whether they are small.
_SMALL_BYTES = 2**22
_MOST_IDLE_IF_SMALL = 8
_MOST_IDLE = 2

share_threads()


@private.run_while_compiling
def _keep_whole() -> None:
    """Tell `torch.compile` not to read into these functions."""
    torch.compiler.allow_in_graph([transforms.simulate_in_transform, transforms.simulate_in_torch_ops])


def rows_of(inputs: Any, size: int) -> tuple[int, ...]:
    """The shape of an input without its last axis, which must have this length."""
    if not isinstance(inputs, torch.Tensor):
        raise TypeError(f"the input must be a tensor of shape (..., {size}); got {type(inputs).__name__}")
    shape = tuple(inputs.shape)
    if not shape or shape[-1] != size:
        raise ValueError(f"the input's last axis must have length {size}; got shape {shape}")
    return shape[:-1]


def _converted(inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    if weights.dtype not in _DTYPES:
        raise TypeError(f"photonic layers compute in float32 or float64, not {weights.dtype}")
    if inputs.is_complex():
        raise TypeError(f"the input holds phases, which are real; got {inputs.dtype}. Pass its .angle() or .real")
    if inputs.device != weights.device:
        raise ValueError(f"the input is on {inputs.device} but the layer is on {weights.device}; use .to()")
    return inputs.to(weights.dtype)


class ResultForm(NamedTuple):
    """What a call returns: the simulator's result in this shape, or else images of it."""

    shape: tuple[int, ...]
    image_map: ImageMap | None = None

    def finish(self, result: torch.Tensor) -> torch.Tensor:
        """Brings a result into this form, in differentiable operations."""
        if self.image_map is not None:
            result = self.image_map.forward(result, ANY_DEVICE)
        return result.reshape(self.shape)


class SimulatorPool:
    """A forward pass keeps its simulator until its backward pass, so passes that overlap need one each.

    On the CPU, idle simulators are kept for reuse, since their tables and buffers are costly. On a GPU, only the tables
    are. A copy of a pool starts empty.
    """

    def __init__(self, circuit: Circuit, kernel: str) -> None:
        self.circuit = circuit
        self.kernel = kernel
        self.result_shape = circuit.result_shape
        self.fixed_backend: Backend | None = None
        self.idle: deque[Engine] = deque(maxlen=_MOST_IDLE_IF_SMALL)
        self._on_gpus: dict[torch.device, GpuEngines] = {}
        self._handle, self._name = transforms.register(self)
        self._angle_shape = circuit.angle_shape
        self._needs_float64 = circuit.needs_float64

    def __reduce__(self) -> tuple[Any, ...]:
        return SimulatorPool, (self.circuit, self.kernel)

    @cached_property
    def torch_ops(self) -> TorchOps | DeviceOps | PhaseNoiseOps:
        return torch_ops_for(self.circuit)

    @cached_property
    def higher_orders(self) -> HigherOrders:
        return HigherOrders(self.circuit)

    def lease(self, weights: torch.Tensor, sets: int, batch: int) -> "Lease":
        """An idle simulator that suits the call, or else a new one."""
        key = (sets, batch, weights.dtype, weights.device, torch.get_num_threads(), torch.is_inference_mode_enabled())
        for engine in tuple(self.idle):
            if engine.key == key:
                try:
                    self.idle.remove(engine)
                except ValueError:  # another thread took it
                    continue
                return Lease(self, engine)
        dtype = _DTYPES[weights.dtype]
        if weights.device in self._on_gpus:
            return _GpuLease(self, self._on_gpus[weights.device].new(sets, batch, dtype))
        backend = self.fixed_backend or backend_for(weights.device)
        if backend.on_gpu:
            self._on_gpus.setdefault(weights.device, GpuEngines(self.circuit, self.kernel, backend))
            return self.lease(weights, sets, batch)
        layout = Layout(self.circuit, sets, batch, dtype)
        if self.fixed_backend is None:
            check_memory(layout, self.kernel, backend)
        if self.idle.maxlen != _MOST_IDLE and simulator_bytes(layout, self.kernel, backend) > _SMALL_BYTES:
            self.idle = deque(maxlen=_MOST_IDLE)
        return Lease(self, Engine(key, layout, self.kernel, backend))

    def simulate(
        self, weights: torch.Tensor, sets: int, inputs: torch.Tensor, form: ResultForm
    ) -> tuple[torch.Tensor, "Lease | torch.Tensor"]:
        """Runs `sets` sets of weights on `inputs (..., inputs)`.

        It returns the result in that form, and an object whose `detach()` gives the simulator's own result.
        """
        dtype = weights.dtype
        if inputs.dtype != dtype or dtype not in _DTYPES or inputs.device != weights.device:
            if dtype in _HALF_DTYPES:
                return self._simulate_in_float32(weights, sets, inputs, form)
            inputs = _converted(inputs, weights)
        shape = inputs.shape
        batch = math.prod(shape[:-1])
        is_transformed = (
            torch.compiler.is_compiling()
            or private.inside_torch_func()
            or private.in_forward_mode()
            or private.is_traced()
        )
        if is_transformed or self._needs_float64 or batch == 0 or self._has_no_data(weights):
            angles = weights.reshape(sets, *self._angle_shape)
            result = self._as_function(angles, inputs.reshape(batch, shape[-1]))
            return form.finish(result), result
        lease = self.lease(weights, sets, batch)
        return _Simulate.apply(weights.contiguous(), inputs.contiguous(), lease, form), lease

    def _simulate_in_float32(
        self, weights: torch.Tensor, sets: int, inputs: torch.Tensor, form: ResultForm
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Only the result is rounded to the weights' 16 bits. Amplitudes are not, as torch lacks such complex types."""
        output, source = self.simulate(weights.float(), sets, inputs, form)
        dtype = torch.float32 if self.circuit.amplitudes else weights.dtype
        return output.to(dtype), source.detach().to(dtype)

    def _has_no_data(self, weights: torch.Tensor) -> bool:
        return weights.is_meta and self.fixed_backend is None

    def _as_function(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """As `Simulator.forward`, from `(sets, *angle_shape)` and `(batch, inputs)`, in a way that torch can follow."""
        if self._needs_float64 and angles.dtype == torch.float32:
            return self._as_function(angles.double(), inputs.double()).float()
        if inputs.shape[0] == 0 or self._has_no_data(angles):
            return transforms.without_values((angles.shape[0], inputs.shape[0], *self.result_shape), angles, inputs)
        if private.in_forward_mode():
            return self.torch_ops.result(angles, inputs)
        if torch.compiler.is_compiling():
            return self._in_compiled_graph(angles, inputs)
        if private.is_traced() or private.is_functionalising():
            return self.torch_ops.result(angles, inputs)
        # The backward pass reads the result, so the caller gets a copy that may be changed in place.
        return transforms.Forward.apply(angles, inputs, self).clone()

    def _in_compiled_graph(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        if private.is_exporting():  # the program may be loaded in a process that does not have this pool
            if torch.compiler.is_dynamo_compiling():
                _keep_whole()
            return transforms.simulate_in_torch_ops(angles, inputs, self._name)
        if private.inside_torch_func():
            _keep_whole()
            return transforms.simulate_in_transform(angles, inputs, self._name)
        return transforms.simulate(angles, inputs, self._handle, list(self.result_shape))

    def values(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """As `Simulator.forward`. On the CPU, the simulator remembers what it ran."""
        lease = self.lease(angles, len(angles), len(inputs))
        result = lease.engine.forward(angles.contiguous(), inputs.contiguous())
        if angles.is_cpu:  # elsewhere, comparing would wait for the device
            lease.engine.last_arguments = (angles.detach().clone(), inputs.detach().clone())
        return lease.engine.wrap(result)

    def gradients(
        self, grad: torch.Tensor, result: torch.Tensor, angles: torch.Tensor, inputs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """As `Simulator.backward`. It runs the forward pass again, unless a simulator still holds it."""
        lease = self.lease(angles, len(angles), len(inputs))
        engine = lease.engine
        holds_this_pass = engine.last_arguments and all(map(torch.equal, engine.last_arguments, (angles, inputs)))
        if not holds_this_pass:
            engine.forward(angles.contiguous(), inputs.contiguous())
        for_angles, for_inputs = engine.backward(engine.unwrap(grad.contiguous()), engine.unwrap(result.contiguous()))
        return engine.wrap(for_angles), engine.wrap(for_inputs)

    def needs_torch_ops(self, grad: torch.Tensor) -> bool:
        """Whether a backward pass gets a gradient that the kernels cannot take."""
        return private.in_forward_mode() or private.is_vectorised(grad)


class Lease:
    """Gives its engine back to the pool when the last reference goes, even if no backward pass ever came."""

    result: Any  # of the engine's forward pass

    def __init__(self, pool: SimulatorPool, engine: Engine) -> None:
        self.pool = pool
        self.engine = engine

    def detach(self) -> torch.Tensor:
        """The result `(sets, batch, outputs)`, as a tensor that has no gradient."""
        return self.engine.wrap(self.result)

    def __del__(self) -> None:
        self.pool.idle.appendleft(self.engine)


class _GpuLease(Lease):
    def __del__(self) -> None:
        """Its engine serves no other call, since its kernels may still be queued, or be part of a graph."""


def _in_torch_ops(
    pool: SimulatorPool, sets: int, batch: int, form: ResultForm, weights: torch.Tensor, inputs: torch.Tensor
) -> torch.Tensor:
    angles = weights.reshape(sets, *pool.circuit.angle_shape)
    return form.finish(pool.torch_ops.result(angles, inputs.reshape(batch, pool.circuit.input_width)))


def _gradients_on_jets(ctx: Any, grad: torch.Tensor, *arguments: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    pool, sets, batch, form = ctx.call
    weights, inputs = arguments
    if form.image_map is not None:
        result, _ = pool.simulate(weights, sets, inputs, ResultForm((sets, batch, *pool.result_shape)))
        (grad,) = torch.autograd.grad(form.finish(result), result, grad, create_graph=True)
    return pool.higher_orders(weights, inputs, grad.reshape(sets, batch, -1))


def _gradients_in_torch_ops(ctx: Any, grad: torch.Tensor, *arguments: torch.Tensor) -> list[torch.Tensor | None]:
    """Only those that the pass uses: a loss on derivatives by the inputs needs none by the weights until its end."""
    aliases = [each.view_as(each) for each in arguments]  # autograd stops at these, even if one led to the other
    is_wanted = private.wanted_gradients(ctx, len(aliases))
    wanted = list(compress(aliases, is_wanted))
    found = iter(torch.autograd.grad(_in_torch_ops(*ctx.call, *aliases), wanted, grad, create_graph=True))
    return [next(found) if each else None for each in is_wanted]


class _Simulate(torch.autograd.Function):
    """A module's whole call as one node of the graph."""

    @staticmethod
    def forward(ctx: Any, weights: torch.Tensor, inputs: torch.Tensor, lease: Lease, form: ResultForm) -> torch.Tensor:
        engine = lease.engine
        ctx.call = (lease.pool, engine.sets, engine.batch, form)
        ctx.save_for_backward(weights, inputs)
        lease.result = engine.forward(weights, inputs)
        if form.image_map is not None:
            ctx.held = (lease, None)
            images = engine.painter(form.image_map).paint(lease.result)
            return engine.wrap(images.reshape(form.shape))
        output = engine.wrap(lease.result.reshape(form.shape))
        ctx.held = (lease, output.detach())  # the output shares its memory with `lease.result`
        return output

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        pool, sets, batch, form = ctx.call
        weights, inputs = ctx.saved_tensors
        lease, output = ctx.held
        ctx.held = (None, None)
        if private.inside_torch_func() or private.is_traced() or pool.needs_torch_ops(grad):
            _, pull_back = torch.func.vjp(partial(_in_torch_ops, *ctx.call), weights, inputs)
            return *pull_back(grad), None, None
        if torch.is_grad_enabled():  # create_graph=True
            if pool.kernel != "reference" and pool.higher_orders.suits(weights, sets, batch):
                return *_gradients_on_jets(ctx, grad, weights, inputs), None, None
            return *_gradients_in_torch_ops(ctx, grad, weights, inputs), None, None
        # An earlier backward pass through a retained graph has overwritten the amplitudes, or the caller the result.
        if lease is None or (output is not None and private.was_changed(output)):
            lease = lease or pool.lease(weights, sets, batch)
            lease.result = lease.engine.forward(weights, inputs)
        engine = lease.engine
        grad_result = engine.unwrap(grad.contiguous())
        if form.image_map is not None:
            grad_images = grad_result.reshape(batch, *form.image_map.shape)
            grad_result = engine.painter(form.image_map).adjoint(grad_images, lease.result)
        for_weights, for_inputs = engine.backward(grad_result, lease.result)
        grad_inputs = engine.wrap(for_inputs.reshape(inputs.shape)) if ctx.needs_input_grad[1] else None
        return engine.wrap(for_weights.reshape(weights.shape)), grad_inputs, None, None
