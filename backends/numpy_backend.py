"""NumPy's arrays and NumPy's FFT, which runs on one thread."""

from dataclasses import dataclass

from backends.base import Backend


@dataclass
class NumpyBackend(Backend):
    """The interface's defaults, unchanged."""
