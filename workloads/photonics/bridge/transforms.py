"""The kernels as functions without state, which `torch.func` and `torch.compile` can take apart and reorder.

All take `angles (sets, *angle_shape)` and `inputs (batch, inputs)`, as a `Simulator` does.
"""

import uuid
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from workloads.photonics.bridge import private

Pool: TypeAlias = Any  # a `SimulatorPool`, whose module imports this one
Axes: TypeAlias = Sequence[int | None]  # where `vmap` has its own axis in each argument

_pools: dict[int, Callable[[], Pool]] = {}


def _slow_gradients(pool: Pool, grad: Tensor, angles: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
    _, pull_back = torch.func.vjp(pool.torch_ops.result, angles, inputs)
    return pull_back(grad)


def without_values(shape: Sequence[int], *sources: Tensor) -> Tensor:
    """A result that is empty, or on the `meta` device. It depends on its sources, so that they get gradients."""
    return sources[0].new_zeros(shape) * sum(source.sum() for source in sources)


def _entry_shape(tensor: Tensor, axis: int | None) -> list[int]:
    """The shape of an argument as the function under `vmap` sees it."""
    return [length for place, length in enumerate(tensor.shape) if place != axis]


def _one_by_one(function: Callable[..., Any], count: int, axes: Axes, *arguments: Any) -> list[Any]:
    """What `vmap` means, as a loop: a call for each of the `count` entries."""
    columns = [
        [each] * count if axis is None else each.unbind(axis) for each, axis in zip(arguments, axes, strict=True)
    ]
    return list(map(function, *columns))


class Forward(torch.autograd.Function):
    """The simulation for `torch.func`. `vmap` over the inputs makes a larger batch, and over the weights more sets."""

    @staticmethod
    def forward(angles: Tensor, inputs: Tensor, pool: Pool) -> Tensor:
        return pool.values(angles, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.pool = inputs[2]
        ctx.save_for_backward(output, *inputs[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *_gradients(ctx.pool, grad, *ctx.saved_tensors), None

    @staticmethod
    def vmap(info: Any, axes: Axes, angles: Tensor, inputs: Tensor, pool: Pool) -> tuple[Tensor, int]:
        angles_axis, inputs_axis, _ = axes
        count = info.batch_size
        if count == 0:
            sets = _entry_shape(angles, angles_axis)[0]
            batch = _entry_shape(inputs, inputs_axis)[0]
            return without_values((0, sets, batch, *pool.result_shape), angles, inputs), 0
        if inputs_axis is None:
            all_sets = angles.movedim(angles_axis, 0).flatten(0, 1)
            return Forward.apply(all_sets, inputs, pool).unflatten(0, (count, -1)), 0
        if angles_axis is None:
            all_inputs = inputs.movedim(inputs_axis, 0).flatten(0, 1)
            return Forward.apply(angles, all_inputs, pool).unflatten(1, (count, -1)), 1
        return torch.stack(_one_by_one(Forward.apply, count, axes, angles, inputs, pool)), 0


class _Backward(torch.autograd.Function):
    """The gradients, as a function that has derivatives of its own. `result` only saves work."""

    @staticmethod
    def forward(grad: Tensor, result: Tensor, angles: Tensor, inputs: Tensor, pool: Pool) -> tuple[Tensor, Tensor]:
        return pool.gradients(grad, result, angles, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        grad, _, angles, rows, pool = inputs
        ctx.pool = pool
        ctx.save_for_backward(grad, angles, rows)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        _, pull_back = torch.func.vjp(lambda *given: _slow_gradients(ctx.pool, *given), *ctx.saved_tensors)
        for_grad, for_angles, for_inputs = pull_back(grads)
        return for_grad, None, for_angles, for_inputs, None

    @staticmethod
    def vmap(info: Any, axes: Axes, *arguments: Any) -> tuple[tuple[Tensor, ...], tuple[int, int]]:
        """The kernels add up over sets and over inputs, so each gradient needs a call of its own."""
        if info.batch_size == 0:
            grad, _, angles, inputs, _ = arguments
            for_angles = without_values((0, *_entry_shape(angles, axes[2])), grad, angles, inputs)
            for_inputs = without_values((0, *_entry_shape(inputs, axes[3])), grad, angles, inputs)
            return (for_angles, for_inputs), (0, 0)
        pairs = _one_by_one(_Backward.apply, info.batch_size, axes, *arguments)
        return tuple(map(torch.stack, zip(*pairs, strict=True))), (0, 0)


def _gradients(pool: Pool, grad: Tensor, result: Tensor, angles: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
    if pool.needs_torch_ops(grad):
        return _slow_gradients(pool, grad, angles, inputs)
    return _Backward.apply(grad, result.detach(), angles, inputs, pool)


def register(pool: Pool) -> tuple[Tensor, str]:
    """A handle by which an operator finds the pool, and the same as text. A tensor lets one graph serve many pools."""
    number = uuid.uuid4().int >> 65  # 63 random bits
    alive = weakref.ref(pool)
    anew = partial(pool.__class__, pool.circuit, pool.kernel)  # a graph may outlive its module
    with torch.inference_mode(False):
        handle = torch.tensor(number, device="cpu")
    _pools[number] = lambda: alive() or anew()
    weakref.finalize(handle, _pools.pop, number)
    return handle, str(number)


def _find(handle: Tensor | str) -> Pool:
    if int(handle) not in _pools:
        raise RuntimeError("this graph's photonic module is not in this process. Save the module, and not its graph")
    return _pools[int(handle)]()


# A compiled graph serves many pools, so no CUDA graph of it may hold the addresses of one pool's tables.
@torch.library.custom_op("lumibench::simulate", mutates_args=(), **private.outside_cuda_graphs())
def simulate(angles: Tensor, inputs: Tensor, handle: Tensor, result_shape: list[int]) -> Tensor:
    """The simulation as an operator, for `torch.compile`."""
    return _find(handle).values(angles, inputs)


@torch.library.custom_op("lumibench::simulate_backward", mutates_args=(), **private.outside_cuda_graphs())
def _simulate_backward(
    grad: Tensor, result: Tensor, angles: Tensor, inputs: Tensor, handle: Tensor
) -> tuple[Tensor, Tensor]:
    return _find(handle).gradients(grad, result, angles, inputs)


@simulate.register_fake
def _result_like(angles: Tensor, inputs: Tensor, handle: Tensor, result_shape: list[int]) -> Tensor:
    return angles.new_empty((angles.shape[0], inputs.shape[0], *result_shape))


@_simulate_backward.register_fake
def _gradients_like(grad: Tensor, result: Tensor, angles: Tensor, inputs: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
    return angles.new_empty(angles.shape), inputs.new_empty(inputs.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[:3])


def _pull_back(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    *saved, handle = ctx.saved_tensors
    if torch.is_grad_enabled():  # create_graph=True, which only the `eager` backend allows
        return *_gradients(_find(handle), grad, *saved), None, None
    return *_simulate_backward(grad, *saved, handle), None, None


simulate.register_autograd(_pull_back, setup_context=_save)


class _AsOperators:
    """Stands for a pool while `torch.compile` traces `Forward` on tensors that have no values."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pool = _find(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def values(self, angles: Tensor, inputs: Tensor) -> Tensor:
        return simulate(angles, inputs, torch.tensor(int(self._name), device="cpu"), list(self.result_shape))

    def gradients(self, *given: Tensor) -> tuple[Tensor, Tensor]:
        return _simulate_backward(*given, torch.tensor(int(self._name), device="cpu"))


def simulate_in_transform(angles: Tensor, inputs: Tensor, name: str) -> Tensor:
    """For `torch.func` inside `torch.compile`, where an operator's own derivative is not used."""
    return Forward.apply(angles, inputs, _AsOperators(name))


def simulate_in_torch_ops(angles: Tensor, inputs: Tensor, name: str) -> Tensor:
    """For `torch.export`, whose programs must run without this package."""
    return _find(name).torch_ops.result(angles, inputs)
