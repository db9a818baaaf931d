"""Calling a workload's optional methods, and describing what goes wrong in them."""

import inspect
import sysconfig
import traceback
from pathlib import Path
from typing import Any


def call_hook(workload: Any, name: str, **offered: Any) -> Any:
    """Each parameter gets the offered value of its name; a first one of another name gets the first value."""
    method = getattr(workload, name, None)
    if not callable(method):
        return None
    arguments = {}
    for place, (key, parameter) in enumerate(inspect.signature(method).parameters.items()):
        if key in offered:
            arguments[key] = offered[key]
        elif parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            if place > 0 or not offered:
                raise TypeError(f"{name}() asks for '{key}', but can only have: {', '.join(offered) or 'self'}")
            arguments[key] = next(iter(offered.values()))
    return method(**arguments)


def describe_error(error: BaseException) -> str:
    """One line, with the innermost place that is not in an installed library."""
    text = " ".join(str(error).split())[:500]
    libraries = ("<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"
