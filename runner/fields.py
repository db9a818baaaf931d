"""Building objects from plain config values, with each value checked against its annotation."""

import dataclasses
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from runner.axes import is_number
from runner.errors import suggest

TARGET = "_target_"
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "null"}


def _describe(hint: Any) -> str:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return "one of " + ", ".join(map(str, options))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_describe, options))
    return _NOUNS.get(hint, "a list")


def _convert(value: Any, hint: Any) -> Any:
    """Raises `TypeError` if the value does not fit. An annotation that is not understood accepts anything."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        for option in options:
            if str(option).lower() == str(value).strip().lower():
                return option
    elif origin in (typing.Union, types.UnionType):
        for option in sorted(options, key=lambda option: (option is not type(value), option is str)):
            try:
                return _convert(value, option)
            except TypeError:
                continue
    elif hint is int:
        if is_number(value) and (isinstance(value, int) or value.is_integer()):
            return int(value)
    elif hint is float:
        if is_number(value) and math.isfinite(value):
            return float(value)
    elif hint in (str, Path):
        if is_number(value) or isinstance(value, str):
            return hint(str(value))
    elif hint in (bool, type(None)):
        if isinstance(value, hint):
            return value
    elif (origin or hint) in (list, tuple, Sequence):
        if isinstance(value, list):
            alike = len(set(options) - {...}) == 1
            items = [_convert(item, options[0]) for item in value] if alike else value
            return tuple(items) if (origin or hint) is tuple else items
    else:
        return value
    raise TypeError


def construct(maker: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """Call `maker`, or raise a `ValueError` that starts with the name of the field at fault."""
    parameters = inspect.signature(maker).parameters
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    try:
        plain_class = isinstance(maker, type) and not dataclasses.is_dataclass(maker)
        hints = typing.get_type_hints(maker.__init__ if plain_class else maker)  # type: ignore[misc]
    except NameError:
        hints = {}
    arguments = {}
    for name, value in values.items():
        if name not in named and not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            raise ValueError(f"{name} is not a field of {maker.__name__}. {suggest(name, named)}")
        hint: Any = hints.get(name, Any)
        if isinstance(value, dict) and TARGET in value:
            value = instantiate(value)
        try:
            is_default = name in named and value is named[name].default
            arguments[name] = value if is_default else _convert(value, hint)
        except TypeError:
            raise ValueError(
                f"{name} must be {_describe(hint)}; got {'null' if value is None else repr(value)}"
            ) from None
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise ValueError(f"{name} is missing: {maker.__name__} needs it. Add it to the YAML file")
    return maker(**arguments)


def instantiate(node: Mapping[str, Any]) -> Any:
    target = node.get(TARGET)
    if not isinstance(target, str) or "." not in target.strip("."):
        raise ValueError(f"{TARGET} must name a class as module.Class in the YAML file; got {target}")
    module_name, name = target.rsplit(".", 1)
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{TARGET} {target} needs the module {error.name}. Install it, or put it in the working directory"
        ) from None
    if not hasattr(module, name):
        raise ValueError(f"{TARGET} {target}: there is no {name} in {module.__file__}. Check both names")
    return construct(getattr(module, name), {key: value for key, value in node.items() if key != TARGET})


def field_values(instance: Any, node: Mapping[str, Any]) -> dict[str, Any]:
    """The fields as the object settled them, with the config's own values for any that are not plain."""
    values = {key: value for key, value in node.items() if key != TARGET}
    for field in dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ():
        value = getattr(instance, field.name, ...)
        if field.init and isinstance(value, str | int | float | None):
            values[field.name] = value
    return values
