"""Vectors of complex pixels, for kernels whose complex arrays arrive as pairs of reals."""

from typing import NamedTuple

from backends.jit import inline
from backends.simd import Vec, even, line, load_some, odd, store_some, times, weave
from workloads.base import Host


class Pixels(NamedTuple):
    re: Vec
    im: Vec


@inline
def read(array: Host, at: int, count: int) -> Pixels:
    """At most `count` pixels, and zeros in the other lanes."""
    pairs = load_some(times(line(array), 2), array, 2 * at, 2 * count)
    return Pixels(even(pairs), odd(pairs))


@inline
def write(array: Host, at: int, pixels: Pixels, count: int) -> None:
    store_some(array, 2 * at, weave(pixels.re, pixels.im), 2 * count)


@inline
def add_to(reals: Host, at: int, values: Vec, count: int) -> None:
    store_some(reals, at, load_some(values, reals, at, count) + values, count)


@inline
def plus(a: Pixels, b: Pixels) -> Pixels:
    return Pixels(a.re + b.re, a.im + b.im)


@inline
def scaled(a: Pixels, factor: Vec) -> Pixels:
    return Pixels(a.re * factor, a.im * factor)


@inline
def product(a: Pixels, b: Pixels) -> Pixels:
    return Pixels(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


@inline
def conj_times(a: Pixels, b: Pixels) -> Pixels:
    """`conj(a) b`."""
    return Pixels(a.re * b.re + a.im * b.im, a.re * b.im - a.im * b.re)


@inline
def dot(a: Pixels, b: Pixels) -> Vec:
    """`Re(conj(a) b)`."""
    return a.re * b.re + a.im * b.im
