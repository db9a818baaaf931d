"""Differentiable simulation of photons in linear optical circuits."""

from workloads.photonics.interferometer import Interferometer
from workloads.photonics.qgan import QGAN
from workloads.photonics.user_circuit import UserCircuit

__all__ = ["QGAN", "Interferometer", "UserCircuit"]
