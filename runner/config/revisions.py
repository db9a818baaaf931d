"""The keys `revision`, `build` and `python`: which code a case runs, and in which interpreter."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from runner.config.composer import Composer
from runner.execution.parents import WorkerContext
from runner.revisions.checkouts import checkout_of
from runner.revisions.layout import PackageLayout, below
from runner.revisions.sides import layout_for
from runner.revisions.store import key_of
from runner.revisions.working_tree import WorkingTree, working_tree
from runner.study.schema import Revision, Side
from runner.support.errors import UserError
from runner.support.git import GitError, git
from runner.support.paths import CONF

MOST_COMMITS = 1000  # in a range

Build: TypeAlias = bool | Literal["auto"]


def is_range(text: str) -> bool:
    return ".." in text


def find_interpreter(name: str) -> str:
    """The interpreter's absolute path. Links are not followed, since a virtual environment's Python is one."""
    if found := shutil.which(os.path.expanduser(name)):
        return os.path.abspath(found)
    raise UserError(f"python={name} is not a program. Give an interpreter's path, such as env/bin/python.")


def build_choice(value: object) -> Build:
    if isinstance(value, bool):
        return value
    if value is None or str(value).lower() == "auto":
        return "auto"
    raise UserError(f"build must be auto, true or false; got {value!r}.")


class Repository:
    """The git repository that holds the working directory. `against` is a gate's revision."""

    def __init__(self, composer: Composer, against: str | None = None) -> None:
        self.gate_revision = against
        self._composer = composer
        self._revisions: dict[str, dict[str, Revision]] = {}
        self._composers: dict[str, Composer] = {}
        self._reason_to_build: str | None = None  # once there is one, it holds for every side under build=auto
        self._could_build = False  # whether some side uses the files of a project that pip could build

    @cached_property
    def _top(self) -> Path:
        try:
            return Path(git(Path.cwd(), "rev-parse", "--show-toplevel")).resolve()
        except GitError as error:
            if any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
                raise UserError(f"Git cannot read the repository here: {error}") from None
            raise UserError(
                f"A revision needs a git repository, but {Path.cwd()} is in none. Run this from inside one."
            ) from None

    @property
    def tree(self) -> WorkingTree:
        return working_tree(str(self._top))

    def _commit(self, name: str) -> str:
        with suppress(GitError):
            return git(self._top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        shallow = git(self._top, "rev-parse", "--is-shallow-repository") == "true"
        cure = "This clone is shallow; fetch more of its history" if shallow else "`git log --all` lists those it has"
        raise UserError(f"There is no revision '{name}' in {self._top}. {cure}.")

    def _described(self, *log_options: str) -> dict[str, Revision]:
        """The commits that `git log` lists with these options, oldest first, by their short hashes."""
        listed = git(self._top, "log", "--no-show-signature", "--reverse", "--format=%h %H %s", *log_options, "--")
        revisions = {}
        for line in filter(None, listed.split("\n")):
            short_hash, _, rest = line.partition(" ")
            commit, _, subject = rest.partition(" ")
            revisions[short_hash] = Revision(repository=str(self._top), commit=commit, subject=subject)
        return revisions

    def _resolve(self, text: str) -> dict[str, Revision]:
        if not is_range(text):
            _, revision = self._described("-1", self._commit(text)).popitem()
            return {text: revision}
        if "..." in text:
            raise UserError(f"revision={text} has three dots. Write A..B for the commits from A to B.")
        first, last = (self._commit(name or "HEAD") for name in text.split("..", 1))
        later = self._described("--first-parent", f"{first}..{last}")
        if not later and first != last:
            raise UserError(f"revision={text} has no commit after its start. Put the older revision first.")
        if len(later) >= MOST_COMMITS:
            raise UserError(
                f"revision={text} has {len(later) + 1:,} commits, and the limit is {MOST_COMMITS:,}. List some of "
                "them, such as the tags, with --multirun revision=A,B,C, and then take the range around a step."
            )
        return self._described("-1", first) | later

    def revisions(self, text: str) -> dict[str, Revision]:
        """The revisions that the text names, by their names in the study.

        The range `A..B` is A and each later commit along B's first parents.
        """
        if text not in self._revisions:
            self._revisions[text] = self._resolve(text)
        return self._revisions[text]

    def _name_of(self, path: Path) -> str | None:
        """The path from the top of the repository, or None if it lies outside."""
        return path.relative_to(self._top).as_posix() if path.is_relative_to(self._top) else None

    def composer_at(self, revision: Revision) -> Composer:
        """A composer that reads the revision's config folders first, and the working tree's for files that they lack.

        In lumibench's own checkout, the built-in config is the revision's too.
        """
        files = self.tree.contents(revision["commit"]).files
        given = [Path(folder).resolve() for folder in self._composer.config_dirs]
        built_in = self._top / "conf" if self.tree.is_lumibench else CONF
        given_names = [self._name_of(folder) for folder in given]
        built_in_name = self._name_of(built_in)
        held = [name for name in (*given_names, built_in_name) if name and below(name, files)]
        configs = {name: files[name] for name in files if name.lower().endswith((".yaml", ".yml"))}
        key = key_of(held, configs)  # the commits of a history mostly share their config
        if key not in self._composers:
            exported = {name: checkout_of(self.tree, revision["commit"]) / name for name in held}
            folders = [exported[name] for name in given_names if name in exported]
            folders += given
            if built_in_name in exported:
                folders.append(exported[built_in_name])
            self._composers[key] = self._composer.with_folders(list(map(str, folders)))
        return self._composers[key]

    def borrowed_config(self, revision: Revision, group: str, option: str) -> list[str]:
        """The file of this option, if the revision takes it from the working tree."""
        path = self.composer_at(revision).path_of(group, option)
        name = self._name_of(path) if path else None
        return [name] if name and name in self.tree.files else []

    def configs_read(self) -> list[str]:
        return sorted(filter(None, map(self._name_of, self._composer.files_read())))

    def layout(self, context: WorkerContext) -> PackageLayout:
        return layout_for(str(self._top), context.python, context.environment())

    def _build_because(self, reason: str | None) -> None:
        if reason and not self._reason_to_build:
            self._reason_to_build = reason
            print(f"The project is built for each side, since {reason}.", file=sys.stderr)

    def build_all_if_needed_by(self, context: WorkerContext, revision: Revision) -> None:
        """Note whether this revision needs a build. Under build=auto, all sides are then built."""
        layout = self.layout(context)
        if layout.projects:
            folder = checkout_of(self.tree, revision["commit"])
            self._build_because(layout.reason_to_build(folder, self.tree.contents(revision["commit"]).files))

    def resort_to_building(self, fault: str) -> bool:
        """Switch to building, after the files have failed to run as they are. Returns False if that cannot help."""
        if not self._could_build or self._reason_to_build:
            return False
        first_sentence = fault.partition(". ")[0].rstrip(".")
        self._build_because(f"its files do not run as they are ({first_sentence})")
        return True

    def side(self, context: WorkerContext, build: Build, benchmark: Sequence[str], configs: Sequence[str]) -> Side:
        """Describe a side for the plan. This decides where its compiled code comes from."""
        layout = self.layout(context)
        side = Side(repository=str(self._top), compiled="own", benchmark=sorted(benchmark), configs=list(configs))
        if build is False:
            side["compiled"] = "shared"
        elif layout.projects:
            if build == "auto":
                self._could_build = True
                self._build_because(layout.reason_in_working_tree())
            if build is True or self._reason_to_build:
                side["compiled"] = "built"
        elif build is True:
            cause = (
                "lumibench itself is never built" if self.tree.is_lumibench else "it has no pyproject.toml or setup.py"
            )
            raise UserError(f"build=true cannot build the project in {Path.cwd()}: {cause}. Drop that override.")
        return side
