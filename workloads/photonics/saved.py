"""Circuits as Perceval saves and holds them: its files, its experiments, and its own unitary."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import perceval
from perceval import serialization
from perceval.components import ACircuit

from workloads.base import Host
from workloads.photonics.perceval_reader import Component, Reading

_HOW_TO_SAVE = "Save it with perceval.serialization.serialize_to_file(circuit, name)"
_TEXT_MARKS = (":PCVL:", "pcvlar")


def _decode(content: bytes) -> Any:
    """JSON from `serialize_to_file` or an archive, the bare text of either, or the bytes of `serialize_binary`."""
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    if text.startswith(('"', "[", "{")):
        return serialization.deserialize(json.loads(text))
    if text.startswith(_TEXT_MARKS):
        return serialization.deserialize(text)
    return serialization.deserialize_circuit(content)


def read_saved(path: Path) -> Any:
    content = path.read_bytes()
    if content.startswith(b"\x80"):
        raise ValueError(f"it is a pickle, which is not read since it can run any code. {_HOW_TO_SAVE}")
    try:
        return _decode(content)
    except Exception as error:  # JSON, zlib, protobuf and Perceval each have kinds of their own
        cause = f"{type(error).__name__}: {str(error)[:100]}" if content else "it is empty"
        raise ValueError(f"it is damaged, or Perceval did not write it ({cause}). {_HOW_TO_SAVE}") from None


def _extras(experiment: Any) -> Iterator[str]:
    """What an experiment holds besides a circuit and its input state."""
    yield from sorted({type(part).__name__ for _, part in experiment.components if not isinstance(part, ACircuit)})
    has = {
        "noise model": experiment.noise is not None and experiment.noise != perceval.NoiseModel(),
        "heralds": experiment.heralds or experiment.in_heralds,
        "post-selection": experiment.post_select_fn is not None and experiment.post_select_fn.has_condition,
        "detectors": any(detector is not None and detector.type.name != "PNR" for detector in experiment.detectors),
    }
    yield from (name for name, is_there in has.items() if is_there)


def _contents(found: Any) -> Iterator[Any]:
    """The circuits and the states among what a file holds or a function returned."""
    found = getattr(found, "experiment", found)  # of a Processor
    if isinstance(found, perceval.Experiment):
        if extras := list(_extras(found)):
            raise ValueError(f"the experiment's {' and '.join(extras)} cannot be simulated. Give the circuit alone")
        yield from (found.unitary_circuit(), found.input_state)
    elif isinstance(found, perceval.Matrix):
        yield perceval.Unitary(found)
    elif isinstance(found, dict):
        named = [value for key, value in found.items() if key == "input_state" or _is_percevals(value)]
        yield from (part for value in named for part in _contents(value))
    elif isinstance(found, list | tuple) and any(map(_is_percevals, found)):
        yield from (part for value in found for part in _contents(value))
    else:
        yield found


def _is_percevals(value: object) -> bool:
    return any(kind.__module__.startswith(("perceval", "exqalibur")) for kind in type(value).__mro__)


def circuit_and_state(found: Any) -> tuple[Component, Any]:
    """The state is None if there is none."""
    parts = [part for part in _contents(found) if part is not None]
    circuits = [part for part in parts if isinstance(part, perceval.components.AComponent)]
    states = [part for part in parts if not isinstance(part, perceval.components.AComponent)]
    if len(circuits) != 1 or len(states) > 1:
        kinds = ", ".join(type(part).__name__ for part in parts[:6]) or ("None" if found is None else "no circuit")
        raise ValueError(f"it must give one Perceval circuit, or a circuit and its input state; got {kinds}")
    return circuits[0], states[0] if states else None


def prefixes_of_the_rest(circuit: Component, input_prefixes: Sequence[str]) -> list[str]:
    """The shortest prefixes that cover each named parameter which is no input."""
    names = [parameter.name for parameter in circuit.get_parameters() if not parameter.fixed]
    taken = {prefix[:length] for prefix in input_prefixes for length in range(len(prefix) + 1)}
    rest = (name for name in names if not name.startswith(tuple(input_prefixes)))
    shortest = (next((name[:k] for k in range(len(name)) if name[:k] not in taken), name) for name in rest)
    return list(dict.fromkeys(shortest))


def own_unitary(circuit: Component, reading: Reading, rng: np.random.Generator) -> tuple[Host, Host, Host]:
    """Random weights and inputs, and the unitary that Perceval works out for them. The circuit is left as it was."""
    by_name = {parameter.name: parameter for parameter in circuit.get_parameters()}
    parameters = [by_name[name] for name in (*reading.weight_names, *reading.input_names)]
    held = [float(parameter) if parameter.defined else None for parameter in parameters]
    try:
        for parameter in parameters:
            low, high = parameter.bounds
            low = low if low is not None else -1 if high is None else high - 1
            parameter.set_value(rng.uniform(low, low + 2 if high is None else min(high, low + 2)))
        weights, inputs = np.split(np.array([float(parameter) for parameter in parameters]), [reading.circuit.weights])
        return weights, inputs, np.array(circuit.compute_unitary(), complex)
    finally:
        for parameter, value in zip(parameters, held, strict=True):
            parameter.reset() if value is None else parameter.set_value(value)
