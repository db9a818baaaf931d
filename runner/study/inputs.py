"""The files that a case reads, known by their content."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from runner.study.schema import Case, Params
from runner.support.errors import UserError
from workloads.files.picture_folders import list_folder

_MAY_NAME_A_FOLDER = "workload.input"  # another key may name a folder that the workload writes to


@cache
def _digest_of(path: Path, *version: int) -> str:
    """`version` is only part of the cache's key, so that a file which has changed is read again."""
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _file_digest(path: Path) -> str:
    status = path.stat()
    return _digest_of(path, status.st_mtime_ns, status.st_size)


def _folder_digest(folder: Path) -> str | None:
    """A digest of the pictures in a folder, with their places in it. Its other files do not count."""
    pictures = [(place.as_posix(), _file_digest(folder / place)) for place in list_folder(folder).pictures]
    if not pictures:
        return None
    return "sha256:" + hashlib.sha256(json.dumps(pictures).encode()).hexdigest()[:16]


def _digest(key: str, text: str) -> str | None:
    """The digest of the file or the folder of pictures that the text names. It is None if none can be read."""
    try:
        path = Path(text).expanduser().resolve()
        if key == _MAY_NAME_A_FOLDER and text and path.is_dir():
            return _folder_digest(path)
        return _file_digest(path) if path.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def input_digests(params: Params) -> dict[str, str]:
    texts = {key: value for key, value in params.items() if key.startswith("workload.") and isinstance(value, str)}
    digests = {key: _digest(key, text) for key, text in texts.items()}
    return {key: digest for key, digest in digests.items() if digest}


def changed_input(case: Case) -> str | None:
    """Why a case is no longer the one that was planned, if a file of its has changed."""
    for key, planned in case["inputs"].items():
        name = str(case["params"][key])
        found = _digest(key, name)
        if found != planned:
            return (
                f"{name} ({key}) {'has changed' if found else 'is gone'} since the study began, so its cases would "
                "not be comparable. Put it back as it was, or start a new study."
            )
    return None


def refuse_changed_inputs(cases: Iterable[Case]) -> None:
    for case in cases:
        if reason := changed_input(case):
            raise UserError(reason)
