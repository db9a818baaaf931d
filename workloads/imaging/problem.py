"""A phase-retrieval problem, and its forward model in plain float64 NumPy.

The solver takes the arrays of a `Problem` but calls none of its methods, so the check can rely on them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from workloads.base import Host

BLOCK_PIXELS = 2**14  # worked on at a time, so that float64 temporaries stay small
COVERED = 0.11  # of the highest illumination, for a pixel to count in a scanned object's error


def row_blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    height, width = shape
    step = max(BLOCK_PIXELS // width, 1)
    return (slice(first, first + step) for first in range(0, height, step))


def apply_centred_fft(plane: Host, inverse: bool = False) -> None:
    """`F` or `Fᴴ` in place: orthonormal, with the origin of both planes at `shape // 2`."""
    transform = np.fft.ifft if inverse else np.fft.fft
    for lines in (plane, plane.T):
        for block in row_blocks(lines.shape):
            lines[block] = np.fft.fftshift(transform(np.fft.ifftshift(lines[block], axes=1), norm="ortho"), axes=1)


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Host:
    """Complex normal noise of variance 1."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * 0.5**0.5


def polar(amplitude: Host, phase: Host) -> Host:
    """`amplitude · exp(i phase)`, with no complex temporary."""
    values = 1j * phase
    np.exp(values, out=values)
    values *= amplitude
    return values


def energy(plane: Host) -> float:
    """`Σ |plane|²`."""
    return sum(float(np.sum(np.square(np.abs(plane[rows]), dtype=float))) for rows in row_blocks(plane.shape))


@dataclass
class Problem:
    """The wave of view `b` is `A_b x + c = F(later_masks[-1] ... F(masks[b] · x[patch b] + reference))`."""

    shape: tuple[int, ...]  # of the object x
    masks: Host  # (views, h, w), or (1, h, w) for all views
    positions: Host  # (views, 2), the top-left corner of each patch
    noise_variance: float = 0.0  # v
    start: Host = field(default_factory=lambda: np.zeros(0))
    amplitudes: Host = field(default_factory=lambda: np.zeros(0))  # y, (views, h, w)
    later_masks: list[Host] = field(default_factory=list)
    reference: Host | None = None
    support: Host | None = None
    truth: Host | None = None
    scanned: bool = False
    bad_pixels: Host | None = None  # the detector's mask, True where y means nothing: (h, w), or (views, h, w)

    @classmethod
    def unscanned(cls, masks: Host, support: Host | None = None, reference: Host | None = None) -> Self:
        """One view of the whole object for each mask."""
        corners = np.zeros((len(masks), 2), np.int64)
        return cls(masks.shape[1:], masks, corners, support=support, reference=reference)

    @property
    def views(self) -> range:
        return range(len(self.positions))

    def prior_precision(self) -> Host:
        """`λ`. Outside a support it is so high that it pins the object to zero."""
        return np.ones(self.shape) if self.support is None else np.where(self.support, 1, 1e10)

    def mask(self, view: int) -> Host:
        return self.masks[view % len(self.masks)]

    def weight(self, view: int, rows: slice = slice(None)) -> Host:
        """`w = |mask|²`."""
        return np.abs(self.mask(view)[rows].astype(complex)) ** 2

    def bad(self, view: int) -> Host:
        """The pixels at which a view's `y` is to be ignored."""
        return np.broadcast_to(False if self.bad_pixels is None else self.bad_pixels, self.amplitudes.shape)[view]

    def patch(self, view: int) -> tuple[slice, slice]:
        top, left = self.positions[view].tolist()
        height, width = self.masks.shape[1:]
        return slice(top, top + height), slice(left, left + width)

    def wave(self, x: Host, view: int) -> Host:
        """`A x + c`."""
        wave = np.array(self.mask(view), complex, order="C")
        wave *= x[self.patch(view)]
        if self.reference is not None:
            wave += self.reference
        self.propagate(wave)
        return wave

    def propagate(self, wave: Host, inverse: bool = False) -> None:
        """Carry `wave` in place from the object's plane to the detector's, or back."""
        apply_centred_fft(wave, inverse)
        for mask in reversed(self.later_masks) if inverse else self.later_masks:
            if inverse:
                _multiply_by_conjugate(wave, mask)
            else:
                wave *= mask
            apply_centred_fft(wave, inverse)

    def apply_adjoint(self, wave: Host, view: int) -> None:
        """Turn `wave` into `Aᴴ (wave − c)`, on the view's patch."""
        self.propagate(wave, inverse=True)
        if self.reference is not None:
            wave -= self.reference
        _multiply_by_conjugate(wave, self.mask(view))

    def measure(self, truth: Host, noise_variance: float, rng: np.random.Generator, dtype: str) -> Host:
        """`y = |A truth + c| + noise`."""
        amplitudes = np.empty((len(self.views), *self.masks.shape[1:]), dtype)
        for view in self.views:
            clean = np.abs(self.wave(truth, view))
            amplitudes[view] = clean + rng.normal(0, noise_variance**0.5, clean.shape)
        return amplitudes

    def region(self) -> Host:
        """The pixels that the data determine, over which the error is taken."""
        if not self.scanned:
            return np.ones(self.shape, bool) if self.support is None else self.support
        illumination = np.zeros(self.shape)
        for view in self.views:
            illumination[self.patch(view)] += self.weight(view)
        return illumination >= COVERED * illumination.max()


def _multiply_by_conjugate(wave: Host, mask: Host) -> None:
    for rows in row_blocks(wave.shape):
        wave[rows] *= np.conj(mask[rows])
