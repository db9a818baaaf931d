"""Training interferometers: each row of the batch fits its own mesh to its own target distribution."""

import math
from dataclasses import dataclass, field
from importlib import import_module
from typing import ClassVar, Literal

import numpy as np

from backends import Array, Backend
from backends.clock import kernel_loading
from workloads.base import (
    Host,
    Metrics,
    Outputs,
    Phase,
    Precision,
    Presentation,
    require_choice,
    require_range,
    untimed,
)
from workloads.photonics.adam import Adam, adam_class
from workloads.photonics.check.fitting import FittingStep, check_step
from workloads.photonics.check.oracle import Chunks
from workloads.photonics.circuits.description import Circuit, check_size
from workloads.photonics.circuits.noise import given_fields, refuse_noise
from workloads.photonics.circuits.states import alternate_sources
from workloads.photonics.recording import RecordedPhases, is_recorded_by_torch
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import simulator_bytes, staging_bytes, transient_bytes
from workloads.photonics.simulate.simulators import simulator_class
from workloads.photonics.targets import read_targets
from workloads.protocol import Captioned

_SHOWN_OUTCOMES = 100


@dataclass
class Interferometer:
    """One step of Adam on a batch of meshes, each towards its own target distribution.

    A mesh with the unitary `U` gives the outcome `s` the probability `p(s) = |perm U[s, sources]|² / Πⱼ sⱼ!`, where
    `sⱼ` photons are in mode `j`. The loss is `Σ (p - target)²` over all rows and outcomes.

    Args:
        modes: Optical modes.
        photons: Photons, which enter modes 0, 2, 4 and so on.
        space: `unbunched` keeps the outcomes with at most one photon in a mode, over their sum. `fock` keeps all.
        batch: Meshes. Without `input`, each one's target is the distribution of another random mesh.
        steps: Steps of the training run whose loss curve is logged. It is not timed.
        learning_rate: Adam's.
        kernel: `tuned`, or `reference` for plain array code.
        dtype: `float32` or `float64`.
        input: A table or `.npy` file of targets, or an `.npz` file with `target` and perhaps `angles`.
        noise: Any is refused by name, since this workload simulates only an ideal device.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> outputs = run_once(Interferometer(modes=4, photons=2, batch=8), NumpyBackend().open())
        >>> outputs["probabilities"].shape, outputs["grad_angles"].shape
        ((8, 6), (8, 6, 4))
    """

    modes: int = 8
    photons: int = 4
    space: Literal["fock", "unbunched"] = "unbunched"
    batch: int = 128
    steps: int = 5
    learning_rate: float = 0.001
    kernel: Literal["tuned", "reference"] = "tuned"
    dtype: Precision = "float32"
    input: str | None = None
    noise: dict[str, object] = field(default_factory=dict)

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel"],
        "size_metric": "states",
        "step": "step",
        "precision_field": "dtype",
        "error_metrics": [],
    }

    def __post_init__(self) -> None:
        check_size(self)
        require_choice("space", self.space, ("fock", "unbunched"))
        self.noise = given_fields(self.noise)
        refuse_noise(self.noise, "workload=interferometer", "Use workload=circuit, qgan or qgan_training")
        require_range(self, 1, math.inf, "batch", "steps")
        require_range(self, 1e-12, 100, "learning_rate")
        self.circuit = Circuit(self.modes, alternate_sources(self.modes, self.photons), self.space)
        self.given = None if self.input is None else read_targets(self.input, self.circuit)
        if self.given is not None:
            self.batch = len(self.given.target)
        self.layout = Layout(self.circuit, self.batch, 1, self.dtype)

    def notes(self) -> list[str]:
        return self.given.notes if self.given else []

    def load_kernels(self, backend: Backend) -> None:
        simulator_class(self.kernel, backend)
        if backend.library == "torch":
            import_module("workloads.photonics.nn")
        elif self._trial_class(backend) is _FittingFusedTrial:
            with kernel_loading:
                import_module("workloads.photonics.readout.squared_error")

    def memory_estimate(self, backend: Backend) -> int:
        # The probabilities, the target and their difference. Array code also keeps the squares.
        distributions = 4 if self.kernel == "reference" or backend.on_gpu else 3
        own = distributions * self.layout.output_bytes + 8 * self.layout.angle_bytes
        return own + simulator_bytes(self.layout, self.kernel, backend)

    def worker_memory(self, backend: Backend) -> int:
        layout = self.layout
        check = self._chunks(backend).peak_bytes()
        read = 0 if self.given is None else self.given.nbytes
        outputs = layout.output_bytes + layout.angle_bytes
        if backend.on_gpu:
            given = layout.output_bytes + 2 * layout.angle_bytes
            return read + max(staging_bytes(layout, self.kernel), outputs + given + check)
        # The training run takes its steps beside the timed outputs. The check runs between steps.
        temporary = 0 if self._trial_class(backend) is _FittingFusedTrial else layout.output_bytes
        between_steps = temporary + transient_bytes(layout, self.kernel, backend)
        return read + self.memory_estimate(backend) + max(outputs, check - between_steps)

    def _trial_class(self, backend: Backend) -> type["_FittingTrial"]:
        if is_recorded_by_torch(self.layout, self.kernel, backend):
            return _FittingRecordedTrial
        if backend.library == "torch":
            return _FittingModuleTrial
        if self.kernel == "reference":
            return _FittingAdjointTrial
        return _FittingGraphTrial if backend.on_gpu else _FittingFusedTrial

    def prepare(self, backend: Backend, rng: np.random.Generator) -> "_FittingTrial":
        def draw() -> Host:
            return rng.uniform(0, 2 * np.pi, (self.batch, self.circuit.cells, 4)).astype(self.dtype, copy=False)

        given_angles = None if self.given is None else self.given.angles
        trial = self._trial_class(backend)(self, backend, draw() if given_angles is None else given_angles)
        if self.given is not None:
            trial.target = backend.asarray(self.given.target, self.dtype)
        else:  # a target that can be reached: the distribution at other angles
            trial.angles[...] = backend.asarray(draw())
            trial.target = trial.predict()
        return trial

    def check(self, outputs: Outputs, trial: "_FittingTrial", backend: Backend, rng: object = None) -> dict[str, float]:
        """Judges every entry of every output, so it draws nothing from `rng`."""
        start, target, end = map(backend.to_numpy, (trial.start, trial.target, trial.angles))
        return check_step(outputs, FittingStep(start, target, self.learning_rate, end), self._chunks(backend))

    def _chunks(self, backend: Backend) -> Chunks:
        return Chunks(self.circuit, self.batch, backend.thread_count)

    def metrics(self, trial: "_FittingTrial") -> Metrics:
        return {"states": self.circuit.states, "loss": trial.train(self.steps)}

    def images(self, trial: "_FittingTrial", backend: Backend) -> dict[str, Captioned]:
        """The first row's likeliest outcomes, after the training run that `metrics` made."""
        target = backend.to_numpy(trial.target[0])
        learned = backend.to_numpy(trial.predict()[0])
        shown = np.argsort(-target)[:_SHOWN_OUTCOMES]
        which = "All" if len(shown) == len(target) else f"The {len(shown)} likeliest of"
        steps = "1 step" if self.steps == 1 else f"{self.steps:,} steps"
        caption = f"{which} {len(target):,} outcomes of the batch's first row, after {steps} of training."
        x_label = "outcome, ranked by its target probability"
        return {
            "target probability": Captioned(target[shown], caption, x_label),
            "learned probability": Captioned(learned[shown], caption, x_label),
        }


