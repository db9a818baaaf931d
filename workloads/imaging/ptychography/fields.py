"""The fields that say what to recover, and which solver can."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, cast, get_args

from workloads.base import Conflict
from workloads.imaging.refining import Refinable

SolverName: TypeAlias = Literal["auto", "ep", "refining"]
REFINABLE: tuple[Refinable, ...] = get_args(Refinable)


def parse_refine(value: str | Sequence[str] | None) -> tuple[Refinable, ...]:
    """A list, or one text of words with commas between them. The order does not matter."""
    words = value.strip("[] ").split(",") if isinstance(value, str) else value or ()
    asked = {str(word).strip().lower() for word in words} - {""}
    if unknown := sorted(asked - set(REFINABLE)):
        raise ValueError(f"refine must be a list from {', '.join(REFINABLE)}; got {', '.join(unknown)}")
    return cast("tuple[Refinable, ...]", tuple(word for word in REFINABLE if word in asked))


def needs_refining(solver: SolverName, refine: Sequence[str], modes: int, near: bool) -> bool:
    """Whether the refining solver runs. Expectation propagation takes one known probe in the far field."""
    beyond = {
        f"refine {', '.join(refine)}": refine,
        f"use {modes} probe modes": modes > 1,
        "work in the near field": near,
    }
    lacking = [words for words, asked in beyond.items() if asked]
    if solver == "ep" and lacking:
        raise Conflict(f"solver=ep cannot {' or '.join(lacking)}. Set solver=auto")
    return solver == "refining" or bool(lacking)
