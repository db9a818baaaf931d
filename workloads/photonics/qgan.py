"""The generator of a photonic QGAN: each head's distribution fills one patch of the image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from backends import Array, Backend
from workloads.base import (
    TOLERANCE,
    Host,
    Outputs,
    Phase,
    Precision,
    expect_small,
    parse_shape,
    relative_error,
    require_range,
    shape_text,
)
from workloads.files.arrays import ArrayFile
from workloads.photonics.circuit import Circuit, Space, check_size, modes_for_cells
from workloads.photonics.image import ImageMap, layer_circuit
from workloads.photonics.layout import Layout
from workloads.photonics.oracle import Oracle
from workloads.photonics.simulators import load_simulator, peak_bytes, simulator_class


@dataclass
class QGAN:
    modes: int = 20
    photons: int = 4
    space: Space = "fock"
    heads: int = 1
    batch: int = 8
    latent_dim: int = 4
    depth: int = 1
    image_shape: str | int | Sequence[int] = "1x4x4"
    kernel: Literal["tuned", "reference", "cropped"] = "tuned"
    dtype: Precision = "float32"
    input: str | None = None

    presentation: ClassVar[dict[str, Any]] = {"settings": ["kernel"], "size_metric": "states"}

    def __post_init__(self) -> None:
        if self.input is not None:
            weights, latent = self._read_input(self.input)
            self.heads, self.depth = len(weights), weights.shape[1] - 1
            self.modes = modes_for_cells(weights.shape[2], f"{self.input}: 'weights'")
            self.batch, self.latent_dim = latent.shape
        check_size(self)
        require_range(self, 1, math.inf, "heads", "batch", "depth")
        require_range(self, 0, math.inf, "latent_dim")
        self.image_shape = shape_text(parse_shape(self.image_shape, 3))
        self.image_map = ImageMap(parse_shape(self.image_shape, 3), self.heads)
        crop = self.image_map.patch if self.kernel == "cropped" else None
        self.circuit: Circuit = layer_circuit(self.modes, self.photons, self.space, self.depth, self.latent_dim, crop)
        self.layout = Layout(self.circuit, self.heads, self.batch, self.dtype)

    @staticmethod
    def _read_input(name: str) -> tuple[Host, Host]:
        file = ArrayFile(name)
        return file.get("weights", ("heads", "depth + 1", "cells", 2)), file.get("latent", ("batch", "latent_dim"))

    def load_kernels(self, backend: Backend) -> None:
        load_simulator(self.kernel, backend)

    def memory_estimate(self, backend: Backend) -> int:
        images = 6 * self.batch * self.image_map.pixels * self.layout.itemsize
        return images + peak_bytes(self.layout, self.kernel, backend, distributions=2, angle_copies=3)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> "_Trial":
        if self.input is not None:
            weights, latent = self._read_input(self.input)
        else:
            weights = rng.normal(0, np.pi, (self.heads, *self.circuit.angle_shape))
            latent = rng.standard_normal((self.batch, self.latent_dim))
        kind = _ModuleTrial if backend.library == "torch" else _AdjointTrial
        return kind(self, backend, backend.asarray(weights, self.dtype), backend.asarray(latent, self.dtype))

    def check(self, outputs: Outputs, trial: "_Trial", backend: Backend, rng: np.random.Generator) -> dict[str, float]:
        weights, latent = backend.to_numpy(trial.weights), backend.to_numpy(trial.latent)
        oracle, tolerance, host = Oracle(self.circuit, rng), TOLERANCE[self.dtype], Backend(threads=1)
        for head in oracle.some(self.heads):
            for row in oracle.some(self.batch):
                expected = oracle.verified_distribution(weights[head], latent[row])
                if "probabilities" in outputs:
                    actual = outputs["probabilities"][head, row]
                    expect_small("probabilities", relative_error(actual, expected), tolerance)

        def image(weights: Host) -> Host:
            rows = (np.array([[oracle.distribution(w, z)] for w in weights]) for z in latent)
            return np.concatenate([self.image_map.forward(row, host) for row in rows])

        expected = image(weights)
        loss = float(np.mean(expected**2))
        expect_small("loss", relative_error(outputs["loss"], loss), tolerance)
        return {
            "check_error": expect_small("image", relative_error(outputs["image"], expected), tolerance),
            "check_gradient_error": oracle.check_gradient(
                lambda w: float(np.mean(image(w) ** 2)), weights, outputs["grad_weights"], loss
            ),
        }

    def metrics(self, outputs: Outputs) -> dict[str, float]:
        parameters = self.heads * math.prod(self.circuit.angle_shape)
        return {"states": self.circuit.states, "parameters": parameters, "loss": float(outputs["loss"])}

    def images(self, outputs: Outputs) -> dict[str, Host]:
        def picture(channels: Host) -> Host:
            return np.moveaxis(channels, 0, -1) if len(channels) == 3 else np.hstack(list(channels))

        pictures = np.array([picture(image) for image in outputs["image"][:16]])
        gap, columns = max(pictures.shape[1] // 8, 1), min(len(pictures), 4)
        margins = [(0, -len(pictures) % columns), (0, gap), (0, gap), (0, 0)][: pictures.ndim]
        framed = np.pad(pictures, margins, constant_values=np.nan)  # NaN is drawn blank
        sheet = np.vstack([np.hstack(list(framed[i : i + columns])) for i in range(0, len(framed), columns)])
        return {"generated images": sheet[:-gap, :-gap]}


class _Trial:
    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        self.workload, self.backend, self.weights, self.latent = workload, backend, weights, latent

    def _forward(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        raise NotImplementedError

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("forward"):
            probabilities, image = self._forward()
            loss = (image * image).sum() / (self.workload.batch * self.workload.image_map.pixels)
        with phase("backward"):
            grad = self._backward(probabilities, image, loss)
        outputs = {"image": image, "loss": loss, "grad_weights": grad}
        return outputs if self.workload.kernel == "cropped" else outputs | {"probabilities": probabilities}


class _AdjointTrial(_Trial):
    """For libraries without autograd."""

    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        super().__init__(workload, backend, weights, latent)
        self._simulator = simulator_class(workload.kernel, backend)(workload.layout, backend)
        self._grad = backend.zeros((workload.heads, workload.batch, workload.circuit.outputs), workload.dtype)

    def _forward(self) -> tuple[Array, Array]:
        probabilities = self._simulator.forward(self.weights, self.latent)
        with self.backend.operation("image"):
            return probabilities, self.workload.image_map.forward(probabilities, self.backend)

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        with self.backend.operation("image adjoint"):
            self.workload.image_map.backward(image * (2 / image.size), probabilities, self._grad)
        return self._simulator.backward(self._grad, probabilities)[0]


class _ModuleTrial(_Trial):
    """Times the public PyTorch module."""

    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        from workloads.photonics.nn import PhotonicGenerator

        super().__init__(workload, backend, weights, latent)
        names = ("modes", "photons", "space", "heads", "latent_dim", "depth", "image_shape", "kernel")
        self._module = PhotonicGenerator(**{name: getattr(workload, name) for name in names})
        self._module.bind(backend, weights, workload.batch)

    def _forward(self) -> tuple[Array, Array]:
        probabilities = self._module.probabilities(self.latent)
        return probabilities, self._module.to_image(probabilities)

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        return self._module.gradient(loss)
