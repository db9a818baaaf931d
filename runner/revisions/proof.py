"""Comparing the files that each side loaded, to prove that a verdict is about the right code.

Each worker has already refused to go on with a file that is not its side's (worker/side.py).
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from runner.revisions.commits import Listing
from runner.revisions.projects import is_build_file, is_compiled_source, mentions
from runner.revisions.working_tree import working_tree
from runner.study.axes import WORKING_TREE
from runner.study.schema import Loaded, Revision
from runner.worker.imports.sources import Sources, is_compiled


class SideRun(NamedTuple):
    """One side, with all that its workers have loaded."""

    revision: Revision | None
    sources: Sources
    loaded: Loaded

    @property
    def name(self) -> str:
        return self.revision["commit"][:7] if self.revision else f"the {WORKING_TREE}"

    @property
    def files(self) -> Listing:
        tree = working_tree(self.sources["tree"])
        return tree.contents(self.revision["commit"]).files if self.revision else tree.files


def merged(reports: Iterable[Loaded]) -> Loaded:
    whole = Loaded(files={}, built={}, shared=[], copied=[])
    for report in reports:
        whole["files"] |= report["files"]
        whole["built"] |= report["built"]
        whole["shared"] = sorted({*whole["shared"], *report["shared"]})
        whole["copied"] = sorted({*whole["copied"], *report["copied"]})
    return whole


def changed_meanwhile(earlier: Loaded, later: Loaded) -> str | None:
    """If two workers of one case have not timed the same code, say what has changed between them."""
    for kind in ("files", "built"):
        for name, content in later[kind].items():
            if earlier[kind].get(name, content) != content:
                what = name if kind == "files" else "The project"
                return f"{what} has changed since this case began to be timed. Run the command again"
    return None


def _changed(one: Listing, other: Listing) -> list[str]:
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))


def _module_path(name: str) -> PurePosixPath:
    """A compiled file's path without the tags of its interpreter."""
    path = PurePosixPath(name)
    return path.with_name(path.name.partition(".")[0])


def _has_compiled(run: SideRun, name: str, is_built: bool) -> bool:
    module = _module_path(name)
    folders = run.sources["builds"] if is_built else [run.sources["files"]]
    found = (path for folder in folders for path in Path(folder, module.parent).glob(f"{module.name}.*"))
    return any(is_compiled(path.name) for path in found)


def _commits_differ_in(name: str, owner: SideRun, other: SideRun) -> bool:
    """Whether one side has this compiled file because of its own files, which add it or its sources."""
    if name in owner.files:
        return True
    stem = _module_path(name).name
    if mentions(Path(owner.sources["files"]), owner.files, stem):
        return not mentions(Path(other.sources["files"]), other.files, stem)
    return any(is_compiled_source(source) and source not in other.files for source in owner.files)


def _lacking(owner: SideRun, other: SideRun) -> Iterator[str]:
    """Name each compiled file that one side loaded and the other lacks. That one may have used a silent fallback."""
    for kind in ("files", "built"):
        for name in filter(is_compiled, owner.loaded[kind]):
            if _has_compiled(other, name, kind == "built") or _commits_differ_in(name, owner, other):
                continue
            if kind == "built":
                cure = f"pip's build of {other.name} left it out. Mend that build"
            elif owner.sources["can_build"] and not owner.sources["builds"]:
                cure = "Set build=true to build the project for each side"
            else:
                cure = "Have pip build it, with a pyproject.toml or setup.py, or set build=false to share that file"
            yield f"{name} was loaded by {owner.name}, but {other.name} lacks it. {cure}"


def _wrongly_shared(run: SideRun) -> Iterator[str]:
    """Object if a revision used the working tree's compiled files, although their sources differ."""
    if run.revision and run.loaded["shared"]:
        changed = _changed(run.files, working_tree(run.sources["tree"]).files)
        for source in filter(is_compiled_source, changed):
            yield (
                f"With build=false, {run.name} would use the working tree's {run.loaded['shared'][0]}, though "
                f"{source} differs between them. Drop build=false, so that each side is built"
            )


def reason_not_comparable(runs: Sequence[SideRun]) -> str | None:
    """Why these sides cannot be compared, each with the next. It names the file and the cure."""
    found = [reason for run in runs for reason in _wrongly_shared(run)]
    for one, other in pairwise(runs):
        found += [*_lacking(one, other), *_lacking(other, one)]
    return found[0] if found else None


def _went_into(run: SideRun, name: str) -> bool:
    """Whether a file of the repository was loaded, or may have gone into a built file that was loaded."""
    if name in run.loaded["files"]:
        return True
    built = run.loaded["built"]
    if is_build_file(name):
        return bool(built)
    if is_compiled_source(name):
        return any(map(is_compiled, built))
    return any(f"/{name}".endswith(f"/{file}") for file in built)


def changed_but_not_loaded(runs: Sequence[SideRun], also_used: Iterable[str]) -> list[str]:
    """The files that differ between a side and the next, and that no worker loaded. `also_used` are config files."""
    changed = {name for one, other in pairwise(runs) for name in _changed(one.files, other.files)}
    changed -= set(also_used)
    return sorted(name for name in changed if not any(_went_into(run, name) for run in runs))
