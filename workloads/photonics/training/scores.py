"""How much a set of images is like the real ones, on the host in float64.

The structural similarity of two images is scikit-image's with `data_range=1`: the mean, over all 7×7 windows that
lie inside the images, of

    (2·μx·μy + C₁)·(2·σxy + C₂) / ((μx² + μy² + C₁)·(σx² + σy² + C₂)),

with the window's means `μ`, sample variances `σ²` and covariance `σxy`. For one window, the covariances of all pairs
of images are one matrix product.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workloads.base import Host
from workloads.photonics.training.data import MOST_SCORED, RealImages
from workloads.photonics.training.energy import distances

WINDOW = 7
_C1 = 0.01**2
_C2 = 0.03**2


class Scores(NamedTuple):
    ssim: float
    diversity: float
    energy_distance: float


def window_side(shape: tuple[int, ...]) -> int:
    """Smaller images get the largest odd window that fits."""
    shortest = min(shape[-2:])
    return min(WINDOW, shortest if shortest % 2 else shortest - 1)


def _windows(images: Host) -> Iterator[tuple[Host, Host, Host]]:
    """For each window: the images' means, their variances, and deviations whose products sum to the covariances."""
    side = window_side(images.shape)
    views = np.lib.stride_tricks.sliding_window_view(images, (side, side), axis=(2, 3))
    for channel, row, column in np.ndindex(views.shape[1:4]):
        pixels = views[:, channel, row, column].reshape(len(images), -1).astype(float)
        means = pixels.mean(axis=1, keepdims=True)
        deviations = (pixels - means) / np.sqrt(side**2 - 1)
        yield means, np.sum(deviations**2, axis=1, keepdims=True), deviations


def similarities(first: Host, second: Host) -> Host:
    """The SSIM of every pair from two sets of images `(count, channels, height, width)`."""
    total = np.zeros((len(first), len(second)))
    count = 0
    for (mean_x, variance_x, x), (mean_y, variance_y, y) in zip(_windows(first), _windows(second), strict=True):
        numerator = (2 * mean_x * mean_y.T + _C1) * (2 * x @ y.T + _C2)
        denominator = (mean_x**2 + _C1 + mean_y.T**2) * (variance_x + _C2 + variance_y.T)
        total += numerator / denominator
        count += 1
    return total / count


def _mean_of_pairs(table: Host) -> float:
    """The mean of a square table without its diagonal, which is the mean over pairs of different images."""
    return float(table.sum() - table.trace()) / (len(table) * (len(table) - 1))


def _distances(first: Host, second: Host) -> Host:
    x, y = (images.reshape(len(images), -1).astype(float) for images in (first, second))
    return distances(x, y, np)


def spread(images: Host) -> float:
    """`E‖x - x'‖`, over pairs of different images."""
    return _mean_of_pairs(_distances(images, images))


def energy_distance(first: Host, second: Host) -> float:
    """The unbiased estimate, which can fall below 0."""
    return 2 * float(_distances(first, second).mean()) - spread(first) - spread(second)


def score(images: Host, real: RealImages) -> Scores:
    return Scores(
        ssim=float(similarities(images, real.scored).mean()),
        diversity=1 - _mean_of_pairs(similarities(images, images)),
        energy_distance=energy_distance(images, real.held_out),
    )


def score_real(real: RealImages) -> Scores:
    """What a perfect generator would get: real images against other real ones."""
    ssim = _mean_of_pairs(similarities(real.scored, real.scored))
    return Scores(ssim, 1 - ssim, energy_distance(real.training[:MOST_SCORED], real.held_out))
