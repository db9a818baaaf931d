"""All that a Perceval object holds besides its circuit. Each part is used, changes nothing, or is refused by name.

docs/circuits.md has the table.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from backends.base import install_line
from workloads.base import some_of

try:
    import perceval
    import perceval.serialization
    from perceval.components import PS, ACircuit, AComponent, IDetector
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"Reading a Perceval circuit needs Perceval. Run {install_line('perceval')}.") from error

# Entries of a dict that matter even if their values are plain. Perceval's payloads for remote jobs have these names.
_UNSUPPORTED_KEYS = {"noise": "noise", "heralds": "heralds", "postselect": "post-selection"}


class PercevalDevice(NamedTuple):
    """A Perceval circuit, with what came with it."""

    circuit: Any
    input_state: Any = None
    noise_models: tuple[Any, ...] = ()
    least_photons: int = 0  # the photon filter: outcomes with fewer photons are discarded
    notes: tuple[str, ...] = ()


class _PhotonFilter(NamedTuple):
    least_photons: int


class _Unsupported(NamedTuple):
    name: str


def _is_percevals(value: object) -> bool:
    if isinstance(value, list | tuple) and any(map(_is_percevals, value)):
        return True
    return any(kind.__module__.startswith(("perceval", "exqalibur")) for kind in type(value).__mro__)


def _experiment_parts(experiment: Any) -> Iterator[Any]:
    others = {type(part).__name__ for _, part in experiment.components if not isinstance(part, ACircuit)}
    yield from map(_Unsupported, sorted(others))
    if experiment.heralds or experiment.in_heralds:
        yield _Unsupported("heralds")
    if experiment.circuit_size and not others:
        yield experiment.unitary_circuit()
    yield experiment.input_state
    yield experiment.noise
    yield experiment.post_select_fn
    yield from experiment.detectors
    yield _PhotonFilter(experiment.min_photons_filter or 0)


def _dict_parts(entries: dict[Any, Any]) -> Iterator[Any]:
    for key, value in entries.items():
        if key == "input_state" or _is_percevals(value):
            yield from _parts(value)
        elif key in _UNSUPPORTED_KEYS and value:
            yield _Unsupported(_UNSUPPORTED_KEYS[key])


def _parts(found: Any) -> Iterator[Any]:
    """Takes processors, experiments, lists and dicts apart. Some of the parts may be None."""
    if hasattr(found, "experiment"):  # a processor, whose noise model need not be its experiment's
        yield from _parts(found.experiment)
        yield getattr(found, "noise", None)
    elif isinstance(found, perceval.Experiment):
        yield from _experiment_parts(found)
    elif isinstance(found, perceval.Matrix):
        if found.is_symbolic() or not found.is_unitary():
            raise ValueError("its Matrix is not a unitary matrix of numbers. Give one that is, or a circuit")
        yield perceval.Unitary(found)
    elif isinstance(found, dict):
        yield from _dict_parts(found)
    elif isinstance(found, list | tuple) and any(map(_is_percevals, found)):
        for value in found:
            yield from _parts(value)
    else:
        yield found


def _unsupported_name(part: Any) -> str | None:
    if isinstance(part, _Unsupported):
        return part.name
    if isinstance(part, perceval.PostSelect) and part.has_condition:
        return "post-selection"
    if isinstance(part, IDetector) and part.type.name != "PNR":
        return "detectors"
    return None


def find_device(found: Any) -> PercevalDevice:
    """The one circuit in what a file holds, a function returned or the user passed."""
    parts = [part for part in _parts(found) if part is not None]
    unsupported = list(dict.fromkeys(filter(None, map(_unsupported_name, parts))))
    if unsupported:
        cure = "Give the circuit alone to simulate the ideal device"
        if "detectors" in unsupported:
            cure += "; the output 'clicks' has a threshold detector on every mode"
        raise ValueError(f"the experiment's {' and '.join(unsupported)} cannot be simulated. {cure}")

    noise_models = tuple(part for part in parts if isinstance(part, perceval.NoiseModel))
    least_photons = max((part.least_photons for part in parts if isinstance(part, _PhotonFilter)), default=0)
    dealt_with = perceval.NoiseModel | perceval.PostSelect | IDetector | _PhotonFilter
    rest = [part for part in parts if not isinstance(part, dealt_with)]
    circuits = [part for part in rest if isinstance(part, AComponent)]
    states = [part for part in rest if not isinstance(part, AComponent)]
    if len(circuits) != 1 or len(states) > 1:
        kinds = some_of(type(part).__name__ for part in rest) or ("None" if found is None else "no circuit")
        raise ValueError(f"it must give one Perceval circuit, or a circuit and its input state; got {kinds}")
    return PercevalDevice(circuits[0], states[0] if states else None, noise_models, least_photons)


def _noise_that_matters(noise: Any, device: PercevalDevice, photons: int) -> Iterator[str]:
    """The fields of a noise model that would change the result."""
    can_lose_photons = device.least_photons < photons
    has_phases = any(isinstance(part, PS) for _, part in device.circuit)
    matters = {
        "brightness": can_lose_photons,
        "transmittance": can_lose_photons,
        "indistinguishability": photons > 1,
        "g2": True,
        "phase_error": has_phases,
        "phase_imprecision": has_phases,
    }
    ideal = perceval.NoiseModel()
    for name in matters:
        value = getattr(noise, name)
        if matters[name] and value != getattr(ideal, name):
            yield f"{name}={value:g}"


def require_ideal(device: PercevalDevice, photons: int) -> None:
    """Refuse a device on which so many photons do not behave as on an ideal one."""
    if device.least_photons > photons:
        raise ValueError(
            f"min_detected_photons_filter is {device.least_photons}, but input_state has {photons} photons, "
            "so no outcome would pass. Lower the filter"
        )
    for noise in device.noise_models:
        fields = list(_noise_that_matters(noise, device, photons))
        if fields:
            raise ValueError(
                f"the noise model cannot be simulated ({', '.join(fields)}). Leave it out to simulate the ideal device"
            )
