"""Run by its path, to start `parent.main` from this very copy of lumibench.

The folder that holds the copy is not put on the path: another interpreter must not see the libraries beside it.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _import_runner() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    spec = PathFinder.find_spec("runner", [os.path.dirname(os.path.dirname(here))])
    assert spec and spec.loader
    sys.modules["runner"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["runner"])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036  (the user picks this interpreter)
        sys.exit("a worker needs Python 3.11 or newer, but this is " + sys.version.split()[0])
    _import_runner()
    from runner.support.garbage import importing

    with importing():
        from runner.worker.parent import main

    main()
