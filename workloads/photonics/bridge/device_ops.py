"""A device in plain torch operations, as torch_ops.py has an ideal circuit. It runs the plan of simulate/device."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import pad

from workloads.photonics.bridge.constants import Constant
from workloads.photonics.bridge.torch_ops import TorchOps
from workloads.photonics.bridge.torch_optics import TorchOptics
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.detection import device_of
from workloads.photonics.circuits.phases import angle_map
from workloads.photonics.simulate.device.phase_noise import noisy_phases
from workloads.photonics.simulate.device.plan import ADD, GROW, RESULT, SPREAD, SQUARE, VACUUM, PlanStep, plan_for
from workloads.photonics.simulate.device.source import SourceModel, SourceValues
from workloads.photonics.simulate.device.tables import build_edge_tables


class DeviceOps:
    """A buffer is `(sets, batch, size)`, and complex if it holds amplitudes."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._device = device_of(circuit)
        self._optics = TorchOptics(replace(circuit.ideal(), sources=circuit.lit_modes))
        self._plan = plan_for(circuit)
        self._tables = {
            key: list(map(Constant, table)) for key, table in build_edge_tables(circuit, self._plan).items()
        }
        self._chances = Constant(np.array(SourceModel(circuit).chances(SourceValues.of(self._device.noise)), float))

    def _term(self, step: PlanStep, x: torch.Tensor, chance: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """What a step adds to its target."""
        if step.kind == ADD:
            return chance * x
        assert step.table is not None
        s, t, labels = (table.like(x) for table in self._tables[step.table])
        size = self._plan.sizes[step.target]
        if step.kind == SQUARE:
            return labels.to(chance.dtype) * (x.real**2 + x.imag**2)
        if step.kind == GROW:
            factors = (step.scale * v).index_select(-1, labels)
            size //= 2
        elif step.kind == SPREAD:
            factors = (chance * (v.real**2 + v.imag**2)).index_select(-1, labels)
        else:
            factors = chance * labels.to(chance.dtype)
            x = torch.stack([x.real, x.imag], dim=-1).flatten(-2) if x.is_complex() else x
        terms = factors * x.index_select(-1, s)
        return terms.new_zeros((terms.shape[0], terms.shape[1], size)).index_add(-1, t, terms)

    def result(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """As `Simulator.forward`."""
        circuit = self._circuit
        light = self._optics.light(angles, inputs[:, : circuit.inputs])
        chances = inputs[:, circuit.inputs :] if self._device.trainable else self._chances.like(angles)
        buffers = {VACUUM: torch.ones_like(light[:, :, 0, :1])}
        for step in self._plan.steps:
            term = self._term(step, buffers[step.source], chances[..., step.chance, None], light[:, :, step.column])
            buffers[step.target] = buffers[step.target] + term if step.target in buffers else term
        result = buffers[RESULT]
        if circuit.amplitudes:
            return result.unflatten(-1, (circuit.outputs, 2))
        if not circuit.is_selected or self._device.gives_success:
            return result
        return result / result.sum(dim=-1, keepdim=True).clamp(min=torch.finfo(angles.dtype).tiny)


class NoisyAngles:
    """The inputs of the `exact` circuit that stands for one with phase noise, as `PhaseNoiseSimulator` makes them."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._device = device_of(circuit)
        self._map = angle_map(circuit)
        self._tables = list(map(Constant, self._map[1:]))
        self.exact = self._map.exact

    def rows(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """From `(sets, *angle_shape)` and `(batch, input_width)` to `(sets, batch, exact.input_width)`."""
        device = self._device
        sets = angles.shape[0]
        batch = inputs.shape[0]
        first_chance = self._circuit.inputs + device.heads * device.draws
        weights = angles.flatten(1)[:, None].expand(-1, batch, -1)
        inputs = inputs.expand(sets, -1, -1)
        values = pad(torch.cat([weights, inputs[..., : self._circuit.inputs]], dim=-1).double(), (0, 1))
        offset, numbers, scales, max_errors = (table.like(values) for table in self._tables)
        exact = offset + (values[..., numbers] * scales).sum(-1)
        phases = exact[..., : len(self._map.max_errors)].detach()
        errors: torch.Tensor | float = 0.0
        if device.draws:
            draws = inputs[0, :, self._circuit.inputs : first_chance].detach().unflatten(-1, (device.heads, -1))
            errors = draws.swapaxes(0, 1)[torch.arange(sets, device=angles.device) % device.heads] * max_errors
        change = noisy_phases(phases, errors, device.noise.phase_imprecision, torch) - phases
        noisy = exact + pad(change, (0, len(self._map.offset) - len(self._map.max_errors)))
        return torch.cat([noisy.to(angles.dtype), inputs[..., first_chance:]], dim=-1)


class PhaseNoiseOps:
    def __init__(self, circuit: Circuit) -> None:
        self._angles = NoisyAngles(circuit)
        self._inner = torch_ops_for(self._angles.exact)

    def result(self, angles: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        rows = self._angles.rows(angles, inputs)
        result = self._inner.result(angles.new_zeros((1, 0)), rows.flatten(0, 1))
        return result[0].unflatten(0, (rows.shape[0], rows.shape[1]))


def torch_ops_for(circuit: Circuit) -> TorchOps | DeviceOps | PhaseNoiseOps:
    if circuit.device is None:
        return TorchOps(circuit)
    return PhaseNoiseOps(circuit) if circuit.device.has_phase_noise else DeviceOps(circuit)
