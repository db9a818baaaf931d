"""A module's noise: the further inputs that its simulator takes, and the values of the fields that are trained.

A trained field has one weight. Inside the field's range, the weight is the value. Outside, it is mirrored at the ends,
so that every weight is a valid value, a value can start at an end, and the gradient never vanishes. The weight for the
indistinguishability is its root, in which the probabilities are smooth.
"""

from dataclasses import asdict
from typing import Any

import torch

from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.detection import device_of
from workloads.photonics.circuits.hardware import Device
from workloads.photonics.circuits.noise import TRAINABLE
from workloads.photonics.simulate.device.source import SourceModel, SourceValues


def starting_weights(device: Device) -> list[float]:
    values = dict(zip(TRAINABLE, SourceValues.of(device.noise), strict=True))
    return [values[name] for name in device.trainable]


def _mirrored(weight: torch.Tensor, end: Any) -> torch.Tensor:
    folded = weight % (2 * end)
    return torch.where(folded <= end, folded, 2 * end - folded)


def _source_values(device: Device, weights: torch.Tensor) -> SourceValues:
    """Brightness times g2 is at most 1/2, so each of the two limits the other."""
    values = dict(zip(TRAINABLE, SourceValues.of(device.noise), strict=True))
    trained = dict(zip(device.trainable, weights.double().unbind(), strict=True))
    for name in TRAINABLE:
        if name not in trained:
            continue
        end: Any = 1.0
        if name == "brightness" and "g2" not in trained:
            end = 0.5 / max(values["g2"], 0.5)
        elif name == "g2":
            end = 0.5 / (torch.zeros_like(trained[name]) + values["brightness"]).clamp(min=0.5)
        values[name] = _mirrored(trained[name], end)
    return SourceValues(*values.values())


def present_noise(device: Device, weights: torch.Tensor | None) -> dict[str, float]:
    noise = asdict(device.noise)
    if weights is not None:
        values = _source_values(device, weights.detach())
        present = dict(zip(TRAINABLE, values._replace(good=values.good**2), strict=True))
        noise |= {name: float(present[name]) for name in device.trainable}
    return noise


class FurtherInputs:
    """Appends a row's phase errors, and the chances of trained noise, to its inputs."""

    def __init__(self, circuit: Circuit) -> None:
        self._device = device_of(circuit)
        self._model = SourceModel(circuit)
        self.phase_errors: torch.Tensor | None = None  # they replace torch's draws

    def __call__(self, inputs: torch.Tensor, weights: torch.Tensor, noise_weights: torch.Tensor | None) -> torch.Tensor:
        device = self._device
        rows = inputs.shape[:-1]
        like = {"dtype": torch.promote_types(weights.dtype, torch.float32), "device": inputs.device}
        parts = [inputs]
        if self.phase_errors is not None:
            parts.append(self.phase_errors)
        elif device.draws:
            parts.append(2 * torch.rand((*rows, device.heads * device.draws), **like) - 1)
        if noise_weights is not None:
            zero = noise_weights.new_zeros((), dtype=torch.float64)
            chances = self._model.chances(_source_values(device, noise_weights))
            parts.append(torch.stack([zero + chance for chance in chances]).to(**like).expand(*rows, -1))
        return torch.cat(parts, dim=-1)
