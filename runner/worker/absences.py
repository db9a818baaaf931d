"""The real cause of a module or file that cannot be found, where the user can see it lying in the working tree."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from runner.support.errors import describe_error
from runner.support.paths import OWN_PACKAGES
from runner.worker import side
from runner.worker.imports.finder import NotOnThisSide
from runner.worker.imports.sources import SideFolders, is_compiled, is_within


def name_clash(module: str) -> str | None:
    """If the user has a package of the same name as one of lumibench's, and this module would be in it."""
    package = module.partition(".")[0]
    if package not in ("runner", *OWN_PACKAGES):
        return None
    for folder in [os.getcwd(), *sys.path]:
        is_lumibench = Path(folder, "runner", "worker", "boot.py").exists()
        for users in (Path(folder, package), Path(folder, f"{package}.py")):
            if users.exists() and not is_lumibench:
                return f"{users} is hidden by lumibench's own package '{package}'. Rename yours"
    return None


def _wanted_module(error: ImportError) -> str:
    """`from package import module` fails under the package's name."""
    member = re.match(r"cannot import name '(\w+)'", str(error))
    return f"{error.name}.{member[1]}" if member else error.name or ""


def _in_working_tree(places: SideFolders, module: str) -> str | None:
    """The file or folder from which the working tree would import it, if this side has none."""
    tree, files = places.sources["tree"], places.sources["files"]
    parents = module.split(".")[:-1]
    for entry in sys.path:
        if is_within(entry, files):
            folder = os.path.join(os.path.relpath(entry, files), *parents)
            spec = PathFinder.find_spec(module, [os.path.join(tree, folder)])
            if spec and not PathFinder.find_spec(module, [os.path.join(files, folder)]):
                return spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    return None


def _why_absent(places: SideFolders, path: str) -> str:
    """`path` is where something lies that this side must not use."""
    sources = places.sources
    home = places.folder_holding(os.path.realpath(path))
    name = os.path.relpath(os.path.realpath(path), home) if home else path
    for folder, reason in sources["absent"].items():
        if is_within(name, folder):
            return reason
    if sources["builds"] and (home is None or is_compiled(name)):
        return f"pip's build did not make {name}. Mend the build, or set build=false to do without one"
    if is_compiled(name) and not sources["can_build"]:
        return (
            f"{name} is compiled, and the project has no pyproject.toml or setup.py with which to build it for each "
            "side. Add one, or set build=false to let both sides share that file"
        )
    if home is None or is_compiled(name):
        return f"only an earlier build or installation has {name}. Set build=true to build the project for each side"
    return (
        f"{name} is new or untracked. Of such files, a revision gets only the workload's own module and config, and "
        "the modules that git ignores. Move what the workload needs into its module"
    )


def _missing_module(places: SideFolders, error: ImportError) -> str | None:
    module = _wanted_module(error)
    path = error.path if isinstance(error, NotOnThisSide) else None
    if name_clash(module):
        return None
    if places.sources["files"] != places.sources["tree"]:
        path = path or _in_working_tree(places, module)
    return path and f"This side has no module {module}: {_why_absent(places, path)}"


def _missing_file(places: SideFolders, path: str) -> str | None:
    tree, files = places.sources["tree"], places.sources["files"]
    if files == tree or not is_within(path, files):
        return None
    name = os.path.relpath(path, files)
    if os.path.islink(path) and f"{os.sep}lfs{os.sep}" in os.readlink(path):
        return f"Git LFS has not downloaded this revision's {name}. Run `git lfs fetch` for the revision"
    if os.path.exists(os.path.join(tree, name)):
        return f"This side has no file {name}: {_why_absent(places, os.path.join(tree, name))}"
    return None


def _library_path(error: OSError) -> str:
    """ctypes gives the path only in its message."""
    return os.path.abspath(error.filename if isinstance(error.filename, str) else str(error).partition(": ")[0])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def absence(error: BaseException) -> str | None:
    """Why this side cannot run its own code, if that is the cause of the error."""
    places = side.places()
    if places is None:
        return None
    for cause in _causes(error):
        if isinstance(cause, side.Unproven):
            return str(cause)
        if isinstance(cause, ImportError) and (reason := _missing_module(places, cause)):
            return reason
        if isinstance(cause, OSError) and (reason := _missing_file(places, _library_path(cause))):
            return reason
    return None


def is_lack(error: BaseException) -> bool:
    """Whether a module, a file or a distribution is missing, which a build of the project might bring."""
    lacks = [cause for cause in _causes(error) if isinstance(cause, ImportError | OSError)]
    return any(not name_clash(getattr(cause, "name", None) or "") for cause in lacks)


def explain(error: BaseException) -> str:
    """The error in one line, or the clash of names that is behind it."""
    clash = name_clash(error.name or "") if isinstance(error, ImportError) else None
    return f"{describe_error(error)}. {clash}" if clash else describe_error(error)
