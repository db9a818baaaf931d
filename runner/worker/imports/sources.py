"""The folders from which one side's code must come, and which of them holds a given file."""

from __future__ import annotations

import os
import re
import sys
from functools import cache
from typing import TypedDict

SOURCES_VARIABLE = "LUMIBENCH_SOURCES"  # for child processes: a JSON file that holds the `Sources`

_COMPILED = re.compile(r"\.(pyd|dylib|so(\.\d+)*)$")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class Sources(TypedDict):
    tree: str  # the user's repository, or else the working directory
    files: str  # this side's files: the tree itself, or a revision's checkout
    builds: list[str]  # what pip has built from those files
    other_trees: list[str]  # the repository's other working trees
    roots: list[str]  # the folders in which this side's packages lie, the builds first
    packages: list[str]  # the import names that belong to the repository
    copied: list[str]  # those of the files that a revision has from the working tree
    absent: dict[str, str]  # why a folder of the tree, such as a submodule, is not among the files
    can_build: bool  # whether the project has a build file
    shares_compiled: bool  # whether the working tree's compiled files may be used, as under build=false
    cache: str | None  # for bytecode and numba's kernels. Only a study of revisions has one.


def of_working_tree(tree: str) -> Sources:
    """For a study that names no revision. Its imports are Python's own."""
    return Sources(
        tree=tree,
        files=tree,
        builds=[],
        other_trees=[],
        roots=[],
        packages=[],
        copied=[],
        absent={},
        can_build=False,
        shares_compiled=False,
        cache=None,
    )


def is_compiled(path: str) -> bool:
    return _COMPILED.search(path) is not None


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@cache
def _real_folder(folder: str) -> str:
    return os.path.realpath(folder)


def real_path(path: str) -> str:
    """As `os.path.realpath`, but quick for the many files of one folder."""
    if os.path.islink(path):
        return os.path.realpath(path)
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(_real_folder(folder), name)


class SideFolders:
    """Tells this side's files from the repository's other files, and both from installed libraries."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.own = [sources["files"], *sources["builds"]]
        # One may lie inside another, as a cache or a linked worktree does. The innermost counts.
        self._homes = sorted({*self.own, sources["tree"], *sources["other_trees"]}, key=len, reverse=True)
        self._packages = set(sources["packages"])

    def folder_holding(self, path: str) -> str | None:
        """The working tree, checkout or build that holds a real path. An environment inside one is no part of it."""
        for home in self._homes:
            if not is_within(path, home):
                continue
            is_library = not _LIBRARY_FOLDERS.isdisjoint(path[len(home) :].split(os.sep))
            is_python = is_within(path, sys.base_prefix) and is_within(sys.base_prefix, home)
            return None if is_library or is_python else home
        return None

    def counterpart(self, path: str) -> str | None:
        """Where this side has what another working tree has at this path. Nothing for any other path."""
        real = real_path(path)
        home = self.folder_holding(real)
        if home is None or home in self.own:
            return None
        return os.path.normpath(os.path.join(self.sources["files"], os.path.relpath(real, home)))

    def package_of(self, module: str) -> str | None:
        """The repository's package that this module is, or lies in."""
        name = ""
        for part in module.split("."):
            name += part
            if name in self._packages:
                return name
            # A folder that only shares its name with a library, such as numpy/, has no say over that library.
            if getattr(sys.modules.get(name), "__file__", None):
                return None
            name += "."
        return None
