"""Perceval's `PostSelect`, worked out from its text for many outcomes at once, and without Perceval."""

import ast
import operator
import re
from typing import Any

from workloads.base import Host

_CONDITION = re.compile(r"\[([\d, ]+)\] *(==|!=|<=|>=|<|>) *(\d+)")
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONNECTIVES = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor}


def modes_of(postselection: str) -> set[int]:
    return {int(mode) for modes, _, _ in _CONDITION.findall(postselection) for mode in modes.split(",")}


def passes(postselection: str, counts: Host) -> Host:
    """For each row of `counts (outcomes, modes)`, whether it meets a text such as `! ([0, 1] == 1 & [2] > 0)`.

    Each condition is replaced by its number. What is left is an expression of Python's, with `~` for `!`.
    """
    met: list[Host] = []

    def number_of(condition: re.Match[str]) -> str:
        modes, comparison, photons = condition.groups()
        found = counts[:, [int(mode) for mode in modes.split(",")]].sum(axis=1)
        met.append(_COMPARISONS[comparison](found, int(photons)))
        return str(len(met) - 1)

    def evaluate(node: Any) -> Host:
        if isinstance(node, ast.BinOp):
            return _CONNECTIVES[type(node.op)](evaluate(node.left), evaluate(node.right))
        if isinstance(node, ast.UnaryOp):
            return ~evaluate(node.operand)
        return met[node.value]

    expression = _CONDITION.sub(number_of, postselection).replace("!", "~")
    return evaluate(ast.parse(expression, mode="eval").body)
