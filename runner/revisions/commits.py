"""What a commit holds, its submodules included."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from runner.support.errors import UserError
from runner.support.git import GitError, git, git_entries

# Files by their path from the top of the repository, each with a name for its content, such as git's id of it.
Listing: TypeAlias = dict[str, str]

SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"


class CommitPart(NamedTuple):
    """The commit itself, or the commit of one of its submodules."""

    prefix: str  # what its files' paths start with
    repository: Path  # where git has its objects
    commit: str


class Contents(NamedTuple):
    files: Listing
    parts: list[CommitPart]
    links: list[str]  # those of the files that are symbolic links
    absent: dict[str, str]  # the submodules that cannot be read, each with the cause and the cure


def git_folder(repository: Path) -> Path:
    """The .git folder that all its working trees share."""
    return (repository / git(repository, "rev-parse", "--git-common-dir")).resolve()


def _repository_with(commit: str, owner: Path, path: str) -> Path | None:
    """Where git has a submodule's commit: in the submodule's folder, or in .git/modules if that folder was removed."""
    candidates = [owner / path] if (owner / path / ".git").exists() else []
    for candidate in [*candidates, git_folder(owner) / "modules" / path]:
        with suppress(GitError):
            git(candidate, "cat-file", "-e", f"{commit}^{{commit}}")
            return candidate
    return None


def _add(part: CommitPart, contents: Contents) -> None:
    contents.parts.append(part)
    for entry in git_entries(part.repository, "ls-tree", "-z", "-r", "--full-tree", part.commit):
        facts, _, path = entry.partition("\t")
        mode, _, content = facts.split()
        name = part.prefix + path
        if mode != SUBMODULE_MODE:
            contents.files[name] = content
            if mode == _LINK_MODE:
                contents.links.append(name)
        elif repository := _repository_with(content, part.repository, path):
            _add(CommitPart(f"{name}/", repository, content), contents)
        else:
            contents.absent[name] = (
                f"git lacks the commit {content[:12]} of the submodule {name}. "
                f"Run `git submodule update --init --recursive`, and `git fetch` in {name}"
            )


def contents_of(repository: Path, commit: str) -> Contents:
    contents = Contents(files={}, parts=[], links=[], absent={})
    try:
        _add(CommitPart("", repository, commit), contents)
    except GitError as error:
        raise UserError(f"Cannot read commit {commit[:12]} from {repository}: {error}") from None
    return contents
