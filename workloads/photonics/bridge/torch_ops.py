"""A circuit in plain torch operations, none of them in place, so that every kind of derivative and tracer works.

It follows the equations of the kernels, and keeps every intermediate value for autograd.
"""

import torch
from torch import Tensor

from workloads.photonics.bridge.constants import Constant
from workloads.photonics.bridge.torch_optics import TorchOptics
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.outcomes import ancestry, bunching


class TorchOps:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._optics = TorchOptics(circuit)
        levels = ancestry(circuit)
        self._sizes = [len(level.outcomes) for level in levels]
        self._links = [(Constant(level.child), Constant(level.parent), Constant(level.mode)) for level in levels]
        self._bunching = Constant(bunching(levels[-1].outcomes))

    def _top_level(self, light: Tensor) -> Tensor:
        """`cₖ(s) = Σⱼ V[j, k]·cₖ₋₁(s - j)`, from `c₀ = 1` up to all photons."""
        amplitudes = torch.ones_like(light[:, :, 0, :1])
        for column, size, links in zip(light.unbind(2), self._sizes, self._links, strict=True):
            child, parent, mode = (table.like(light) for table in links)
            terms = column.index_select(-1, mode) * amplitudes.index_select(-1, parent)
            amplitudes = terms.new_zeros((terms.shape[0], terms.shape[1], size)).index_add(-1, child, terms)
        return amplitudes

    def result(self, angles: Tensor, inputs: Tensor) -> Tensor:
        """As `Simulator.forward`."""
        amplitudes = self._top_level(self._optics.light(angles, inputs))
        factors = self._bunching.like(angles)
        if self._circuit.amplitudes:
            return torch.stack([amplitudes.real, amplitudes.imag], dim=-1) * factors.sqrt()[:, None]
        probabilities = (amplitudes.real**2 + amplitudes.imag**2) * factors
        if self._circuit.space == "fock":
            return probabilities
        return probabilities / probabilities.sum(dim=-1, keepdim=True).clamp(min=torch.finfo(angles.dtype).tiny)
