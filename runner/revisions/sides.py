"""From a side as the plan describes it to the folders that its workers import from."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.revisions.builds import Snapshot, build_of
from runner.revisions.checkouts import checkout_of
from runner.revisions.commits import Listing
from runner.revisions.interpreters import ask_interpreter
from runner.revisions.layout import PackageLayout, layout_of, packages_in
from runner.revisions.store import cached_folder, key_of
from runner.revisions.working_tree import working_tree
from runner.study.axes import WORKING_TREE
from runner.study.schema import Revision, Side
from runner.support.git import GitError, git
from runner.worker.imports.sources import Sources

_layouts: dict[str, PackageLayout] = {}
_sources: dict[str, Sources] = {}


def forget_repositories() -> None:
    """Forget what is known of working trees and interpreters. Whoever starts or resumes a study calls this."""
    working_tree.cache_clear()
    _layouts.clear()
    _sources.clear()


def layout_for(repository: str, python: str | None, environment: Mapping[str, str]) -> PackageLayout:
    key = key_of(repository, python, environment.get("PYTHONPATH"))
    if key not in _layouts:
        interpreter = ask_interpreter(python or sys.executable, environment)
        _layouts[key] = layout_of(working_tree(repository), interpreter, Path.cwd())
    return _layouts[key]


def borrowed_files(side: Side, revision: Revision, layout: PackageLayout) -> Listing:
    """The files that a revision gets from the working tree: a new benchmark, and modules that git ignores.

    Under build=false it gets compiled files too. If it is built, the build generates the modules of its own packages.
    """
    tree = layout.tree
    lacking = tree.ignored_modules
    if side["compiled"] == "shared":
        lacking = lacking | tree.compiled
    elif side["compiled"] == "built":
        lacking = {name: content for name, content in lacking.items() if not layout.is_in_package(name)}
    own = tree.contents(revision["commit"]).files
    borrowed = {name: content for name, content in lacking.items() if name not in own}
    return borrowed | {name: tree.files[name] for name in side["benchmark"] if name in tree.files}


def _snapshot(side: Side, revision: Revision | None, layout: PackageLayout) -> Snapshot:
    """The files to build from. A new benchmark outside the packages is left out, so editing it needs no new build."""
    tree = layout.tree
    if revision:
        commit = revision["commit"]
        return Snapshot(commit[:7], tree.top, commit, checkout_of(tree, commit), tree.contents(commit).files)
    beside = {name for name in side["benchmark"] if name in tree.untracked and not layout.is_in_package(name)}
    files = {name: content for name, content in tree.files.items() if name not in beside}
    head = ""
    with suppress(GitError):
        head = git(tree.top, "rev-parse", "HEAD")
    return Snapshot(f"the {WORKING_TREE}", tree.top, head, tree.top, files)


def _builds(side: Side, revision: Revision | None, layout: PackageLayout) -> list[Path]:
    snapshot = _snapshot(side, revision, layout)

    def announce() -> None:
        print(f"Building {snapshot.name} with pip.", file=sys.stderr)

    projects = layout.projects_in(snapshot.folder)
    return [build_of(snapshot, project, layout.interpreter, announce) for project in projects]


def _arrange(side: Side, revision: Revision | None, layout: PackageLayout) -> Sources:
    tree = layout.tree
    if revision:
        contents = tree.contents(revision["commit"])
        borrowed = borrowed_files(side, revision, layout)
        folder = checkout_of(tree, revision["commit"], borrowed)
        files = contents.files | borrowed
    else:
        borrowed = {}
        folder = tree.top
        files = tree.files | tree.ignored_modules
    builds = _builds(side, revision, layout) if side["compiled"] == "built" else []
    built_files = [path.relative_to(build).as_posix() for build in builds for path in build.rglob("*")]
    modules = {name: content for name, content in files.items() if name.endswith(".py")}
    roots = [folder / root for root in layout.roots if (folder / root).is_dir()]
    numba_cache = cached_folder("compiled", key_of(str(folder), modules, list(map(str, builds))))
    return Sources(
        tree=str(tree.top),
        files=str(folder),
        builds=list(map(str, builds)),
        other_trees=list(map(str, tree.other_trees)),
        roots=list(map(str, [*builds, *roots])),
        packages=sorted(layout.packages(files, packages_in(built_files))),
        copied=sorted(borrowed),
        absent=contents.absent if revision else {},
        can_build=bool(layout.projects),
        shares_compiled=side["compiled"] == "shared",
        cache=str(numba_cache),
    )


def sources_of(side: Side, revision: Revision | None, python: str | None, environment: Mapping[str, str]) -> Sources:
    """The folders from which a side's workers import. Whatever the cache lacks is exported or built first."""
    key = key_of(side, revision, python, environment.get("PYTHONPATH"))
    if key not in _sources:
        _sources[key] = _arrange(side, revision, layout_for(side["repository"], python, environment))
    return _sources[key]
