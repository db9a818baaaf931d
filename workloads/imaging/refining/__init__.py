"""Ptychography by preconditioned gradient descent, which refines the probe, positions, background and flux too."""

from workloads.imaging.refining.footprint import Footprint
from workloads.imaging.refining.previews import Orientation, score_orientations
from workloads.imaging.refining.scan import NearField, Options, Refinable, Scan
from workloads.imaging.refining.solver import load_kernels, unsupported
from workloads.imaging.refining.trial import RefiningTrial

__all__ = [
    "Footprint",
    "NearField",
    "Options",
    "Orientation",
    "Refinable",
    "RefiningTrial",
    "Scan",
    "load_kernels",
    "score_orientations",
    "unsupported",
]
