"""Explicit vectors for numba kernels, as LLVM vector values.

LLVM maps a vector of any length onto the registers that the CPU has, so the same source serves AVX-512,
AVX2 and NEON. A vector passed as `like` gives only its type. Arrays must be contiguous; indices count
elements from the start, whatever the shape, and are not checked. A complex number is two adjacent lanes.
`+`, `-`, `*` and `/` work lane by lane, on two vectors or on a vector and a number.

    @serial
    def double(array):
        like = line(array)
        for i in range(0, array.size, lanes(like)):
            left = array.size - i
            store_some(array, i, 2 * load_some(like, array, i, left), left)

Each function here is a numba intrinsic, and has two stages. Its body runs while numba infers types, and its
arguments are the *types* of the kernel's arguments. The `emit` that it returns runs later, and writes the
instructions; its arguments are the LLVM *values*, in the same order.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from backends.fft import CACHE_LINE
from backends.numba_internals import has_avx512

Vec: TypeAlias = Any  # a vector, in the annotations of kernels
Type: TypeAlias = Any  # a numba type
Value: TypeAlias = Any  # an LLVM value
Definition: TypeAlias = tuple[Any, Callable[..., Value]]  # an intrinsic's signature and code generator

REGISTER_BYTES = CACHE_LINE if has_avx512() else CACHE_LINE // 2  # on NEON, two registers count as one
_INT32 = ir.IntType(32)
_ALIGNMENT = 4  # bytes; a vector may start at any element
FUSE = ("contract",)  # a multiply and an add may become one instruction; nothing is reordered


class Vector(types.Type):
    """The numba type of `count` lanes of float32 or float64."""

    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector({dtype}x{count})")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.count)

    @property
    def suffix(self) -> str:
        """How the names of LLVM's own functions spell this type."""
        return f"v{self.count}f{self.dtype.bitwidth}"

    @property
    def zeros(self) -> Value:
        return ir.Constant(self.llvm, None)

    def resized(self, count: int) -> "Vector":
        return Vector(self.dtype, count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


class Code:
    """The function being written: numba's context, LLVM's builder, and the steps that intrinsics share."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context = context
        self.builder = builder

    def shuffle(self, vector: Value, order: Iterable[int], second: Value = None) -> Value:
        """The lanes with these numbers. Those of `second` are numbered after those of `vector`."""
        return self.builder.shuffle_vector(vector, vector if second is None else second, _integers(order))

    def join(self, first: Value, second: Value) -> Value:
        return self.shuffle(first, range(2 * first.type.count), second)

    def join_all(self, pieces: list[Value]) -> Value:
        """Their number is a power of two."""
        while len(pieces) > 1:
            pieces = [self.join(a, b) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return pieces[0]

    def add_pieces(self, sums: Value, vector: Value) -> Value:
        length = sums.type.count
        zeros = ir.Constant(vector.type, None)
        for first in range(0, vector.type.count, length):
            order = (min(lane, vector.type.count) for lane in range(first, first + length))
            sums = self.builder.fadd(sums, self.shuffle(vector, order, zeros), flags=FUSE)
        return sums

    def spread(self, scalar: Value, count: int) -> Value:
        one_lane = ir.Constant(ir.VectorType(scalar.type, 1), None)
        return self.shuffle(self.builder.insert_element(one_lane, scalar, _INT32(0)), [0] * count)

    def first_lanes(self, count: Value, vector: Vector) -> Value:
        """The mask of the lanes whose number is below `count`, which must fit 32 bits."""
        limit = self.spread(self.builder.trunc(count, _INT32), vector.count)
        return self.builder.icmp_signed("<", _integers(range(vector.count)), limit)

    def if_whole(self, count: Value, vector: Vector) -> Any:
        """Branch on whether `count` covers all lanes, so that a whole vector needs no mask, which can be slow."""
        return self.builder.if_else(self.builder.icmp_signed(">=", count, count.type(vector.count)), likely=True)

    def address(self, array_type: Type, array: Value, index: Value, target: ir.Type) -> Value:
        """The place of an element, as a pointer to `target`."""
        data = self.context.data_model_manager[array_type].get(self.builder, array, "data")
        return self.builder.bitcast(self.builder.gep(data, [index]), target.as_pointer())

    def call(self, name: str, result: ir.Type, *arguments: Value, fastmath: tuple[str, ...] = ()) -> Value:
        """Call one of LLVM's own functions."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.builder.module.declare_intrinsic(name, fnty=signature)
        return self.builder.call(function, arguments, fastmath=fastmath)


def _integers(values: Iterable[int]) -> Value:
    numbers = list(values)
    return ir.Constant(ir.VectorType(_INT32, len(numbers)), numbers)


def define(emit: Callable[..., Value], takes: tuple[Type, ...], returns: Type) -> Definition:
    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, values: tuple[Value, ...]) -> Value:
        return emit(Code(context, builder), *values)

    return returns(*takes), generate


