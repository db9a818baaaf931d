"""Vectors of outcomes. An outcome is the real parts of a group's rows, and then their imaginary parts.

With AVX2 and the widest group, each half fills a register, so that none of the rearranging here costs an instruction.
Each function takes `one`, a vector for one outcome, to know where the halves are. backends/simd.py explains intrinsics.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from backends.simd import FUSE, Code, Definition, Value, Vector, define, define_shuffle, register_bytes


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


@intrinsic
def times_i(_: Any, z: Vector, one: Vector) -> Definition:
    """`i·z = -Im z + i·Re z`."""
    rows = one.count // 2
    order = [lane - rows if _is_imaginary(lane, one) else lane + rows for lane in range(z.count)]
    signs = [1.0 if _is_imaginary(lane, one) else -1.0 for lane in range(z.count)]

    def emit(code: Code, value: Value, _one: Value) -> Value:
        return code.builder.fmul(code.shuffle(value, order), ir.Constant(z.llvm, signs), flags=FUSE)

    return define(emit, takes=(z, one), returns=z)


@intrinsic
def halves_fill_registers(_: Any, one: Vector) -> Definition:
    """Whether no register holds both real and imaginary parts. The compiler knows the answer."""
    is_so = one.count // 2 * one.dtype.bitwidth >= 8 * register_bytes()
    return define(lambda *_: ir.IntType(1)(is_so), takes=(one,), returns=types.boolean)


@intrinsic
def subtract_turned(_: Any, sums: Vector, z: Vector, factors: Vector, one: Vector) -> Definition:
    """`sums - (i·z) ⊙ factors`, half by half, so that the signs become part of the multiply-adds.

    If `sums` is only one half long, it takes all halves.
    """
    rows = one.count // 2

    def emit(code: Code, start: Value, value: Value, factor: Value, _one: Value) -> Value:
        def halves(vector: Value) -> list[Value]:
            return [code.shuffle(vector, range(first, first + rows)) for first in range(0, vector.type.count, rows)]

        results = halves(start)
        parts = halves(value)
        for number, weight in enumerate(halves(factor)):
            product = code.builder.fmul(parts[number ^ 1], weight, flags=FUSE)
            combine = code.builder.fsub if number % 2 else code.builder.fadd
            place = number % len(results)
            results[place] = combine(results[place], product, flags=FUSE)
        return code.join_all(results)

    return define(emit, takes=(sums, z, factors, one), returns=sums)
