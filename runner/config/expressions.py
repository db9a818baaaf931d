"""The arithmetic of a sweep's `derive` and `where`. Nothing but arithmetic can be written in it."""

import ast
import operator
from collections.abc import Callable
from typing import Any


def _power(base: float, exponent: float) -> float:
    """A huge power is taken in floating point, where it overflows at once instead of filling the memory."""
    if abs(exponent) <= 64 and abs(base) < 2**64:
        return base**exponent
    return float(base) ** exponent


_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs, "round": round, "int": int}


def evaluate(source: str, look_up: Callable[[str], Any]) -> Any:
    """The expression's value. `look_up` gives the value of a name. A bad expression raises `ValueError`."""

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name() | ast.Attribute():
                return look_up(ast.unparse(node))
            case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
                operands = value(left), value(right)
                if all(isinstance(operand, int | float) for operand in operands):
                    return _OPERATIONS[type(op)](*operands)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATIONS:
                return _OPERATIONS[type(op)](value(operand))
            case ast.BoolOp(ast.And(), parts):
                return all(map(value, parts))
            case ast.BoolOp(ast.Or(), parts):
                return any(map(value, parts))
            case ast.Compare(left, ops, rest) if all(type(op) in _OPERATIONS for op in ops):
                sides = [value(side) for side in (left, *rest)]
                return all(_OPERATIONS[type(op)](a, b) for op, a, b in zip(ops, sides, sides[1:], strict=False))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*map(value, arguments))
        raise ValueError(f"'{ast.unparse(node)}' is not arithmetic on numbers and fields")

    try:
        result = value(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ArithmeticError, TypeError, RecursionError) as error:
        raise ValueError(getattr(error, "msg", str(error))) from None
    return int(result) if isinstance(result, float) and result.is_integer() else result
