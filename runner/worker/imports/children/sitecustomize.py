"""Python runs this at the start of each child process of a workload, whose PYTHONPATH begins with this folder.

It gives the child the imports of its worker's side, and then runs any `sitecustomize` that it has hidden.
"""

import json
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_lumibench_imports"  # the child may have a `runner` of its own, or none


def _run_hidden() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def _use_sources() -> None:
    spec = spec_from_file_location(_PACKAGE, os.path.join(os.path.dirname(_HERE), "__init__.py"))
    assert spec
    sys.modules[_PACKAGE] = module_from_spec(spec)
    variable = import_module(f"{_PACKAGE}.sources").SOURCES_VARIABLE
    with open(os.environ[variable]) as file:
        import_module(f"{_PACKAGE}.finder").use_sources(json.load(file), pinned={})


if __name__ == "sitecustomize":
    _run_hidden()  # first, since it may add a finder, which must not stand before ours
    _use_sources()
