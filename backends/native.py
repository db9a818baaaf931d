"""What threads need from a kernel and numba lacks: atomic words, the time, and calls through C pointers.

An address is a plain integer here. Each function is a numba intrinsic; simd.py explains their two stages.
"""

import time
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from backends import numba_internals
from backends.simd import Code, Definition, Type, Value, define

_WORD = ir.IntType(64)
_INT = ir.IntType(32)
_IN_ORDER = "seq_cst"  # all threads see all these operations in one order


def _word(code: Code, address: Value, index: Value) -> Value:
    return code.builder.gep(code.builder.inttoptr(address, _WORD.as_pointer()), [index])


@intrinsic
def read(_: Any, address: Type, index: Type) -> Definition:
    """The word that stands `index` words behind `address`."""

    def emit(code: Code, start: Value, offset: Value) -> Value:
        return code.builder.load_atomic(_word(code, start, offset), _IN_ORDER, align=8)

    return define(emit, takes=(types.intp, types.intp), returns=types.intp)


def _define_update(operation: str) -> Definition:
    def emit(code: Code, start: Value, offset: Value, value: Value) -> Value:
        return code.builder.atomic_rmw(operation, _word(code, start, offset), value, _IN_ORDER)

    return define(emit, takes=(types.intp,) * 3, returns=types.intp)


@intrinsic
def write(_: Any, address: Type, index: Type, value: Type) -> Definition:
    """Replace a word, and return what it was."""
    return _define_update("xchg")


@intrinsic
def add(_: Any, address: Type, index: Type, value: Type) -> Definition:
    """Add to a word, and return what it was."""
    return _define_update("add")


@intrinsic
def nanoseconds(_: Any) -> Definition:
    """The monotonic clock."""

    def emit(code: Code) -> Value:
        builder = code.builder
        with builder.goto_entry_block():
            timespec = builder.alloca(_WORD, size=2)
        code.call("clock_gettime", _INT, _INT(time.CLOCK_MONOTONIC), timespec)
        seconds, rest = (builder.load(builder.gep(timespec, [_WORD(field)])) for field in (0, 1))
        return builder.add(builder.mul(seconds, _WORD(10**9)), rest)

    return define(emit, takes=(), returns=types.intp)


@intrinsic
def call(_: Any, function: Type, arguments: Type) -> Definition:
    """Call the C function at an address with a tuple of integers or addresses. Returns its `int`, if it has one."""

    def emit(code: Code, address: Value, packed: Value) -> Value:
        builder = code.builder
        signature = ir.FunctionType(_INT, [_WORD] * len(arguments))
        words = [builder.extract_value(packed, place) for place in range(len(arguments))]
        return builder.sext(builder.call(builder.inttoptr(address, signature.as_pointer()), words), _WORD)

    return define(emit, takes=(types.intp, types.Tuple([types.intp] * len(arguments))), returns=types.intp)


def _wrap(code: Code, routine: Type, takes: tuple[Type, ...], words: int, unpack: Callable[..., list[Value]]) -> Value:
    """The address of a new C function of so many words, which `unpack` turns into the routine's arguments."""
    module = code.builder.module
    function = ir.Function(module, ir.FunctionType(_INT, [_WORD] * words), module.get_unique_name("wrapper"))
    function.linkage = "internal"
    inside = ir.IRBuilder(function.append_basic_block())
    numba_internals.call_routine(code.context, inside, routine.dispatcher, takes, unpack(inside, *function.args))
    inside.ret(_INT(0))
    return code.builder.ptrtoint(function, _WORD)


@intrinsic(prefer_literal=True)
def address_of(_: Any, routine: Type, count: Type) -> Definition:
    """A routine of a constant number of integers, as a C function."""
    words = count.literal_value

    def emit(code: Code, *_: Value) -> Value:
        return _wrap(code, routine, (types.intp,) * words, words, lambda _builder, *values: list(values))

    return define(emit, takes=(routine, count), returns=types.intp)


@intrinsic
def bind(_: Any, routine: Type, arguments: Type) -> Definition:
    """Addresses `(work, data)`, such that `work(data, task, tasks)` calls `routine(task, tasks, *arguments)`.

    `data` lies on the caller's stack, so it is valid until the caller returns.
    """
    addresses = types.UniTuple(types.intp, 2)

    def emit(code: Code, _routine: Value, packed: Value) -> Value:
        def unpack(inside: ir.IRBuilder, address: Value, task: Value, tasks: Value) -> list[Value]:
            values = inside.load(inside.inttoptr(address, packed.type.as_pointer()))
            return [task, tasks, *(inside.extract_value(values, place) for place in range(len(arguments)))]

        builder = code.builder
        with builder.goto_entry_block():
            data = builder.alloca(packed.type)
        builder.store(packed, data)
        work = _wrap(code, routine, (types.intp, types.intp, *arguments), 3, unpack)
        return code.context.make_tuple(builder, addresses, [work, builder.ptrtoint(data, _WORD)])

    return define(emit, takes=(routine, arguments), returns=addresses)
