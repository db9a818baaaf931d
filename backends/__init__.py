"""Devices: arrays, FFT plans, transfers, clock, memory meter and threads."""

from backends.base import Array, Backend, Unavailable

__all__ = ["Array", "Backend", "Unavailable"]
