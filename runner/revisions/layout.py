"""Which packages belong to the repository, and in which of its folders they lie. All paths are from its top."""

import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from runner.revisions.interpreters import Installed, Interpreter, installed_from, is_library
from runner.revisions.projects import is_project, names_of, reason_to_build
from runner.revisions.working_tree import WorkingTree
from runner.support.paths import OWN_PACKAGES
from runner.worker.imports.sources import is_compiled

_EDITABLE_HOOK = re.compile(r"_\w*editable")  # the start of its name, as each build backend writes it
_PACKAGE_FOLDERS = ("src", "python", "lib", ".")  # where projects keep their packages, the likeliest first


def below(folder: str, names: Iterable[str]) -> list[str]:
    """Those of the paths that lie within the folder, made relative to it."""
    prefix = "" if folder == "." else f"{folder}/"
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def packages_in(files: Collection[str]) -> set[str]:
    """The import names of the outermost packages and modules. Those in a namespace package are like `ns.inner`."""
    package_folders = {name.removesuffix("/__init__.py") for name in files if name.endswith("/__init__.py")}
    found = set()
    for name in files:
        if not (name.endswith(".py") or is_compiled(name)):
            continue
        *folders, file = name.split("/")
        parts = [*folders, file.partition(".")[0]]
        for depth in range(1, len(folders) + 1):
            if "/".join(folders[:depth]) in package_folders:
                parts = folders[:depth]
                break
        if all(map(str.isidentifier, parts)) and parts[-1] != "__init__" and parts[0] not in sys.stdlib_module_names:
            found.add(".".join(parts))
    return found


@dataclass
class PackageLayout:
    """Where the working tree keeps its projects and their packages, as one interpreter sees it."""

    tree: WorkingTree
    interpreter: Interpreter
    projects: list[str]  # the folders that pip can build
    project_roots: list[str]  # the folders of their packages
    other_roots: list[str]  # the working directory, and what else of the repository is on the interpreter's path
    installed: list[Installed]

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys([*self.project_roots, *self.other_roots]))

    def _packages_of_projects(self, files: Collection[str]) -> set[str]:
        return {name for root in self.project_roots for name in packages_in(below(root, files))}

    def _installed_packages(self) -> set[str]:
        """The packages that were installed from the repository, without the import hooks of editable installs."""
        files = [file for one in self.installed for file in one.files if not _EDITABLE_HOOK.match(file)]
        return packages_in(files)

    def projects_in(self, folder: Path) -> list[str]:
        """The projects that exist on the side whose files lie in this folder."""
        return [project for project in self.projects if is_project(folder / project)]

    def packages(self, files: Collection[str], built: set[str]) -> set[str]:
        """The packages that belong to a side with these files and these built packages.

        A module that lies outside any project does not count if an installed library has the same name.
        """
        names = {*self.tree.files, *files}
        loose = {name for root in self.other_roots for name in packages_in(below(root, names))}
        top_names = {name.partition(".")[0] for name in loose}
        libraries = {name for name in top_names if is_library(self.interpreter, name)}
        packages = self._packages_of_projects(names) | self._installed_packages() | built
        packages |= {name for name in loose if name.partition(".")[0] not in libraries}
        # lumibench's packages are never the user's. In its own checkout, only the runner is the same for all sides.
        excluded = ("runner",) if self.tree.is_lumibench else ("runner", *OWN_PACKAGES)
        return {name for name in packages if name.partition(".")[0] not in excluded}

    def is_in_package(self, name: str) -> bool:
        """Whether a file lies in a package of one of the projects."""
        folder = PurePosixPath(name).parent
        in_project = any(folder.is_relative_to(root) for root in self.project_roots)
        return in_project and any(f"{parent}/__init__.py" in self.tree.files for parent in (folder, *folder.parents))

    def reason_to_build(self, folder: Path, files: Collection[str]) -> str | None:
        """Why a side with these files, which lie in the folder, cannot run from them as they are."""
        for project in self.projects_in(folder):
            if reason := reason_to_build(folder / project, below(project, files)):
                return reason
        return None

    def reason_in_working_tree(self) -> str | None:
        """Why the working tree needs a build. Here the traces of earlier builds and installations count too."""
        if not self.projects:
            return None
        if reason := self.reason_to_build(self.tree.top, self.tree.files):
            return reason
        installed = [file for one in self.installed for file in one.files]
        if any(map(self.is_in_package, self.tree.compiled)) or any(map(is_compiled, installed)):
            return "it has compiled code"
        if any(map(self.is_in_package, self.tree.ignored_modules)):
            return "it has generated modules"
        if self._installed_packages() - self._packages_of_projects(self.tree.files):
            return "its packages are installed under other paths than their files have"
        return None


def _in_repository(tree: WorkingTree, folders: Iterable[Path]) -> list[str]:
    """Those of the folders that lie in any of the repository's working trees, and hold some of its files."""
    trees = sorted([tree.top, *tree.other_trees], key=lambda top: len(top.parts), reverse=True)
    found = []
    for folder in folders:
        if top := next(filter(folder.is_relative_to, trees), None):
            name = folder.relative_to(top).as_posix()
            if name == "." or below(name, tree.files):
                found.append(name)
    return list(dict.fromkeys(found))


def _project_around(tree: WorkingTree, folder: str) -> str | None:
    path = PurePosixPath(folder)
    return next((str(parent) for parent in (path, *path.parents) if is_project(tree.top / parent)), None)


def layout_of(tree: WorkingTree, interpreter: Interpreter, working_directory: Path) -> PackageLayout:
    """Find the projects. One counts if it is installed, or holds the working directory or an import folder."""
    trees = [tree.top, *tree.other_trees]
    other_roots = _in_repository(tree, [*interpreter.path, working_directory])
    # Distributions are found by where they were built, which leads to the projects, and then by the projects' names.
    folders = other_roots + [one.project for one in installed_from(interpreter, trees, names=[]) if one.project]
    projects = list(dict.fromkeys(filter(None, (_project_around(tree, folder) for folder in folders))))
    names = [name for project in projects for name in names_of(tree.top / project)]
    roots = [str(PurePosixPath(project, inner)) for project in projects for inner in _PACKAGE_FOLDERS]
    # A folder src/ with an __init__.py is a package itself.
    roots = [root for root in roots if root in projects or f"{root}/__init__.py" not in tree.files]
    buildable = [] if tree.is_lumibench else projects  # lumibench compiles its kernels when they first run
    return PackageLayout(tree, interpreter, buildable, roots, other_roots, installed_from(interpreter, trees, names))
