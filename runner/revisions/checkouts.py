"""A revision's files, exported to the user's cache."""

import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from runner.revisions.commits import CommitPart, Contents, Listing, git_folder
from runner.revisions.store import cached_folder, key_of
from runner.revisions.working_tree import WorkingTree
from runner.support.errors import UserError
from runner.support.git import GitError, git

_WHOLE_AND_OFFLINE = (
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.hooksPath=/dev/null",
    "filter.lfs.smudge=",
    "filter.lfs.process=",
    "filter.lfs.required=false",
)
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024  # bytes, by the specification of Git LFS


def _export(part: CommitPart, folder: Path) -> None:
    """Write a commit's files to the folder. Git gets an index of its own for that, so the user's stays as it is."""
    options = [word for setting in _WHOLE_AND_OFFLINE for word in ("-c", setting)]
    target = folder / part.prefix
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        variables = {"GIT_INDEX_FILE": os.path.join(scratch, "index"), "GIT_WORK_TREE": str(target)}
        try:
            git(part.repository, *options, "read-tree", part.commit, variables=variables)
            git(part.repository, *options, "checkout-index", "--all", variables=variables)
        except GitError as error:
            raise UserError(f"Cannot read commit {part.commit[:12]} from {part.repository}: {error}") from None


def _relink(path: Path, target: Path | str) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def mend_link(folder: Path, name: str, top: Path) -> None:
    """Point a symbolic link the right way in `folder`, which is a copy of the files at `top`.

    If the copy holds the link's target, the link leads there. Otherwise it leads to the original target.
    """
    link = folder / name
    if not link.is_symlink():
        return
    target = Path(os.path.normpath((top / name).parent / link.readlink()))
    inside = folder / target.relative_to(top) if target.is_relative_to(top) else None
    if inside and os.path.lexists(inside):
        _relink(link, os.path.relpath(inside, link.parent))
    else:
        _relink(link, target)


def _link_large_files(folder: Path, contents: Contents) -> None:
    """Replace each pointer of Git LFS by a link into LFS's own store. Nothing is downloaded."""
    stores = {part.prefix: git_folder(part.repository) / "lfs" / "objects" for part in contents.parts}
    for name in contents.files:
        path = folder / name
        is_small = not path.is_symlink() and path.stat().st_size <= _LARGEST_POINTER
        pointer = _LFS_POINTER.match(path.read_bytes()) if is_small else None
        if pointer:
            innermost = max((prefix for prefix in stores if name.startswith(prefix)), key=len)
            store = stores[innermost]
            oid = pointer[1].decode()
            _relink(path, store / oid[:2] / oid[2:4] / oid)


def _may_use_lfs(contents: Contents) -> bool:
    return any(name.endswith(".gitattributes") for name in contents.files)


def _fill(tree: WorkingTree, contents: Contents, borrowed: Listing, folder: Path) -> None:
    for part in contents.parts:
        _export(part, folder)
    if _may_use_lfs(contents):
        _link_large_files(folder, contents)
    for name in borrowed:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in tree.compiled:
            _relink(folder / name, tree.top / name)  # a link shows the proof that it is the working tree's
        else:
            (folder / name).unlink(missing_ok=True)
            shutil.copy2(tree.top / name, folder / name)
    for name in contents.links:
        mend_link(folder, name, tree.top)


def checkout_of(tree: WorkingTree, commit: str, borrowed: Listing | None = None) -> Path:
    """A folder with the commit's files, and those that it borrows from the working tree."""
    contents = tree.contents(commit)
    name = commit
    depends_on_tree = borrowed or contents.links or contents.absent or _may_use_lfs(contents)
    if depends_on_tree:
        name += "-" + key_of(str(tree.top), borrowed or {}, sorted(contents.absent))
    return cached_folder("checkouts", name, partial(_fill, tree, contents, borrowed or {}))
