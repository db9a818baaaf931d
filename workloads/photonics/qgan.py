"""The generator of a photonic QGAN: each head's distribution fills one patch of the image."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import ClassVar, Literal

import numpy as np

from backends import Array, Backend
from workloads.base import (
    Host,
    Metrics,
    Outputs,
    Phase,
    Precision,
    Presentation,
    parse_shape,
    require_range,
    shape_text,
)
from workloads.files.arrays import ArrayFile
from workloads.photonics.check.generator import check_generator
from workloads.photonics.check.oracle import Chunks
from workloads.photonics.circuits.description import Circuit, Space, check_size
from workloads.photonics.circuits.equipping import equip_head, for_output, loss_notes
from workloads.photonics.circuits.mesh import layer_circuit, modes_for_cells
from workloads.photonics.circuits.noise import given_fields
from workloads.photonics.circuits.phases import draw_errors
from workloads.photonics.readout.images import ImageMap, painter_class
from workloads.photonics.readout.sheet import sheet
from workloads.photonics.recording import RecordedPhases, is_recorded_by_torch
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import (
    as_conflict,
    require_plan,
    simulator_bytes,
    staging_bytes,
    transient_bytes,
)
from workloads.photonics.simulate.simulators import load_simulator, new_simulator


@dataclass
class QGAN:
    """A forward and a backward pass through the generator of a quantum generative adversarial network.

    Each head is a mesh, a phase `zⱼ` on each of the first `latent_dim` modes, and `depth` more meshes. With `p(z)`
    the middle of a head's distribution over outcomes, its patch of the image is `p / (max p + 10⁻⁸)`. The loss is
    `mean(image²)`, and the trial returns its gradient for the meshes' phases.

    Args:
        modes: Optical modes.
        photons: Photons, spread evenly over the modes.
        space: `fock`, `unbunched` or `dual_rail`, as for `QuantumLayer`.
        heads: Circuits, which share the image's pixels equally.
        batch: Latent vectors, and so images.
        latent_dim: Values in a latent vector; at most `modes`.
        depth: Meshes behind the latent phases.
        image_shape: Channels, height and width.
        kernel: `tuned`, `reference` for plain array code, or `cropped` for only the outcomes that reach the image.
        dtype: `float32` or `float64`.
        input: An `.npz` file with `weights` and `latent`, whose shapes then set the sizes.
        noise: Fields of Perceval's `NoiseModel`. A head reads the outcomes with all its photons, over their sum.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> outputs = run_once(QGAN(modes=6, photons=2, heads=2), NumpyBackend().open())
        >>> outputs["image"].shape, outputs["probabilities"].shape
        ((8, 1, 4, 4), (2, 8, 21))
    """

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
    noise: dict[str, object] = field(default_factory=dict)

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel"],
        "size_metric": "states",
        "precision_field": "dtype",
        "error_metrics": [],
    }

    def __post_init__(self) -> None:
        if self.input is not None:
            weights, latent = self._read_input(self.input)
            self.heads = len(weights)
            self.depth = weights.shape[1] - 1
            self.modes = modes_for_cells(weights.shape[2], f"{self.input}: 'weights'")
            self.batch, self.latent_dim = latent.shape
        check_size(self)
        require_range(self, 1, math.inf, "heads", "batch", "depth")
        require_range(self, 0, math.inf, "latent_dim")
        self.image_shape = shape_text(parse_shape(self.image_shape, 3))
        self.image_map = ImageMap(parse_shape(self.image_shape, 3), self.heads)
        crop = self.image_map.patch if self.kernel == "cropped" else None
        ideal = layer_circuit(self.modes, self.photons, self.space, self.depth, self.latent_dim, crop)
        self.noise = given_fields(self.noise)
        with as_conflict():
            self._head = equip_head(ideal, self.noise, self.heads)
            self.circuit: Circuit = for_output(self._head)
            self.layout = Layout(self.circuit, self.heads, self.batch, self.dtype)
            require_plan(self.layout)

    def notes(self) -> list[str]:
        return loss_notes(self._head)

    @staticmethod
    def _read_input(name: str) -> tuple[Host, Host]:
        file = ArrayFile(name)
        return file.get("weights", ("heads", "depth + 1", "cells", 2)), file.get("latent", ("batch", "latent_dim"))

    def load_kernels(self, backend: Backend) -> None:
        load_simulator(self.circuit, self.kernel, backend)
        if backend.library == "torch":
            import_module("workloads.photonics.nn")

    @property
    def _image_bytes(self) -> int:
        return self.batch * self.image_map.pixels * self.layout.itemsize

    def memory_estimate(self, backend: Backend) -> int:
        own = 6 * self._image_bytes + 2 * self.layout.output_bytes + 3 * self.layout.angle_bytes
        return own + simulator_bytes(self.layout, self.kernel, backend)

    def worker_memory(self, backend: Backend) -> int:
        layout = self.layout
        to_float64 = 8 // self.layout.itemsize
        expected = to_float64 * (self._image_bytes + 3 * layout.angle_bytes)
        check = expected + self._chunks(backend).peak_bytes()
        if backend.on_gpu:
            copies = self._image_bytes + layout.output_bytes + 2 * layout.angle_bytes
            return max(staging_bytes(layout, self.kernel), copies + check)
        between_trials = 4 * self._image_bytes + transient_bytes(layout, self.kernel, backend)  # free for the check
        return self.memory_estimate(backend) + max(check - between_trials, 0)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> "_GeneratorTrial":
        if self.input is not None:
            weights, latent = self._read_input(self.input)
        else:
            weights = rng.normal(0, np.pi, (self.heads, *self.circuit.angle_shape))
            latent = rng.standard_normal((self.batch, self.latent_dim))
        latent = np.hstack([latent, draw_errors(self.circuit, self.batch, rng)])
        arrays = (backend.asarray(weights, self.dtype), backend.asarray(latent, self.dtype))
        if is_recorded_by_torch(self.layout, self.kernel, backend):
            return _GeneratorRecordedTrial(self, backend, *arrays)
        if backend.library == "torch":
            return _GeneratorModuleTrial(self, backend, *arrays)
        if backend.on_gpu and self.kernel != "reference" and self.circuit.device is None:
            return _GeneratorGraphTrial(self, backend, *arrays)
        return _GeneratorAdjointTrial(self, backend, *arrays)

    def check(
        self, outputs: Outputs, trial: "_GeneratorTrial", backend: Backend, rng: object = None
    ) -> dict[str, float]:
        """Judges every entry of every output, so it draws nothing from `rng`."""
        weights = backend.to_numpy(trial.weights)
        latent = backend.to_numpy(trial.latent)
        return check_generator(outputs, weights, latent, self.image_map.shape, self._chunks(backend))

    def _chunks(self, backend: Backend) -> Chunks:
        return Chunks(self.circuit, self.layout.rows, backend.thread_count)

    def metrics(self, outputs: Outputs) -> Metrics:
        parameters = self.heads * self.circuit.weight_count
        return {"states": self.circuit.states, "parameters": parameters, "loss": float(outputs["loss"])}

    def images(self, outputs: Outputs) -> dict[str, Host]:
        """The first 16 images on one sheet, four to a row."""
        return {"generated images": sheet(outputs["image"][:16], columns=4)}


class _GeneratorTrial:
    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        self.workload = workload
        self.backend = backend
        self.weights = weights
        self.latent = latent  # with any phase errors behind each vector
        self._pixels = workload.batch * workload.image_map.pixels

    def _forward(self) -> tuple[Array, Array, Array]:
        """The probabilities, the image and the loss."""
        raise NotImplementedError

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        raise NotImplementedError

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("forward"):
            probabilities, image, loss = self._forward()
        with phase("backward"):
            grad = self._backward(probabilities, image, loss)
        outputs = {"image": image, "loss": loss, "grad_weights": grad}
        if self.workload.kernel != "cropped":
            outputs["probabilities"] = probabilities
        return outputs


class _GeneratorAdjointTrial(_GeneratorTrial):
    """Calls the simulator and its adjoint, on libraries without autograd."""

    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        super().__init__(workload, backend, weights, latent)
        self._simulator = new_simulator(workload.layout, workload.kernel, backend)
        self._painter = painter_class(workload.kernel, backend)(workload.image_map, workload.layout, backend)

    def _forward(self) -> tuple[Array, Array, Array]:
        probabilities = self._simulator.forward(self.weights, self.latent)
        with self.backend.operation("image"):
            return probabilities, *self._painter.paint_with_loss(probabilities)

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        with self.backend.operation("image adjoint"):
            grad = self._painter.adjoint(image, probabilities, 2 / self._pixels)
        return self._simulator.backward(grad, probabilities)[0]


class _GeneratorGraphTrial(_GeneratorTrial):
    """Replays the tuned kernels as CUDA graphs, on CuPy."""

    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        from workloads.photonics.graphs import GeneratorGraphs

        super().__init__(workload, backend, weights, latent)
        self._graphs = GeneratorGraphs(workload.layout, workload.image_map, backend, weights, latent)

    def _forward(self) -> tuple[Array, Array, Array]:
        self._graphs.forward()
        return self._graphs.probabilities, self._graphs.image, self._graphs.loss

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        self._graphs.backward()
        return self._graphs.grad_weights


class _GeneratorModuleTrial(_GeneratorTrial):
    """Times the public PyTorch module."""

    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        from torch.nn.functional import mse_loss

        from workloads.photonics.nn import PhotonicGenerator

        super().__init__(workload, backend, weights, latent)
        names = ("modes", "photons", "space", "heads", "latent_dim", "depth", "image_shape", "kernel", "noise")
        with warnings.catch_warnings(action="ignore"):  # the workload's note says the same
            self._module = PhotonicGenerator(**{name: getattr(workload, name) for name in names})
        self._module.bind(backend, weights, workload.batch)
        self._module.use_phase_errors(latent[:, workload.latent_dim :])
        self._vectors = latent[:, : workload.latent_dim]
        black = backend.zeros((workload.batch, *workload.image_map.shape), workload.dtype)
        self._mean_square = partial(mse_loss, target=black)  # one node of the graph, where square().mean() is two

    def _forward(self) -> tuple[Array, Array, Array]:
        image, probabilities = self._module.with_probabilities(self._vectors)
        return probabilities, image, self._mean_square(image)

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        return self._module.gradient(loss)


class _GeneratorRecordedTrial(_GeneratorModuleTrial):
    """Replays the module's phases as CUDA graphs."""

    def __init__(self, workload: QGAN, backend: Backend, weights: Array, latent: Array) -> None:
        super().__init__(workload, backend, weights, latent)
        self._phases = RecordedPhases(backend, super()._forward, self._module.gradient)

    def _forward(self) -> tuple[Array, Array, Array]:
        return self._phases.forward()

    def _backward(self, probabilities: Array, image: Array, loss: Array) -> Array:
        return self._phases.backward()
