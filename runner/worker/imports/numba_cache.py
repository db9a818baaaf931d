"""A cache of its own for the user's numba functions on each side.

numba keeps a kernel until the kernel's own file changes, and so misses a change in a function that it calls. The folder
here changes with any of the side's modules. Libraries keep their usual cache, so their kernels need not compile again.
"""

from __future__ import annotations

from collections.abc import Collection
from types import ModuleType
from typing import Any

from .sources import SideFolders, real_path
from .watching import after_import


def keep_apart(places: SideFolders, folder: str, exempt: Collection[str]) -> None:
    def is_users(function: Any) -> bool:
        package = (function.__module__ or "").partition(".")[0]
        return package not in exempt and places.folder_holding(real_path(function.__code__.co_filename)) is not None

    def redirect(caching: ModuleType) -> None:
        locate = caching.CacheImpl.__init__

        def locate_apart(cache: Any, function: Any) -> None:
            usual = caching.config.CACHE_DIR  # the value of NUMBA_CACHE_DIR
            caching.config.CACHE_DIR = folder if is_users(function) else usual
            try:
                locate(cache, function)
            finally:
                caching.config.CACHE_DIR = usual

        caching.CacheImpl.__init__ = locate_apart

    after_import("numba.core.caching", redirect)
