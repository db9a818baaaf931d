"""What a workers' interpreter can import, and which of its distributions were installed from the repository."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

_QUESTION = (
    "import importlib.util, json, sys; "
    "print(json.dumps([sys.path, sys.prefix + sys.version, bool(importlib.util.find_spec('pip'))]))"
)


class Interpreter(NamedTuple):
    program: str
    path: list[Path]  # its `sys.path`
    identity: str  # names its environment and its version
    has_pip: bool


class Installed(NamedTuple):
    """A distribution that was made from the repository."""

    project: str | None  # the folder that it was built from, if it says so, from the top of the repository
    files: list[str]  # their paths within site-packages


def ask_interpreter(program: str, environment: Mapping[str, str]) -> Interpreter:
    """Ask an interpreter about itself. A failure is no error here, since its first worker will report the cause."""
    done = subprocess.run(
        [program, "-P", "-c", _QUESTION], env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    with suppress(ValueError, IndexError):
        path, identity, has_pip = json.loads(done.stdout.splitlines()[-1])
        return Interpreter(program, [Path(entry).resolve() for entry in path], identity, has_pip)
    return Interpreter(program, [], program, False)


def plain_name(name: str) -> str:
    """A distribution's name, as its .dist-info folder spells it."""
    return re.sub(r"[-_.]+", "_", name).lower()


def _distributions(interpreter: Interpreter) -> Iterator[Path]:
    for folder in interpreter.path:
        yield from folder.glob("*.dist-info")


def _files_of(distribution: Path) -> list[str]:
    record = PathDistribution(distribution).read_text("RECORD") or ""
    return [line.rsplit(",", 2)[0] for line in record.splitlines()]


def _origin(distribution: Path) -> Path | None:
    """The local folder or file that pip installed it from (PEP 610)."""
    with suppress(OSError, ValueError, KeyError):
        direct = json.loads((distribution / "direct_url.json").read_bytes())
        url = urlparse(direct["url"])
        if url.scheme == "file":
            return Path(url2pathname(url.path), direct.get("subdirectory", "")).resolve()
    return None


def installed_from(interpreter: Interpreter, trees: Sequence[Path], names: Sequence[str]) -> list[Installed]:
    """The installed distributions that were built in one of the working trees, or that have one of these names."""
    found = []
    for distribution in _distributions(interpreter):
        origin = _origin(distribution)
        holders = [tree for tree in trees if origin and origin.is_relative_to(tree) and origin.is_dir()]
        if origin and holders:
            project = origin.relative_to(max(holders, key=lambda tree: len(tree.parts)))
            found.append(Installed(project.as_posix(), _files_of(distribution)))
        elif plain_name(distribution.name.partition("-")[0]) in names:
            found.append(Installed(None, _files_of(distribution)))
    return found


def is_library(interpreter: Interpreter, package: str) -> bool:
    """Whether some installed distribution has a top-level package of this name."""
    starts = (f"{package}/", f"{package}.py")
    for folder in interpreter.path:
        if not ((folder / package).is_dir() or (folder / f"{package}.py").is_file()):
            continue
        for distribution in folder.glob("*.dist-info"):
            if any(file.startswith(starts) for file in _files_of(distribution)):
                return True
    return False
