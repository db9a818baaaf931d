"""Classes and functions of the `__main__` that called `runner.run`, which has pickled them for this study."""

import os
import pickle
import sys
from pathlib import Path

VARIABLE = "LUMIBENCH_MAIN"  # the folder that holds them


def _file(name: str, suffix: str) -> Path | None:
    path = Path(os.environ.get(VARIABLE, ""), f"{name}.{suffix}")
    return path if VARIABLE in os.environ and path.is_file() else None


def _fetch(name: str) -> object:
    if not (path := _file(name, "pickle")):
        raise AttributeError(why_missing(name))
    setattr(sys.modules["__main__"], name, definition := pickle.loads(path.read_bytes()))
    return definition


def attach() -> None:
    """They become attributes of this process's `__main__`, each when it is first asked for."""
    vars(sys.modules["__main__"])["__getattr__"] = _fetch


def why_missing(name: str) -> str:
    if fault := _file(name, "fault"):
        return (
            f"{name} cannot be sent to a worker ({fault.read_text()}). Make what it uses, such as an open file or a "
            "lock, inside its methods, or move it to a module in the working directory"
        )
    return (
        f"there is no {name} in __main__. Define it in the notebook or script, and start or resume the study from "
        "there with runner.run; or move it to a module in the working directory, and name that"
    )
