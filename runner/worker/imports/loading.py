"""Loading the user's source files. Each is noted in a journal, and none leaves a __pycache__ among the user's files."""

from __future__ import annotations

import json
import marshal
import os
import sys
from collections.abc import Collection
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType

from .sources import SideFolders, real_path

JOURNAL_VARIABLE = "LUMIBENCH_LOADED"  # the file to which a worker and all its children append what they load


def note_loaded(module: str, path: str) -> None:
    if journal := os.environ.get(JOURNAL_VARIABLE):
        with suppress(FileNotFoundError), open(journal, "a") as file:  # a child may outlive the study
            file.write(json.dumps([module, os.path.abspath(path)]) + "\n")


def read_journal() -> set[tuple[str, str]]:
    """Each module's name and file."""
    with suppress(FileNotFoundError), open(os.environ[JOURNAL_VARIABLE]) as file:
        lines = {line for line in file if line.endswith("\n")}
        return {(module, path) for module, path in map(json.loads, lines)}
    return set()


def _compile(loader: SourceFileLoader, cache: str | None) -> CodeType:
    """Bytecode is kept by the file's content, so no edit is missed, and both sides import equally fast."""
    source = loader.get_data(loader.path)
    if cache is None:
        return loader.source_to_code(source, loader.path)
    key = source_hash(os.fsencode(loader.path) + source).hex()
    kept = os.path.join(cache, f"{key}.{sys.flags.optimize}.bytecode")
    with suppress(OSError, EOFError, ValueError):
        return marshal.loads(loader.get_data(kept))
    code = loader.source_to_code(source, loader.path)
    loader.set_data(kept, marshal.dumps(code))  # it writes whole or not at all
    return code


def watch_sources(places: SideFolders, exempt: Collection[str]) -> None:
    """It changes the loader's class, so that a file which is loaded by its path is seen as well."""
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if fullname.partition(".")[0] in exempt or not places.folder_holding(real_path(loader.path)):
            return usual(loader, fullname)
        note_loaded(fullname, loader.path)
        return _compile(loader, places.sources["cache"])

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
