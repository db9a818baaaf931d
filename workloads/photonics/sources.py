"""Where the circuit of `workload=circuit` comes from: a file, a function, or the example."""

import inspect
import math
import traceback
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from workloads.base import Conflict
from workloads.photonics.circuit import (
    INPUT,
    MAX_PHOTONS,
    PHASE,
    SPLITTER,
    WEIGHT,
    Circuit,
    Element,
    Reading,
    Space,
    sources_of,
    spread_sources,
)

_MOST_EXAMPLE_MODES = 256


def _check_arguments(name: str, function: Callable[..., Any], arguments: Mapping[str, object]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "none"
        raise ValueError(
            f"arguments do not suit {name}: {error}. It takes {takes}; set one as workload.arguments.NAME=VALUE"
        ) from None


def _example_sizes(modes: Any = 6, photons: Any = 3) -> tuple[int, int]:
    for name, value, low, high in (("modes", modes, 2, _MOST_EXAMPLE_MODES), ("photons", photons, 1, MAX_PHOTONS)):
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"arguments of the example: {name} must be from {low} to {high}; got {value!r}")
    return modes, photons


def example(arguments: Mapping[str, object], input_state: list[int] | None, space: Space) -> Reading:
    """Two rectangular meshes around a phase on each mode. A cell is a phase and a beam splitter, both trainable."""
    _check_arguments("the example", _example_sizes, arguments)
    modes, photons = _example_sizes(**arguments)
    sources = spread_sources(modes, photons) if input_state is None else sources_of(input_state, modes, space)
    tops = [top for column in range(modes) for top in range(column % 2, modes - 1, 2)]

    def mesh(first: int) -> list[Element]:
        pairs = ((PHASE, 1.0), (SPLITTER, 0.5))
        places = [(kind, top, scale) for top in tops for kind, scale in pairs]
        return [Element(kind, top, WEIGHT, first + i, scale) for i, (kind, top, scale) in enumerate(places)]

    weights, encoding = 4 * len(tops), [Element(PHASE, mode, INPUT, mode, 1.0) for mode in range(modes)]
    elements = (*mesh(0), *encoding, *mesh(weights // 2))
    circuit = Circuit(modes, sources, space, inputs=modes, elements=elements, weights=weights)
    weight_names, input_names = tuple(f"t{i}" for i in range(weights)), tuple(f"x{i}" for i in range(modes))
    return Reading(circuit, weight_names, input_names, ((0.0, math.tau),) * weights)


def _fault(error: BaseException) -> str:
    """With its last place in the user's own code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if "importlib" not in frame.filename and "site-packages" not in frame.filename]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _find_function(source: str) -> Callable[..., Any]:
    module_name, _, name = source.replace(":", ".").rpartition(".")
    neither = f"source {source} is no file in {Path.cwd()}"
    cure = "Name a file that Perceval saved, or a function as module.function"
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise ValueError(f"{neither}. {cure}")
    try:
        module = import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ValueError(f"{neither}, and there is no module {module_name}. {cure}") from None
        raise ValueError(f"source {source}: importing {module_name} failed with {_fault(error)}") from None
    if not callable(function := getattr(module, name, None)):
        raise ValueError(f"{neither}, and the module {module_name} has no function {name}. {cure}")
    return function


def _run_function(source: str, arguments: Mapping[str, object]) -> Any:
    function = _find_function(source)
    _check_arguments(source, function, arguments)
    try:
        return function(**arguments)
    except Conflict:
        raise
    except Exception as error:
        words = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        raise ValueError(f"source {source}({words}) failed with {_fault(error)}") from None


def load(source: str, arguments: Mapping[str, object]) -> tuple[Any, Any]:
    """A Perceval circuit, and the input state that came with it or None."""
    from workloads.photonics.saved import circuit_and_state, read_saved

    path = Path(source).expanduser()
    if path.suffix == ".py" and path.is_file():
        raise ValueError(f"source {source} is a module. Name the function in it, such as {path.stem}.build")
    if path.is_file() and arguments:
        raise ValueError(f"arguments are for a function, but source {source} is a file. Drop them")
    returned = None if path.is_file() else _run_function(source, arguments)
    try:
        return circuit_and_state(read_saved(path) if path.is_file() else returned)
    except (ValueError, OSError) as error:
        raise ValueError(f"source {source}: {error}") from None
