"""Where a worker's modules come from: the working tree, or a revision's checkout in its place."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import TypedDict

from runner.support.paths import OWN_PACKAGES, ROOT

# Importing one of these starts no thread and opens no device, so a parent may do it before it forks.
_HARMLESS_LIBRARIES = (
    "torch",
    "array_api_compat.torch",
    "numba",
    "perceval",
    "scipy.fft",
    "threadpoolctl",
    "backends.numba_internals",
    "backends.simd",
)


class Sources(TypedDict):
    tree: str  # the user's repository, or else the working directory
    checkout: str | None  # a revision's files, which stand in for the tree's


class NotInRevision(ModuleNotFoundError):
    """The working tree has this module, but its code must not be timed under a revision's name."""


class _NoBytecode(SourceFileLoader):
    """It leaves no __pycache__ among the user's files, and cannot miss an edit made within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Stands before Python's own finders, and corrects what they find in the user's tree."""

    def __init__(self, sources: Sources) -> None:
        self._tree = Path(sources["tree"])
        self._checkout = Path(sources["checkout"]) if sources["checkout"] else None

    def _is_users(self, path: Path) -> bool:
        """An environment may lie inside the tree, but no revision has it."""
        if not path.is_relative_to(self._tree) or {"site-packages", "dist-packages"} & set(path.parts):
            return False
        return not (path.is_relative_to(sys.base_prefix) and Path(sys.base_prefix).is_relative_to(self._tree))

    def moved(self, entry: str) -> str:
        """A folder's counterpart in the checkout, if it has one."""
        path = Path(entry).resolve()
        return str(self._checkout / path.relative_to(self._tree)) if self._checkout and self._is_users(path) else entry

    def _usual(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        return next(filter(None, specs), None)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [str(ROOT)]) if name in OWN_PACKAGES else self._usual(name, path)
        if not (spec and spec.origin and spec.has_location) or not self._is_users(file := Path(spec.origin)):
            return spec
        if self._checkout and path is None and not file.is_relative_to(self._checkout):  # as an editable install does
            folder = file.parents[1] if spec.submodule_search_locations else file.parent
            if spec := PathFinder.find_spec(name, [self.moved(str(folder))]):
                return spec
            raise NotInRevision(f"this revision has no module {name}", name=name)
        if type(spec.loader) is SourceFileLoader and name.partition(".")[0] not in ("runner", *OWN_PACKAGES):
            spec.loader = _NoBytecode(name, str(file))
        return spec


def use_sources(sources: Sources) -> None:
    finder = _Finder(sources)
    sys.meta_path.insert(0, finder)
    # The working directory comes last, so that the user's modules are found but hide nothing.
    sys.path[:] = map(finder.moved, [*sys.path, os.getcwd()])


def _numba_has_threads() -> bool:
    if numba := sys.modules.get("numba"):
        with suppress(ValueError):  # it has chosen no threading layer yet
            return bool(numba.threading_layer())
    return False


class Preloadable:
    """Watches a worker's imports for the libraries that a parent could have imported for it."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._own: list[str] = []

    def note_own_modules(self) -> None:
        """The built-in modules that are loaded so far, unless they have started threads, as earlier kernels did."""
        if not _numba_has_threads():
            self._own = [name for name in sys.modules if name.partition(".")[0] in OWN_PACKAGES]

    def found(self) -> list[str]:
        """None, if the user's code has set a variable that a library may read when it is imported."""
        changed = {name for name, value in os.environ.items() if self._variables.get(name) != value}
        if any(name.startswith(("NUMBA_", "OMP_", "GOMP_", "MKL_", "TORCH_", "PYTORCH_", "ATEN_")) for name in changed):
            return []
        return [name for name in _HARMLESS_LIBRARIES if sys.modules.get(name)] + self._own
