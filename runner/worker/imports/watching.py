"""Doing something to a library as soon as it has been imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _ImportWatcher:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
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
            self._act_after(spec.loader)
        return spec

    def _act_after(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self._name:
                self._action(module)

        loader.exec_module = exec_module


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """The action gets the module: at once if it is loaded, and else when it is first imported."""
    if module := sys.modules.get(name):
        action(module)
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, action))