class _FittingTrial:
    """One step from the angles `start`. It leaves the stepped ones in `angles`."""

    target: Array

    def __init__(self, workload: Interferometer, backend: Backend, start: Host) -> None:
        self.backend = backend
        self.start = backend.asarray(start, workload.dtype)
        self.angles = backend.asarray(start, workload.dtype)
        self._adam: Adam
        if backend.on_gpu and workload.kernel == "tuned":
            from workloads.photonics.graphs import CudaAdam

            self._adam = CudaAdam(self.angles, workload.learning_rate, backend, workload.dtype)
        else:
            self._adam = adam_class(workload.kernel, backend)(self.angles, workload.learning_rate, backend)

    def predict(self) -> Array:
        """The probabilities at the present angles, outside any graph."""
        raise NotImplementedError

    def _forward(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def _backward(self, probabilities: Array, loss: Array) -> Array:
        raise NotImplementedError

    def _step(self, phase: Phase) -> dict[str, Array]:
        with phase("forward"):
            probabilities, loss = self._forward()
        with phase("backward"):
            grad = self._backward(probabilities, loss)
        with phase("update"), self.backend.operation("adam"):
            self._adam.step(grad)
        return {"probabilities": probabilities, "loss": loss, "grad_angles": grad}

    def _restart(self) -> None:
        self.angles[...] = self.start
        self._adam.reset()

    def __call__(self, phase: Phase) -> dict[str, Array]:
        self._restart()
        return self._step(phase)

    def train(self, steps: int) -> list[float]:
        """The loss at the start and after each step."""
        self._restart()
        losses = [float(self.backend.to_numpy(self._step(untimed)["loss"])) for _ in range(steps)]
        _, last_loss = self._forward()
        return [*losses, float(self.backend.to_numpy(last_loss))]


class _FittingAdjointTrial(_FittingTrial):
    """Calls the simulator and its adjoint, on libraries without autograd."""

    def __init__(self, workload: Interferometer, backend: Backend, start: Host) -> None:
        super().__init__(workload, backend, start)
        self._simulator = simulator_class(workload.kernel, backend)(workload.layout, backend)
        self._no_inputs = backend.zeros((1, 0), workload.dtype)
        self._difference = backend.zeros((workload.batch, workload.circuit.states), workload.dtype)

    def predict(self) -> Array:
        return self._simulator.forward(self.angles[:, None], self._no_inputs)[:, 0]

    def _forward(self) -> tuple[Array, Array]:
        probabilities = self.predict()
        with self.backend.operation("loss"):
            return probabilities, self._squared_error(probabilities)

    def _squared_error(self, probabilities: Array) -> Array:
        """It leaves `probabilities - target` in `_difference`."""
        xp = self.backend.xp
        xp.subtract(probabilities, self.target, out=self._difference)
        return xp.sum(self._difference * self._difference)

    def _backward(self, probabilities: Array, loss: Array) -> Array:
        grad_angles, _ = self._simulator.backward(self._difference[:, None], probabilities[:, None])
        return 2 * grad_angles[:, 0]


class _FittingFusedTrial(_FittingAdjointTrial):
    """The same on a CPU, with one kernel for the loss."""

    def __init__(self, workload: Interferometer, backend: Backend, start: Host) -> None:
        from workloads.photonics.readout.squared_error import SquaredError

        super().__init__(workload, backend, start)
        self._error = SquaredError(self._difference, backend.thread_count)

    def _squared_error(self, probabilities: Array) -> Array:
        return self._error.of(probabilities, self.target)


class _FittingGraphTrial(_FittingTrial):
    """Replays the tuned kernels as CUDA graphs, on CuPy."""

    def __init__(self, workload: Interferometer, backend: Backend, start: Host) -> None:
        from workloads.photonics.graphs import FittingGraphs

        super().__init__(workload, backend, start)
        self._graphs = FittingGraphs(workload.layout, backend, self.angles)

    def predict(self) -> Array:
        return self._graphs.predict()

    def _forward(self) -> tuple[Array, Array]:
        self._graphs.target = self.target
        self._graphs.forward()
        return self._graphs.probabilities, self._graphs.loss

    def _backward(self, probabilities: Array, loss: Array) -> Array:
        self._graphs.backward()
        return self._graphs.grad_angles


class _FittingModuleTrial(_FittingTrial):
    """Times the public PyTorch module."""

    def __init__(self, workload: Interferometer, backend: Backend, start: Host) -> None:
        from workloads.photonics.nn import InterferometerBank

        super().__init__(workload, backend, start)
        names = ("modes", "photons", "space", "batch", "kernel")
        self._module = InterferometerBank(**{name: getattr(workload, name) for name in names})
        self._module.bind(backend, self.angles, 1)

    def predict(self) -> Array:
        return self._module().detach()

    def _forward(self) -> tuple[Array, Array]:
        probabilities = self._module()
        return probabilities, self._module.squared_error(probabilities, self.target)

    def _backward(self, probabilities: Array, loss: Array) -> Array:
        return self._module.gradient(loss)


class _FittingRecordedTrial(_FittingModuleTrial):
    """Replays the module's phases as CUDA graphs."""

    def __init__(self, workload: Interferometer, backend: Backend, start: Host) -> None:
        super().__init__(workload, backend, start)
        self._phases = RecordedPhases(backend, super()._forward, self._module.gradient)

    def _forward(self) -> tuple[Array, Array]:
        return self._phases.forward()

    def _backward(self, probabilities: Array, loss: Array) -> Array:
        return self._phases.backward()
