"""Phase retrieval: four forward models over expectation propagation, and a second solver for ptychography."""

from workloads.imaging.models import CodedDiffraction, Holography, RandomCDI
from workloads.imaging.ptychography import Ptychography

__all__ = ["CodedDiffraction", "Holography", "Ptychography", "RandomCDI"]
