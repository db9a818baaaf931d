"""What the photonic modules share: their weights, their simulators, and what a saved state says about them."""

import math
import warnings
from typing import Any, get_args

import torch

from backends import Backend
from workloads.base import require_choice
from workloads.photonics.bridge import private
from workloads.photonics.bridge.autograd import SimulatorPool
from workloads.photonics.bridge.noise import FurtherInputs, present_noise, starting_weights
from workloads.photonics.circuits.description import Circuit, Space
from workloads.photonics.circuits.hardware import Device


class CircuitModule(torch.nn.Module):
    """One circuit's `weights`, and the simulators that run it.

    A module that an earlier release pickled has only that release's attributes, so a new one needs a class default.
    """

    _hardware: Device | None = None  # all of it, though the simulators get only what changes their result
    _further: FurtherInputs | None = None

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
        if circuit.input_width > circuit.inputs:
            self._further = FurtherInputs(circuit)
        if self.trainable_noise:
            self.noise_weights = torch.nn.Parameter(self.weights.new_empty(len(self.trainable_noise)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weights, std=math.pi)
        self._reset_noise()

    def _reset_noise(self) -> None:
        if self._hardware and self._hardware.trainable:
            with torch.no_grad():
                self.noise_weights.copy_(self.noise_weights.new_tensor(starting_weights(self._hardware)))

    @property
    def trainable_noise(self) -> list[str]:
        """The field of the noise that each entry of `noise_weights` stands for."""
        return list(self._hardware.trainable) if self._hardware else []

    @property
    def noise(self) -> dict[str, float]:
        """The present values, by the names of Perceval's `NoiseModel`."""
        return present_noise(self._hardware or Device(), self.noise_weights if self.trainable_noise else None)

    def _widened(self, inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """The inputs as the simulator takes them."""
        if self._further is None:
            return inputs
        return self._further(inputs, weights, self.noise_weights if self.trainable_noise else None)

    def extra_repr(self) -> str:
        sizes = f"modes={self.modes}, photons={self.photons}, space={self.space}, kernel={self.kernel}"
        changes = self._hardware.noise.changes() if self._hardware else {}
        fixed = [f"{name}={value:g}" for name, value in changes.items() if name not in self.trainable_noise]
        trained = [f"trainable_noise={self.trainable_noise}"] if self.trainable_noise else []
        return ", ".join([sizes, *fixed, *trained])

    def _meaning(self) -> dict[str, int | str]:
        """What the weights were trained for, and their shape does not show."""
        meaning: dict[str, int | str] = {
            "photons": self.photons,
            "space": self.space,
            "inputs": self._pool.circuit.inputs,
        }
        return meaning | {"trainable_noise": str(self.trainable_noise)} if self.trainable_noise else meaning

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

    def use_phase_errors(self, shares: torch.Tensor) -> None:
        """For the workloads, which draw them from the case's generator."""
        if self._further is not None:
            self._further.phase_errors = shares

    def gradient(self, loss: torch.Tensor) -> torch.Tensor:
        return torch.autograd.grad(loss, self.weights)[0]
