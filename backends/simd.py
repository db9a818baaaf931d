"""Explicit vectors for numba kernels, as LLVM vector values.

LLVM maps a vector of any length onto the registers that the CPU has, so the same source serves AVX-512,
AVX2 and NEON. A vector passed as `like` gives only its type. Arrays must be contiguous; indices count
elements from the start, whatever the shape, and are not checked. A complex number is two adjacent lanes.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from backends.fft import CACHE_LINE

Vec: TypeAlias = Any
_I32 = ir.IntType(32)
_FUSE = ("contract",)  # a multiply and an add may become one instruction; nothing is reordered


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}x{count})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.count)

    @property
    def suffix(self) -> str:
        return f"v{self.count}f{self.dtype.bitwidth}"

    def resized(self, count: int) -> "Vector":
        return Vector(self.dtype, count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _emits(result: Any, arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and generator; `emit` takes the context, the builder and the values."""
    return result(*arguments), lambda context, builder, _, values: emit(context, builder, *values)


def _shuffle(builder: Any, value: Any, order: Sequence[int], other: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(order)), list(order))
    return builder.shuffle_vector(value, value if other is None else other, mask)


def _spread(builder: Any, scalar: Any, count: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _I32(0))
    return _shuffle(builder, one, [0] * count)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, target: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), target.as_pointer())


def _first(builder: Any, count: Any, vector: Vector) -> Any:
    """The mask of the first `count` lanes."""
    lane_numbers = ir.Constant(ir.VectorType(_I32, vector.count), list(range(vector.count)))
    return builder.icmp_signed("<", lane_numbers, _spread(builder, builder.trunc(count, _I32), vector.count))


def _zero(vector: Vector, *arguments: Any) -> Any:
    return _emits(vector, arguments, lambda *_: ir.Constant(vector.llvm, None))


def _reordered(vector: Vector, order: Sequence[int], *others: Any) -> Any:
    return _emits(vector.resized(len(order)), (vector, *others), lambda _, b, v, *__: _shuffle(b, v, order))


