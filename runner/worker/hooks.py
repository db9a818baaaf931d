"""Calling a workload's optional methods. workloads/protocol.py declares them."""

import inspect
from typing import Any


def call_hook(workload: Any, name: str, **offered: Any) -> Any:
    """Each parameter gets the offered value of its name. The first may have any name, and then gets the first value."""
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


def asks_for(workload: Any, name: str, argument: str) -> bool:
    method = getattr(workload, name, None)
    return callable(method) and argument in inspect.signature(method).parameters
