"""What generated supports, probes and objects are drawn from."""

import numpy as np

from workloads.base import Host


def distance_from_middle(shape: tuple[int, ...], right: float = 0, up: float = 0) -> Host:
    """Each pixel's distance from a point that is offset from the middle, all in units of the shorter side."""
    rows, columns = ((np.arange(n) - n // 2) / min(shape) for n in shape)
    return np.hypot(rows[:, None] + up, columns - right)


def smooth_field(rng: np.random.Generator, shape: tuple[int, ...], length: float) -> Host:
    """Blurred noise from 0 to 1."""
    spectrum = np.fft.rfft2(rng.standard_normal(shape))
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    spectrum *= np.exp(-2 * (np.pi * length * frequency) ** 2)
    field = np.fft.irfft2(spectrum, shape)
    return (field - field.min()) / np.ptp(field)
