"""Input states, as the mode that each photon enters (`Circuit.sources`)."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, get_args

from workloads.base import Conflict, require_choice
from workloads.photonics.circuits.description import MAX_PHOTONS, Space


def spread_sources(modes: int, photons: int) -> tuple[int, ...]:
    if photons > modes:
        raise Conflict(f"photons={photons} need a mode each, but modes={modes}. Lower photons or raise modes")
    if photons == 1:
        return (modes // 2,)
    return tuple(k * modes // photons for k in range(photons))


def alternate_sources(modes: int, photons: int) -> tuple[int, ...]:
    if 2 * photons - 1 > modes:
        raise Conflict(
            f"photons enter modes 0, 2, 4, ..., so modes={modes} holds at most {(modes + 1) // 2}; "
            f"got photons={photons}. Lower photons or raise modes"
        )
    return tuple(range(0, 2 * photons, 2))


def _is_count(value: object) -> bool:
    return isinstance(value, Real) and value % 1 == 0 and not value < 0


def sources_of(input_state: Any, modes: int, space: Space) -> tuple[int, ...]:
    """The mode of each photon, from the number of photons in each mode.

    The modes take turns in the result. If many photons came from one mode and then many from another, the terms of
    an amplitude would cancel down to their rounding errors.
    """
    counts = input_state.tolist() if hasattr(input_state, "tolist") else input_state
    if not isinstance(counts, Sequence) or not all(map(_is_count, counts)):
        raise ValueError(f"input_state must list the photons in each mode, such as [1, 0, 1]; got {input_state!r}")
    occupations = [int(count) for count in counts]
    photons = sum(occupations)
    require_choice("space", space, get_args(Space))
    if len(occupations) != modes:
        raise ValueError(
            f"input_state has length {len(occupations)}, but the circuit has {modes} modes. "
            "Give the number of photons in each mode"
        )
    if not 1 <= photons <= MAX_PHOTONS:
        raise ValueError(f"input_state must hold from 1 to {MAX_PHOTONS} photons; got {photons}")
    if space == "unbunched" and photons > modes:
        raise ValueError(f"input_state has {photons} photons, so no outcome of {modes} modes is unbunched. Use fock")
    # Each mode's photons get evenly spaced places between 0 and 1.
    places = [((k + 0.5) / count, mode) for mode, count in enumerate(occupations) for k in range(count)]
    return tuple(mode for _, mode in sorted(places))
