"""Released pickles import this name from here."""

from workloads.photonics.readout.images import ImageMap

__all__ = ["ImageMap"]
