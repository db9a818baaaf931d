"""The light that leaves a circuit, in plain torch operations, none of them in place.

Each order of derivative multiplies the number of operations by about three. So a stage that holds no input becomes one
matrix where that pays, and derivatives by the inputs never look into it.

Light has the shape `(sets, batch, photons, modes)`. Until a weight or an input has acted on it, its first two axes have
the length 1. It is a row, so a stage is `light ← light @ matrix`.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from workloads.base import Host
from workloads.photonics.bridge.constants import Constant
from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, SPLITTER, WEIGHT, Circuit, Layer
from workloads.photonics.circuits.stages import stages_of

_MOST_DENSE_WORK = 16**3  # sets·modes³, up to which a product of two matrices costs less than a call of torch
_FEW_MODES = 6
_MODES_PER_LAYER = 16  # for light, a matrix on so many modes costs about as much as a layer

_Factors = dict[tuple[int, int], Iterator[tuple[Tensor, ...]]]  # for each kind and source: those of layer after layer


def _partners(layer: Layer, modes: int) -> Host:
    """For each mode, the one that it shares a splitter with, or else itself."""
    own = np.arange(modes)
    partners = own.copy()
    partners[layer.upper] = own[layer.lower]
    partners[layer.lower] = own[layer.upper]
    return partners


def _known(length: int) -> int:
    """A tracer's symbol counts as 1, since comparing it would fix its value."""
    return length if isinstance(length, int) else 1


class _Angles:
    """The angles of some layers, as a row over all modes for each. An idle mode has the angle 0."""

    def __init__(self, layers: list[Layer], modes: int, count: int) -> None:
        self._shape = (len(layers), modes)
        numbers = np.zeros(self._shape, np.int64)
        scale = np.zeros(self._shape)
        offset = np.zeros(self._shape)
        all_numbers = np.arange(count)
        for row, layer in enumerate(layers):
            for side in (layer.upper, layer.lower):
                offset[row, side] = layer.offset
                if layer.source != FIXED:
                    numbers[row, side] = all_numbers[layer.numbers]
                    scale[row, side] = layer.scale
        self._numbers = Constant(numbers.ravel())
        self._scale = Constant(scale.ravel()) if (scale != 1).any() else None
        self._offset = Constant(offset.ravel()) if offset.any() else None

    def __call__(self, values: Tensor) -> Tensor:
        """`offset + scale·x`, from `(..., count)` to `(..., layers, modes)`."""
        angles = values.index_select(-1, self._numbers.like(values))
        if self._scale is not None:
            angles = angles * self._scale.like(values)
        if self._offset is not None:
            angles = angles + self._offset.like(values)
        return angles.unflatten(-1, self._shape)


class _Layers:
    """Stages that light passes layer by layer. All layers of one kind and source get their factors at once."""

    def __init__(self, stages: list[list[Layer]], circuit: Circuit) -> None:
        self._stages = stages
        self._tables = [[self._table(layer, circuit.modes) for layer in stage] for stage in stages]
        alike = defaultdict(list)
        for stage in stages:
            for layer in stage:
                if layer.kind != MATRIX:
                    alike[layer.kind, layer.source].append(layer)
        counts = {FIXED: 1, WEIGHT: circuit.weight_count, INPUT: circuit.inputs}
        self._angles = {key: _Angles(layers, circuit.modes, counts[key[1]]) for key, layers in alike.items()}

    @staticmethod
    def _table(layer: Layer, modes: int) -> Constant:
        return Constant(np.asarray(layer.matrix).T if layer.kind == MATRIX else _partners(layer, modes))

    def factors(self, weights_or_inputs: Tensor) -> _Factors:
        """For `through`, which uses them up. The argument is `(sets or 1, batch or 1, 1, count)`."""
        factors: _Factors = {}
        for (kind, source), angles_of in self._angles.items():
            angles = angles_of(weights_or_inputs.new_zeros(1) if source == FIXED else weights_or_inputs)
            parts = [torch.exp(1j * angles)] if kind == PHASE else [torch.cos(angles), 1j * torch.sin(angles)]
            factors[kind, source] = zip(*(part.unbind(-2) for part in parts), strict=True)
        return factors

    def through(self, number: int, light: Tensor, factors: _Factors) -> Tensor:
        """The light behind that stage. Each stage must be passed once, in order."""
        for layer, table in zip(self._stages[number], self._tables[number], strict=True):
            if layer.kind == PHASE:
                (turn,) = next(factors[PHASE, layer.source])
                light = turn * light
            elif layer.kind == SPLITTER:
                own, across = next(factors[SPLITTER, layer.source])
                light = own * light + across * light.index_select(-1, table.like(light))
            else:
                assert isinstance(layer.upper, slice)
                mixed = light[..., layer.upper] @ table.like(light)
                light = torch.cat([light[..., : layer.upper.start], mixed, light[..., layer.upper.stop :]], dim=-1)
        return light


