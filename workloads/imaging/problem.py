"""One description for all four models, in plain float64 NumPy, and the loop that the check compares with."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from workloads.base import Host

OUTSIDE_SUPPORT = 1e10  # the prior's precision there
TINY = 1e-12  # the least amplitude and variance
LEAST_SHARE = 0.01  # of a posterior's precision that a message keeps
COVERED = 0.11  # of the highest weight, for a pixel to count in a scanned object's error


@dataclass(frozen=True)
class Settings:
    damping: float
    variance_cap: float | None


def centred_fft(array: Host, inverse: bool = False) -> Host:
    transform = np.fft.ifft2 if inverse else np.fft.fft2
    return np.fft.fftshift(transform(np.fft.ifftshift(array), norm="ortho"))


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Host:
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * 0.5**0.5


@dataclass
class Problem:
    """View `b` is `F(later_masks[-1] ... F(masks[b] · x[patch b] + reference))`."""

    shape: tuple[int, ...]
    masks: Host  # (views, h, w), or (1, h, w) for all views
    positions: Host  # (views, 2), the top-left corner of each patch
    noise_variance: float = 0.0
    start: Host = field(default_factory=lambda: np.zeros(0))
    amplitudes: Host = field(default_factory=lambda: np.zeros(0))
    later_masks: list[Host] = field(default_factory=list)
    reference: Host | None = None
    support: Host | None = None
    truth: Host | None = None
    scanned: bool = False

    @classmethod
    def unscanned(cls, masks: Host, **rest: Any) -> Self:
        """One view of the whole object for each mask."""
        return cls(masks.shape[1:], masks, np.zeros((len(masks), 2), np.int64), **rest)

    @property
    def views(self) -> range:
        return range(len(self.positions))

    @property
    def precision(self) -> Host:
        return np.ones(self.shape) if self.support is None else np.where(self.support, 1, OUTSIDE_SUPPORT)

    def mask(self, view: int) -> Host:
        return self.masks[view % len(self.masks)].astype(complex)

    def patch(self, view: int) -> tuple[slice, slice]:
        (top, left), (height, width) = self.positions[view].tolist(), self.masks.shape[1:]
        return slice(top, top + height), slice(left, left + width)

    def _propagate(self, wave: Host) -> Host:
        for mask in self.later_masks:
            wave = mask * centred_fft(wave)
        return centred_fft(wave)

    def wave(self, x: Host, view: int) -> Host:
        """`A x + c`."""
        wave = self.mask(view) * x[self.patch(view)]
        return self._propagate(wave if self.reference is None else wave + self.reference)

    def adjoint(self, wave: Host, view: int) -> Host:
        """`Aᴴ (wave − c)`, on the view's patch."""
        wave = centred_fft(wave, inverse=True)
        for mask in reversed(self.later_masks):
            wave = centred_fft(mask.conj() * wave, inverse=True)
        return self.mask(view).conj() * (wave if self.reference is None else wave - self.reference)

    def measure(self, rng: np.random.Generator, noise_variance: float, dtype: str) -> None:
        """Make the amplitudes from the truth."""
        assert self.truth is not None
        self.amplitudes = np.empty((len(self.views), *self.masks.shape[1:]), dtype)
        for view in self.views:
            clean = np.abs(self.wave(self.truth, view))
            self.amplitudes[view] = clean + rng.normal(0, noise_variance**0.5, clean.shape)

    def start_precisions(self) -> Host:
        precision = self.precision
        return np.array([1 / np.mean(np.abs(self.mask(b)) ** 2 / precision[self.patch(b)]) for b in self.views])

    def region(self) -> Host:
        """The pixels over which the error is taken."""
        if not self.scanned:
            return np.ones(self.shape, bool) if self.support is None else self.support
        weight = np.zeros(self.shape)
        for view in self.views:
            weight[self.patch(view)] += np.abs(self.mask(view)) ** 2
        return weight >= COVERED * weight.max()


def solve_plainly(problem: Problem, settings: Settings, start: Host, iterations: int) -> Host:
    """The equations of docs/workloads.md as they stand, sharing no code with the solver."""
    v, x, tau = problem.noise_variance, start.astype(complex), problem.start_precisions()
    p = [problem.wave(x, b) for b in problem.views]
    s, gamma = [np.zeros(1, complex)] * len(p), np.ones(len(p))
    for iteration in range(iterations):
        d = settings.damping if iteration else 0
        weighted, precision = np.zeros(problem.shape, complex), problem.precision
        for b in problem.views:
            u, a, y = 1 / tau[b], np.maximum(np.abs(p[b]), TINY), problem.amplitudes[b].astype(float)
            z = (u * y + 2 * v * a) / (u + 2 * v) * p[b] / a
            q = np.maximum(u * (u * y + 4 * v * a) / (2 * a * (u + 2 * v)), TINY)
            t = 1 / np.mean(q if settings.variance_cap is None else np.minimum(q, settings.variance_cap * u))
            fresh = max(t - tau[b], LEAST_SHARE * t)
            s[b] = (1 - d) * (t * z - tau[b] * p[b]) / fresh + d * s[b]
            gamma[b] = ((1 - d) * fresh**-0.5 + d * gamma[b] ** -0.5) ** -2
            weighted[problem.patch(b)] += gamma[b] * problem.adjoint(s[b], b)
            precision[problem.patch(b)] += gamma[b] * np.abs(problem.mask(b)) ** 2
        x = weighted / precision
        for b in problem.views if iteration + 1 < iterations else ():
            t = 1 / np.mean(np.abs(problem.mask(b)) ** 2 / precision[problem.patch(b)])
            tau[b] = max(t - gamma[b], LEAST_SHARE * t)
            p[b] = (t * problem.wave(x, b) - gamma[b] * s[b]) / tau[b]
    return x
