"""The memory that a case takes, found by counting its arrays. A complex pixel is two reals."""

import math
from dataclasses import dataclass

import numpy as np

from backends import Backend

BLOCK_BYTES = 2**22  # the check's temporaries for one block of rows
HEAP_LIMIT = 2**25  # bytes; glibc keeps smaller blocks in its heap, where they stay resident once freed
HEAP_GAPS = 6  # freed buffers that torch's aligned allocations fail to reuse; from 4 to 10 were seen


@dataclass
class Footprint:
    dtype: str
    object_shape: tuple[int, ...]
    view_shape: tuple[int, ...]
    views: int = 1
    masks: int = 1  # before the first FFT
    uniform_masks: bool = False  # then the problem holds no array for them
    planes: int = 0  # further complex arrays of the object's size: later masks, or a reference
    bad_planes: int = 0  # of the detector's mask: none, one for all views, or one for each

    def __post_init__(self) -> None:
        # The bytes of one real array over the object, a view, all views and all masks.
        real = np.dtype(self.dtype).itemsize
        self._object, self._view = real * math.prod(self.object_shape), real * math.prod(self.view_shape)
        self._views, self._masks = self.views * self._view, self.masks * self._view
        self._output = 2 * self._object

    def _problem(self) -> int:
        """Amplitudes; masks; start, truth and further planes; bad pixels."""
        masks = 0 if self.uniform_masks else 2 * self._masks
        bad_pixels = self.bad_planes * math.prod(self.view_shape)
        return self._views + masks + (4 + 2 * self.planes) * self._object + bad_pixels

    def _state(self, kernel: str) -> int:
        """Waves, messages and amplitudes; masks; `x`, start, prior and further planes; `w` and `p`, or `1 / P`."""
        of_steps = self._masks + 2 * self._views if kernel == "reference" else self._object
        return 5 * self._views + 2 * self._masks + (5 + 2 * self.planes) * self._object + of_steps

    def _iteration(self, kernel: str, backend: Backend) -> int:
        """Its temporaries. torch's FFT is never in place, and on a GPU its first buffer stays too."""
        if kernel == "reference":
            return max(4 * self._views, 2 * self._views + self._object, 4 * self._view + self._object)
        return 2 * self._views * (backend.library == "torch") * (1 + backend.on_gpu)

    def trial(self, kernel: str, backend: Backend) -> int:
        """The peak of set-up and one trial: the device's on a GPU, and else the host's."""
        solving = self._state(kernel) + max(self._iteration(kernel, backend), self._output)
        return solving if backend.on_gpu else self._problem() + solving

    def worker(self, kernel: str, backend: Backend) -> int:
        """The host's peak, which the check sets: metrics and pictures take less."""
        # The check holds a stage's result with its scales, or that with a view in float64, or the sums that make `x`.
        expected, propagated = 3 * self._views, 2 * self._views + 16 * math.prod(self.view_shape)
        sums = (16 + 8) * math.prod(self.object_shape) + self._object
        held = self._problem() + self._output + BLOCK_BYTES
        if backend.on_gpu:  # x, a view's wave and its message are copied to the host
            return held + self._output + 4 * self._view + max(expected, propagated, sums)
        buffer = 2 * self._views
        gaps = HEAP_GAPS * buffer if backend.library == "torch" and buffer < HEAP_LIMIT else 0
        return held + gaps + self._state(kernel) + max(expected + self._iteration(kernel, backend), propagated, sums)
