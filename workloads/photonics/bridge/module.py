"""What the photonic modules share: their weights, their simulators, and what a saved state says about them."""

import math
import warnings
from typing import Any, get_args

import torch

from backends import Backend
from workloads.base import require_choice
from workloads.photonics.bridge import private
from workloads.photonics.bridge.autograd import SimulatorPool
from workloads.photonics.circuits.description import Circuit, Space


class CircuitModule(torch.nn.Module):
    """One circuit's `weights`, and the simulators that run it.

    A module that an earlier release pickled has only that release's attributes, so a new one needs a class default.
    """

    def __init__(self, modes: int, photons: int, space: Space, kernel: str, kernels: tuple[str, ...]) -> None:
        super().__init__()
        self.modes = modes
        self.photons = photons
        self.space = space
        self.kernel = kernel
        require_choice("space", space, get_args(Space))
        require_choice("kernel", kernel, kernels)

    def _build(self, circuit: Circuit, shape: tuple[int, ...], device: Any, dtype: torch.dtype | None) -> None:
        self._pool = SimulatorPool(circuit, self.kernel)
        self.weights = torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weights, std=math.pi)

    def extra_repr(self) -> str:
        return f"modes={self.modes}, photons={self.photons}, space={self.space}, kernel={self.kernel}"

    def _meaning(self) -> dict[str, int | str]:
        """What the weights were trained for, and their shape does not show."""
        return {"photons": self.photons, "space": self.space, "inputs": self._pool.circuit.inputs}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """The circuit goes into the dict's metadata, beside torch's own version numbers: it adds no key."""
        super()._save_to_state_dict(destination, prefix, keep_vars)
        private.state_metadata(destination, prefix)["circuit"] = self._meaning()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, metadata: Any, *rest: Any, **options: Any) -> None:
        saved = metadata.get("circuit", {})
        own = self._meaning()
        changed = [name for name in own if name in saved and saved[name] != own[name]]
        if changed:
            then = ", ".join(f"{name}={saved[name]}" for name in changed)
            now = ", ".join(f"{name}={own[name]}" for name in changed)
            warnings.warn(
                f"'{prefix}weights' were saved with {then}, but this {type(self).__name__} has {now}, "
                "so its outputs will differ. Build it with the saved values to get the same model",
                stacklevel=2,
            )
        super()._load_from_state_dict(state_dict, prefix, metadata, *rest, **options)

    def _record_call(self, weights: torch.fx.Proxy, *arguments: Any, **options: Any) -> torch.fx.Proxy:
        """Under `torch.fx.symbolic_trace`, where `weights` is a proxy, the whole `forward` becomes one node."""
        tracer = weights.tracer
        module = tracer.create_proxy("get_attr", tracer.path_of_module(self) or "_itself", (), {})
        return module.forward(*arguments, **options)

    @property
    def _itself(self) -> "CircuitModule":
        """The name by which a traced graph finds a module that was the root of the trace."""
        return self

    @property
    def _sets(self) -> int:
        """How many circuits the weights are for."""
        return 1

    def bind(self, backend: Backend, weights: torch.Tensor, batch: int) -> None:
        """For the workloads: share these weights, run on this backend, and build the tables now."""
        self.weights = torch.nn.Parameter(weights)
        self._pool.fixed_backend = backend
        self._pool.lease(weights, self._sets, batch)

    def gradient(self, loss: torch.Tensor) -> torch.Tensor:
        return torch.autograd.grad(loss, self.weights)[0]
