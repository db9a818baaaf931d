"""The science. Importing a workload's parameter class loads no kernels."""

from workloads.base import run_once
from workloads.protocol import (
    Arrows,
    Captioned,
    Conflict,
    Drawing,
    Hooks,
    Metrics,
    Phase,
    Presentation,
    Scaled,
    Trial,
    Workload,
)

__all__ = [
    "Arrows",
    "Captioned",
    "Conflict",
    "Drawing",
    "Hooks",
    "Metrics",
    "Phase",
    "Presentation",
    "Scaled",
    "Trial",
    "Workload",
    "run_once",
]
