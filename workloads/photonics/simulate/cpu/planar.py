"""Complex numbers as two vectors, one of real and one of imaginary parts, so that a product needs no shuffle.

Each lane belongs to another row of a batch. In an array, entry `i` is the two vectors from `2·i·lanes` on.
"""

from typing import TypeAlias

from backends.jit import inline, routine
from backends.simd import Vec, lanes, load, store
from workloads.base import Host

Planar: TypeAlias = tuple[Vec, Vec]


@inline
def get(like: Vec, array: Host, entry: int) -> Planar:
    at = 2 * entry * lanes(like)
    return load(like, array, at), load(like, array, at + lanes(like))


@inline
def put(array: Host, entry: int, z: Planar) -> None:
    at = 2 * entry * lanes(z[0])
    store(array, at, z[0])
    store(array, at + lanes(z[0]), z[1])


@routine
def clear(zeros: Vec, array: Host, entries: int) -> None:
    for entry in range(entries):
        put(array, entry, (zeros, zeros))


@inline
def conjugate(z: Planar) -> Planar:
    return z[0], z[1] * -1


@inline
def scaled(z: Planar, factor: Vec | float) -> Planar:
    return z[0] * factor, z[1] * factor


@inline
def add_scaled(sums: Planar, z: Planar, factor: Vec | float) -> Planar:
    return sums[0] + z[0] * factor, sums[1] + z[1] * factor


@inline
def product(a: Planar, b: Planar) -> Planar:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inline
def add_product(sums: Planar, a: Planar, b: Planar) -> Planar:
    return sums[0] + a[0] * b[0] - a[1] * b[1], sums[1] + a[0] * b[1] + a[1] * b[0]


@inline
def add_overlap(sums: Planar, a: Planar, b: Planar) -> Planar:
    """`sums + conj(a)·b`."""
    return sums[0] + a[0] * b[0] + a[1] * b[1], sums[1] + a[0] * b[1] - a[1] * b[0]
