"""The first estimate, with a guess at whatever the scan lacks of its probe."""

from itertools import count, islice

import numpy as np

from workloads.base import Host
from workloads.imaging.refining.model import angular_spectrum, intensity
from workloads.imaging.refining.scan import Estimate, NearField, Scan

EXTRA_MODE_POWER = 0.05  # of the first mode's


def mean_pattern(scan: Scan) -> Host:
    """The mean intensity. A pixel that no view measured takes its neighbours' mean, from the gap's rim inwards."""
    total = np.zeros(scan.frame)
    seen = np.zeros(scan.frame)
    for view in range(scan.views):
        total += scan.measured(view) ** 2
        seen += scan.valid_pixels(view)
    mean = total / np.maximum(seen, 1)
    known = seen > 0
    while known.any() and not known.all():
        neighbours = _sum_of_neighbours(known.astype(float))
        mean = np.where(known, mean, _sum_of_neighbours(mean) / np.maximum(neighbours, 1))
        known |= neighbours > 0
    return mean


def _sum_of_neighbours(plane: Host) -> Host:
    padded = np.pad(plane, 1)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def near_field_probe(pattern: Host, way: NearField) -> Host:
    """The wave that would reach the detector as this pattern, with a flat phase."""
    return np.fft.ifft2(np.fft.fft2(np.sqrt(pattern)) * angular_spectrum(way, pattern.shape).conj())


def defocused_probe(pattern: Host, radius: float) -> Host:
    """A wave whose far field is this pattern, so far from its focus that its rms radius is `|radius|` frames.

    With the pattern's width `σ` along an axis, the phase `c (k / σ)²` spreads the wave to a radius of `|c| / (π σ)`.
    """
    (down, rows), (across, columns) = (_spread(pattern.sum(axis=other)) for other in (1, 0))
    phase = np.pi * radius * min(rows, columns) * (down[:, None] ** 2 + across**2)
    return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(np.sqrt(pattern) * np.exp(1j * phase)), norm="ortho"))


def _spread(profile: Host) -> tuple[Host, float]:
    """Each pixel's distance from the centre of the light, in standard deviations; and that unit, in pixels."""
    places = np.arange(len(profile)) - np.average(np.arange(len(profile)), weights=profile)
    width = max(float(np.average(places**2, weights=profile)) ** 0.5, 0.5)
    return places / width, width


def with_modes(probe: Host, modes: int) -> Host:
    """Add weak modes, and keep the power: the first mode times ever finer waves across its own width."""
    if modes <= len(probe):
        return probe
    light = intensity(probe)
    down, across = (_share_before(light.sum(axis=other)) for other in (1, 0))
    orders = ((i, order - i) for order in count(1) for i in range(order + 1))
    extra = [probe[0] * np.outer(_ripple(down, i), _ripple(across, j)) for i, j in islice(orders, modes - len(probe))]
    norm = np.linalg.norm(probe[0]) * EXTRA_MODE_POWER**0.5
    all_modes = np.concatenate([probe, [mode * norm / (np.linalg.norm(mode) or 1) for mode in extra]])
    return all_modes * np.linalg.norm(probe) / np.linalg.norm(all_modes)


def _share_before(profile: Host) -> Host:
    """The share of the light that lies before each pixel, from 0 to 1."""
    return (np.cumsum(profile) - profile / 2) / profile.sum()


def _ripple(share: Host, order: int) -> Host:
    """A cosine across the probe. Those of different orders are orthogonal under the light's profile."""
    return np.cos(np.pi * order * share)


def first_estimate(scan: Scan, probe: Host, modes: int) -> Estimate:
    return Estimate(
        object=np.broadcast_to(np.complex64(1), scan.shape) if scan.start is None else scan.start,
        probe=with_modes(probe.astype(complex).reshape(-1, *scan.frame), modes),
        positions=scan.positions.astype(float),
        background=np.zeros(scan.frame),
        flux=np.ones(scan.views),
    )
