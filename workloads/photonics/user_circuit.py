"""The user's own circuit: a forward and a backward pass through it."""

import math
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Literal

import numpy as np

from backends import Array, Backend, Unavailable
from backends.base import install_line
from workloads.base import Conflict, Metrics, Outputs, Phase, Precision, Presentation, require_range
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.check.general import Given, Probe, check_pass, check_reading
from workloads.photonics.check.oracle import Chunks
from workloads.photonics.circuit import FLOAT32_PHOTONS, Reading, Space
from workloads.photonics.diagram import draw
from workloads.photonics.simulators import simulator_bytes, simulator_class, staging_bytes, transient_bytes
from workloads.photonics.sources import example, load
from workloads.protocol import Drawing

_MANY_OUTCOMES = 10**7


@dataclass
class UserCircuit:
    """A forward and a backward pass through a Perceval circuit.

    With the unitary `U(w, x)` and `nⱼ` photons entering mode `j`, the outcome with `sⱼ` photons in mode `j` has the
    probability `p(s) = |perm U[s, n]|² / Πⱼ sⱼ!·nⱼ!`. The loss is `Σ g·p` over the batch and the outcomes. Its fixed
    random scores `g` stand for whatever follows the circuit in a model. The trial returns the loss's gradients for
    the weights `w` and the inputs `x`.

    Args:
        source: A file that Perceval saved, or the dotted name of a function. Either gives a circuit, or a circuit and
            its input state. None is an example, which needs no Perceval and takes the arguments `modes` and `photons`.
        arguments: Of that function.
        input_state: The photons in each mode. It replaces the source's own.
        trainable_parameters: Prefixes of the weights' names. None is every parameter that is no input.
        input_parameters: Prefixes of the inputs' names.
        space: `fock` for all outcomes, or `unbunched` for those with at most one photon in a mode, over their sum.
        batch: Rows of inputs.
        kernel: `tuned`, or `reference` for plain array code.
        dtype: `float32` or `float64`.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads import run_once
        >>> outputs = run_once(UserCircuit(arguments={"modes": 3}, input_state=[2, 0, 1]), NumpyBackend().open())
        >>> outputs["probabilities"].shape, outputs["grad_weights"].shape, outputs["grad_inputs"].shape
        ((32, 10), (12,), (32, 3))
    """

    source: str | None = None
    arguments: dict[str, object] = field(default_factory=dict)
    input_state: list[int] | None = None
    trainable_parameters: str | list[str] | None = None
    input_parameters: str | list[str] | None = None
    space: Space = "fock"
    batch: int = 32
    kernel: Literal["tuned", "reference"] = "tuned"
    dtype: Precision = "float32"

    presentation: ClassVar[Presentation] = {"settings": ["kernel"], "size_metric": "states"}

    def __post_init__(self) -> None:
        require_range(self, 1, math.inf, "batch")
        if not isinstance(self.arguments or {}, dict):
            raise ValueError(f"arguments are set by name, as workload.arguments.NAME=VALUE; got {self.arguments!r}")
        self._original: Any = None  # Perceval's circuit
        self.reading = self._read_example() if self.source is None else self._read(self.source)
        self.circuit = self.reading.circuit
        self.layout = Layout(self.circuit, 1, self.batch, self.dtype)
        if self.dtype == "float32" and self.space == "fock" and self.circuit.photons > FLOAT32_PHOTONS:
            cause = f"More than {FLOAT32_PHOTONS} photons have factorials beyond float32. Use workload.dtype=float64"
            raise Conflict(" ".join([*self._size_notes(), cause]))

    def _read_example(self) -> Reading:
        for name, own in (("trainable_parameters", "t"), ("input_parameters", "x")):
            if getattr(self, name) not in (None, own, [own]):
                raise ValueError(f"{name} is always [{own}] in the example. Name your own circuit in workload.source")
        return example(self.arguments or {}, self.input_state, self.space)

    def _read(self, source: str) -> Reading:
        if find_spec("perceval") is None:
            raise Unavailable(f"Reading {source} needs Perceval. Run {install_line('perceval')}.")
        from workloads.photonics.perceval_reader import read_perceval
        from workloads.photonics.saved import prefixes_of_the_rest

        self._original, own_state = load(source, self.arguments or {})
        state = own_state if self.input_state is None else self.input_state
        inputs = [self.input_parameters] if isinstance(self.input_parameters, str) else self.input_parameters or []
        trainable = self.trainable_parameters
        if state is None:
            modes = self._original.m
            some = ",".join(str(1 - mode % 2) for mode in range(min(modes, 12))) + ",..." * (modes > 12)
            raise ValueError(
                f"input_state is needed, since {source} gives none. List the photons in each of its {modes} modes, "
                f"such as 'workload.input_state=[{some}]'"
            )
        if trainable is None:
            trainable = prefixes_of_the_rest(self._original, inputs)
        try:
            return read_perceval(self._original, state, trainable, inputs, self.space)
        except TypeError as error:
            raise ValueError(f"source {source}: {error}") from None

    def _size_notes(self) -> list[str]:
        circuit = self.circuit
        note = (
            f"The input state's {circuit.photons} photons in {circuit.modes} modes have {circuit.states:.2g} outcomes, "
            "all of which are held in memory for each row of the batch. Fewer photons save the most."
        )
        return [note] if circuit.states > _MANY_OUTCOMES else []

    def notes(self) -> list[str]:
        is_assumed = self.source and self.trainable_parameters is None and self.circuit.weights
        note = "trainable_parameters is null, so every parameter that is no input is trainable."
        return [note, *self._size_notes()] if is_assumed else self._size_notes()

    def load_kernels(self, backend: Backend) -> None:
        simulator_class(self.kernel, backend)
        if backend.library == "torch":
            import_module("workloads.photonics.nn")

    @property
    def _value_bytes(self) -> int:
        """Of the weights and the inputs."""
        return self.layout.angle_bytes + self.layout.itemsize * self.batch * self.circuit.inputs

    def memory_estimate(self, backend: Backend) -> int:
        own = 3 * self.layout.output_bytes + 2 * self._value_bytes  # the probabilities, the scores and their product
        return own + simulator_bytes(self.layout, self.kernel, backend)

    def worker_memory(self, backend: Backend) -> int:
        layout, check = self.layout, self._chunks(backend).peak_bytes() + 2 * self._value_bytes
        if backend.on_gpu:
            return max(staging_bytes(layout, self.kernel), 2 * layout.output_bytes + check)
        between_trials = layout.output_bytes + transient_bytes(layout, self.kernel, backend)  # free for the check
        return self.memory_estimate(backend) + max(check - between_trials, 0)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> "_Trial":
        weights = rng.uniform(*np.reshape(self.reading.weight_ranges, (-1, 2)).T)
        inputs = rng.uniform(0, math.tau, (self.batch, self.circuit.inputs))
        scores = backend.asarray(rng.random((self.batch, self.circuit.states), np.float32) - 0.5, self.dtype)
        kind = _ModuleTrial if backend.library == "torch" else _AdjointTrial
        return kind(
            self, backend, Given(backend.asarray(weights, self.dtype), backend.asarray(inputs, self.dtype), scores)
        )

    def check(self, outputs: Outputs, trial: "_Trial", backend: Backend, rng: np.random.Generator) -> dict[str, float]:
        if self._original is not None:
            from workloads.photonics.saved import own_unitary

            check_reading(self.circuit, Probe(*own_unitary(self._original, self.reading, rng)))
        return check_pass(outputs, Given(*map(backend.to_numpy, trial.given)), self._chunks(backend))

    def _chunks(self, backend: Backend) -> Chunks:
        return Chunks(self.circuit, self.batch, backend.thread_count)

    def metrics(self, outputs: Outputs) -> Metrics:
        circuit = self.circuit
        sizes = {"states": circuit.states, "modes": circuit.modes, "photons": circuit.photons}
        parts = {"parameters": circuit.weights, "inputs": circuit.inputs, "elements": len(circuit.elements or ())}
        return sizes | parts | {"loss": float(outputs["loss"])}

    def images(self) -> dict[str, Drawing]:
        return {"circuit": Drawing(draw(self.circuit, self.reading.weight_names, self.reading.input_names))}


