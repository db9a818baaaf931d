"""What the photonic modules share: their weights, their simulators, and what a saved state says about them."""

import math
import warnings
from typing import Any, get_args

import torch

from backends import Backend
from workloads.base import require_choice
from workloads.photonics.autograd import SimulatorPool
from workloads.photonics.circuit import Circuit, Space


class CircuitModule(torch.nn.Module):
    """One circuit's `weights`, and the simulators that run it.

    A pickled module names `SimulatorPool`, `Circuit` and `ImageMap` by their modules, so those must not move.
    """

    def __init__(self, modes: int, photons: int, space: Space, kernel: str, kernels: tuple[str, ...]) -> None:
        super().__init__()
        self.modes, self.photons, self.space, self.kernel = modes, photons, space, kernel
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
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["circuit"] = self._meaning()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, metadata: Any, *rest: Any, **options: Any) -> None:
        saved, own = metadata.get("circuit", {}), self._meaning()
        if changed := [name for name in own if saved.get(name, own[name]) != own[name]]:
            then, now = (", ".join(f"{name}={values[name]}" for name in changed) for values in (saved, own))
            warnings.warn(
                f"'{prefix}weights' were saved with {then}, but this {type(self).__name__} has {now}, "
                "so its outputs will differ. Build it with the saved values to get the same model",
                stacklevel=2,
            )
        super()._load_from_state_dict(state_dict, prefix, metadata, *rest, **options)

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
