"""A function of real tensors that has tuned CPU kernels, and the same in plain torch operations.

    on the CPU: values and first derivatives, also under torch.func and torch.compile    the kernels
    on other devices, and with `kernel="reference"`                                     plain, a few rows at a time
    higher and forward derivatives, traces, exports                                     plain, all rows at once

The plain operations are tested on the CPU only. They have never been run on a GPU.
"""

import uuid
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from backends.clock import kernel_loading
from backends.machine import available_memory
from workloads.photonics.bridge import private
from workloads.photonics.bridge.constants import Constants
from workloads.photonics.bridge.transforms import Axes, without_values
from workloads.photonics.simulate.memory import CircuitTooLarge

_SURELY_FITS = 2**26  # bytes
_PIECE_BYTES = 2**28  # plain operations take as many rows at a time as fit into this

_alive: WeakValueDictionary[str, "Operation"] = WeakValueDictionary()
_in_graphs: dict[str, "Operation"] = {}  # a compiled graph may outlive its module


class Operation:
    """A subclass sets `by_row`, and has the methods that raise `NotImplementedError` here. No call leaves any state."""

    by_row: tuple[bool, ...]  # for each argument: whether its first axis is the result's first axis

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel
        self._constants = Constants()
        self._name = uuid.uuid4().hex
        _alive[self._name] = self

    def result_shape(self, *arguments: Tensor) -> list[int]:
        raise NotImplementedError

    def plain(self, *arguments: Tensor) -> Tensor:
        raise NotImplementedError

    def plain_row_bytes(self, *arguments: Tensor) -> int:
        """About what `plain` holds for each row, with what autograd keeps of it."""
        raise NotImplementedError

    def load_kernels(self) -> Any:
        """An object with `forward`, `backward` and `working_bytes`, which take a number of threads and NumPy arrays."""
        raise NotImplementedError

    def too_large(self, *arguments: Tensor) -> tuple[str, str]:
        """The work, and how to make it smaller, in words."""
        raise NotImplementedError

    def require_memory(self, needed: int, *arguments: Tensor) -> None:
        """Refuse what the host cannot hold, since the system would kill the process without a word."""
        if needed <= _SURELY_FITS:
            return
        free = available_memory()
        if needed > free:
            work, cure = self.too_large(*arguments)
            raise CircuitTooLarge(
                f"{work} needs {needed / 2**30:,.4g} GiB of memory, but {free / 2**30:.3g} GiB is free. Use {cure}"
            )

    def __call__(self, *arguments: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            if torch.compiler.is_dynamo_compiling():
                _keep_whole()
            return _run_in_graph(self._name, private.is_exporting(), *arguments)
        if self.has_no_values(arguments):
            return without_values(self.result_shape(*arguments), *arguments)
        if private.in_forward_mode() or private.is_traced() or private.is_functionalising():
            return self.all_at_once(*arguments)
        return _Values.apply(self, *arguments)

    def has_no_values(self, arguments: Sequence[Tensor]) -> bool:
        return arguments[0].is_meta or any(length == 0 for length in self.result_shape(*arguments))

    def has_kernels(self, arguments: Sequence[Tensor]) -> bool:
        return self.kernel == "tuned" and arguments[0].is_cpu

    def all_at_once(self, *arguments: Tensor) -> Tensor:
        """`plain`, unless it cannot fit. Under a tracer, sizes may be symbols, which a comparison would fix."""
        if arguments[0].is_cpu and not private.is_traced():
            rows = self.result_shape(*arguments)[0]
            self.require_memory(rows * self.plain_row_bytes(*arguments), *arguments)
        return self.plain(*arguments)

    @cached_property
    def _kernels(self) -> Any:
        with kernel_loading:
            return self.load_kernels()

    def _arrays(self, arguments: Sequence[Tensor]) -> list[Any]:
        arrays = [argument.contiguous().numpy(force=True) for argument in arguments]
        self.require_memory(self._kernels.working_bytes(torch.get_num_threads(), *arrays), *arguments)
        return arrays

    def _pieces(self, arguments: Sequence[Tensor]) -> Iterator[tuple[slice, list[Tensor]]]:
        step = max(_PIECE_BYTES // self.plain_row_bytes(*arguments), 1)
        for first in range(0, self.result_shape(*arguments)[0], step):
            rows = slice(first, first + step)
            yield rows, [each[rows] if is_cut else each for each, is_cut in zip(arguments, self.by_row, strict=True)]

    def values(self, *arguments: Tensor) -> Tensor:
        if self.has_kernels(arguments):
            arrays = self._arrays(arguments)
            return torch.from_numpy(self._kernels.forward(torch.get_num_threads(), *arrays))
        return torch.cat([self.all_at_once(*piece) for _, piece in self._pieces(arguments)])

    def gradients(self, grad: Tensor, *arguments: Tensor) -> tuple[Tensor, ...]:
        if self.has_kernels(arguments):
            arrays = self._arrays(arguments)
            found = self._kernels.backward(torch.get_num_threads(), grad.contiguous().numpy(force=True), *arrays)
            return tuple(map(torch.from_numpy, found))
        sums = tuple(map(torch.zeros_like, arguments))
        for rows, piece in self._pieces(arguments):
            for total, part, is_cut in zip(sums, self.plain_gradients(grad[rows], *piece), self.by_row, strict=True):
                target = total[rows] if is_cut else total
                target += part
        return sums

    def plain_gradients(self, grad: Tensor, *arguments: Tensor) -> tuple[Tensor, ...]:
        _, pull_back = torch.func.vjp(self.all_at_once, *arguments)
        return pull_back(grad)


def _entries_first(count: int, axes: Axes, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Each argument of a call under `vmap`, with the `count` entries along its first axis."""
    return [
        each.expand(count, *each.shape) if axis is None else each.movedim(axis, 0)
        for each, axis in zip(arguments, axes, strict=True)
    ]


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(operation: Operation, *arguments: Tensor) -> Tensor:
        return operation.values(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.operation, *arguments = inputs
        ctx.save_for_backward(*arguments)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        operation = ctx.operation
        is_traced = private.is_traced() and not isinstance(operation, _InGraph)
        if is_traced or private.in_forward_mode() or private.is_vectorised(grad):
            return None, *operation.plain_gradients(grad, *ctx.saved_tensors)
        return None, *_Gradients.apply(operation, grad, *ctx.saved_tensors)

    @staticmethod
    def vmap(info: Any, axes: Axes, operation: Operation, *arguments: Tensor) -> tuple[Tensor, int]:
        """Entries that differ only in their rows make one larger batch. Others need a call each."""
        count = info.batch_size
        stacked = _entries_first(count, axes[1:], arguments)
        if count == 0:
            shape = operation.result_shape(*(each.sum(dim=0) for each in stacked))
            return without_values((0, *shape), *arguments), 0
        if any(axis is not None and not is_cut for axis, is_cut in zip(axes[1:], operation.by_row, strict=True)):
            return torch.stack([_Values.apply(operation, *entry) for entry in zip(*stacked, strict=True)]), 0
        joined = [
            each.flatten(0, 1) if is_cut else each[0] for each, is_cut in zip(stacked, operation.by_row, strict=True)
        ]
        return _Values.apply(operation, *joined).unflatten(0, (count, -1)), 0


class _Gradients(torch.autograd.Function):
    """The first derivatives, as a function that has derivatives of its own."""

    @staticmethod
    def forward(operation: Operation, *given: Tensor) -> tuple[Tensor, ...]:
        return operation.gradients(*given)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.operation, *given = inputs
        ctx.save_for_backward(*given)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        _, pull_back = torch.func.vjp(ctx.operation.plain_gradients, *ctx.saved_tensors)
        return None, *pull_back(grads)

    @staticmethod
    def vmap(info: Any, axes: Axes, operation: Operation, *given: Tensor) -> tuple[tuple[Tensor, ...], int]:
        """The kernels add up over the rows, so each entry needs a call of its own."""
        stacked = _entries_first(info.batch_size, axes[1:], given)
        if info.batch_size == 0:
            return tuple(without_values(each.shape, *given) for each in stacked[1:]), 0
        by_entry = [_Gradients.apply(operation, *entry) for entry in zip(*stacked, strict=True)]
        return tuple(map(torch.stack, zip(*by_entry, strict=True))), 0


@torch.library.custom_op("lumibench::operation", mutates_args=())
def _operator(name: str, arguments: list[Tensor]) -> Tensor:
    return _in_graphs[name].values(*arguments)


@torch.library.custom_op("lumibench::operation_backward", mutates_args=())
def _backward_operator(name: str, grad: Tensor, arguments: list[Tensor]) -> list[Tensor]:
    return list(_in_graphs[name].gradients(grad, *arguments))


@_operator.register_fake
def _result_like(name: str, arguments: list[Tensor]) -> Tensor:
    return arguments[0].new_empty(_in_graphs[name].result_shape(*arguments))


@_backward_operator.register_fake
def _gradients_like(name: str, grad: Tensor, arguments: list[Tensor]) -> list[Tensor]:
    return [argument.new_empty(argument.shape) for argument in arguments]


class _InGraph:
    """Stands for an operation while `torch.compile` traces it on tensors that have no values."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(_in_graphs[self._name], attribute)

    def values(self, *arguments: Tensor) -> Tensor:
        return _operator(self._name, list(arguments))

    def gradients(self, grad: Tensor, *arguments: Tensor) -> tuple[Tensor, ...]:
        return tuple(_backward_operator(self._name, grad, list(arguments)))


def _run_in_graph(name: str, is_exporting: bool, *arguments: Tensor) -> Tensor:
    """An exported program must run without this package, so it gets plain operations."""
    operation = _alive[name]
    _in_graphs[name] = operation
    if operation.has_no_values(arguments):
        return without_values(operation.result_shape(*arguments), *arguments)
    if is_exporting or private.in_forward_mode() or not operation.has_kernels(arguments):
        return operation.plain(*arguments)
    return _Values.apply(_InGraph(name), *arguments)


@private.run_while_compiling
def _keep_whole() -> None:
    """Tell `torch.compile` not to read into `_run_in_graph`."""
    torch.compiler.allow_in_graph(_run_in_graph)
