"""The working tree's present files: those that git tracks, new ones, and the modules that git ignores."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from backends.files import cache_folder
from runner.revisions.commits import SUBMODULE_MODE, Contents, Listing, contents_of
from runner.study.folder import PLAN
from runner.support.git import git, git_entries
from runner.worker.imports.sources import is_compiled

_LARGEST_READ = 2**25  # bytes; a larger file is known by its size and time
# What builds, tools and studies leave behind. Where git does not track them, they are no part of the project.
_LEFT_BEHIND = re.compile(
    r"(^|/)(__pycache__|_?build|_skbuild|dist|node_modules|multirun|mlartifacts|mlruns|[^/]+\.egg-info|\.[^/]+)/"
    r"|(^|/)mlflow\.db[^/]*$|\.(o|a|pyc)$"
)
_MARKS_OF_OTHER_FOLDERS = (PLAN, "pyvenv.cfg", "conda-meta", ".git")  # a study, an environment, another repository


def _content_of(path: Path) -> str:
    """The id that git would give the file's content."""
    status = path.lstat()
    if status.st_size > _LARGEST_READ:
        return f"{status.st_size}:{status.st_mtime_ns}"
    content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


class WorkingTree:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.files: Listing = {}  # all that git tracks or would track, but for untracked compiled files
        self.untracked: set[str] = set()  # those of `files` that git does not track yet
        self.ignored_modules: Listing = {}
        self.compiled: Listing = {}  # the compiled files that git does not track
        self.contents = cache(self._contents)
        self._is_other_folder = cache(self._is_other_folder_now)
        self._add(top, "")

    def _contents(self, commit: str) -> Contents:
        return contents_of(self.top, commit)

    def _is_other_folder_now(self, folder: Path) -> bool:
        return folder == cache_folder() or any((folder / mark).exists() for mark in _MARKS_OF_OTHER_FOLDERS)

    def _is_left_behind(self, repository: Path, path: str) -> bool:
        """Whether an untracked path is the product of a build, a tool or a study. A folder's path ends in a slash."""
        if _LEFT_BEHIND.search(path):
            return True
        folders = list(Path(path).parents[:-1])
        if path.endswith("/"):
            folders.append(Path(path))
        return any(self._is_other_folder(repository / folder) for folder in folders)

    def _read(self, listing: Listing, name: str) -> None:
        with suppress(OSError):  # it has been deleted, or is no file
            listing[name] = _content_of(self.top / name)

    def _ignored(self, repository: Path, path: str) -> Iterator[str]:
        """The files below an ignored path. A folder is entered only if it holds code, since data may be vast."""
        if self._is_left_behind(repository, path):
            return
        if not path.endswith("/"):
            yield path
            return
        with suppress(OSError):
            entries = list(os.scandir(repository / path))
            if any(entry.name.endswith(".py") or is_compiled(entry.name) for entry in entries):
                for entry in entries:
                    suffix = "/" if entry.is_dir(follow_symlinks=False) else ""
                    yield from self._ignored(repository, path + entry.name + suffix)

    def _add_tracked(self, repository: Path, prefix: str) -> None:
        modified = set(git_entries(repository, "ls-files", "-z", "--modified"))
        for entry in git_entries(repository, "ls-files", "-z", "--stage", "-v"):
            facts, _, path = entry.partition("\t")
            tag, mode, content, _ = facts.split()
            if mode == SUBMODULE_MODE:
                if (repository / path / ".git").exists():
                    self._add(repository / path, f"{prefix}{path}/")
            elif path in modified or tag != "H":  # any other tag says that git does not look at the file
                self._read(self.files, prefix + path)
            else:
                self.files[prefix + path] = content

    def _add(self, repository: Path, prefix: str) -> None:
        self._add_tracked(repository, prefix)
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        for path in git_entries(repository, *others):
            if not self._is_left_behind(repository, path):
                self._read(self.compiled if is_compiled(path) else self.files, prefix + path)
                self.untracked.add(prefix + path)
        for entry in git_entries(repository, *others, "--ignored", "--directory"):
            for path in self._ignored(repository, entry):
                if is_compiled(path) or path.endswith(".py"):
                    self._read(self.compiled if is_compiled(path) else self.ignored_modules, prefix + path)

    @cached_property
    def other_trees(self) -> list[Path]:
        """The repository's other working trees."""
        lines = git(self.top, "worktree", "list", "--porcelain").splitlines()
        trees = [Path(line.removeprefix("worktree ")).resolve() for line in lines if line.startswith("worktree ")]
        return [tree for tree in trees if tree != self.top]

    @property
    def is_lumibench(self) -> bool:
        return "runner/worker/boot.py" in self.files and "workloads/protocol.py" in self.files


@cache
def working_tree(top: str) -> WorkingTree:
    """The working tree at this path. It is read only once in a study."""
    return WorkingTree(Path(top))
