"""Making the object that a config names with `_target_`, from arguments that have come through JSON."""

import dataclasses
import math
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeGuard

from backends import Backend
from runner.study.schema import Params
from runner.worker import notebook
from runner.worker.imports import NotInRevision

TARGET = "_target_"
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
    tag = next(iter(items), "")
    return _TAGGED[tag](items[tag]) if len(items) == 1 and tag in _TAGGED else items


def is_node(value: object) -> TypeGuard[Params]:
    return isinstance(value, dict) and TARGET in value


def find_target(node: Params) -> Callable[..., Any]:
    target = node.get(TARGET)
    if not isinstance(target, str) or "." not in target.strip("."):
        raise ValueError(f"{TARGET} must name a class as module.Class in the YAML file; got {target}")
    module_name, name = target.rsplit(".", 1)
    try:
        module = import_module(module_name)
    except NotInRevision as error:
        raise ValueError(f"{TARGET} {target}: {error}") from None
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{TARGET} {target} needs the module {error.name}. Install it, or put it in the working directory"
        ) from None
    if module_name == "__main__" and not hasattr(module, name):
        raise ValueError(f"{TARGET} {target}: {notebook.why_missing(name)}")
    if not hasattr(module, name):
        raise ValueError(f"{TARGET} {target}: there is no {name} in {module.__file__}. Check both names")
    return getattr(module, name)


def build(node: Params) -> Any:
    """An argument that has a `_target_` of its own is built first."""
    arguments = {name: build(value) if is_node(value) else from_json(value) for name, value in node.items()}
    del arguments[TARGET]
    return find_target(node)(**arguments)


def build_backend(node: Params) -> Backend:
    backend = build(node)
    if not isinstance(backend, Backend):
        raise ValueError(f"{TARGET} {node[TARGET]} must be a subclass of backends.Backend")
    return backend


def build_workload(node: Params) -> Any:
    workload = build(node)
    if not callable(getattr(workload, "prepare", None)):
        raise ValueError(f"{TARGET} {node[TARGET]} needs a method prepare(self, backend, rng)")
    return workload


def settled_fields(instance: Any, node: Params) -> Params:
    """The fields as the object settled them, with the given values for any that are not plain."""
    values = {name: from_json(value) for name, value in node.items() if name != TARGET}
    for field in dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ():
        value = getattr(instance, field.name, ...)
        if field.init and isinstance(value, str | int | float | None):
            values[field.name] = value
    return {name: str(v) if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}
