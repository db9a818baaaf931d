"""Ptychography from a beamline's file to a judged result: reading, screening, the choice of solver, and warnings."""

from workloads.imaging.ptychography.workload import Ptychography

__all__ = ["Ptychography"]
