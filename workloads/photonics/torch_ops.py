"""A circuit in plain torch operations, none of them in place, so that every kind of derivative works.

It follows the equations of the kernels, and keeps every intermediate value for autograd.
"""

import math

import numpy as np
import torch

from workloads.photonics.circuit import FIXED, INPUT, MATRIX, SPLITTER, Circuit, Element
from workloads.photonics.elements import depths
from workloads.photonics.outcomes import ancestry, bunching


def _turn(angles: torch.Tensor) -> torch.Tensor:
    return torch.exp(1j * angles)


def _apply_mesh(light: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    """`light (sets, batch, photons, modes)` behind the mesh with `angles (sets, cells, 2 or 4)`."""
    angles = angles[:, None, None]
    if angles.shape[-1] == 4:
        thetas, phis = angles[..., ::2], angles[..., 1::2]
    else:
        thetas, phis = torch.full_like(angles, math.pi / 2), angles
    through, across, phases = torch.cos(thetas / 2), 1j * torch.sin(thetas / 2), _turn(phis)
    modes, first = light.shape[-1], 0
    for column in range(modes):
        top = column % 2
        count = (modes - top) // 2
        end, cells = top + 2 * count, slice(first, first + count)
        a, b = light[..., top:end:2], light[..., top + 1 : end : 2]
        for half in range(2):
            t, r = through[..., cells, half], across[..., cells, half]
            a, b = (t * a + r * b) * phases[..., cells, half], r * a + t * b
        pairs = torch.stack([a, b], dim=-1).reshape(*a.shape[:-1], 2 * count)
        light, first = torch.cat([light[..., :top], pairs, light[..., end:]], dim=-1), first + count
    return light


class _Layers:
    """A general circuit, with all elements of one depth in one step: `a ← own·a + across·b`, for each mode."""

    def __init__(self, circuit: Circuit) -> None:
        found = depths(circuit)
        shape = (max(found, default=-1) + 1, circuit.modes)
        self._places = np.zeros(shape, np.int64)  # among a zero, the weights and the inputs
        self._factors = np.zeros((3, *shape))  # scale, offset, and 1 in a splitter
        self._partners = np.tile(np.arange(circuit.modes), (shape[0], 1))
        self._matrices: list[list[Element]] = [[] for _ in range(shape[0])]
        for depth, element in zip(found, circuit.elements or (), strict=True):
            if element.kind == MATRIX:
                self._matrices[depth].append(element)
                continue
            place = 0 if element.source == FIXED else 1 + element.index + circuit.weights * (element.source == INPUT)
            for mode, partner in zip(element.modes, reversed(element.modes), strict=True):
                self._places[depth, mode], self._partners[depth, mode] = place, partner
                self._factors[:, depth, mode] = element.scale, element.offset, element.kind == SPLITTER

    def apply(self, light: torch.Tensor, weights: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """`light (sets, batch, photons, modes)` behind the circuit."""
        device, rows = light.device, light.shape[:2]
        values = [weights.new_zeros((*rows, 1)), weights[:, None].expand(*rows, -1), inputs.expand(*rows, -1)]
        scale, offset, splits = torch.as_tensor(self._factors, dtype=weights.dtype, device=device)
        angles = offset + scale * torch.cat(values, dim=-1)[..., torch.as_tensor(self._places, device=device)]
        i_sin = 1j * torch.sin(angles)
        own, across = (torch.cos(angles) + i_sin * (1 - splits)).unbind(2), (i_sin * splits).unbind(2)
        for depth, partners in enumerate(torch.as_tensor(self._partners, device=device)):
            light = own[depth][:, :, None] * light + across[depth][:, :, None] * light.index_select(-1, partners)
            for element in self._matrices[depth]:
                first, end = element.mode, element.modes.stop
                mixed = light[..., first:end] @ torch.tensor(element.matrix, dtype=light.dtype, device=device).T
                light = torch.cat([light[..., :first], mixed, light[..., end:]], dim=-1)
        return light


class TorchOps:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._levels = circuit, ancestry(circuit)
        self._bunching = bunching(self._levels[-1].outcomes)
        self._entrance = np.equal.outer(circuit.sources, range(circuit.modes)) * np.array(circuit.entrance)[:, None]
        self._layers = None if circuit.elements is None else _Layers(circuit)

    def _light(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        circuit = self._circuit
        entrance = torch.as_tensor(self._entrance, dtype=angles.dtype.to_complex(), device=angles.device)
        if self._layers is not None:
            return self._layers.apply(entrance.expand(len(angles), len(inputs), -1, -1), angles, inputs)
        light = _apply_mesh(entrance.expand(len(angles), 1, -1, -1), angles[:, 0])
        light = light * _turn(torch.nn.functional.pad(inputs, (0, circuit.modes - circuit.inputs)))[:, None]
        for mesh in range(1, circuit.meshes):
            light = _apply_mesh(light, angles[:, mesh])
        return light

    def result(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """As `Simulator.forward`."""
        light = self._light(angles, inputs)
        amplitudes = torch.ones_like(light[:, :, 0, :1])
        for photon, level in enumerate(self._levels):
            child, parent, mode = (
                torch.as_tensor(index, dtype=torch.int64, device=angles.device)
                for index in (level.child, level.parent, level.mode)
            )
            terms = light[:, :, photon].index_select(-1, mode) * amplitudes.index_select(-1, parent)
            amplitudes = terms.new_zeros((*terms.shape[:2], len(level.outcomes))).index_add(-1, child, terms)
        factors = torch.as_tensor(self._bunching, dtype=angles.dtype, device=angles.device)
        if self._circuit.amplitudes:
            return torch.stack([amplitudes.real, amplitudes.imag], dim=-1) * factors.sqrt()[:, None]
        probabilities = (amplitudes.real**2 + amplitudes.imag**2) * factors
        if self._circuit.space == "fock":
            return probabilities
        return probabilities / probabilities.sum(dim=-1, keepdim=True).clamp(min=torch.finfo(angles.dtype).tiny)
