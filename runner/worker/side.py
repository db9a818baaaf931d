"""A worker's side of a comparison of revisions: it arranges the imports, and then reports what was really loaded."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runner.study.schema import Loaded
from runner.support.paths import OWN_PACKAGES, ROOT
from runner.worker.imports import loading
from runner.worker.imports.finder import use_sources
from runner.worker.imports.sources import SOURCES_VARIABLE, SideFolders, Sources, is_compiled, is_within, real_path

_CHILDREN = Path(__file__).with_name("imports") / "children"

_places: SideFolders | None = None  # only in a study of revisions
_scratch = Path()  # a folder that lives as long as this process's parent


class Unproven(Exception):
    """This side has run code that is not its own. The message names the file and the cure."""


def arrange(sources_file: Path) -> None:
    """For this process, and in a study of revisions also for each Python program that it starts."""
    global _places, _scratch
    sources: Sources = json.loads(sources_file.read_bytes())
    places = use_sources(sources, pinned=dict.fromkeys(OWN_PACKAGES, str(ROOT)), last=[os.getcwd()])
    if not sources["cache"]:
        return
    _places = places
    _scratch = sources_file.parent
    os.environ[SOURCES_VARIABLE] = str(sources_file)
    _prepend("PYTHONPATH", [str(_CHILDREN)])
    _prepend("PATH", [os.path.join(build, "bin") for build in sources["builds"]])


def _prepend(variable: str, folders: list[str]) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))


def places() -> SideFolders | None:
    return _places


def begin_journal() -> None:
    """Each worker has its own."""
    if _places:
        os.environ[loading.JOURNAL_VARIABLE] = str(_scratch / f"loaded-{os.urandom(8).hex()}")


def _modules() -> Iterator[tuple[str, str]]:
    """The name and file of each module. Lazy modules load at any touch, so their attributes are read from behind."""
    for module in list(sys.modules.values()):
        with suppress(AttributeError, KeyError, TypeError):
            attributes = object.__getattribute__(module, "__dict__")
            if isinstance(attributes["__name__"], str) and os.path.isabs(attributes["__file__"]):
                yield attributes["__name__"], attributes["__file__"]


def _shared_libraries() -> set[tuple[str, str]]:
    """Those that ctypes or the linker loaded have no module. One in site-packages is named after its folder there."""
    found = set()
    with suppress(OSError):
        for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
            path = line.split(maxsplit=5)[-1]
            if path.startswith("/") and is_compiled(path):
                found.add((path.partition("-packages/")[2].partition("/")[0], path))
    return found


def _is_installed_copy(places: SideFolders, module: str, path: str) -> bool:
    """A package may extend its own `__path__`, as plug-ins do. What it finds there is no copy."""
    package = places.package_of(module)
    if package is None or places.folder_holding(os.path.abspath(path)):  # a tracked link may lead out of the repository
        return False
    folders = getattr(sys.modules.get(package), "__path__", ()) if module != package else ()
    return not any(is_within(path, folder) for folder in folders)


def _digest(path: str) -> str:
    with suppress(OSError):
        if is_compiled(path):  # it may be large
            status = os.stat(path)
            return f"{status.st_size}:{status.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]
    return "gone"


def _stray(places: SideFolders, path: str, home: str | None) -> Unproven:
    sources = places.sources
    side = "The working tree" if sources["files"] == sources["tree"] else "The revision"
    owner = (
        "an installed copy" if home is None else "the working tree" if home == sources["tree"] else "another worktree"
    )
    cure = "Import it by its name once the worker has started, or find it from a module's __file__"
    if is_compiled(path):
        cure = "Have pip build it and find it from a module's __file__, or set build=false to let both sides share it"
    return Unproven(f"{side} loaded {path}, which belongs to {owner}. {cure}")


def loaded() -> Loaded | None:
    """The repository's files that this worker and its children have loaded. One that is not this side's is a fault."""
    if _places is None:
        return None
    report = Loaded(files={}, built={}, shared=[], copied=[])
    for module, path in sorted({*_modules(), *_shared_libraries(), *loading.read_journal()}):
        if module == "__main__" or module.partition(".")[0] == "runner":
            continue
        real = real_path(path)
        home = _places.folder_holding(real)
        if home is None and not _is_installed_copy(_places, module, path):
            continue
        if home == _places.sources["files"]:
            report["files"][os.path.relpath(real, home)] = _digest(real)
        elif home and home in _places.own:
            report["built"][os.path.relpath(real, home)] = os.path.basename(home)
        elif is_compiled(real) and _places.sources["shares_compiled"]:
            report["shared"] = sorted({*report["shared"], real})
        else:
            raise _stray(_places, real, home)
    report["copied"] = [name for name in _places.sources["copied"] if name in report["files"]]
    return report
