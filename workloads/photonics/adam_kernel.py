"""Adam's step in one pass over the weights, on the CPU. The equations are in adam.py."""

from backends.jit import serial
from backends.simd import lanes, line, load_some, sqrt, store_some
from workloads.base import Host


@serial
def step(state: tuple, grad: Host, betas: tuple, length: float, unbias: float, epsilon: float) -> None:
    weights, mean, square = state
    beta_1, beta_2 = betas
    like = line(weights)
    for i in range(0, weights.size, lanes(like)):
        left = weights.size - i
        g = load_some(like, grad, i, left)
        m = load_some(like, mean, i, left)
        v = load_some(like, square, i, left)
        m += (g - m) * (1 - beta_1)
        v += (g * g - v) * (1 - beta_2)
        store_some(mean, i, m, left)
        store_some(square, i, v, left)
        change = m * length / (sqrt(v * unbias) + epsilon)
        store_some(weights, i, load_some(like, weights, i, left) - change, left)
