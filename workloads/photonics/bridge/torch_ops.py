"""A circuit in plain torch operations, none of them in place, so that every kind of derivative and tracer works.

It follows the equations of the kernels, and keeps every intermediate value for autograd. Light has the shape
`(sets, batch, photons, modes)`. Until a weight or an input has acted on it, its first two axes have the length 1.
"""

import numpy as np
import torch

from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, WEIGHT, Circuit, Layer
from workloads.photonics.circuits.layers import layers_of
from workloads.photonics.circuits.outcomes import ancestry, bunching

_Factors = tuple[torch.Tensor, torch.Tensor]


class _AngleTable:
    """The angles of all layers that have one source, as a row over all modes for each. An idle mode has the angle 0.

    With these rows, a layer of phases or splitters is `light ← own·light + across·(the light of each mode's partner)`.
    """

    def __init__(self, layers: list[Layer], modes: int, count: int) -> None:
        shape = (len(layers), modes)
        self._numbers = np.zeros(shape, np.int64)
        self._scale = np.zeros(shape)
        self._offset = np.zeros(shape)
        self._is_phase = np.array([[float(layer.kind == PHASE)] for layer in layers])
        all_numbers = np.arange(count)
        for row, layer in enumerate(layers):
            for side in (layer.upper, layer.lower):
                self._offset[row, side] = layer.offset
                if layer.source != FIXED:
                    self._numbers[row, side] = all_numbers[layer.numbers]
                    self._scale[row, side] = layer.scale

    def factors(self, values: torch.Tensor) -> list[_Factors]:
        """`own` and `across` for each layer, from the source's values `(sets or 1, batch or 1, count)`."""
        scale, offset, is_phase = (
            torch.as_tensor(table, dtype=values.dtype, device=values.device)
            for table in (self._scale, self._offset, self._is_phase)
        )
        angles = offset + scale * values[..., torch.as_tensor(self._numbers, device=values.device)]
        across = 1j * torch.sin(angles)
        own = torch.cos(angles) + across * is_phase
        return list(zip(own[:, :, None].unbind(3), across[:, :, None].unbind(3), strict=True))


def _partners(layer: Layer, modes: int) -> np.ndarray:
    """For each mode, the one that it shares a splitter with, or else itself."""
    own = np.arange(modes)
    partners = own.copy()
    partners[layer.upper] = own[layer.lower]
    partners[layer.lower] = own[layer.upper]
    return partners


def _apply_matrix(light: torch.Tensor, layer: Layer) -> torch.Tensor:
    assert isinstance(layer.upper, slice)
    matrix = torch.as_tensor(layer.matrix, dtype=light.dtype, device=light.device)
    mixed = light[..., layer.upper] @ matrix.T
    return torch.cat([light[..., : layer.upper.start], mixed, light[..., layer.upper.stop :]], dim=-1)


class TorchOptics:
    def __init__(self, circuit: Circuit) -> None:
        self._layers = layers_of(circuit)
        self._partners = np.array([_partners(layer, circuit.modes) for layer in self._layers], np.int64)
        self._tables = {}
        for source, count in ((FIXED, 1), (WEIGHT, circuit.weight_count), (INPUT, circuit.inputs)):
            own = [layer for layer in self._layers if layer.source == source and layer.kind != MATRIX]
            if own:
                self._tables[source] = _AngleTable(own, circuit.modes, count)
        self._entrance = np.equal.outer(circuit.sources, range(circuit.modes)) * np.array(circuit.entrance)[:, None]

    def light(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        values = {FIXED: angles.new_zeros((1, 1, 1)), WEIGHT: angles.flatten(1)[:, None], INPUT: inputs[None]}
        factors = {source: iter(table.factors(values[source])) for source, table in self._tables.items()}
        all_partners = torch.as_tensor(self._partners, device=angles.device)
        light = torch.as_tensor(self._entrance, dtype=angles.dtype.to_complex(), device=angles.device)[None, None]
        for number, layer in enumerate(self._layers):
            if layer.kind == MATRIX:
                light = _apply_matrix(light, layer)
                continue
            own, across = next(factors[layer.source])
            if layer.kind == PHASE:
                light = own * light
            else:
                light = own * light + across * light.index_select(-1, all_partners[number])
        # Adding empty sums gives the light all its rows, and makes it depend on both even if no element does.
        return light + (values[WEIGHT][..., :0].sum(-1) + values[INPUT][..., :0].sum(-1))[..., None, None]


class TorchOps:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._optics = TorchOptics(circuit)
        self._levels = ancestry(circuit)
        self._bunching = bunching(self._levels[-1].outcomes)

    def _top_level(self, light: torch.Tensor) -> torch.Tensor:
        """`cₖ(s) = Σⱼ V[j, k]·cₖ₋₁(s - j)`, from `c₀ = 1` up to all photons."""
        amplitudes = torch.ones_like(light[:, :, 0, :1])
        for photon, level in enumerate(self._levels):
            child, parent, mode = (
                torch.as_tensor(np.ascontiguousarray(index, np.int64), device=light.device)
                for index in (level.child, level.parent, level.mode)
            )
            terms = light[:, :, photon].index_select(-1, mode) * amplitudes.index_select(-1, parent)
            zeros = terms.new_zeros((terms.shape[0], terms.shape[1], len(level.outcomes)))
            amplitudes = zeros.index_add(-1, child, terms)
        return amplitudes

    def result(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """As `Simulator.forward`."""
        amplitudes = self._top_level(self._optics.light(angles, inputs))
        factors = torch.as_tensor(self._bunching, dtype=angles.dtype, device=angles.device)
        if self._circuit.amplitudes:
            return torch.stack([amplitudes.real, amplitudes.imag], dim=-1) * factors.sqrt()[:, None]
        probabilities = (amplitudes.real**2 + amplitudes.imag**2) * factors
        if self._circuit.space == "fock":
            return probabilities
        return probabilities / probabilities.sum(dim=-1, keepdim=True).clamp(min=torch.finfo(angles.dtype).tiny)
