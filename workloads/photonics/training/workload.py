"""The workload `qgan_training`: its fields, and what the runner asks of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from backends import Backend
from workloads.base import (
    Conflict,
    Host,
    Metrics,
    Outputs,
    Precision,
    Presentation,
    parse_shape,
    require_choice,
    require_range,
    shape_text,
)
from workloads.photonics.check.gan import Recipe, TrainingJudge
from workloads.photonics.check.oracle import Chunks
from workloads.photonics.check.scores import check_real_scores, check_scores
from workloads.photonics.circuits.description import Space, check_size
from workloads.photonics.circuits.equipping import equip_head, for_output, loss_notes
from workloads.photonics.circuits.mesh import layer_circuit
from workloads.photonics.circuits.noise import given_fields
from workloads.photonics.readout.images import ImageMap
from workloads.photonics.readout.sheet import sheet
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import as_conflict, require_plan, simulator_bytes, staging_bytes
from workloads.photonics.simulate.simulators import load_simulator
from workloads.photonics.training import data, run
from workloads.photonics.training.discriminator import count_weights
from workloads.photonics.training.generator import Generator
from workloads.photonics.training.scores import WINDOW, window_side
from workloads.photonics.training.trainers import AdversarialTrainer, EnergyTrainer, Trainer

_LATENT_DIM = 8
_SHOWN_ROWS = 4
_SHOWN_COLUMNS = 4


class _LossDefaults(NamedTuple):
    trainer: type[Trainer]
    batch: int
    learning_rate: float
    latent_scale: float
    depth: int


_LOSSES = {
    "adversarial": _LossDefaults(AdversarialTrainer, batch=4, learning_rate=4e-3, latent_scale=0.5, depth=1),
    "energy": _LossDefaults(EnergyTrainer, batch=64, learning_rate=1e-2, latent_scale=0.5, depth=2),
}


@dataclass
class QGANTraining:
    """Trains the generator of `QGAN` and `PhotonicGenerator` to draw one digit, or the user's own images.

    The generator `G` maps `z ~ N(0, latent_scale²)` to an image. With real images `r`, Adam minimises

    - `adversarial`: `E H(D(G(z)), 0.9)`, while a discriminator `D` minimises `E H(D(r), 0.9) + E H(D(G(z)), 0)`.
      `H` is the cross-entropy of a logit and a label, and `D` learns from images with added noise. This is adapted
      from MerLin's reproduction of Sedrakyan and Salavrakos's photonic QGAN, arXiv:2405.06023.
    - `energy`: the energy distance `2·E‖G(z) - r‖ - E‖G(z) - G(z')‖ - E‖r - r'‖`, which needs no discriminator.

    Args:
        digit: Which of scikit-learn's 8×8 digits to learn, or which label of `input`, such as the name of a
            subfolder. None takes all the images of `input`.
        loss: `adversarial` or `energy`. It sets those of `batch`, `learning_rate` and `depth` that are None.
        iterations: Each is a step of the generator; with `adversarial`, three, after one of the discriminator.
        batch: Generated images, and real ones, in a step.
        learning_rate: The generator's.
        decay: The last share of the run, in which that rate falls linearly towards 0.
        discriminator_rate: The discriminator's learning rate.
        latent_scale: The standard deviation of the latent phases, in radians.
        modes, photons, space, heads, depth, kernel, dtype, noise: As for `QGAN`.
        latent_dim: Values in a latent vector. None is 8, or `modes` if that is less.
        image_shape: Channels, height and width, to which the real images are resized. None keeps theirs.
        input: A folder of pictures, an `.npy` file of images, or an `.npz` file with `images` and perhaps `labels`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> outputs = run_once(QGANTraining(digit=3, loss="energy", iterations=2), NumpyBackend().open())
        >>> outputs["images"].shape, outputs["weights"].shape
        ((256, 1, 8, 8), (4, 3, 28, 2))
    """

    digit: int | str | None = 0
    loss: Literal["adversarial", "energy"] = "adversarial"
    iterations: int = 1500
    batch: int | None = None
    learning_rate: float | None = None
    decay: float = 0.5
    discriminator_rate: float = 2e-4
    latent_scale: float | None = None
    modes: int = 8
    photons: int = 3
    space: Space = "fock"
    heads: int = 4
    latent_dim: int | None = None
    depth: int | None = None
    image_shape: str | int | Sequence[int] | None = None
    kernel: Literal["tuned", "reference", "cropped"] = "tuned"
    dtype: Precision = "float32"
    input: str | None = None
    noise: dict[str, object] = field(default_factory=dict)

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel"],
        "measure": "once",
        "step": "iteration",
        "headline": {
            "energy_distance": "minimize",
            "ssim": "maximize",
            "real_ssim": None,
            "diversity": None,
            "real_diversity": None,
        },
        "curves_against_time": ["energy_distance"],
        "precision_field": "dtype",
        "error_metrics": [],
    }

    def __post_init__(self) -> None:
        require_choice("loss", self.loss, _LOSSES)
        usual = _LOSSES[self.loss]
        self.batch = usual.batch if self.batch is None else self.batch
        self.learning_rate = usual.learning_rate if self.learning_rate is None else self.learning_rate
        self.latent_scale = usual.latent_scale if self.latent_scale is None else self.latent_scale
        self.depth = usual.depth if self.depth is None else self.depth
        self.latent_dim = min(_LATENT_DIM, self.modes) if self.latent_dim is None else self.latent_dim
        self._check_ranges()
        self.image_map = ImageMap(self._settle_shape(), self.heads)
        crop = self.image_map.patch if self.kernel == "cropped" else None
        ideal = layer_circuit(self.modes, self.photons, self.space, self.depth, self.latent_dim, crop)
        self.noise = given_fields(self.noise)
        with as_conflict():
            self._head = equip_head(ideal, self.noise, self.heads)
            self.circuit = for_output(self._head)
            self.layout = Layout(self.circuit, self.heads, self.batch, self.dtype)
            require_plan(self.layout)
        self.recipe = Recipe(*(getattr(self, name) for name in Recipe._fields))

    def _check_ranges(self) -> None:
        check_size(self)
        require_range(self, 1, math.inf, "iterations", "batch", "heads", "latent_dim", "depth")
        require_range(self, 1e-12, 100, "learning_rate", "discriminator_rate")
        require_range(self, 1e-3, 100, "latent_scale")
        require_range(self, 0, 1, "decay")
        if self.input is None:
            if isinstance(self.digit, str) or self.digit is None:
                raise ValueError(f"digit must be from 0 to 9, unless input gives your own images; got {self.digit!r}")
            require_range(self, 0, 9, "digit")
        if self.loss == "energy" and self.batch == 1:
            raise Conflict("loss=energy compares generated images with each other. Raise batch to at least 2")

    def _settle_shape(self) -> tuple[int, ...]:
        asked = None if self.image_shape is None else parse_shape(self.image_shape, 3)
        self._file = None if self.input is None else data.read_images(self.input, self.digit, asked)
        self._stored_shape = data.DIGIT_SHAPE if self._file is None else self._file.stored.shape[1:]
        shape = asked or self._stored_shape
        self.image_shape = shape_text(shape)
        channels = self._stored_shape[0]
        if shape[0] != channels:
            fitting = shape_text((channels, *shape[1:]))
            raise Conflict(f"the real images are {shape_text(self._stored_shape)}. Use image_shape={fitting}")
        if min(shape[1:]) < 3:
            raise Conflict(f"images of {self.image_shape} are too small for the SSIM. Use image_shape=3x3 or more")
        return shape

    def notes(self) -> list[str]:
        notes = list(self._file.notes) if self._file else []
        shape = self.image_map.shape
        patch = self.image_map.patch
        if shape != self._stored_shape:
            notes.append(f"Resized the real images from {shape_text(self._stored_shape)} to {self.image_shape}.")
        side = window_side(shape)
        if side < WINDOW:
            notes.append(
                f"The SSIM has a window of {side}x{side}, as {WINDOW}x{WINDOW} does not fit {self.image_shape}."
            )
        if self.circuit.states < patch:
            notes.append(
                f"A head has {self.circuit.states} outcomes for its {patch} pixels, so the others stay black. "
                "Raise heads, modes or photons, or set a smaller image_shape."
            )
        return notes + loss_notes(self._head)

    def unsupported(self) -> str | None:
        if self.input is None and find_spec("sklearn") is None:
            return "The digits come with scikit-learn. Run pip install scikit-learn, or give images as workload.input."
        return None

    def load_kernels(self, backend: Backend) -> None:
        load_simulator(self.circuit, self.kernel, backend)
        if self.input is None:
            import_module("sklearn.datasets")

    @property
    def _host_bytes(self) -> int:
        """The size of the real images, the samples, and the scores' tables of pairs."""
        count = data.DIGIT_COUNT if self._file is None else len(self._file.stored)
        pixels = max(self.image_map.pixels, math.prod(self._stored_shape))
        scored = min(count, data.MOST_SCORED)
        side = max(scored, run.SAMPLES)
        return 16 * count * pixels + 8 * (6 * side**2 + 5 * side * pixels)

    def _device_bytes(self, backend: Backend) -> int:
        layout = self.layout
        pixels = self.image_map.pixels
        if self.loss == "energy":
            loss = 8 * (10 * layout.batch**2 + 6 * layout.batch * pixels)
        else:
            loss = layout.itemsize * (5 * count_weights(pixels) + 8 * layout.batch * (pixels + 64))
        return loss + 3 * layout.output_bytes + 6 * layout.angle_bytes + simulator_bytes(layout, self.kernel, backend)

    @property
    def _audit_bytes(self) -> int:
        """The size of two iterations' steps, each with its probabilities, its images, and two states of Adam."""
        layout = self.layout
        pixels = self.image_map.pixels
        step = layout.output_bytes + 7 * layout.angle_bytes + 3 * layout.itemsize * layout.batch * pixels
        if self.loss == "energy":
            return 2 * step
        discriminator_step = 7 * layout.itemsize * count_weights(pixels)
        return 2 * (3 * step + discriminator_step)

    def memory_estimate(self, backend: Backend) -> int:
        return self._device_bytes(backend) + (0 if backend.on_gpu else self._host_bytes + self._audit_bytes)

    def worker_memory(self, backend: Backend) -> int:
        beside = staging_bytes(self.layout, self.kernel) if backend.on_gpu else self._device_bytes(backend)
        checked_rows = self.heads * max(run.SAMPLES, self.layout.batch)
        check = Chunks(self.circuit, checked_rows, backend.thread_count).peak_bytes()
        file = self._file.file_bytes if self._file else 0
        return file + self._host_bytes + self._audit_bytes + beside + check

    def prepare(self, backend: Backend, rng: np.random.Generator) -> run.Run:
        real = data.split(self._file.images() if self._file else data.digits(self.digit), self.image_map.shape)
        generator = Generator(self.layout, self.image_map, self.kernel, backend)
        trainer = _LOSSES[self.loss].trainer(self.recipe, generator, real.training, self.kernel, backend)
        return run.Run(trainer, real, backend, rng)

    def check(self, outputs: Outputs, trial: run.Run, backend: Backend, rng: object = None) -> dict[str, float]:
        """Judges every sample and score, and every step of the run's first and last iterations."""
        real = trial.real
        judge = TrainingJudge(self.recipe, self.circuit, self.image_map.shape, backend.thread_count)
        training = real.training[: data.MOST_SCORED]
        errors = {"check_gradient_error": judge.check_steps(trial.audits, outputs, training)}
        errors["check_error"] = judge.check_samples(outputs, run.SAMPLES)
        check_scores(outputs, real.scored, real.held_out)
        check_real_scores(trial.real_scores._asdict(), real.scored, training, real.held_out)
        return errors

    def metrics(self, outputs: Outputs, trial: run.Run) -> Metrics:
        metrics = {name: float(outputs[name]) for name in trial.real_scores._fields}
        metrics |= {f"real_{name}": value for name, value in trial.real_scores._asdict().items()}
        return metrics | {"states": self.circuit.states, "parameters": outputs["weights"].size}

    def images(self, outputs: Outputs, trial: run.Run) -> dict[str, Host]:
        """Samples on the left and real images on the right, with a blank column between them."""
        count = _SHOWN_ROWS * _SHOWN_COLUMNS
        left = sheet(outputs["images"][:count], _SHOWN_COLUMNS)
        right = sheet(trial.real.scored[:count], _SHOWN_COLUMNS)
        margins = [(0, len(left) - len(right)), (self.image_map.shape[2] // 2, 0), (0, 0)][: left.ndim]
        return {"generated (left) and real (right)": np.hstack([left, np.pad(right, margins, constant_values=np.nan)])}
