"""The science. Importing a workload's parameter class loads no kernels."""

from workloads.base import Conflict, Phase, Trial, Workload, run_once

__all__ = ["Conflict", "Phase", "Trial", "Workload", "run_once"]
