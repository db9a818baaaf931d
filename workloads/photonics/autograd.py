"""Released pickles import this name from here."""

from workloads.photonics.bridge.autograd import SimulatorPool

__all__ = ["SimulatorPool"]
