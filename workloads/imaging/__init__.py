"""Phase retrieval by expectation propagation: four forward models over one solver."""

from workloads.imaging.models import CodedDiffraction, Holography, Ptychography, RandomCDI

__all__ = ["CodedDiffraction", "Holography", "Ptychography", "RandomCDI"]
