"""The readout turns a simulator's result into what a user sees. It is stages, each with its forward and its adjoint.

stage.py defines a stage, outputs.py and groups.py have the stages over columns, and chain.py puts them in a row.
images.py has the generator's stage, which joins the results of several circuits. All of them run on any backend.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """Pickles of release 4d263f4 name the torch module `Readout` here. Importing it imports torch."""
    if name == "Readout":
        return import_module("workloads.photonics.bridge.readout").Readout
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
