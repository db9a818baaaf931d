"""Makes every import of the repository's code lead to this side's files, however the project is installed."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType

from . import loading, numba_cache
from .sources import SideFolders, Sources, real_path


class NotOnThisSide(ModuleNotFoundError):
    """The module exists at `path`, but that code must not be timed under this side's name."""


def _below(folders: Sequence[str], module: str) -> list[str]:
    """Where the module's file would lie, were these the folders of top-level packages."""
    parents = module.split(".")[:-1]
    return [os.path.join(folder, *parents) for folder in folders]


class SideFinder:
    """Stands before Python's own finders and those of editable installs."""

    def __init__(self, places: SideFolders, pinned: Mapping[str, str]) -> None:
        """`pinned` maps `workloads` and `backends` to the folder of the running lumibench. A child process has none."""
        self._places = places
        self._pinned = pinned

    def _usual(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        if name in self._pinned:
            return PathFinder.find_spec(name, [self._pinned[name]])
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
            if spec:
                return spec
        return None

    def _shared_extension(self, name: str, usual: ModuleSpec | None) -> ModuleSpec | None:
        """Under build=false, the compiled extension of this name that the project's installation has."""
        if not self._places.sources["shares_compiled"]:
            return None
        installed = (PathFinder.find_spec(name, [folder]) for folder in _below(sys.path, name))
        for spec in (usual, *installed):
            if spec and isinstance(spec.loader, ExtensionFileLoader):
                return spec
        return None

    def _moved(self, spec: ModuleSpec, counterpart: str) -> ModuleSpec:
        """This side's version of a module that was found in another working tree."""
        folder = os.path.dirname(counterpart)
        is_package = spec.submodule_search_locations is not None
        if os.path.isfile(counterpart):
            inside = [folder] if is_package else None
            moved = spec_from_file_location(spec.name, counterpart, submodule_search_locations=inside)
        else:  # a module may have become a package since, or the other way round
            moved = PathFinder.find_spec(spec.name, [os.path.dirname(folder) if is_package else folder])
        moved = moved or self._shared_extension(spec.name, spec)
        if not moved:
            raise NotOnThisSide(f"No module named {spec.name!r}", name=spec.name, path=spec.origin)
        return moved

    def _on_this_side(self, spec: ModuleSpec | None) -> ModuleSpec | None:
        counterpart = self._places.counterpart(spec.origin) if spec and spec.origin and spec.has_location else None
        return self._moved(spec, counterpart) if spec and counterpart else spec

    def _of_repository(self, name: str, path: Sequence[str] | None, package: str) -> ModuleSpec | None:
        """No installed copy may stand in for a module that this side lacks."""
        is_submodule = name != package
        parents_folders = list(path or ()) if is_submodule else []
        own = PathFinder.find_spec(name, [*parents_folders, *_below(self._places.sources["roots"], name)])
        if own:
            return self._on_this_side(own)
        usual = self._usual(name, path)
        if shared := self._shared_extension(name, usual):
            return shared
        if usual and usual.origin and usual.has_location and not self._places.folder_holding(real_path(usual.origin)):
            raise NotOnThisSide(f"No module named {name!r}", name=name, path=usual.origin)
        return self._on_this_side(usual)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_worker = bool(self._pinned)
        if is_worker and name.partition(".")[0] == "runner":  # the runner is the same for all sides
            return None
        package = self._places.package_of(name)
        spec = self._of_repository(name, path, package) if package else self._on_this_side(self._usual(name, path))
        if spec and spec.origin and isinstance(spec.loader, ExtensionFileLoader):
            loading.note_loaded(name, spec.origin)
        return spec


def use_sources(sources: Sources, pinned: Mapping[str, str], last: Sequence[str] = ()) -> SideFolders:
    """Arrange this process's imports. The folders `last` are searched after all others, so that they hide nothing."""
    places = SideFolders(sources)
    sys.meta_path.insert(0, SideFinder(places, pinned))
    entries = [places.counterpart(entry) or entry for entry in [*sys.path, *last]]
    # A build comes first, since its metadata must hide that of an installed copy.
    sys.path[:] = dict.fromkeys([*sources["builds"], *entries, *sources["roots"]])
    loading.watch_sources(places, exempt=("runner", *pinned) if pinned else ())
    if sources["cache"]:
        numba_cache.keep_apart(places, os.path.join(sources["cache"], "numba"), exempt=tuple(pinned))
    return places
