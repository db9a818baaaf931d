"""Running git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from runner.support.errors import UserError

# Git sets these for its hooks. They would point a command in any other repository at the user's own.
_BOUND_TO_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(Exception):
    """Holds git's own message on one line, with any cure that it gives."""


def unbound_environment() -> dict[str, str]:
    """The environment without the variables that tie git to one repository."""
    return {name: value for name, value in os.environ.items() if name not in _BOUND_TO_A_REPOSITORY}


def _output(folder: Path | str, arguments: tuple[str, ...], variables: Mapping[str, str]) -> str:
    environment = unbound_environment() | {"GIT_OPTIONAL_LOCKS": "0"} | dict(variables)
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise UserError("git is not on the PATH. Install it, or drop the revision.") from None
    if done.returncode:
        lines = [line.strip().removeprefix("fatal: ") for line in os.fsdecode(done.stderr).splitlines()]
        sentences = [line if line.endswith((".", ":")) else f"{line}." for line in lines if line]
        raise GitError(" ".join(sentences)[:-1])  # without the last full stop
    return os.fsdecode(done.stdout)


def git(folder: Path | str, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
    """What the command prints. It never refreshes the repository's index."""
    return _output(folder, arguments, variables or {}).strip()


def git_entries(folder: Path | str, *arguments: str) -> list[str]:
    """The entries that a command prints under its option -z."""
    return _output(folder, arguments, {}).split("\0")[:-1]
