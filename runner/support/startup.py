"""Starting the runner again without Python's optimisation.

Hydra's parser does some of its work inside `assert` statements, and the commands take their help from docstrings.
PYTHONOPTIMIZE and `python -O` remove both.
"""

import os
import re
import sys


def _without_optimisation(option: str) -> str:
    """Python's options may be joined, as in `-uOO`."""
    return re.sub(r"^(-[bBdEiIPqsSuvx]*)O+", r"\1", option)


def restart_if_optimised() -> None:
    """Replace this process by the same command, unoptimised. Call it before anything has been done."""
    if not sys.flags.optimize:
        return
    arguments = sys.argv[1:]
    interpreter_words = sys.orig_argv[1 : len(sys.orig_argv) - len(arguments)]
    options = [word for word in map(_without_optimisation, interpreter_words) if word != "-"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONOPTIMIZE"}
    if options != interpreter_words or "PYTHONOPTIMIZE" in os.environ:  # or the restart would never end
        os.execve(sys.executable, [sys.executable, *options, *arguments], environment)
