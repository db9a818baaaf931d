"""All that a Perceval object holds besides its circuit. Each part is used, changes nothing, or is refused by name.

docs/circuits.md has the table.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from backends.base import install_line
from workloads.base import some_of
from workloads.photonics.circuits.hardware import Device, Heralds, Response
from workloads.photonics.circuits.noise import Noise, read_noise

try:
    import perceval
    import perceval.serialization
    from perceval.components import ACircuit, AComponent, IDetector
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"Reading a Perceval circuit needs Perceval. Run {install_line('perceval')}.") from error

# Entries of a dict that matter even if their values are plain. Perceval's payloads for remote jobs have these names.
_UNSUPPORTED_KEYS = {"noise": "noise", "heralds": "heralds", "postselect": "post-selection"}


class PercevalDevice(NamedTuple):
    """A Perceval circuit, with what came with it."""

    circuit: Any
    input_state: Any = None
    surroundings: Device = Device()  # all but its detectors, whose tables depend on the number of photons
    detectors: tuple[Any, ...] = ()  # Perceval's, or None, for each mode
    notes: tuple[str, ...] = ()


class _Selection(NamedTuple):
    heralds: Heralds
    input_heralds: Heralds
    least_photons: int


class _Detectors(NamedTuple):
    by_mode: tuple[Any, ...]


class _Unsupported(NamedTuple):
    name: str


def _is_percevals(value: object) -> bool:
    if isinstance(value, list | tuple) and any(map(_is_percevals, value)):
        return True
    return any(kind.__module__.startswith(("perceval", "exqalibur")) for kind in type(value).__mro__)


def _experiment_parts(experiment: Any, noise: Any) -> Iterator[Any]:
    others = {type(part).__name__ for _, part in experiment.components if not isinstance(part, ACircuit)}
    yield from map(_Unsupported, sorted(others))
    if experiment.circuit_size and not others:
        yield experiment.unitary_circuit()
    yield experiment.input_state
    yield noise
    yield experiment.post_select_fn
    yield _Detectors(tuple(experiment.detectors))
    yield _Selection(
        heralds=tuple(sorted(experiment.heralds.items())),
        input_heralds=tuple(sorted(experiment.in_heralds.items())),
        least_photons=experiment.min_photons_filter or 0,
    )


def _dict_parts(entries: dict[Any, Any]) -> Iterator[Any]:
    for key, value in entries.items():
        if key == "input_state" or _is_percevals(value):
            yield from _parts(value)
        elif key in _UNSUPPORTED_KEYS and value:
            yield _Unsupported(f"{_UNSUPPORTED_KEYS[key]}, given as plain values,")


def _parts(found: Any) -> Iterator[Any]:
    """Takes processors, experiments, lists and dicts apart. Some of the parts may be None."""
    if hasattr(found, "experiment"):  # a processor, whose own noise model counts if its experiment has none
        noise = found.experiment.noise
        yield from _experiment_parts(found.experiment, getattr(found, "noise", None) if noise is None else noise)
    elif isinstance(found, perceval.Experiment):
        yield from _experiment_parts(found, found.noise)
    elif isinstance(found, perceval.Matrix):
        if found.is_symbolic() or not found.is_unitary():
            raise ValueError("its Matrix is not a unitary matrix of numbers. Give one that is, or a circuit")
        yield perceval.Unitary(found)
    elif isinstance(found, dict):
        yield from _dict_parts(found)
    elif isinstance(found, IDetector):
        yield _Detectors((found,))
    elif isinstance(found, list | tuple) and found and all(isinstance(each, IDetector | None) for each in found):
        yield _Detectors(tuple(found))
    elif isinstance(found, list | tuple) and any(map(_is_percevals, found)):
        for value in found:
            yield from _parts(value)
    else:
        yield found


def _counts_exactly(detector: Any) -> bool:
    return detector is None or detector.type.name == "PNR"


def _only_one(what: str, found: list[Any], default: Any) -> Any:
    different = list(dict.fromkeys(found))
    if len(different) > 1:
        raise ValueError(f"it holds {len(different)} different {what}. Keep the one that is meant")
    return different[0] if different else default


def _surroundings(parts: list[Any]) -> Device:
    models = [read_noise(part) for part in parts if isinstance(part, perceval.NoiseModel)]
    conditions = [str(part) for part in parts if isinstance(part, perceval.PostSelect) and part.has_condition]
    selection = next((part for part in parts if isinstance(part, _Selection)), _Selection((), (), 0))
    return Device(
        noise=_only_one("noise models", [noise for noise in models if noise != Noise()], Noise()),
        postselection=_only_one("post-selections", conditions, ""),
        **selection._asdict(),
    )


def _detectors(parts: list[Any], modes: int) -> tuple[Any, ...]:
    lists = [part.by_mode for part in parts if isinstance(part, _Detectors)]
    detectors = _only_one("sets of detectors", [each for each in lists if not all(map(_counts_exactly, each))], ())
    if detectors and len(detectors) != modes:
        raise ValueError(f"it lists {len(detectors)} detectors for {modes} modes. Give one, or None, for each mode")
    return detectors


def find_device(found: Any) -> PercevalDevice:
    """The one circuit in what a file holds, a function returned or the user passed."""
    parts = [part for part in _parts(found) if part is not None]
    unsupported = dict.fromkeys(part.name for part in parts if isinstance(part, _Unsupported))
    if unsupported:
        raise ValueError(
            f"the experiment's {' and '.join(unsupported)} cannot be simulated. Give an Experiment that has only "
            "unitary components, detectors, heralds, a PostSelect and a NoiseModel; loss is its transmittance"
        )

    dealt_with = perceval.NoiseModel | perceval.PostSelect | _Detectors | _Selection
    rest = [part for part in parts if not isinstance(part, dealt_with)]
    circuits = [part for part in rest if isinstance(part, AComponent)]
    states = [part for part in rest if not isinstance(part, AComponent)]
    if len(circuits) != 1 or len(states) > 1:
        kinds = some_of(type(part).__name__ for part in rest) or ("None" if found is None else "no circuit")
        raise ValueError(f"it must give one Perceval circuit, or a circuit and its input state; got {kinds}")
    state = states[0] if states else None
    return PercevalDevice(circuits[0], state, _surroundings(parts), _detectors(parts, circuits[0].m))


def response_of(detector: Any, most_photons: int) -> Response | None:
    """A detector's table, from its own `detect`. None is one that counts so many photons exactly."""
    if _counts_exactly(detector):
        return None
    table = np.zeros((most_photons + 1, most_photons + 1))
    for photons, row in enumerate(table):
        shown = detector.detect(photons)
        for state, chance in shown.items() if hasattr(shown, "items") else [(shown, 1.0)]:
            row[state.n] += max(chance, 0.0)
    return None if np.array_equal(table, np.eye(len(table))) else tuple(map(tuple, table.tolist()))
