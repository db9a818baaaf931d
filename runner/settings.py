"""The typed form of the config keys that belong to the runner itself; conf/ says what each means."""

import math
from dataclasses import dataclass

from workloads.base import require_range

MAX_CASES = 20_000


@dataclass
class Measure:
    processes: int = 3
    warmups: int | None = None
    samples: int | None = None
    budget: float = 1.5
    precision: float = 0.02
    min_sample: float = 0.002
    interleave: bool = False
    timeout: float = 900
    lock: bool = True

    def __post_init__(self) -> None:
        require_range(self, 1, 1000, "processes")
        require_range(self, 0, 1e6, "budget", "precision", "min_sample")
        require_range(self, 0.001, 1e8, "timeout")
        require_range(self, 0, 1e6, *["warmups"] * (self.warmups is not None))
        require_range(self, 1, 1e6, *["samples"] * (self.samples is not None))


@dataclass
class Tracking:
    enabled: bool = True
    uri: str | None = None
    experiment: str = "lumibench"

    def __post_init__(self) -> None:
        if not self.experiment.strip() or len(self.experiment) > 200:
            raise ValueError("experiment must be a name of 1 to 200 characters")


@dataclass
class Options:
    seed: int = 0
    save_outputs: bool = False
    profile: bool = False
    dry_run: bool = False
    fail_fast: bool = False
    plots: bool = True

    def __post_init__(self) -> None:
        require_range(self, 0, math.inf, "seed")
