"""New arrays in the memory of dead ones."""

import math
import weakref
from collections import deque

import numpy as np

from workloads.base import Host

ALWAYS_MAPPED = 2**25  # bytes; glibc returns so large a block to the system at once, and reuses smaller ones itself


class Recycler:
    """The system clears each page that it hands out, which for a large result takes a sixth of the forward pass."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self._shape = shape
        self._dtype = dtype
        self._is_large = math.prod(shape) * np.dtype(dtype).itemsize >= ALWAYS_MAPPED
        self._spare: deque[Host] = deque(maxlen=1)

    def empty(self) -> Host:
        """As `np.empty`. Its memory is used again only when the array and all views of it are gone."""
        if not self._is_large:
            return np.empty(self._shape, self._dtype)
        memory = self._spare.pop() if self._spare else np.empty(self._shape, self._dtype)
        # A view holds on to the array that owns its data. The memoryview hides `memory`, so views hold `array`.
        array = np.asarray(memory.data)
        weakref.finalize(array, self._spare.append, memory)
        return array