class _Products:
    """Stages without inputs as products of their layers' dense matrices, which are multiplied in pairs.

    Idle layers fill each stage up to `length`, a power of two. With its modes' angles `t`, a layer's matrix is
    `cos t·along + sin t·across`.
    """

    def __init__(self, stages: list[list[Layer]], length: int, circuit: Circuit) -> None:
        modes = circuit.modes
        idle = Layer(PHASE, slice(0), slice(0))
        layers = [layer for stage in stages for layer in stage + [idle] * (length - len(stage))]
        identity = np.eye(modes, dtype=complex)
        along = np.tile(identity, (len(layers), 1, 1))
        across = np.zeros_like(along)
        for row, layer in enumerate(layers):
            if layer.kind == MATRIX:
                along[row, layer.upper, layer.upper] = np.asarray(layer.matrix).T
            else:
                across[row] = 1j * identity[_partners(layer, modes)]
        self._length = length
        self._stages = len(stages)
        self._along = Constant(along)
        self._across = Constant(across)
        self._angles = _Angles(layers, modes, circuit.weight_count)

    def __call__(self, weights: Tensor) -> tuple[Tensor, ...]:
        """Each stage's matrix `(sets, modes, modes)`, from `(sets, count)`."""
        angles = self._angles(weights)[..., None]
        matrices = torch.cos(angles) * self._along.like(angles) + torch.sin(angles) * self._across.like(angles)
        matrices = matrices.flatten(0, 1)
        for _ in range(self._length.bit_length() - 1):
            earlier, later = matrices.unflatten(0, (-1, 2)).unbind(1)
            matrices = torch.bmm(earlier, later)
        return matrices.unflatten(0, (-1, self._stages)).unbind(1)


def _times(light: Tensor, matrix: Tensor) -> Tensor:
    """`light @ matrix`, with one matrix for each set or for all."""
    return (light.flatten(1, 2) @ matrix).unflatten(1, (-1, light.shape[2]))


class TorchOptics:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        stages = stages_of(circuit)
        self._has_inputs = [stage[0].source == INPUT for stage in stages]
        self._shared = [stage for stage in stages if stage[0].source != INPUT]
        self._input_layers = _Layers([stage for stage in stages if stage[0].source == INPUT], circuit)
        self._uses_both = {WEIGHT, INPUT} <= {layer.source for stage in stages for layer in stage}
        entrance = np.equal.outer(circuit.sources, range(circuit.modes)) * np.array(circuit.entrance, complex)[:, None]
        self._entrance = Constant(entrance[None, None])

    @cached_property
    def _shared_layers(self) -> _Layers:
        return _Layers(self._shared, self._circuit)

    @cached_property
    def _products(self) -> list[tuple[list[int], _Products]]:
        """Shared stages of about one length are multiplied out together. Each entry has their numbers."""
        by_length = defaultdict(list)
        for number, stage in enumerate(self._shared):
            by_length[1 << (len(stage) - 1).bit_length()].append(number)
        return [
            (numbers, _Products([self._shared[number] for number in numbers], length, self._circuit))
            for length, numbers in by_length.items()
        ]

    def _is_dense(self, sets: int, batch: int) -> bool:
        """A Hessian by the weights repeats the products for each weight, so they must not far outweigh the light."""
        modes = self._circuit.modes
        has_many_rows = 2 * batch * self._circuit.photons >= modes**2
        return sets * modes**3 <= _MOST_DENSE_WORK and (has_many_rows or modes <= _FEW_MODES)

    def _dense_matrices(self, weights: Tensor) -> dict[int, Tensor]:
        if not self._circuit.weight_count:
            weights = pad(weights, (0, 1))  # fixed angles take 0 times the first weight
        matrices: dict[int, Tensor] = {}
        for numbers, products in self._products:
            matrices.update(zip(numbers, products(weights), strict=True))
        return matrices

    def _through_shared(self, number: int, light: Tensor, factors: _Factors) -> Tensor:
        """If the light has many more rows than the stage's matrix, an identity passes the layers in its place."""
        modes = self._circuit.modes
        rows = _known(light.shape[1]) * self._circuit.photons
        if rows < 2 * modes or len(self._shared[number]) <= 1 + modes // _MODES_PER_LAYER:
            return self._shared_layers.through(number, light, factors)
        identity = torch.eye(modes, dtype=light.dtype, device=light.device)[None, None]
        return _times(light, self._shared_layers.through(number, identity, factors)[:, 0])

    def light(self, angles: Tensor, inputs: Tensor) -> Tensor:
        weights = angles.flatten(1)
        is_dense = self._is_dense(_known(weights.shape[0]), _known(inputs.shape[0]))
        matrices = self._dense_matrices(weights) if is_dense else {}
        shared_factors = {} if is_dense else self._shared_layers.factors(weights[:, None, None])
        input_factors = self._input_layers.factors(inputs[None, :, None])
        light = self._entrance.like(angles)
        for place, has_inputs in enumerate(self._has_inputs):
            number = place // 2  # the two kinds of stage take turns
            if has_inputs:
                light = self._input_layers.through(number, light, input_factors)
            elif is_dense:
                light = _times(light, matrices[number])
            else:
                light = self._through_shared(number, light, shared_factors)
        if self._uses_both:
            return light
        # Adding empty sums gives the light all its rows, and makes it depend on both even if no element does.
        return light + (weights[:, None, :0].sum(-1) + inputs[:, :0].sum(-1))[..., None, None]
