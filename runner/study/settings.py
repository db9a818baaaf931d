"""The config keys that belong to the runner itself, with their ranges. conf/ says what each means."""

import math
from typing import Annotated, Literal, NamedTuple, TypeAlias, TypedDict

MAX_CASES = 20_000

# Whether a group has time for more sets. It is "just spent" if the latest set used it up, and "overdrawn" after that.
Budget: TypeAlias = Literal["left", "just spent", "overdrawn"]


class Range(NamedTuple):
    low: float
    high: float = math.inf


class Measure(TypedDict):
    processes: Annotated[int | None, Range(1, 1000)]
    study_budget: Annotated[float, Range(0, 1e8)]
    case_budget: Annotated[float, Range(0, 1e8)]
    threshold: Annotated[float | None, Range(0)]
    warmups: Annotated[int | None, Range(0, 1e6)]
    samples: Annotated[int | None, Range(1, 1e6)]
    budget: Annotated[float, Range(0, 1e6)]
    precision: Annotated[float | None, Range(0, 1e6)]
    min_sample: Annotated[float, Range(0, 1e6)]
    interleave: bool
    once: bool
    timeout: Annotated[float, Range(0.001, 1e8)]
    lock: bool


def is_once(measure: Measure) -> bool:
    """Whether a worker calls the trial exactly once, as under `measure=once`. Older records lack that key."""
    return measure.get("once", False) and measure["warmups"] == 0 and measure["samples"] == 1


class Tracking(TypedDict):
    enabled: bool
    uri: str | None
    experiment: str


class Options(TypedDict):
    seed: Annotated[int, Range(0)]
    save_outputs: bool
    profile: bool
    dry_run: bool
    fail_fast: bool
    plots: bool


# For the keys that a user's own config leaves out.
MEASURE = Measure(
    processes=3,
    study_budget=24,
    case_budget=1,
    threshold=None,
    warmups=None,
    samples=None,
    budget=1.5,
    precision=0.02,
    min_sample=0.002,
    interleave=False,
    once=False,
    timeout=900,
    lock=True,
)
TRACKING = Tracking(enabled=True, uri=None, experiment="lumibench")
OPTIONS = Options(seed=0, save_outputs=False, profile=False, dry_run=False, fail_fast=False, plots=True)
