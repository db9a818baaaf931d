"""What the imaging kernels need beyond backends/simd.py. A complex number is two adjacent lanes."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from backends.jit import inline
from backends.simd import Code, Definition, Value, Vec, Vector, conj, define, even, odd, swap, weave


@intrinsic
def where_nan(_: Any, test: Vector, then: Vector, otherwise: Vector) -> Definition:
    """The lanes of `then` where `test` is NaN, and elsewhere those of `otherwise`."""

    def emit(code: Code, tested: Value, a: Value, b: Value) -> Value:
        return code.builder.select(code.builder.fcmp_unordered("uno", tested, tested), a, b)

    return define(emit, takes=(test, then, otherwise), returns=then)


@intrinsic
def rsqrt(_: Any, vector: Vector) -> Definition:
    """`1 / sqrt` of positive, finite lanes. In float32, x86 refines an estimate, which leaves a few roundings."""

    def emit(code: Code, value: Value) -> Value:
        root = code.call(f"llvm.sqrt.{vector.suffix}", vector.llvm, value, fastmath=("fast",))
        return code.builder.fdiv(ir.Constant(vector.llvm, [1.0] * vector.count), root, flags=("fast",))

    return define(emit, takes=(vector,), returns=vector)


class Factor(NamedTuple):
    """A vector of complex numbers, laid out to multiply others in two instructions."""

    re: Vec  # each real part twice
    im: Vec  # each imaginary part, and then its negative


@inline
def as_factor(pairs: Vec) -> Factor:
    re = even(pairs)
    im = odd(pairs)
    return Factor(weave(re, re), conj(weave(im, im)))


@inline
def product(factor: Factor, pairs: Vec) -> Vec:
    return factor.re * pairs - factor.im * swap(pairs)


@inline
def squared_moduli(pairs: Vec) -> Vec:
    squares = pairs * pairs
    return even(squares) + odd(squares)
