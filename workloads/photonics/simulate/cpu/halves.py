"""Vectors of outcomes. An outcome is the real parts of a group's rows, and then their imaginary parts.

With AVX2 and the widest group, each half fills a register, so that none of the rearranging here costs an instruction.
Each function takes `one`, a vector for one outcome, to know where the halves are. backends/simd.py explains intrinsics.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from backends.jit import inline
from backends.numba_internals import has_avx512
from backends.simd import FUSE, REGISTER_BYTES, Code, Definition, Value, Vec, Vector, define, define_shuffle


def _is_imaginary(lane: int, one: Vector) -> bool:
    return lane % one.count >= one.count // 2


@intrinsic
def real(_: Any, z: Vector, one: Vector) -> Definition:
    """The real parts of all outcomes."""
    return define_shuffle((lane for lane in range(z.count) if not _is_imaginary(lane, one)), takes=(z, one))


@intrinsic
def imaginary(_: Any, z: Vector, one: Vector) -> Definition:
    """The imaginary parts of all outcomes."""
    return define_shuffle((lane for lane in range(z.count) if _is_imaginary(lane, one)), takes=(z, one))


@intrinsic
def for_both_parts(_: Any, factors: Vector, one: Vector) -> Definition:
    """From a real number for each outcome and row, the vector that multiplies the outcomes by them."""
    rows = one.count // 2
    order = (lane // one.count * rows + lane % rows for lane in range(2 * factors.count))
    return define_shuffle(order, takes=(factors, one))


def _swapped(code: Code, z: Value, one: Vector) -> Value:
    rows = one.count // 2
    return code.shuffle(z, (lane - rows if _is_imaginary(lane, one) else lane + rows for lane in range(z.type.count)))


def _signed(code: Code, z: Value, one: Vector) -> Value:
    """The real parts with the opposite sign."""
    signs = [1.0 if _is_imaginary(lane, one) else -1.0 for lane in range(z.type.count)]
    return code.builder.fmul(z, ir.Constant(z.type, signs), flags=FUSE)


@intrinsic
def _times_i(_: Any, z: Vector, one: Vector) -> Definition:
    """`i·z = -Im z + i·Re z`."""

    def emit(code: Code, value: Value, _one: Value) -> Value:
        return _signed(code, _swapped(code, value, one), one)

    return define(emit, takes=(z, one), returns=z)


def _halves_fill_registers(one: Vector) -> bool:
    return one.count // 2 * one.dtype.bitwidth >= 8 * REGISTER_BYTES


def _add_by_halves(code: Code, sums: Value, z: Value, factors: Value, one: Vector) -> Value:
    """`sums + (i·z) ⊙ factors`, with the signs as part of the multiply-adds. A `sums` of one half takes all halves."""
    rows = one.count // 2

    def halves(vector: Value) -> list[Value]:
        return [code.shuffle(vector, range(first, first + rows)) for first in range(0, vector.type.count, rows)]

    results = halves(sums)
    parts = halves(z)
    for number, factor in enumerate(halves(factors)):
        is_imaginary = number % 2
        other_part = parts[number - 1 if is_imaginary else number + 1]
        combine = code.builder.fadd if is_imaginary else code.builder.fsub
        place = number % len(results)
        results[place] = combine(results[place], code.builder.fmul(other_part, factor, flags=FUSE), flags=FUSE)
    return code.join_all(results)


@intrinsic
def _add_turned(_: Any, sums: Vector, z: Vector, factors: Vector, one: Vector) -> Definition:
    """`sums + (i·z) ⊙ factors`. The signs go into the factors, which several registers of `z` share."""

    def emit(code: Code, start: Value, value: Value, weights: Value, _one: Value) -> Value:
        if _halves_fill_registers(one):
            return _add_by_halves(code, start, value, weights, one)
        product = code.builder.fmul(_swapped(code, value, one), _signed(code, weights, one), flags=FUSE)
        return code.builder.fadd(start, product, flags=FUSE)

    return define(emit, takes=(sums, z, factors, one), returns=sums)


@intrinsic
def add_turned_pieces(_: Any, sums: Vector, z: Vector, factors: Vector, one: Vector) -> Definition:
    """`add_pieces(sums, (i·z) ⊙ factors)`. The signs go into `z`, which stays the same throughout a loop."""

    def emit(code: Code, start: Value, value: Value, weights: Value, _one: Value) -> Value:
        if _halves_fill_registers(one):
            return _add_by_halves(code, start, value, weights, one)
        turned = _signed(code, _swapped(code, value, one), one)
        return code.add_pieces(start, code.builder.fmul(turned, weights, flags=FUSE))

    return define(emit, takes=(sums, z, factors, one), returns=sums)


class Sums(NamedTuple):
    """A running sum `Σ v·z`, whose value is `straight + i·crossed`."""

    straight: Vec
    crossed: Vec


if has_avx512():  # with registers to spare, a sum in two parts needs no shuffle: Σ v·z = Σ z·Re v + i·Σ z·Im v

    @inline
    def add_product(sums: Sums, z: Vec, re: Vec, im: Vec, one: Vec) -> Sums:
        return Sums(sums.straight + z * re, sums.crossed + z * im)

    @inline
    def value_of(sums: Sums, one: Vec) -> Vec:
        return sums.straight + _times_i(sums.crossed, one)

else:  # `crossed` stays zero, and takes no register

    @inline
    def add_product(sums: Sums, z: Vec, re: Vec, im: Vec, one: Vec) -> Sums:
        return Sums(_add_turned(sums.straight + z * re, z, im, one), sums.crossed)

    @inline
    def value_of(sums: Sums, one: Vec) -> Vec:
        return sums.straight
