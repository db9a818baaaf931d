"""Adam's step in one pass over the weights. The equations are in photonics/adam.py."""

from backends.jit import serial
from backends.simd import lanes, line, load_some, sqrt, store_some
from workloads.base import Host


@serial
def step(state: tuple, grad: Host, betas: tuple, length: float, unbias: float, epsilon: float) -> None:
    weights, mean, square = state
    like = line(weights)
    for i in range(0, weights.size, lanes(like)):
        left = weights.size - i
        g, m, v = load_some(like, grad, i, left), load_some(like, mean, i, left), load_some(like, square, i, left)
        m += (g - m) * (1 - betas[0])
        v += (g * g - v) * (1 - betas[1])
        store_some(mean, i, m, left)
        store_some(square, i, v, left)
        change = m * length / (sqrt(v * unbias) + epsilon)
        store_some(weights, i, load_some(like, weights, i, left) - change, left)
