"""A circuit's gradients as one node of the graph, whose derivative of each order is one more call of a CPU kernel.

Let `f` map weights `w` and inputs `x` to the result, and let `L₀(w, x, g) = Σ g·f(w, x)`. A backward pass through `f`
works out `∇L₀`. A backward pass through `∇Lₖ(a)`, with the gradient `d`, works out `∇Lₖ₊₁`, where

    Lₖ₊₁(a, d) = d·∇Lₖ(a).

If `a` and `d` are joined end to end, then `Lₖ` is the last part of `L₀` on jets of `2ᵏ` parts. simulate/cpu/jets.py
has those, and the shapes of the tensors.
"""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from backends.clock import kernel_loading
from backends.fft import CACHE_LINE
from workloads.photonics.bridge import private
from workloads.photonics.bridge.torch_ops import TorchOps
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.simulate.cpu.link_list import count_links

# A link of the kernel costs about as much as this many rows of it in plain torch operations, in time and in memory.
_ROWS_PER_LINK = 4
_FREE_LINKS = 30_000  # so many take about as long as the calls of plain torch operations alone


def _must_be_seen(*tensors: Tensor) -> bool:
    """Whether a transform or a tracer is at work, which cannot follow the kernel."""
    if private.inside_torch_func() or private.in_forward_mode() or private.is_traced():
        return True
    return any(map(private.is_vectorised, tensors))


class HigherOrders:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._kernels: dict[bool, Any] = {}

    @cached_property
    def _torch_ops(self) -> TorchOps:
        return TorchOps(self._circuit)

    @cached_property
    def _link_counts(self) -> dict[bool, tuple[int, int]]:
        return {folds: count_links(self._circuit, folds) for folds in (False, True)}

    def _cheapest(self, batch: int, like: Tensor) -> tuple[int, bool]:
        """How many links the kernel runs for a set, and whether it multiplies stages out for that."""
        groups = math.ceil(batch * like.element_size() / CACHE_LINE)
        return min((shared + groups * own, folds) for folds, (shared, own) in self._link_counts.items())

    def suits(self, weights: Tensor, sets: int, batch: int) -> bool:
        """The kernel keeps every value for a whole vector of rows. For few rows of a large circuit, that is waste."""
        if not weights.is_cpu or self._circuit.device is not None:
            return False
        links, _ = self._cheapest(batch, weights)
        _, own = self._link_counts[True]
        return sets * links <= _FREE_LINKS + sets * batch * own // _ROWS_PER_LINK

    def __call__(self, weights: Tensor, inputs: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients by the weights and inputs, in their shapes, from `grad (sets, batch, reals of a result)`."""
        sets, batch, _ = grad.shape
        by_set = weights.reshape(1, sets, self._circuit.weight_count)
        by_row = inputs.reshape(1, batch, self._circuit.inputs)
        for_weights, for_inputs, _ = self.gradients(by_set, by_row, grad.mT[None])
        return for_weights.reshape(weights.shape), for_inputs.reshape(inputs.shape)

    def gradients(self, *jets: Tensor) -> tuple[Tensor, ...]:
        """`∇Lₖ`."""
        return self._plain_gradients(*jets) if _must_be_seen(*jets) else _Gradients.apply(self, *jets)

    def run_kernel(self, *jets: Tensor) -> tuple[Tensor, ...]:
        _, folds = self._cheapest(jets[1].shape[1], jets[1])
        if folds not in self._kernels:
            with kernel_loading:
                from workloads.photonics.simulate.cpu.jets import JetCircuit

                self._kernels[folds] = JetCircuit(self._circuit, folds)
        arrays = [jet.contiguous().numpy(force=True) for jet in jets]
        return tuple(map(torch.from_numpy, self._kernels[folds].gradients(torch.get_num_threads(), *arrays)))

    def _plain_values(self, weights: Tensor, inputs: Tensor) -> Tensor:
        angles = weights.reshape(weights.shape[1], *self._circuit.angle_shape)
        return self._torch_ops.result(angles, inputs[0]).flatten(2).mT[None]

    def _plain_gradients(self, *jets: Tensor) -> tuple[Tensor, ...]:
        half = len(jets[0]) // 2
        if half == 0:
            result, pull_back = torch.func.vjp(self._plain_values, *jets[:2])
            return *pull_back(jets[2]), result
        lower, pull_back = torch.func.vjp(self._plain_gradients, *(jet[:half] for jet in jets))
        higher = pull_back(tuple(jet[half:] for jet in jets))
        return tuple(map(torch.cat, zip(higher, lower, strict=True)))


class _Gradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, orders: HigherOrders, *jets: Tensor) -> tuple[Tensor, ...]:
        ctx.orders = orders
        ctx.save_for_backward(*jets)
        return orders.run_kernel(*jets)

    @staticmethod
    def backward(ctx: Any, *directions: Tensor) -> tuple[Tensor | None, ...]:
        joined = map(torch.cat, zip(ctx.saved_tensors, directions, strict=True))
        return None, *(found[: len(found) // 2] for found in ctx.orders.gradients(*joined))
