"""Doing something to a library just before or after it is imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _ImportWatcher:
    def __init__(self, name: str, action: Callable[[ModuleType], None], acts_first: bool = False) -> None:
        self._name = name
        self._acts_first = acts_first
        self._action = action
        self._is_searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.has_location:
            self._wrap(spec.loader)
        return spec

    def _wrap(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            is_watched = module.__name__ == self._name
            if is_watched and self._acts_first:
                self._action(module)
            execute(module)
            if is_watched and not self._acts_first:
                self._action(module)

        loader.exec_module = exec_module


def before_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """The action gets the module before any of its code has run. Merely looking for the module does not count."""
    sys.meta_path.insert(0, _ImportWatcher(name, action, acts_first=True))


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """The action gets the module: at once if it is loaded, and else when it is first imported."""
    if module := sys.modules.get(name):
        action(module)
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, action))
