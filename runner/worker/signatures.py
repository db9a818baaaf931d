"""The fields of a workload's function or class, as its signature gives them."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from runner.study.schema import Params
from runner.worker.functions import OFFERED

_MISSING = "???"  # OmegaConf's value for a key that must be given


def _fields_of(target: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(target).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return named if isinstance(target, type) else [p for p in named if p.name not in OFFERED]


def _is_plain(value: Any) -> bool:
    """Whether a config can hold it."""
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (str, int, bool)


def plain_defaults(target: Callable[..., Any]) -> Params:
    """The defaults that a config can hold."""
    return {field.name: field.default for field in _fields_of(target) if _is_plain(field.default)}


def shown_defaults(target: Callable[..., Any]) -> Params:
    """A value for every field. A default that no config can hold is shown as text, which is never passed back."""
    fields = _fields_of(target)
    shown = {field.name: _MISSING if field.default is field.empty else repr(field.default) for field in fields}
    return shown | plain_defaults(target)
