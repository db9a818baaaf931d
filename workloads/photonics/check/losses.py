"""The training losses from their definitions, and a test of any gradient that needs nothing but the loss itself.

For a loss that is written in analytic operations, `Im L(x + i·h·v) / h` is its slope along `v`. Unlike a finite
difference this subtracts nothing, so with a tiny `h` it is exact to rounding.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from workloads.base import TOLERANCE, Host, expect_small

_DIRECTIONS = 6  # along which a gradient is tested
_H = 1e-30
_SMALLEST_GRADIENT = 1e-4  # a shorter one is judged as if it were this long
# Where a leaky ReLU may bend. Rounding can put a unit that is all but 0 on either side, and both are right.
KINKS = (0.0, 2e-6, -2e-6)


def cross_entropy(weights: Host, images: Host, label: float, kink: float) -> complex:
    """The discriminator's mean loss for these images. A layer has a row for each input, and then its biases."""
    values = images
    for inputs, units in pairwise((images.shape[1], 64, 16, 1)):
        matrix, biases, weights = np.split(weights, [inputs * units, (inputs + 1) * units])
        values = values @ matrix.reshape(inputs, units) + biases
        if units > 1:
            values = np.where(values.real > kink, values, values / 5)
    shift = np.maximum(values.real, 0)  # keeps the exponentials in range
    log_normaliser = shift + np.log(np.exp(-shift) + np.exp(values - shift))
    return np.mean(label * (log_normaliser - values) + (1 - label) * log_normaliser)


def energy(images: Host, real: Host, real_spread: float) -> complex:
    def mean_distance(image: Host, others: Host) -> complex:
        return np.mean(np.sqrt(np.sum((image - others) ** 2, axis=1) + 1e-12))

    terms = [2 * mean_distance(x, real) - mean_distance(x, np.delete(images, i, axis=0)) for i, x in enumerate(images)]
    return complex(np.mean(terms)) - real_spread


def check_loss(name: str, variants: Sequence[Callable[[Host], complex]], x: Host, loss: Host, grad: Host) -> float:
    """Returns the gradient's error as a share of its length, against the first of the loss's `variants` that fits.

    Along a direction of standard normal entries, the slope's error has the size of the whole gradient's.
    """
    tolerance = TOLERANCE[grad.dtype.name]
    x = x.astype(float)
    errors = []
    expected = variants[0](x).real
    expect_small(name, abs(float(loss) - expected) / max(abs(expected), 1), max(tolerance / 10, 1e-6))
    directions = np.random.default_rng(0).standard_normal((_DIRECTIONS, *x.shape))
    found = directions.reshape(_DIRECTIONS, -1) @ grad.ravel()
    for function in variants:
        slopes = np.array([function(x + 1j * _H * v).imag / _H for v in directions])
        errors.append(np.linalg.norm(found - slopes) / (np.linalg.norm(slopes) + _SMALLEST_GRADIENT))
        if errors[-1] <= tolerance:
            break
    return expect_small(f"{name}'s gradient", min(errors), tolerance)
