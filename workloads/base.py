"""What the built-in workloads share: running one, and checking fields and answers."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from backends import Backend
from workloads.protocol import Conflict as Conflict
from workloads.protocol import Host as Host
from workloads.protocol import Metrics as Metrics
from workloads.protocol import Outputs as Outputs
from workloads.protocol import Phase as Phase
from workloads.protocol import Presentation as Presentation
from workloads.protocol import Workload

Precision: TypeAlias = Literal["float32", "float64"]

TOLERANCE = {"float32": 1e-3, "float64": 1e-9}
_MOST_NAMED = 6


class _Untimed:
    """A trial's `phase` that times nothing, and keeps no curves and no state."""

    def __call__(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def log(self, name: str, value: SupportsFloat, step: int | None = None) -> None:
        pass

    def save(self, state: object) -> None:
        pass

    def restore(self) -> Any:
        return None


untimed: Phase = _Untimed()


def to_host(outputs: Mapping[str, Any] | None, backend: Backend) -> dict[str, Host]:
    if outputs is not None and not isinstance(outputs, Mapping):
        raise TypeError(f"a trial returns a dict of named outputs, or None; got {type(outputs).__name__}")
    return {str(name): backend.to_numpy(value) for name, value in (outputs or {}).items()}


def run_once(workload: Workload, backend: Backend, seed: int = 0) -> dict[str, Host]:
    """Prepare a workload on an opened backend, run one trial and return its outputs as NumPy arrays."""
    return to_host(workload.prepare(backend, np.random.default_rng(seed))(untimed), backend)


def require_range(owner: object, low: float, high: float, *names: str) -> None:
    for name in names:
        value = getattr(owner, name)
        if not low <= value <= high:
            bound = f"at least {low:g}" if value < low else f"from {low:g} to {high:,.10g}"
            raise ValueError(f"{name} must be {bound}; got {value}")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def some_of(words: Iterable[str]) -> str:
    listed = list(words)
    more = f" and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(listed[:_MOST_NAMED]) + more


def parse_shape(value: str | int | Sequence[int], rank: int) -> tuple[int, ...]:
    """Read `1x4x4`, `4X4`, `[4, 4]` or one side of a square. Leading sides of 1 may be left out."""
    words = re.split(r"\s*[xX×,]\s*", value.strip(" []()")) if isinstance(value, str) else np.ravel(value)
    sides = [int(word) if str(word).isdecimal() else 0 for word in words]
    if len(sides) == 1:
        sides = [sides[0], sides[0]]
    while len(sides) > rank and sides[0] == 1:
        del sides[0]
    if not 2 <= len(sides) <= rank or min(sides) < 1:
        example = "1x4x4 (channels, height, width)" if rank == 3 else "512x512 (height, width)"
        raise ValueError(f"image_shape must be positive whole numbers such as {example}; got {value}")
    return (1,) * (rank - len(sides)) + tuple(sides)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def complex_of(dtype: DTypeLike) -> np.dtype[Any]:
    return np.result_type(dtype, np.complex64)


def expect_small(what: str, error: float, tolerance: float) -> float:
    """Fail a check unless the error is within the tolerance; NaN never is."""
    if not error <= tolerance:
        raise AssertionError(f"{what}: error {error:.3g}, above the tolerance of {tolerance:.3g}")
    return float(error)


def relative_error(actual: Any, expected: Any) -> float:
    """The largest difference, as a share of the largest expected value."""
    return float(np.max(np.abs(actual - expected)) / max(np.max(np.abs(expected)), 1e-300))
