"""The user's own circuit: a forward and a backward pass through it."""

import math
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Literal, NoReturn

import numpy as np

from backends import Array, Backend, Unavailable
from backends.base import install_line
from workloads.base import Conflict, Metrics, Outputs, Phase, Precision, Presentation, require_range
from workloads.photonics.check.general import KnownUnitary, PassArguments, check_pass, check_reading
from workloads.photonics.check.oracle import Chunks
from workloads.photonics.check.readout import EXPECTED_OUTPUTS
from workloads.photonics.circuits.description import FLOAT32_PHOTONS, CircuitReading, Space
from workloads.photonics.circuits.diagram import draw
from workloads.photonics.circuits.equipping import equip_own
from workloads.photonics.circuits.example import example, example_sizes
from workloads.photonics.circuits.noise import given_fields
from workloads.photonics.circuits.parameters import as_list, prefixes_of_the_rest
from workloads.photonics.circuits.phases import draw_errors
from workloads.photonics.circuits.sources import check_arguments, load
from workloads.photonics.readout.chain import ArrayReadout, StageChain
from workloads.photonics.readout.operations import as_complex, as_pairs
from workloads.photonics.readout.outputs import Output
from workloads.photonics.recording import RecordedPhases, is_recorded_by_torch
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.memory import (
    as_conflict,
    check_memory,
    require_plan,
    simulator_bytes,
    staging_bytes,
    transient_bytes,
)
from workloads.photonics.simulate.simulators import load_simulator, new_simulator
from workloads.protocol import Drawing

_MANY_OUTCOMES = 10**7
_MOST_SHOWN_MODES = 12


def _sample_state(modes: int) -> str:
    """An input state for a message, with a photon in every other mode."""
    counts = [str(1 - mode % 2) for mode in range(min(modes, _MOST_SHOWN_MODES))]
    if modes > _MOST_SHOWN_MODES:
        counts.append("...")
    return ",".join(counts)


