"""The memory that the refining solver takes, found by counting its arrays. A complex pixel is two reals."""

import math
from dataclasses import dataclass

import numpy as np

from backends import Backend
from workloads.imaging.refining.scan import RefiningOptions
from workloads.imaging.refining.state import chunk_size

DOUBLE = 8  # bytes


@dataclass
class RefiningFootprint:
    options: RefiningOptions
    views: int
    frame: tuple[int, ...]
    shape: tuple[int, ...]  # of the object
    valid_planes: int = 1  # or one for each view

    def __post_init__(self) -> None:
        self._real = np.dtype(self.options.dtype).itemsize
        self._pixels = math.prod(self.frame)
        # The pixels of the object and of the probe's modes, and the bytes of all amplitudes.
        self._object = math.prod(self.shape)
        self._modes = self.options.probe_modes * self._pixels
        self._data = self._real * self.views * self._pixels

    def _scan(self) -> int:
        """The bytes of the amplitudes and the mask, the start and the truth, and the first probe."""
        return self._data + self.valid_planes * self._pixels + 4 * self._real * self._object + 2 * DOUBLE * self._modes

    def _solver(self, backend: Backend) -> int:
        """The bytes of the data, of the unknowns with their velocities, pulls and weights, and of a chunk's waves."""
        is_plain = self.options.kernel == "reference"
        chunk = chunk_size(self.views, self._modes, backend) * self._modes
        reals_a_wave_pixel = 16 if is_plain else 4
        if backend.library == "torch":  # its FFT is never in place
            reals_a_wave_pixel += 2
        reals_an_object_pixel = 13 if is_plain else 7
        reals = self.valid_planes * self._pixels + 13 * self._modes
        reals += reals_an_object_pixel * self._object + reals_a_wave_pixel * chunk
        return self._data + self._real * reals

    def trial(self, backend: Backend) -> int:
        """The peak of set-up and one trial: the device's on a GPU, and else the host's."""
        return self._solver(backend) + (0 if backend.on_gpu else self._scan() + 4 * self._real * self._object)

    def worker(self, backend: Backend) -> int:
        """The host's peak. The check and the metrics hold objects and waves in float64."""
        scoring = DOUBLE * (24 * self._object + 30 * self._modes)
        return scoring + (self._scan() + self._data if backend.on_gpu else self.trial(backend))
