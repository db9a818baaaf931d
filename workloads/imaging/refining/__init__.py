"""Ptychography by preconditioned gradient descent, which refines the probe, positions, background and flux too."""

from workloads.imaging.refining.footprint import RefiningFootprint
from workloads.imaging.refining.previews import Orientation, score_orientations
from workloads.imaging.refining.scan import NearField, Refinable, RefiningOptions, Scan
from workloads.imaging.refining.solver import load_kernels, unsupported
from workloads.imaging.refining.trial import RefiningTrial

# Released programs use these shorter names.
Footprint = RefiningFootprint
Options = RefiningOptions

__all__ = [
    "Footprint",
    "NearField",
    "Options",
    "Orientation",
    "Refinable",
    "RefiningFootprint",
    "RefiningOptions",
    "RefiningTrial",
    "Scan",
    "load_kernels",
    "score_orientations",
    "unsupported",
]
