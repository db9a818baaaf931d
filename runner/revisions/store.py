"""Folders in the user's cache that are either whole or absent, whatever interrupts their making or their removal."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from backends.files import cache_folder

_KEPT_SECONDS = 14 * 24 * 3600  # after the last use
_WHOLE = ".lumibench-whole"  # marks a complete folder; earlier releases could leave incomplete ones behind
_DISCARDED = ".discarded-"


def key_of(*parts: object) -> str:
    """A short hash of all that decides a folder's content."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def _discard(path: Path) -> None:
    """Remove a folder. It is renamed first, so that no study uses what an interruption leaves of it."""
    discarded = path.with_name(_DISCARDED + os.urandom(8).hex())
    with suppress(FileNotFoundError):  # another study was quicker
        path.rename(discarded)
        shutil.rmtree(discarded, ignore_errors=True)


def _prune(home: Path) -> None:
    for path in list(home.iterdir()):
        with suppress(FileNotFoundError):
            if path.name.startswith(_DISCARDED) or path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                _discard(path)


def is_cached(kind: str, name: str) -> bool:
    return (cache_folder() / kind / name / _WHOLE).exists()


def cached_folder(kind: str, name: str, fill: Callable[[Path], None] = lambda folder: None) -> Path:
    """The folder of this kind and name. If there is none yet, `fill` gets an empty one, which then takes the name."""
    home = cache_folder() / kind
    target = home / name
    if not is_cached(kind, name):
        home.mkdir(parents=True, exist_ok=True)
        _prune(home)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=home) as scratch:
            draft = Path(scratch, "files")
            draft.mkdir()
            fill(draft)
            (draft / _WHOLE).touch()
            if not is_cached(kind, name):
                _discard(target)
                with suppress(OSError):  # another study was quicker
                    draft.rename(target)
    os.utime(target)
    return target.resolve()
