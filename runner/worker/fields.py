"""Checking config values against their fields' annotations, with pydantic. Only planning imports this.

A value is converted only where that cannot change what the user meant: 4.0 to a whole number, `Fock` to the
choice `fock`, and a number to text as it was typed. An annotation that is not understood accepts anything.
"""

import dataclasses
import inspect
import types
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from runner.study.messages import Spellings
from runner.study.schema import Params
from runner.study.settings import Range
from runner.support.errors import suggest
from runner.worker.building import KIND, fields_in, find_target, from_json, is_node, to_json
from runner.worker.functions import OFFERED

_EXACT_FLOATS = 2**53  # above this, a float is not the whole number that was typed
_NOUNS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    type(None): "null",
    str: "text",
    Path: "text",
}


class _Ambiguous(Exception):
    """It is no ValueError, so that pydantic lets it through."""


def _as_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_FLOATS else value


def _as_typed(value: Any, info: ValidationInfo) -> Any:
    """The text as typed: YAML and Hydra read 1.10 as 1.1, and `no` as false. The context has the spellings."""
    if not isinstance(value, int | float):
        return value
    first, *others = (info.context or {}).get(str(value), [str(value)])
    if others:
        raise _Ambiguous(f"is text, but {first} and {others[0]} are read as the same value. Put them in quotes")
    return first


_SCALARS = {
    bool: StrictBool,
    int: Annotated[StrictInt, BeforeValidator(_as_whole)],
    float: Annotated[StrictFloat, Field(allow_inf_nan=False)],
    str: Annotated[StrictStr, BeforeValidator(_as_typed)],
    Path: Annotated[StrictStr, BeforeValidator(_as_typed), AfterValidator(lambda text: Path(text))],
    type(None): None,
}


def _choice(hint: Any) -> Any:
    choices = {str(option).lower(): option for option in get_args(hint)}

    def pick(value: Any, info: ValidationInfo) -> Any:
        names = (str(text).strip().lower() for text in (value, _as_typed(value, info)))
        return next((choices[name] for name in names if name in choices), ...)

    return Annotated[hint, BeforeValidator(pick)]


def _either(options: tuple[Any, ...]) -> Any:
    """A value keeps its own type if that is an option, and becomes text only if nothing else fits."""
    exact = [rule for kind, rule in ((str, StrictStr), (int, StrictInt), (float, _SCALARS[float])) if kind in options]
    rules = [*exact, *map(_rule, sorted(options, key=lambda option: option is str))]
    if len(set(rules) - {None}) == 1:  # pydantic takes "one type or null" for no union, and allows it no mode
        return Union[*rules]
    return Annotated[Union[*rules], Field(union_mode="left_to_right")]


def _rule(hint: Any) -> Any:
    """The pydantic type that stands for an annotation."""
    origin = get_origin(hint) or hint
    options = get_args(hint)
    if origin is Literal:
        return _choice(hint)
    if origin in (Union, types.UnionType):
        return _either(options)
    if origin in (list, tuple, Sequence):
        item = _rule(options[0]) if len(set(options) - {...}) == 1 else Any
        kind = tuple if origin is tuple else list
        return Annotated[list[item], AfterValidator(lambda items: kind(items))]  # type: ignore[valid-type]
    return _SCALARS.get(origin, Any)


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(_rule(hint))


def _describe(hint: Any) -> str:
    origin = get_origin(hint)
    options = get_args(hint)
    if origin is Literal:
        return "one of " + ", ".join(map(str, options))
    if origin in (Union, types.UnionType):
        return " or ".join(map(_describe, options))
    return _NOUNS.get(hint, "a list")


def _convert(name: str, value: Any, hint: Any, spellings: Spellings) -> Any:
    hint, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
    try:
        converted = _adapter(hint).validate_python(value, context=spellings.get(name))
    except _Ambiguous as error:
        raise ValueError(f"{name} {error}") from None
    except ValidationError:
        inexact = isinstance(value, float) and value.is_integer() and int in (hint, *get_args(hint))
        cure = ", which is too large to be exact" if inexact else ""
        given = "null" if value is None else repr(value)
        raise ValueError(f"{name} must be {_describe(hint)}; got {given}{cure}") from None
    for low, high in (mark for mark in marks if isinstance(mark, Range) and converted is not None):
        if not low <= converted <= high:
            bound = f"at least {low:g}" if converted < low else f"from {low:g} to {high:,.10g}"
            raise ValueError(f"{name} must be {bound}; got {converted}")
    return converted


class _Signature(NamedTuple):
    hints: Mapping[str, Any]
    defaults: Mapping[str, Any]
    takes_any_name: bool


def _resolved(annotation: Any, maker: Any) -> Any:
    """One annotation by itself, so that another which cannot be resolved does not end the checking of all."""
    holder = types.SimpleNamespace(__annotations__={"field": annotation})
    with suppress(NameError, TypeError, AttributeError):
        return get_type_hints(holder, vars(inspect.getmodule(maker)))["field"]
    return Any


@cache
def _signature(maker: Any) -> _Signature:
    parameters = inspect.signature(maker).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    plain_class = isinstance(maker, type) and not dataclasses.is_dataclass(maker)
    try:
        hints = get_type_hints(maker.__init__ if plain_class else maker)  # type: ignore[misc]
    except (NameError, TypeError):  # an annotation that only a type checker can resolve, or a `partial`
        hints = {p.name: _resolved(p.annotation, maker) for p in named if p.annotation is not p.empty}
    return _Signature(
        hints={p.name: hints.get(p.name, Any) for p in named},
        defaults={p.name: p.default for p in named if p.default is not p.empty},
        takes_any_name=any(p.kind is p.VAR_KEYWORD for p in parameters),
    )


def _check(owner: str, signature: _Signature, values: Params, spellings: Spellings) -> Params:
    checked: Params = {}
    for name, value in values.items():
        if name not in signature.hints and not signature.takes_any_name:
            raise ValueError(f"{name} is not a field of {owner}. {suggest(name, signature.hints)}")
        if is_node(value):
            checked[name] = check_node(value, spellings)
        elif value is None and signature.defaults.get(name, ...) is None:
            checked[name] = None
        else:
            checked[name] = to_json(_convert(name, from_json(value), signature.hints.get(name, Any), spellings))
    for name in signature.hints:
        if name not in checked and name not in signature.defaults:
            raise ValueError(f"{name} is missing: {owner} needs it. Give it in an override, or in the YAML file")
    return checked


def check_node(node: Params, spellings: Spellings) -> Params:
    """A `_target_` and its arguments, converted. A `ValueError` starts with the name of the field at fault."""
    maker = find_target(node)
    signature = _signature(maker)
    if KIND in node:
        hints = {name: hint for name, hint in signature.hints.items() if name not in OFFERED or name in node}
        signature = signature._replace(hints=hints)
    return node | _check(getattr(maker, "__name__", "it"), signature, fields_in(node), spellings)


def check_settings(kind: type, values: Params, spellings: Spellings) -> Any:
    """Convert one of the runner's own groups of keys, all of which must be given."""
    signature = _Signature(_settings_hints(kind), defaults={}, takes_any_name=False)
    return _check(kind.__name__, signature, values, spellings)


@cache
def _settings_hints(kind: type) -> Mapping[str, Any]:
    return get_type_hints(kind, include_extras=True)