@dataclass
class UserCircuit:
    """A forward and a backward pass through a Perceval circuit.

    With the unitary `U(w, x)` and `nⱼ` photons entering mode `j`, the outcome with `sⱼ` photons in mode `j` has the
    probability `p(s) = |perm U[s, n]|² / Πⱼ sⱼ!·nⱼ!`. The `output` `y` is those probabilities, or is made from them.
    The loss is `Re Σ conj(g)·y` over the batch and the columns. Its fixed random scores `g` stand for whatever follows
    the circuit in a model. The trial returns the loss's gradients for the weights `w` and the inputs `x`.

    Args:
        source: A file that Perceval saved, a unitary as plain text, or the dotted name of a function. It gives a
            circuit and perhaps its input state, or a whole experiment. None is an example, which needs no Perceval and
            takes the arguments `modes` and `photons`.
        arguments: Of that function.
        input_state: The photons in each mode. It replaces the source's own.
        trainable_parameters: Prefixes of the weights' names. None is every parameter that is no input.
        input_parameters: Prefixes of the inputs' names.
        space: `fock`, `unbunched` or `dual_rail`, as for `QuantumLayer`.
        batch: Rows of inputs.
        kernel: `tuned`, or `reference` for plain array code.
        dtype: `float32` or `float64`.
        output: `probabilities`, `amplitudes`, `clicks` or `occupations`, as for `QuantumLayer`.
        noise: Fields of Perceval's `NoiseModel`. Each replaces the source's own.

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
    output: Output = "probabilities"
    noise: dict[str, object] = field(default_factory=dict)

    presentation: ClassVar[Presentation] = {
        "settings": ["kernel"],
        "size_metric": "states",
        "precision_field": "dtype",
        "error_metrics": [],
    }

    def __post_init__(self) -> None:
        require_range(self, 1, math.inf, "batch")
        if not isinstance(self.arguments or {}, dict):
            raise ValueError(f"arguments are set by name, as workload.arguments.NAME=VALUE; got {self.arguments!r}")
        self._original: Any = None  # Perceval's circuit
        self._source_notes: tuple[str, ...] = ()
        self.noise = given_fields(self.noise)
        with as_conflict():
            self.reading = self._read_example() if self.source is None else self._read(self.source)
            self.chain = StageChain(self.reading.circuit, self.output)
            self.circuit = self.chain.circuit
            self.layout = Layout(self.circuit, 1, self.batch, self.dtype)
            require_plan(self.layout)
        if self.dtype == "float32" and self.circuit.needs_float64:
            self._refuse_float32()

    def _refuse_float32(self) -> NoReturn:
        """float64 is advised only if it would help, which it does not if even one row cannot fit."""
        with as_conflict():
            check_memory(Layout(self.circuit, 1, 1, "float64"), self.kernel, Backend(1))
        cause = f"More than {FLOAT32_PHOTONS} photons have factorials beyond float32. Use workload.dtype=float64"
        raise Conflict(" ".join([*self._size_notes(), cause]))

    def _read_example(self) -> CircuitReading:
        for name, own in (("trainable_parameters", "t"), ("input_parameters", "x")):
            if getattr(self, name) not in (None, own, [own]):
                raise ValueError(f"{name} is always [{own}] in the example. Name your own circuit in workload.source")
        arguments = self.arguments or {}
        check_arguments("the example", example_sizes, arguments)
        modes, photons = example_sizes(**arguments)
        reading = example(modes, photons, self.input_state, self.space)
        return reading._replace(circuit=equip_own(reading.circuit, self.noise))

    def _read(self, source: str) -> CircuitReading:
        if find_spec("perceval") is None:
            raise Unavailable(f"Reading {source} needs Perceval. Run {install_line('perceval')}.")
        from workloads.photonics.circuits.perceval_reader import free_parameters, read_device

        device = load(source, self.arguments or {})
        self._original = device.circuit
        self._source_notes = device.notes
        if self.input_state is None and device.input_state is None:
            modes = device.circuit.m - len(device.surroundings.input_heralds)
            raise ValueError(
                f"input_state is needed, since {source} gives none. List the photons in each of its {modes} modes, "
                f"such as 'workload.input_state=[{_sample_state(modes)}]'"
            )
        inputs = as_list(self.input_parameters)
        trainable = self.trainable_parameters
        if trainable is None:
            trainable = prefixes_of_the_rest(list(free_parameters(device.circuit)), inputs)
        try:
            reading = read_device(device, self.input_state, trainable, inputs, self.space, self.noise)
        except TypeError as error:
            raise ValueError(f"source {source}: {error}") from None
        if reading.superposition is not None:
            raise ValueError(
                f"source {source} has a superposition (a StateVector or SVDistribution) as its input state, which only "
                "QuantumLayer takes. List the photons in each mode as workload.input_state"
            )
        return reading

    def _size_notes(self) -> list[str]:
        circuit = self.circuit
        note = (
            f"The input state's {circuit.photons} photons in {circuit.modes} modes have {circuit.states:.2g} outcomes, "
            "all of which are held in memory for each row of the batch. Fewer photons save the most."
        )
        return [note] if circuit.states > _MANY_OUTCOMES else []

    def notes(self) -> list[str]:
        notes = list(self._source_notes)
        if self.source and self.trainable_parameters is None and self.circuit.weights:
            notes.append("trainable_parameters is null, so every parameter that is no input is trainable.")
        return notes + self._size_notes()

    def load_kernels(self, backend: Backend) -> None:
        load_simulator(self.circuit, self.kernel, backend)
        if backend.library == "torch":
            import_module("workloads.photonics.nn")

    @property
    def _value_bytes(self) -> int:
        """The size of the weights and the inputs."""
        return self.layout.angle_bytes + self.layout.itemsize * self.batch * self.circuit.input_width

    @property
    def _score_shape(self) -> tuple[int, ...]:
        """The shape of the output, with a pair of reals for a complex number."""
        shape = (self.batch, self.chain.columns.size)
        return (*shape, 2) if self.circuit.amplitudes else shape

    @property
    def _score_bytes(self) -> int:
        return self.layout.itemsize * math.prod(self._score_shape)

    def memory_estimate(self, backend: Backend) -> int:
        layout = self.layout
        readout = self.chain.held_bytes(self.batch, layout.itemsize)
        loss = 2 * self._score_bytes  # the scores, and their product with the output
        own = layout.output_bytes + readout + loss + 2 * self._value_bytes
        running = own + simulator_bytes(layout, self.kernel, backend)
        return running if backend.on_gpu else max(running, self._score_bytes + self.chain.building_bytes())

    def worker_memory(self, backend: Backend) -> int:
        layout = self.layout
        expected_output = EXPECTED_OUTPUTS[self.output].peak_bytes(self.circuit)
        check = self._chunks(backend).peak_bytes() + expected_output + 2 * self._value_bytes
        if backend.on_gpu:
            return max(staging_bytes(layout, self.kernel), self.chain.building_bytes(), 2 * self._score_bytes + check)
        between_trials = layout.output_bytes + transient_bytes(layout, self.kernel, backend)  # free for the check
        return self.memory_estimate(backend) + max(check - between_trials, 0)

    def prepare(self, backend: Backend, rng: np.random.Generator) -> "_CircuitTrial":
        low, high = np.reshape(self.reading.weight_ranges, (-1, 2)).T
        given = PassArguments(
            weights=backend.asarray(rng.uniform(low, high), self.dtype),
            inputs=backend.asarray(rng.uniform(0, math.tau, (self.batch, self.circuit.inputs)), self.dtype),
            scores=backend.asarray(rng.random(self._score_shape, np.float32) - 0.5, self.dtype),
            phase_errors=backend.asarray(draw_errors(self.circuit, self.batch, rng), self.dtype),
        )
        return self._trial_class(backend)(self, backend, given)

    def _trial_class(self, backend: Backend) -> type["_CircuitTrial"]:
        if is_recorded_by_torch(self.layout, self.kernel, backend):
            return _CircuitRecordedTrial
        if backend.library == "torch":
            return _CircuitModuleTrial
        is_all_kernels = self.kernel == "tuned" and self.circuit.device is None and not self.chain.stages
        return _CircuitGraphTrial if backend.on_gpu and is_all_kernels else _CircuitAdjointTrial

    def check(
        self, outputs: Outputs, trial: "_CircuitTrial", backend: Backend, rng: np.random.Generator
    ) -> dict[str, float]:
        if self._original is not None:
            from workloads.photonics.circuits.perceval_reader import own_unitary

            check_reading(self.circuit, KnownUnitary(*own_unitary(self._original, self.reading, rng)))
        given = PassArguments(*map(backend.to_numpy, trial.given))
        return check_pass(outputs, self.output, given, self._chunks(backend))

    def _chunks(self, backend: Backend) -> Chunks:
        return Chunks(self.circuit, self.batch, backend.thread_count)

    def metrics(self, outputs: Outputs) -> Metrics:
        circuit = self.circuit
        sizes = {"states": circuit.states, "modes": circuit.modes, "photons": circuit.photons}
        parts = {"parameters": circuit.weights, "inputs": circuit.inputs, "elements": len(circuit.elements or ())}
        return sizes | parts | {"loss": float(outputs["loss"])}

    def images(self) -> dict[str, Drawing]:
        return {"circuit": Drawing(draw(self.circuit, self.reading.weight_names, self.reading.input_names))}


class _CircuitTrial:
    def __init__(self, workload: UserCircuit, backend: Backend, given: PassArguments) -> None:
        self.backend = backend
        self.given = given
        self._name = workload.output
        self._is_complex = workload.circuit.amplitudes

    def _forward(self) -> Array:
        raise NotImplementedError

    def _backward(self, loss: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _output_and_loss(self) -> tuple[Array, Array]:
        output = self._forward()
        with self.backend.operation("loss"):
            reals = as_pairs(output, self.backend) if self._is_complex else output
            return output, (reals * self.given.scores).sum()

    def __call__(self, phase: Phase) -> dict[str, Array]:
        with phase("forward"):
            output, loss = self._output_and_loss()
        with phase("backward"):
            grad_weights, grad_inputs = self._backward(loss)
        return {self._name: output, "loss": loss, "grad_weights": grad_weights, "grad_inputs": grad_inputs}


class _CircuitAdjointTrial(_CircuitTrial):
    """Calls the simulator, the readout and their adjoints, on libraries without autograd."""

    def __init__(self, workload: UserCircuit, backend: Backend, given: PassArguments) -> None:
        super().__init__(workload, backend, given)
        self._readout = ArrayReadout(workload.chain, workload.dtype, backend) if workload.chain.stages else None
        self._simulator = new_simulator(workload.layout, workload.kernel, backend)
        self._inputs = backend.xp.concatenate([given.inputs, given.phase_errors], axis=1)
        self._own_inputs = workload.circuit.inputs
        self._grad_output = as_complex(given.scores, backend) if self._is_complex else given.scores
        self._result: Array = None  # the simulator's, from the forward pass to the backward one

    def _forward(self) -> Array:
        self._result = self._simulator.forward(self.given.weights[None], self._inputs)
        return self._readout.forward(self._result[0]) if self._readout else self._result[0]

    def _backward(self, loss: Array) -> tuple[Array, Array]:
        grad_result = self._readout.adjoint(self._grad_output) if self._readout else self._grad_output
        grad_weights, grad_inputs = self._simulator.backward(grad_result[None], self._result)
        self._result = None
        return grad_weights[0], grad_inputs[:, : self._own_inputs]


class _CircuitGraphTrial(_CircuitTrial):
    """Replays the tuned kernels as CUDA graphs, on CuPy. The loss is array code behind the first."""

    def __init__(self, workload: UserCircuit, backend: Backend, given: PassArguments) -> None:
        from workloads.photonics.graphs import FixedPasses

        super().__init__(workload, backend, given)
        self._passes = FixedPasses(workload.layout, backend, given.weights, given.inputs, grad=given.scores)
        self._replay_forward = backend.replayable(self._passes.forward)
        self._replay_backward = backend.replayable(self._passes.backward)

    def _forward(self) -> Array:
        self._replay_forward()
        return self._passes.result[0]

    def _backward(self, loss: Array) -> tuple[Array, Array]:
        self._replay_backward()
        grad_weights, grad_inputs = self._passes.grads
        return grad_weights[0], grad_inputs


class _CircuitModuleTrial(_CircuitTrial):
    """Times the public PyTorch module."""

    def __init__(self, workload: UserCircuit, backend: Backend, given: PassArguments) -> None:
        import torch

        from workloads.photonics.nn import QuantumLayer

        super().__init__(workload, backend, given)
        self._layer = QuantumLayer.from_reading(
            workload.reading,
            output=workload.output,
            kernel=workload.kernel,
            device=given.weights.device,
            dtype=given.weights.dtype,
        )
        self._layer.bind(backend, given.weights, workload.batch)
        self._layer.use_phase_errors(given.phase_errors)
        self._inputs = torch.nn.Parameter(given.inputs)
        self._grad = torch.autograd.grad

    def _forward(self) -> Array:
        return self._layer(self._inputs)

    def _backward(self, loss: Array) -> tuple[Array, Array]:
        grad_weights, grad_inputs = self._grad(loss, (self._layer.weights, self._inputs))
        return grad_weights, grad_inputs


class _CircuitRecordedTrial(_CircuitModuleTrial):
    """Replays the module's phases as CUDA graphs."""

    def __init__(self, workload: UserCircuit, backend: Backend, given: PassArguments) -> None:
        super().__init__(workload, backend, given)
        self._phases = RecordedPhases(backend, super()._output_and_loss, super()._backward)

    def _output_and_loss(self) -> tuple[Array, Array]:
        return self._phases.forward()

    def _backward(self, loss: Array) -> tuple[Array, Array]:
        return self._phases.backward()