@intrinsic
def line(_: Any, array: Any) -> Any:
    """Zeros of the array's type that fill a cache line."""
    return _zero(Vector(array.dtype, 8 * CACHE_LINE // array.dtype.bitwidth), array)


@intrinsic
def sized(_: Any, array: Any, width: Any) -> Any:
    """Zeros of the array's type, one for each item of the tuple `width`: its length is part of its type."""
    return _zero(Vector(array.dtype, len(width)), array, width)


@intrinsic(prefer_literal=True)
def times(_: Any, like: Any, factor: Any) -> Any:
    """Zeros, a constant `factor` times as many as `like` has."""
    return _zero(like.resized(like.count * factor.literal_value), like, factor)


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    return _emits(types.intp, (like,), lambda context, *_: context.get_constant(types.intp, like.count))


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """One element, without Python's rule for negative indices."""

    def emit(context: Any, builder: Any, a: Any, i: Any) -> Any:
        return builder.load(_address(context, builder, array, a, i, context.get_data_type(array.dtype)))

    return _emits(array.dtype, (array, types.intp), emit)


@intrinsic
def load(_: Any, like: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, a: Any, i: Any) -> Any:
        return builder.load(_address(context, builder, array, a, i, like.llvm), align=4)

    return _emits(like, (like, array, types.intp), emit)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, a: Any, i: Any, v: Any) -> None:
        builder.store(v, _address(context, builder, array, a, i, vector.llvm), align=4)

    return _emits(types.void, (array, types.intp, vector), emit)


@intrinsic
def load_some(_: Any, like: Any, array: Any, index: Any, count: Any) -> Any:
    """At most `count` elements; the other lanes are zero, and their memory is not touched."""

    def emit(context: Any, builder: Any, _: Any, a: Any, i: Any, n: Any) -> Any:
        address = _address(context, builder, array, a, i, like.llvm)
        result = cgutils.alloca_once(builder, like.llvm)
        with builder.if_else(builder.icmp_signed(">=", n, n.type(like.count)), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                masked = (address, _I32(4), _first(builder, n, like), ir.Constant(like.llvm, None))
                builder.store(_call(builder, f"llvm.masked.load.{like.suffix}.p0", like.llvm, *masked), result)
        return builder.load(result)

    return _emits(like, (like, array, types.intp, types.intp), emit)


@intrinsic
def store_some(_: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Write at most the first `count` lanes."""

    def emit(context: Any, builder: Any, a: Any, i: Any, v: Any, n: Any) -> None:
        address = _address(context, builder, array, a, i, vector.llvm)
        with builder.if_else(builder.icmp_signed(">=", n, n.type(vector.count)), likely=True) as (whole, part):
            with whole:
                builder.store(v, address, align=4)
            with part:
                masked = (v, address, _I32(4), _first(builder, n, vector))
                _call(builder, f"llvm.masked.store.{vector.suffix}.p0", ir.VoidType(), *masked)

    return _emits(types.void, (array, types.intp, vector, types.intp), emit)


@intrinsic
def keep(_: Any, vector: Any, count: Any) -> Any:
    """The first `count` lanes, and zeros."""
    zeros = ir.Constant(vector.llvm, None)
    return _emits(vector, (vector, types.intp), lambda _, b, v, n: b.select(_first(b, n, vector), v, zeros))


@intrinsic
def tile(_: Any, like: Any, vector: Any) -> Any:
    """`vector` repeated or cut to the length of `like`."""
    order = [i % vector.count for i in range(like.count)]
    return _emits(like, (like, vector), lambda _, b, __, v: _shuffle(b, v, order))


@intrinsic
def fold(_: Any, like: Any, vector: Any) -> Any:
    """The sum of the pieces of `vector` that have the length of `like`."""

    def emit(_: Any, builder: Any, __: Any, v: Any) -> Any:
        while (count := v.type.count) > like.count:
            low, high = (_shuffle(builder, v, range(count // 2)), _shuffle(builder, v, range(count // 2, count)))
            v = builder.fadd(low, high, flags=_FUSE)
        return v

    return _emits(like, (like, vector), emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of all lanes."""
    name, zero = f"llvm.vector.reduce.fadd.{vector.suffix}", vector.llvm.element(-0.0)
    return _emits(vector.dtype, (vector,), lambda _, b, v: _call(b, name, zero.type, zero, v, fastmath=("reassoc",)))


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """The same lanes in float64."""
    wide = Vector(types.float64, vector.count)
    return _emits(wide, (vector,), lambda _, b, v: v if wide == vector else b.fpext(v, wide.llvm))


@intrinsic
def even(_: Any, vector: Any) -> Any:
    return _reordered(vector, range(0, vector.count, 2))


@intrinsic
def odd(_: Any, vector: Any) -> Any:
    return _reordered(vector, range(1, vector.count, 2))


@intrinsic
def swap(_: Any, vector: Any) -> Any:
    """Real and imaginary parts exchanged."""
    return _reordered(vector, [i ^ 1 for i in range(vector.count)])


@intrinsic
def conj(_: Any, vector: Any) -> Any:
    signs = ir.Constant(vector.llvm, [1.0, -1.0] * (vector.count // 2))
    return _emits(vector, (vector,), lambda _, b, v: b.fmul(v, signs))


@intrinsic
def weave(_: Any, real: Any, imag: Any) -> Any:
    """The inverse of `even` and `odd`."""
    order = [i // 2 + i % 2 * real.count for i in range(2 * real.count)]
    return _emits(real.resized(len(order)), (real, imag), lambda _, b, r, i: _shuffle(b, r, order, i))


@intrinsic
def transpose(_: Any, vector: Any, row: Any) -> Any:
    """Read `vector` as a matrix whose rows are as long as `row`, and transpose it."""
    return _reordered(vector, [i for j in range(row.count) for i in range(j, vector.count, row.count)], row)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return _emits(vector, (vector,), lambda _, b, v: _call(b, f"llvm.sqrt.{vector.suffix}", vector.llvm, v))


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors. A scalar takes the vector's precision, so float32 stays float32."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit_spread(context: Any, builder: Any, *values: Any) -> Any:
            operands = (
                v if t == vector else _spread(builder, context.cast(builder, v, t, vector.dtype), vector.count)
                for t, v in zip((left, right), values, strict=True)
            )
            return emit(builder, *operands)

        return _emits(vector, (left, right), emit_spread)

    return apply


def _define(instruction: str, *operators: Any) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the signature of the lambda
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
