"""Building a project with pip, from a copy of one side's files, into the user's cache."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from backends.files import cache_folder
from runner.revisions.checkouts import mend_link
from runner.revisions.commits import Listing, git_folder
from runner.revisions.interpreters import Interpreter
from runner.revisions.store import cached_folder, key_of
from runner.support.errors import UserError
from runner.support.git import GitError, git, unbound_environment
from runner.support.redaction import redact
from runner.support.storage import write_text

# Variables that change what a build makes. Both sides must have been built with the same values.
_OF_A_BUILD = re.compile(
    r"CC|CXX|FC|\w*FLAGS|(CMAKE|SKBUILD|MESON|CARGO|MATURIN|CYTHON|SETUPTOOLS)_\w+"
    r"|PIP_(CONFIG_SETTINGS|NO_BUILD_ISOLATION|(BUILD_)?CONSTRAINT)"
)
_LONGEST_CAUSE = 200


class Snapshot(NamedTuple):
    """The files to build from."""

    name: str  # for messages
    repository: Path
    commit: str  # the revision's commit, or for the working tree its HEAD
    folder: Path  # where they lie
    files: Listing


def _copy(snapshot: Snapshot, target: Path) -> None:
    """Copy the files with their times, since a build tells by those whether a generated file is out of date."""
    for name in snapshot.files:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(snapshot.folder / name, target / name, follow_symlinks=False)
    for name in snapshot.files:
        mend_link(target, name, snapshot.folder)


def _lend_history(snapshot: Snapshot, target: Path) -> None:
    """Make the copy a git repository at its commit, with the tags from which a build may take its version.

    No object is copied: git reads them from the original repository.
    """
    original = git_folder(snapshot.repository)
    hash_function = git(snapshot.repository, "rev-parse", "--show-object-format")
    git(target, "init", "--quiet", "--template=", f"--object-format={hash_function}")
    write_text(target / ".git/objects/info/alternates", f"{original / 'objects'}\n")
    with suppress(FileNotFoundError):
        shutil.copy(original / "shallow", target / ".git")
    tags = git(snapshot.repository, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    if tags:
        write_text(target / ".git/packed-refs", f"{tags}\n")
    with suppress(GitError):  # a repository without any commit has no history to lend
        git(target, "update-ref", "--no-deref", "HEAD", snapshot.commit)
        git(target, "read-tree", "HEAD")
    git(target, "add", "--all", "--intent-to-add")  # some builds package only what git knows


def _pip(interpreter: Interpreter) -> list[str]:
    if interpreter.has_pip:
        return [interpreter.program, "-P", "-m", "pip"]
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip", "--python", interpreter.program]
    raise UserError(
        f"The project must be built, but {interpreter.program} has no pip. Install it there, or set build=false."
    )


def _cause(log: str) -> str:
    """The first error that a compiler or a backend printed, which says more than pip's own summary."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"error\b.*: ", line, re.IGNORECASE) and "subprocess-" not in line]
    if not lines:
        return "it printed nothing"
    cause = errors[0] if errors else lines[-1]
    return cause[:_LONGEST_CAUSE].rstrip(".")


def _install(snapshot: Snapshot, project: str, interpreter: Interpreter, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        source = Path(scratch, snapshot.repository.name)
        _copy(snapshot, source)
        _lend_history(snapshot, source)
        options = ["--no-deps", "--no-compile", "--no-user", "--no-input", "--disable-pip-version-check"]
        command = [*_pip(interpreter), "install", *options, "--target", str(target), str(source / project)]
        # A build without isolation finds its tools, such as cmake, beside the interpreter.
        tools = os.pathsep.join([os.path.dirname(interpreter.program), os.environ.get("PATH", "")])
        environment = unbound_environment() | {"PATH": tools}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=scratch, env=environment, check=False, **pipes)  # type: ignore[call-overload]
    if done.returncode:
        output = redact(done.stdout.decode(errors="replace").replace(f"{source}/", ""))
        log = cache_folder() / "failed-build.log"
        write_text(log, output)
        raise UserError(
            f"pip could not build {snapshot.name}: {_cause(output)}. Its output is in {log}. "
            "Mend the build, or set build=false to use the files as they are."
        )


def build_of(snapshot: Snapshot, project: str, interpreter: Interpreter, announce: Callable[[], None]) -> Path:
    """The folder that holds the built project, laid out like site-packages. Equal files are built only once."""
    settings = {name: value for name, value in os.environ.items() if _OF_A_BUILD.fullmatch(name)}
    key = key_of(snapshot.files, project, interpreter.identity, settings)

    def build(target: Path) -> None:
        announce()
        _install(snapshot, project, interpreter, target)

    return cached_folder("builds", key, build)