class _Trial:
    def __init__(self, backend: Backend, given: Given) -> None:
        self.backend, self.given = backend, given

    def _forward(self) -> Array:
        raise NotImplementedError

    def _backward(self, probabilities: Array, loss: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("forward"):
            probabilities = self._forward()
            with self.backend.operation("loss"):
                loss = (probabilities * self.given.scores).sum()
        with phase("backward"):
            grad_weights, grad_inputs = self._backward(probabilities, loss)
        return {"probabilities": probabilities, "loss": loss, "grad_weights": grad_weights, "grad_inputs": grad_inputs}


class _AdjointTrial(_Trial):
    """For libraries without autograd."""

    def __init__(self, workload: UserCircuit, backend: Backend, given: Given) -> None:
        super().__init__(backend, given)
        self._simulator = simulator_class(workload.kernel, backend)(workload.layout, backend)

    def _forward(self) -> Array:
        return self._simulator.forward(self.given.weights[None], self.given.inputs)[0]

    def _backward(self, probabilities: Array, loss: Array) -> tuple[Array, Array]:
        grad_weights, grad_inputs = self._simulator.backward(self.given.scores[None], probabilities[None])
        return grad_weights[0], grad_inputs


class _ModuleTrial(_Trial):
    """Times the public PyTorch module."""

    def __init__(self, workload: UserCircuit, backend: Backend, given: Given) -> None:
        import torch

        from workloads.photonics.nn import QuantumLayer

        super().__init__(backend, given)
        self._layer = QuantumLayer.from_reading(workload.reading, kernel=workload.kernel, dtype=given.weights.dtype)
        self._layer.bind(backend, given.weights, workload.batch)
        self._inputs, self._grad = torch.nn.Parameter(given.inputs), torch.autograd.grad

    def _forward(self) -> Array:
        return self._layer(self._inputs)

    def _backward(self, probabilities: Array, loss: Array) -> tuple[Array, Array]:
        grad_weights, grad_inputs = self._grad(loss, (self._layer.weights, self._inputs))
        return grad_weights, grad_inputs