def _define_zeros(vector: Vector, takes: tuple[Type, ...]) -> Definition:
    return define(lambda *_: vector.zeros, takes, returns=vector)


def define_shuffle(order: Iterable[int], takes: tuple[Type, ...]) -> Definition:
    """The lanes of the first argument, in this order."""
    numbers = list(order)

    def emit(code: Code, vector: Value, *_: Value) -> Value:
        return code.shuffle(vector, numbers)

    return define(emit, takes, returns=takes[0].resized(len(numbers)))


# Making vectors


@intrinsic
def line(_: Any, array: Type) -> Definition:
    """Zeros of the array's type that fill a cache line."""
    return _define_zeros(Vector(array.dtype, 8 * CACHE_LINE // array.dtype.bitwidth), takes=(array,))


@intrinsic
def register(_: Any, array: Type) -> Definition:
    """Zeros of the array's type that fill a register."""
    return _define_zeros(Vector(array.dtype, 8 * REGISTER_BYTES // array.dtype.bitwidth), takes=(array,))


@intrinsic
def sized(_: Any, array: Type, width: Type) -> Definition:
    """Zeros of the array's type, one for each item of the tuple `width`: its length is part of its type."""
    return _define_zeros(Vector(array.dtype, len(width)), takes=(array, width))


@intrinsic(prefer_literal=True)
def times(_: Any, like: Vector, factor: Type) -> Definition:
    """Zeros, a constant `factor` times as many as `like` has."""
    return _define_zeros(like.resized(like.count * factor.literal_value), takes=(like, factor))


@intrinsic
def outer(_: Any, rows: Vector, like: Vector) -> Definition:
    """Zeros for a matrix: a vector like `like` for each lane of `rows`."""
    return _define_zeros(like.resized(rows.count * like.count), takes=(rows, like))


@intrinsic
def lanes(_: Any, like: Vector) -> Definition:
    """The number of lanes, which the compiler knows."""

    def emit(code: Code, _like: Value) -> Value:
        return code.context.get_constant(types.intp, like.count)

    return define(emit, takes=(like,), returns=types.intp)


# Memory


@intrinsic
def item(_: Any, array: Type, index: Type) -> Definition:
    """One element, without Python's rule for negative indices."""

    def emit(code: Code, source: Value, start: Value) -> Value:
        return code.builder.load(code.address(array, source, start, code.context.get_data_type(array.dtype)))

    return define(emit, takes=(array, types.intp), returns=array.dtype)


@intrinsic
def load(_: Any, like: Vector, array: Type, index: Type) -> Definition:
    """The elements from `index` on."""

    def emit(code: Code, _like: Value, source: Value, start: Value) -> Value:
        return code.builder.load(code.address(array, source, start, like.llvm), align=_ALIGNMENT)

    return define(emit, takes=(like, array, types.intp), returns=like)


@intrinsic
def store(_: Any, array: Type, index: Type, vector: Vector) -> Definition:
    """Write all lanes, from `index` on."""

    def emit(code: Code, target: Value, start: Value, value: Value) -> None:
        code.builder.store(value, code.address(array, target, start, vector.llvm), align=_ALIGNMENT)

    return define(emit, takes=(array, types.intp, vector), returns=types.void)


@intrinsic
def load_some(_: Any, like: Vector, array: Type, index: Type, count: Type) -> Definition:
    """At most `count` elements; the other lanes are zero, and their memory is not touched."""

    def emit(code: Code, _like: Value, source: Value, start: Value, wanted: Value) -> Value:
        builder = code.builder
        address = code.address(array, source, start, like.llvm)
        with builder.goto_entry_block():  # there, LLVM turns a variable into a register
            result = builder.alloca(like.llvm)
        with code.if_whole(wanted, like) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=_ALIGNMENT), result)
            with part:
                arguments = (address, _INT32(_ALIGNMENT), code.first_lanes(wanted, like), like.zeros)
                builder.store(code.call(f"llvm.masked.load.{like.suffix}.p0", like.llvm, *arguments), result)
        return builder.load(result)

    return define(emit, takes=(like, array, types.intp, types.intp), returns=like)


@intrinsic
def store_some(_: Any, array: Type, index: Type, vector: Vector, count: Type) -> Definition:
    """Write at most the first `count` lanes."""

    def emit(code: Code, target: Value, start: Value, value: Value, wanted: Value) -> None:
        address = code.address(array, target, start, vector.llvm)
        with code.if_whole(wanted, vector) as (whole, part):
            with whole:
                code.builder.store(value, address, align=_ALIGNMENT)
            with part:
                arguments = (value, address, _INT32(_ALIGNMENT), code.first_lanes(wanted, vector))
                code.call(f"llvm.masked.store.{vector.suffix}.p0", ir.VoidType(), *arguments)

    return define(emit, takes=(array, types.intp, vector, types.intp), returns=types.void)


def _prefetch_lines(code: Code, array: Type, source: Value, start: Value, count: int, for_writing: bool) -> None:
    """Ask for the cache lines of `count` elements, or for one line if they are fewer."""
    purpose, into_second_level, as_data = map(_INT32, (int(for_writing), 2, 1))
    for offset in range(0, count, 8 * CACHE_LINE // array.dtype.bitwidth):
        address = code.address(array, source, code.builder.add(start, start.type(offset)), ir.IntType(8))
        code.call("llvm.prefetch.p0", ir.VoidType(), address, purpose, into_second_level, as_data)


@intrinsic
def prefetch(_: Any, array: Type, index: Type) -> Definition:
    """Ask for an element's cache line ahead of its use. The index may lie outside the array."""

    def emit(code: Code, source: Value, start: Value) -> None:
        _prefetch_lines(code, array, source, start, 1, for_writing=False)

    return define(emit, takes=(array, types.intp), returns=types.void)


@intrinsic
def prefetch_vector(_: Any, like: Vector, array: Type, index: Type) -> Definition:
    """As `prefetch`, for all that a `load` would read."""

    def emit(code: Code, _like: Value, source: Value, start: Value) -> None:
        _prefetch_lines(code, array, source, start, like.count, for_writing=False)

    return define(emit, takes=(like, array, types.intp), returns=types.void)


@intrinsic
def claim_vector(_: Any, like: Vector, array: Type, index: Type) -> Definition:
    """As `prefetch_vector`, for lines that will be written. It also takes them away from other cores."""

    def emit(code: Code, _like: Value, source: Value, start: Value) -> None:
        _prefetch_lines(code, array, source, start, like.count, for_writing=True)

    return define(emit, takes=(like, array, types.intp), returns=types.void)


# Rearranging lanes


@intrinsic
def keep(_: Any, vector: Vector, count: Type) -> Definition:
    """The first `count` lanes, and zeros."""

    def emit(code: Code, value: Value, wanted: Value) -> Value:
        return code.builder.select(code.first_lanes(wanted, vector), value, vector.zeros)

    return define(emit, takes=(vector, types.intp), returns=vector)


@intrinsic
def tile(_: Any, like: Vector, vector: Vector) -> Definition:
    """`vector` repeated or cut to the length of `like`."""

    def emit(code: Code, _like: Value, value: Value) -> Value:
        return code.shuffle(value, [lane % vector.count for lane in range(like.count)])

    return define(emit, takes=(like, vector), returns=like)


@intrinsic
def even(_: Any, vector: Vector) -> Definition:
    """Lanes 0, 2, 4, ...: the real parts."""
    return define_shuffle(range(0, vector.count, 2), takes=(vector,))


@intrinsic
def odd(_: Any, vector: Vector) -> Definition:
    """Lanes 1, 3, 5, ...: the imaginary parts."""
    return define_shuffle(range(1, vector.count, 2), takes=(vector,))


@intrinsic
def swap(_: Any, vector: Vector) -> Definition:
    """Real and imaginary parts exchanged."""
    order = [lane for real in range(0, vector.count, 2) for lane in (real + 1, real)]
    return define_shuffle(order, takes=(vector,))


@intrinsic
def weave(_: Any, real: Vector, imag: Vector) -> Definition:
    """The inverse of `even` and `odd`."""
    order = [lane for number in range(real.count) for lane in (number, real.count + number)]

    def emit(code: Code, real_parts: Value, imaginary_parts: Value) -> Value:
        return code.shuffle(real_parts, order, imaginary_parts)

    return define(emit, takes=(real, imag), returns=real.resized(len(order)))


@intrinsic
def join(_: Any, first: Vector, second: Vector) -> Definition:
    """Two vectors of one length, end to end."""
    return define(Code.join, takes=(first, second), returns=first.resized(2 * first.count))


def _transpose_square(code: Code, matrix: Value, size: int) -> Value:
    """Each step exchanges the upper right and lower left quarters of all squares of one size."""
    rows = [code.shuffle(matrix, range(first, first + size)) for first in range(0, size * size, size)]
    for bit in (1 << power for power in range(size.bit_length() - 1)):
        upper = [size + lane - bit if lane & bit else lane for lane in range(size)]
        lower = [size + lane if lane & bit else lane + bit for lane in range(size)]
        for number in (number for number in range(size) if not number & bit):
            a = rows[number]
            b = rows[number + bit]
            rows[number] = code.shuffle(a, upper, b)
            rows[number + bit] = code.shuffle(a, lower, b)
    return code.join_all(rows)


@intrinsic
def transpose(_: Any, vector: Vector, row: Vector) -> Definition:
    """Read `vector` as a matrix whose rows are as long as `row`, and transpose it. Both sides are powers of two.

    Each step halves the rows' length by parting even from odd lanes, or else halves their number by weaving the two
    halves. It works on pairs of cache lines, as one instruction can: LLVM makes twice the work of a single shuffle.
    """
    length = min(vector.count, 8 * CACHE_LINE // vector.dtype.bitwidth)
    rows = vector.count // row.count
    if vector.count == length:
        order = [lane for column in range(row.count) for lane in range(column, vector.count, row.count)]
        return define_shuffle(order, takes=(vector, row))
    woven = [lane for number in range(length) for lane in (number, length + number)]

    def part(code: Code, pieces: list[Value]) -> list[Value]:
        pairs = list(zip(pieces[::2], pieces[1::2], strict=True))
        return [code.shuffle(a, range(first, 2 * length, 2), b) for first in (0, 1) for a, b in pairs]

    def interleave(code: Code, pieces: list[Value]) -> list[Value]:
        pairs = zip(pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :], strict=True)
        return [code.shuffle(a, woven[first : first + length], b) for a, b in pairs for first in (0, length)]

    def emit(code: Code, value: Value, _row: Value) -> Value:
        if rows == row.count:
            return _transpose_square(code, value, rows)
        pieces = [code.shuffle(value, range(first, first + length)) for first in range(0, vector.count, length)]
        for _ in range(min(rows, row.count).bit_length() - 1):
            pieces = part(code, pieces) if row.count <= rows else interleave(code, pieces)
        return code.join_all(pieces)

    return define(emit, takes=(vector, row), returns=vector)


# Arithmetic


@intrinsic
def fold(_: Any, like: Vector, vector: Vector) -> Definition:
    """The sum of the pieces of `vector` that have the length of `like`. Their number is a power of two."""

    def emit(code: Code, _like: Value, value: Value) -> Value:
        while value.type.count > like.count:
            count = value.type.count
            low = code.shuffle(value, range(count // 2))
            high = code.shuffle(value, range(count // 2, count))
            value = code.builder.fadd(low, high, flags=FUSE)
        return value

    return define(emit, takes=(like, vector), returns=like)


@intrinsic
def add_pieces(_: Any, sums: Vector, vector: Vector) -> Definition:
    """`sums` plus each piece of `vector` in turn, so that a product's pieces become one chain of multiply-adds.

    A shorter `vector` is padded with zeros.
    """

    return define(Code.add_pieces, takes=(sums, vector), returns=sums)


@intrinsic
def total(_: Any, vector: Vector) -> Definition:
    """The sum of all lanes, in any order."""

    def emit(code: Code, value: Value) -> Value:
        start = vector.llvm.element(-0.0)  # adding this changes no number, so LLVM leaves the addition out
        return code.call(f"llvm.vector.reduce.fadd.{vector.suffix}", start.type, start, value, fastmath=("reassoc",))

    return define(emit, takes=(vector,), returns=vector.dtype)


@intrinsic
def widen(_: Any, vector: Vector) -> Definition:
    """The same lanes in float64."""
    wide = Vector(types.float64, vector.count)

    def emit(code: Code, value: Value) -> Value:
        return value if vector == wide else code.builder.fpext(value, wide.llvm)

    return define(emit, takes=(vector,), returns=wide)


@intrinsic
def conj(_: Any, vector: Vector) -> Definition:
    """The complex conjugates."""

    def emit(code: Code, value: Value) -> Value:
        return code.builder.fmul(value, ir.Constant(vector.llvm, [1.0, -1.0] * (vector.count // 2)))

    return define(emit, takes=(vector,), returns=vector)


@intrinsic
def sqrt(_: Any, vector: Vector) -> Definition:
    """The square root of each lane."""

    def emit(code: Code, value: Value) -> Value:
        return code.call(f"llvm.sqrt.{vector.suffix}", vector.llvm, value)

    return define(emit, takes=(vector,), returns=vector)


def _define_lanewise(operation: Callable[[ir.IRBuilder, Value, Value], Value], left: Type, right: Type) -> Definition:
    """An operation on two vectors. A number takes the vector's precision, so float32 stays float32."""
    vector = left if isinstance(left, Vector) else right

    def as_vector(code: Code, value: Value, kind: Type) -> Value:
        if kind == vector:
            return value
        return code.spread(code.context.cast(code.builder, value, kind, vector.dtype), vector.count)

    def emit(code: Code, a: Value, b: Value) -> Value:
        return operation(code.builder, as_vector(code, a, left), as_vector(code, b, right))

    return define(emit, takes=(left, right), returns=vector)


@intrinsic
def maximum(_: Any, left: Type, right: Type) -> Definition:
    """The larger in each lane; `left` where either is NaN."""
    return _define_lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a), left, right)


@intrinsic
def minimum(_: Any, left: Type, right: Type) -> Definition:
    """The smaller in each lane; `left` where either is NaN."""
    return _define_lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a), left, right)


def _overload_operators(instruction: str, *operators: Callable[..., Any]) -> None:
    """Make Python's `operators` emit this LLVM instruction when an operand is a vector.

    numba's `overload` would compile a function for each operator and pair of types.
    """

    def result_type(left: Type, right: Type) -> Type:
        return next((operand for operand in (left, right) if isinstance(operand, Vector)), None)

    def operation(builder: ir.IRBuilder, a: Value, b: Value) -> Value:
        return getattr(builder, instruction)(a, b, flags=FUSE)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: tuple[Value, ...]) -> Value:
        _, generate_lanewise = _define_lanewise(operation, *signature.args)
        return generate_lanewise(context, builder, signature, values)

    for python_operator in operators:
        type_callable(python_operator)(lambda _context: result_type)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(python_operator, *operands)(generate)


_overload_operators("fadd", operator.add, operator.iadd)
_overload_operators("fsub", operator.sub, operator.isub)
_overload_operators("fmul", operator.mul, operator.imul)
_overload_operators("fdiv", operator.truediv)
