"""Planned 2-D transforms over a buffer that the plan owns."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def padded_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros whose rows are an odd number of cache lines long.

    With a power-of-two pitch, all of a column falls into a few cache sets, which halves an FFT's speed.
    """
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    lines = math.ceil(shape[-1] / per_line)
    if lines % 2 == 0:
        lines += 1
    return aligned_zeros((*shape[:-1], lines * per_line), dtype)


class FFTPlan:
    """Transforms over the last two axes of `data`, each `gain` times the orthonormal one.

    `buffer` is contiguous and its rows may be longer than `data`'s. A transform leaves its result in
    `buffer`, which may be another array afterwards: read the attribute again.
    """

    def __init__(self, buffer: Any, width: int, normalised: bool = False) -> None:
        self.buffer = buffer
        self.width = width
        self.gain = 1.0 if normalised else math.sqrt(buffer.shape[-2] * width)

    @property
    def data(self) -> Any:
        return self.buffer[..., : self.width]

    def forward(self) -> None:
        raise NotImplementedError

    def inverse(self) -> None:
        raise NotImplementedError

    def transform(self, array: Any, inverse: bool = False) -> Any:
        """The orthonormal transform as a new array; `array` and earlier results stay as they are."""
        self.data[...] = array
        if inverse:
            self.inverse()
        else:
            self.forward()
        return self.data / self.gain


class NumpyPlan(FFTPlan):
    """Its transforms are orthonormal. Others go through NumPy's complex128 loop, which is five times as slow."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        super().__init__(padded_zeros(shape, dtype), shape[-1], normalised=True)

    def _run(self, transform: Any) -> None:
        data = self.data
        for axis in (-1, -2):
            transform(data, axis=axis, norm="ortho", out=data)

    def forward(self) -> None:
        self._run(np.fft.fft)

    def inverse(self) -> None:
        self._run(np.fft.ifft)
