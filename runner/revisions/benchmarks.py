"""A benchmark that is newer than a revision. The revision borrows its module, but none of the code that it times."""

import ast
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from runner.revisions.commits import Listing
from runner.revisions.working_tree import WorkingTree
from runner.support.errors import UserError

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _file_of(module: str, roots: Sequence[str], files: Listing) -> str | None:
    """The file from which the module would be imported, if it is among these."""
    stem = module.replace(".", "/")
    for root in roots:
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            path = str(PurePosixPath(root, name))
            if path in files:
                return path
    return None


def _statements(path: Path) -> Iterator[ast.stmt]:
    """A file's top-level statements, without docstrings. An import of several names is split into one for each."""
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names)
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            yield statement


def _names_set(statement: ast.stmt) -> set[str]:
    """The names that a definition, an import or an assignment sets. `fit.presentation = ...` sets `fit`."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in statement.names}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return set()


def _all_names(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that these statements set, including those within an `if` or a `try`."""
    inner = (node for top in statements if isinstance(top, ast.If | ast.Try) for node in ast.walk(top))
    nodes = [*statements, *(node for node in inner if isinstance(node, ast.stmt))]
    return {name for node in nodes for name in _names_set(node)}


def _only_adds(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """Whether the new file is the old one, with further definitions that change nothing of it."""
    old_names = _all_names(old)
    kept = [statement for statement in new if not _names_set(statement) or _names_set(statement) & old_names]
    return list(map(ast.dump, kept)) == list(map(ast.dump, old))


def _gained(name: str, old: Path, new: Path, file: str) -> bool:
    """Whether the working tree's file has gained the benchmark, and is otherwise the revision's."""
    try:
        before = list(_statements(old))
        after = list(_statements(new))
    except (SyntaxError, ValueError, OSError):  # the worker will say what is wrong with the file
        return False
    if name in _all_names(before) or name not in _all_names(after):
        return False
    if not _only_adds(before, after):
        raise UserError(
            f"{file} has no {name} at this revision, and the rest of that file has changed too, so the working tree's "
            "cannot stand in for it. Move the benchmark to a file of its own."
        )
    return True


def borrowed_for(
    target: str, tree: WorkingTree, commit: str, roots: Sequence[str], checkout: Callable[[], Path]
) -> list[str]:
    """The files that a commit must borrow from the working tree, in order to have the class or function `target`."""
    module, _, name = target.rpartition(".")
    contents = tree.contents(commit)
    files = contents.files
    file = _file_of(module, roots, tree.files)
    if file is None or files.get(file) == tree.files[file]:
        return []
    if file in files:
        return [file] if _gained(name, checkout() / file, tree.top / file, file) else []
    has_moved = _file_of(module, roots, files) is not None  # or has become a package
    if has_moved or any(file.startswith(f"{submodule}/") for submodule in contents.absent):
        return []
    around = [f"{folder}/__init__.py" for folder in PurePosixPath(file).parents]
    lacking = [name for name in around if name in tree.files and name not in files and name != file]
    return [file, *lacking]
