"""The check of a training run's scores: the SSIM by filtering whole images, and distances by SciPy."""

from collections.abc import Mapping
from typing import SupportsFloat

import numpy as np

from workloads.base import Host, Outputs, expect_small
from workloads.photonics.check.bounds import expect_shapes

_TOLERANCE = 1e-5  # scores are near 1 or below, and two equal images are taken to be 10⁻⁶ apart


def _local_means(images: Host, side: int) -> Host:
    """The mean of each window that lies inside the images."""
    from scipy.ndimage import uniform_filter

    inside = slice(side // 2, -(side // 2))
    return uniform_filter(images, (1, 1, side, side))[..., inside, inside]


def _mean_ssim(images: Host, others: Host | None = None) -> float:
    """The mean over all pairs of one of `images` and one of `others`. Without `others`, over pairs of `images`."""
    side = next(side for side in (7, 5, 3) if side <= min(images.shape[2:]))
    y = (images if others is None else others).astype(float)
    mean_y = _local_means(y, side)
    square_y = _local_means(y * y, side)
    unbias = side**2 / (side**2 - 1)
    pairs = []
    for number, x in enumerate(images[:, None].astype(float)):
        rest = slice(number + 1 if others is None else 0, None)
        mx = _local_means(x, side)
        my = mean_y[rest]
        variances = unbias * (_local_means(x * x, side) - mx**2 + square_y[rest] - my**2)
        covariance = unbias * (_local_means(x * y[rest], side) - mx * my)
        luminance = (2 * mx * my + 1e-4) / (mx**2 + my**2 + 1e-4)
        pairs.append(np.mean(luminance * (2 * covariance + 9e-4) / (variances + 9e-4), axis=(1, 2, 3)))
    return float(np.concatenate(pairs).mean())


def mean_distance(images: Host, others: Host | None = None) -> float:
    """The mean over the same pairs as in `_mean_ssim`."""
    from scipy.spatial.distance import cdist, pdist

    rows = images.reshape(len(images), -1).astype(float)
    if others is None:
        return float(np.mean(pdist(rows)))
    return float(np.mean(cdist(rows, others.reshape(len(others), -1))))


def _energy_distance(images: Host, others: Host) -> float:
    return 2 * mean_distance(images, others) - mean_distance(images) - mean_distance(others)


def _expect(found: Mapping[str, SupportsFloat], prefix: str, **expected: float) -> None:
    for name, value in expected.items():
        expect_small(prefix + name, abs(float(found[name]) - value), _TOLERANCE)


def check_scores(outputs: Outputs, scored: Host, held_out: Host) -> None:
    expect_shapes(outputs, ssim=(), diversity=(), energy_distance=())
    images = outputs["images"]
    distance = _energy_distance(images, held_out)
    _expect(outputs, "", ssim=_mean_ssim(images, scored), diversity=1 - _mean_ssim(images), energy_distance=distance)


def check_real_scores(found: Mapping[str, float], scored: Host, training: Host, held_out: Host) -> None:
    ssim = _mean_ssim(scored)
    _expect(found, "real_", ssim=ssim, diversity=1 - ssim, energy_distance=_energy_distance(training, held_out))
