"""Where the circuit of `workload=circuit` comes from: a file, or a function of the user's."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workloads.base import Conflict

if TYPE_CHECKING:
    from workloads.photonics.circuits.devices import PercevalDevice


def check_arguments(name: str, function: Callable[..., Any], arguments: Mapping[str, object]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "none"
        raise ValueError(
            f"arguments do not suit {name}: {error}. It takes {takes}; set one as workload.arguments.NAME=VALUE"
        ) from None


def _describe_error(error: BaseException) -> str:
    """The error, with the last place in the user's own code that it came through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if "importlib" not in frame.filename and "site-packages" not in frame.filename]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _find_function(source: str) -> Callable[..., Any]:
    module_name, _, name = source.replace(":", ".").rpartition(".")
    no_file = f"source {source} is no file in {Path.cwd()}"
    cure = "Name a file that Perceval saved, or a function as module.function"
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise ValueError(f"{no_file}. {cure}")
    try:
        module = import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ValueError(f"{no_file}, and there is no module {module_name}. {cure}") from None
        raise ValueError(f"source {source}: importing {module_name} failed with {_describe_error(error)}") from None
    function = getattr(module, name, None)
    if not callable(function):
        raise ValueError(f"{no_file}, and the module {module_name} has no function {name}. {cure}")
    return function


def _run_function(source: str, arguments: Mapping[str, object]) -> Any:
    function = _find_function(source)
    check_arguments(source, function, arguments)
    try:
        return function(**arguments)
    except Conflict:
        raise
    except Exception as error:
        words = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        raise ValueError(f"source {source}({words}) failed with {_describe_error(error)}") from None


def load(source: str, arguments: Mapping[str, object]) -> "PercevalDevice":
    from workloads.photonics.circuits.devices import find_device  # these two import Perceval
    from workloads.photonics.circuits.saved import read_saved

    path = Path(source).expanduser()
    if path.suffix == ".py" and path.is_file():
        raise ValueError(f"source {source} is a module. Name the function in it, such as {path.stem}.build")
    if path.is_file() and arguments:
        raise ValueError(f"arguments are for a function, but source {source} is a file. Drop them")
    returned = None if path.is_file() else _run_function(source, arguments)
    try:
        return read_saved(path) if path.is_file() else find_device(returned)
    except (ValueError, OSError) as error:
        raise ValueError(f"source {source}: {error}") from None
