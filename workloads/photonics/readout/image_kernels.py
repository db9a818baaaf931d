"""The image map and its adjoint, each in one kernel. The equations are in the docstring of `ImageMap`.

Both take `probabilities (heads, batch, outcomes)`, and images as `(batch, heads · patch)` in any contiguous shape.
`window` says that `count` outcomes from `first_outcome` on become the pixels from `first_pixel` on, of each `patch`.
`spare` is room for one vector.
"""

import numpy as np

from backends.jit import routine, serial
from backends.simd import item, lanes, line, load_some, maximum, store, store_some, total, widen
from workloads.base import Host


@routine
def _largest(values: Host, start: int, count: int, spare: Host) -> float:
    """The largest of `count` values, none of which is negative."""
    tops = line(values)
    for i in range(0, count, lanes(tops)):
        tops = maximum(tops, load_some(tops, values, start + i, count - i))
    store(spare, 0, tops)
    top = item(spare, 0)
    for lane in range(1, lanes(tops)):
        top = max(top, item(spare, lane))
    return top


@serial
def forward(window: tuple, floor: float, probabilities: Host, images: Host, spare: Host) -> float:
    """Fill the window's pixels of `images`, and return the sum of their squares."""
    first_outcome, first_pixel, count, patch = window
    heads, batch, outcomes = probabilities.shape
    like = line(images)
    squares = widen(like)
    for head in range(heads):
        for sample in range(batch):
            source = (head * batch + sample) * outcomes + first_outcome
            target = (sample * heads + head) * patch + first_pixel
            divisor = _largest(probabilities, source, count, spare) + floor
            for i in range(0, count, lanes(like)):
                x = load_some(like, probabilities, source + i, count - i) / divisor
                store_some(images, target + i, x, count - i)
                squares += widen(x * x)
    return total(squares)


@serial
def backward(
    window: tuple, floor: float, probabilities: Host, grad: Host, factor: float, out: Host, spare: Host
) -> None:
    """Fill the window's outcomes of `out`, if `factor · grad` is the gradient for the images."""
    first_outcome, first_pixel, count, patch = window
    heads, batch, outcomes = probabilities.shape
    like = line(grad)
    for head in range(heads):
        for sample in range(batch):
            source = (head * batch + sample) * outcomes + first_outcome
            target = (sample * heads + head) * patch + first_pixel
            top = _largest(probabilities, source, count, spare)
            scale = factor / (top + floor)
            products = like
            ties = 0
            for i in range(0, count, lanes(like)):
                g = load_some(like, grad, target + i, count - i) * scale
                store_some(out, source + i, g, count - i)
                products += g * load_some(like, probabilities, source + i, count - i)
            # Equal maxima share the term `Σ g·x / (max p + floor)`.
            for i in range(source, source + count):
                ties += item(probabilities, i) == top
            share = out.dtype.type(total(products) / ((top + floor) * ties))
            for i in range(count):
                at_top = item(probabilities, source + i) == top
                out[head, sample, np.uintp(first_outcome + i)] -= share if at_top else out.dtype.type(0)
