"""What torch has no public way to ask: which transform or tracer is at work, and whether a tensor was changed."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

inside_torch_func = torch._C._are_functorch_transforms_active
outside_torch_func = torch._C._DisableFuncTorch
is_vectorised = torch._C._functorch.is_legacy_batchedtensor
retains_graph = torch._C._autograd._get_current_graph_task_keep_graph
is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)  # torch 2.7 added it

_is_jit_tracing = torch._C._is_tracing
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_dispatch_key_on = torch._C._dispatch_tls_is_dispatch_key_included
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_MODE_KEYS = torch._C._TorchDispatchModeKey
_TRACING_MODES = (_MODE_KEYS.PROXY, _MODE_KEYS.FAKE, _MODE_KEYS.FUNCTIONAL)


def outside_cuda_graphs() -> dict[str, Any]:
    """The options of a custom operator that `torch.compile` must leave out of its CUDA graphs.

    A torch without this tag records no graph around an operator that takes a tensor on the CPU.
    """
    return {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def is_traced() -> bool:
    """Whether `jit.trace`, `make_fx` or fake tensors are at work. None of them sees what a kernel does."""
    if _is_jit_tracing() or _is_dispatch_key_on(_PRE_DISPATCH):
        return True
    return _count_dispatch_modes() > 0 and any(torch._C._get_dispatch_mode(key) for key in _TRACING_MODES)


def is_functionalising() -> bool:
    levels = torch._C._functorch.get_interpreter_stack() or ()
    return any(level.key().name == "Functionalize" for level in levels)


def wanted_gradients(ctx: Any, count: int) -> list[bool]:
    """For the first arguments of a function, which are tensors: whether this backward pass will use their gradients."""
    return [node is not None and _will_be_reached(node) for node, _ in ctx.next_functions[:count]]


def _will_be_reached(node: Any) -> bool:
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # torch does not answer for a leaf whose gradient `autograd.grad` returns
        return True


def was_changed(tensor: torch.Tensor) -> bool:
    """Whether a new tensor, or any view of it, has since been changed in place."""
    return tensor._version > 0


def run_while_compiling(function: Callable[[], None]) -> Callable[[], None]:
    """As `torch.compiler.assume_constant_result`, but without its import of the compiler, which takes seconds."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def state_metadata(state_dict: Any, prefix: str) -> dict[str, Any]:
    """A module's entry in a state dict's metadata, where torch keeps its own version numbers. A plain dict has none."""
    return state_dict._metadata[prefix[:-1]] if hasattr(state_dict, "_metadata") else {}
