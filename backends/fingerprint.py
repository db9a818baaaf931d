"""A digest of all that goes into a kernel's machine code.

numba freezes into a kernel every function and constant that it names, from whatever module, but its own
cache notices changes to the kernel's file only. So the names are followed here, as far as they lead.
"""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba import types

_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # their versions stand for their code


def fingerprint(*values: object) -> str:
    """A digest that is the same in every process, until one of `values` changes or something that they refer to."""
    gatherer = _FactGatherer()
    gatherer.visit(values)
    return _digest(repr(gatherer.facts).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


class _FactGatherer:
    """Gathers `facts`, each with a `repr` that says all about it."""

    def __init__(self) -> None:
        self.facts: list[object] = []
        self._seen: set[object] = set()

    def _is_new(self, thing: object) -> bool:
        new = thing not in self._seen
        self._seen.add(thing)
        return new

    def visit(self, value: object, names: tuple[str, ...] = ()) -> None:
        """Add the facts about `value`. If it is a module, `names` says which of its members the code uses."""
        match value:
            case None | int() | float() | str():
                self.facts.append(value)
            case tuple() | list():
                self.facts += len(value), getattr(value, "_fields", None)
                for member in value:
                    self.visit(member)
            case set() | frozenset():
                self.visit(sorted(value, key=repr))
            case dict():
                self.visit(list(value.items()))
            case np.ndarray():
                self.facts += value.dtype, value.shape, value.strides, _digest(value.tobytes())
            case ModuleType():
                self._module(value, names)
            case type():
                self._class(value)
            case FunctionType():
                self._function(value)
            case object(__wrapped__=FunctionType() as function):  # under `numba.njit` or `intrinsic`
                self.facts.append(getattr(value, "targetoptions", None))
                self._function(function)
            case types.BaseTuple():  # the type of an argument; a named tuple's name leaves its fields out
                self.visit((getattr(value, "instance_class", None), *value.types))
            case types.Type():
                self.facts.append(value.name)
            case _:
                self.facts.append(value)

    def _file(self, path: str | None) -> None:
        """Add a whole file. That covers what no name leads to, such as the operators that `simd.py` overloads."""
        if path and self._is_new(path):
            with suppress(OSError), open(path, "rb") as file:  # a notebook's cell has none
                self.facts.append(_digest(file.read()))

    def _members(self, namespace: dict[str, object], names: tuple[str, ...]) -> None:
        for name in names:
            if name in namespace:
                self.visit(namespace[name], names)

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> None:
        self.facts.append(module.__name__)
        if not _is_library(module.__name__) and self._is_new((module, names)):
            self._members(vars(module), names)

    def _class(self, cls: type) -> None:
        self.facts += cls.__module__, cls.__qualname__, getattr(cls, "_fields", None)
        if not _is_library(cls.__module__):
            self._file(getattr(sys.modules.get(cls.__module__), "__file__", None))

    def _function(self, function: FunctionType) -> None:
        self.facts += function.__module__, function.__qualname__
        if not self._is_new(function) or _is_library(function.__module__):
            return
        self._file(function.__code__.co_filename)
        self.visit(function.__defaults__)
        for cell in function.__closure__ or ():
            self.visit(cell.cell_contents)
        for code in _code_objects(function.__code__):
            # The bytecode is what gets compiled, even if the file has been edited since it was imported.
            self.facts += _digest(code.co_code), code.co_names
            self.visit([constant for constant in code.co_consts if not isinstance(constant, CodeType)])
            self._members(function.__globals__, code.co_names)
