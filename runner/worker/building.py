"""Making the object that a config names with `_target_`, from arguments that have come through JSON."""

import dataclasses
import math
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

from backends import Backend
from runner.study.schema import Params
from runner.support.errors import suggest
from runner.worker import notebook
from runner.worker.absences import name_clash
from runner.worker.functions import FunctionWorkload

TARGET = "_target_"
# Planning adds this key to a workload's node whose target is a function, and not a class.
KIND = "_kind_"
FUNCTION = "function"
FUNCTION_OR_FACTORY = "function or factory"  # its first call tells whether it does the work, or returns a workload
# JSON has no form for these, so each travels as a dict with one key.
_TAGGED: dict[str, Callable[[Any], Any]] = {"_tuple_": tuple, "_path_": Path, "_float_": float, "_items_": dict}


def to_json(value: Any) -> Any:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, dict):
        return {"_items_": [[key, to_json(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return list(map(to_json, value))
    if isinstance(value, tuple):
        return {"_tuple_": list(map(to_json, value))}
    if isinstance(value, Path):
        return {"_path_": str(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"_float_": str(value)}
    return value


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(from_json, value))
    if not isinstance(value, dict):
        return value
    items = {key: from_json(item) for key, item in value.items()}
    if len(items) == 1 and (tag := next(iter(items))) in _TAGGED:
        return _TAGGED[tag](items[tag])
    return items


def is_node(value: object) -> TypeGuard[Params]:
    return isinstance(value, dict) and TARGET in value


class NoSuchTarget(ValueError):
    """An import path leads to no function or class."""


def _members(module: ModuleType) -> list[str]:
    """The functions and classes that it defines itself."""
    own = {name: item for name, item in vars(module).items() if getattr(item, "__module__", None) == module.__name__}
    return [name for name, item in own.items() if callable(item) and not name.startswith("_")]


def import_target(target: str) -> Callable[..., Any]:
    module_name, _, name = target.rpartition(".")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if clash := name_clash(error.name or ""):
            raise NoSuchTarget(clash) from error
        cure = "Check its name, install it, or put it in the working directory"
        raise NoSuchTarget(f"it needs the module {error.name}. {cure}") from error
    if module_name == "__main__" and not hasattr(module, name):
        raise NoSuchTarget(notebook.why_missing(name))
    if not hasattr(module, name):
        choices = suggest(name, _members(module)).rstrip(".") if _members(module) else "Check both names"
        place = getattr(module, "__file__", None) or module_name
        raise NoSuchTarget(f"there is no {name} in {place}. {name_clash(module_name) or choices}")
    if not callable(getattr(module, name)):
        raise NoSuchTarget(f"{name} is neither a function nor a class. Name one that is")
    return getattr(module, name)


def find_target(node: Params) -> Callable[..., Any]:
    target = node.get(TARGET)
    if not isinstance(target, str) or "." not in target.strip("."):
        raise ValueError(f"{TARGET} must name a class or a function as module.Name in the YAML file; got {target}")
    try:
        return import_target(target)
    except NoSuchTarget as error:
        raise ValueError(f"{TARGET} {target}: {error}") from error


def fields_in(node: Params) -> Params:
    return {name: value for name, value in node.items() if name not in (TARGET, KIND)}


def _arguments(node: Params) -> Params:
    """An argument that has a `_target_` of its own is built first."""
    return {name: build(value) if is_node(value) else from_json(value) for name, value in fields_in(node).items()}


def build(node: Params) -> Any:
    return find_target(node)(**_arguments(node))


def build_backend(node: Params) -> Backend:
    backend = build(node)
    if not isinstance(backend, Backend):
        raise ValueError(f"{TARGET} {node[TARGET]} must be a subclass of backends.Backend")
    return backend


def build_workload(node: Params, seed: int = 0) -> Any:
    if KIND in node:
        return FunctionWorkload(find_target(node), _arguments(node), node[KIND] == FUNCTION_OR_FACTORY, seed)
    workload = build(node)
    if not callable(getattr(workload, "prepare", None)):
        raise ValueError(f"{TARGET} {node[TARGET]} needs a method prepare(self, backend, rng)")
    return workload


def settled_fields(instance: Any, node: Params) -> Params:
    """The fields as the object settled them, with the given values for any that are not plain."""
    values = {name: from_json(value) for name, value in fields_in(node).items()}
    for field in dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ():
        value = getattr(instance, field.name, ...)
        if field.init and isinstance(value, str | int | float | None):
            values[field.name] = value
        elif isinstance(value, dict) and isinstance(given := values.get(field.name), dict):
            # A mapping such as `noise` lists its keys as null. Those that the object has dropped are no parameters.
            values[field.name] = {key: item for key, item in given.items() if item is not None or key in value}
    return {name: str(v) if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}
