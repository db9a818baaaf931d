"""Differentiable simulation of photons in meshes of interferometers."""

from workloads.photonics.interferometer import Interferometer
from workloads.photonics.qgan import QGAN

__all__ = ["QGAN", "Interferometer"]
