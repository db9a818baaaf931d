"""A device's noise, under the names of Perceval's `NoiseModel`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from typing import Any

from workloads.base import Conflict, require_choice, require_range

TRAINABLE = ("brightness", "transmittance", "indistinguishability", "g2")


@dataclass(frozen=True)
class Noise:
    """The defaults are an ideal device's. docs/devices.md says what each field does."""

    brightness: float = 1.0
    transmittance: float = 1.0
    indistinguishability: float = 1.0
    g2: float = 0.0
    g2_distinguishable: bool = True
    phase_error: float = 0.0
    phase_imprecision: float = 0.0

    def __post_init__(self) -> None:
        require_range(self, 0, 1, *TRAINABLE)
        require_range(self, 0, math.pi, "phase_error")
        require_range(self, 0, math.inf, "phase_imprecision")
        if math.isinf(self.phase_imprecision):
            raise ValueError("phase_imprecision must be finite. An exact phase shifter has 0")
        if self.brightness * self.g2 > 0.5:
            raise Conflict(
                f"brightness times g2 can be at most 0.5; got brightness={self.brightness:g} and g2={self.g2:g}. "
                "Lower one of them"
            )

    def changes(self) -> dict[str, float]:
        """The fields that differ from an ideal device's. `g2_distinguishable` does nothing by itself."""
        ideal = asdict(Noise(g2_distinguishable=self.g2_distinguishable))
        return {name: value for name, value in asdict(self).items() if value != ideal[name]}


NOISE_FIELDS = tuple(field.name for field in fields(Noise))


def _field_value(name: str, value: Any) -> Any:
    if name == "g2_distinguishable":
        if not isinstance(value, bool):
            raise ValueError(f"g2_distinguishable must be true or false; got {value!r}")
        return value
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{name} must be a number; got {value!r}")
    return float(value)


def read_noise(given: Any, own: Noise | None = None) -> Noise:
    """A `NoiseModel` replaces the device's `own` noise. A dict changes only the fields that it gives a value."""
    own = own or Noise()
    if given is None:
        return own
    if not isinstance(given, Mapping):
        if not all(hasattr(given, name) for name in NOISE_FIELDS):
            raise ValueError(
                "noise is set by name: as a Perceval NoiseModel, as a dict such as {'transmittance': 0.8}, "
                f"or as workload.noise.NAME=VALUE; got {given!r}"
            )
        given = {name: getattr(given, name) for name in NOISE_FIELDS}
    for name in given:
        require_choice("a field of noise", name, NOISE_FIELDS)
    return replace(own, **{name: _field_value(name, value) for name, value in given.items() if value is not None})


def given_fields(noise: Any) -> dict[str, object]:
    """A workload's `noise`, as just the fields that have a value. So an ideal case has none among its parameters."""
    if noise is None:
        return {}
    if not isinstance(noise, Mapping):
        return asdict(read_noise(noise))
    return {name: value for name, value in noise.items() if value is not None}


def read_trainable(names: str | Sequence[str] | None) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str) else list(names or ())
    for name in listed:
        require_choice("each entry of trainable_noise", name, TRAINABLE)
    return tuple(dict.fromkeys(listed))


def refuse_noise(given: Any, owner: str, cure: str) -> None:
    """For what simulates only an ideal device."""
    changes = read_noise(given).changes()
    if changes:
        named = ", ".join(f"noise.{name}={value:g}" for name, value in changes.items())
        raise Conflict(f"{owner} simulates only an ideal device, so it cannot take {named}. {cure}")
