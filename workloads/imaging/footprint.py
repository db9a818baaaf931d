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
        self._object = real * math.prod(self.object_shape)
        self._view = real * math.prod(self.view_shape)
        self._views = self.views * self._view
        self._masks = self.masks * self._view
        self._output = 2 * self._object

    def _problem(self) -> int:
        """The bytes of the amplitudes, the masks, the start, truth and further planes, and the bad pixels."""
        masks = 0 if self.uniform_masks else 2 * self._masks
        bad_pixels = self.bad_planes * math.prod(self.view_shape)
        return self._views + masks + (4 + 2 * self.planes) * self._object + bad_pixels

    def _state(self, kernel: str) -> int:
        """The bytes that the solver keeps."""
        of_views = 5 * self._views  # the waves and the messages, which are complex, and the amplitudes
        of_object = (5 + 2 * self.planes) * self._object  # x, the start, the prior and the further planes
        of_steps = self._masks + 2 * self._views if kernel == "reference" else self._object  # w and p, or 1 / P
        return of_views + 2 * self._masks + of_object + of_steps

    def _iteration(self, kernel: str, backend: Backend) -> int:
        """The temporaries of an iteration. torch's FFT is never in place, and on a GPU its first buffer stays too."""
        if kernel == "reference":
            return max(4 * self._views, 2 * self._views + self._object, 4 * self._view + self._object)
        if backend.library != "torch":
            return 0
        buffers = 2 if backend.on_gpu else 1
        return buffers * 2 * self._views

    def trial(self, kernel: str, backend: Backend) -> int:
        """The peak of set-up and one trial: the device's on a GPU, and else the host's."""
        solving = self._state(kernel) + max(self._iteration(kernel, backend), self._output)
        return solving if backend.on_gpu else self._problem() + solving

    def worker(self, kernel: str, backend: Backend) -> int:
        """The host's peak, which the check sets: metrics and pictures take less."""
        # The check holds a stage's result with its scales, or that with a view in float64, or the sums that make `x`.
        expected = 3 * self._views
        propagated = 2 * self._views + 16 * math.prod(self.view_shape)
        sums = (16 + 8) * math.prod(self.object_shape) + self._object
        held = self._problem() + self._output + BLOCK_BYTES
        if backend.on_gpu:  # x, a view's wave and its message are copied to the host
            return held + self._output + 4 * self._view + max(expected, propagated, sums)
        buffer = 2 * self._views
        gaps = HEAP_GAPS * buffer if backend.library == "torch" and buffer < HEAP_LIMIT else 0
        return held + gaps + self._state(kernel) + max(expected + self._iteration(kernel, backend), propagated, sums)
