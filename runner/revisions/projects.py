"""Reading a project's build files: whether pip can build it, and whether it must."""

import re
import tomllib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from runner.revisions.interpreters import plain_name

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPILERS_FILES = ("CMakeLists.txt", "meson.build", "Cargo.toml", "hatch_build.py", "pdm_build.py", "build.py")
_COMPILED_LANGUAGES = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|pyx|pxd|pxi|f|for|f90|f95|pyf|rs|cu|cuh|s|zig|go|i)(\.(in|src|tp))?$", re.IGNORECASE
)
_NAMES_A_COMPILER = re.compile(r"ext[-_]modules|cython|mypyc|pythran|cffi_modules|rust_extensions", re.IGNORECASE)
_VERSION_FROM_GIT = re.compile(
    r"setuptools[-_]scm|hatch[-_]vcs|flit[-_]scm|versioneer|versioningit|miniver|(dynamic|git)[-_]versioning"
    r"|source\s*=\s*.scm"
)


def is_compiled_source(name: str) -> bool:
    return _COMPILED_LANGUAGES.search(name) is not None


def is_build_file(name: str) -> bool:
    path = PurePosixPath(name)
    return path.name in (*_BUILD_FILES, *_COMPILERS_FILES, "MANIFEST.in", "Cargo.lock") or path.suffix == ".cmake"


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _pyproject(folder: Path) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(_text(folder / "pyproject.toml"))
    return {}


def is_project(folder: Path) -> bool:
    """Whether pip can build the folder. A pyproject.toml that only configures tools does not make it a project."""
    if (folder / "setup.py").is_file():
        return True
    pyproject = _pyproject(folder)
    return "build-system" in pyproject or "project" in pyproject


def names_of(folder: Path) -> list[str]:
    """What its distribution may be called, as far as that can be read without running setup.py."""
    pyproject = _pyproject(folder)
    tables = (pyproject.get("project", {}), pyproject.get("tool", {}).get("poetry", {}))
    names = [table["name"] for table in tables if "name" in table]
    names += re.findall(r"(?m)^name\s*=\s*([\w.-]+)", _text(folder / "setup.cfg"))
    names += re.findall(r"""\bsetup\(\s*name\s*=\s*["']([\w.-]+)""", _text(folder / "setup.py"))
    return [plain_name(str(name)) for name in names]


def reason_to_build(folder: Path, files: Collection[str]) -> str | None:
    """Why the project's files cannot be used as they are, as far as its build files tell. `files` are its own."""
    recipe = "\n".join(_text(folder / name) for name in _BUILD_FILES)
    may_compile = any((folder / name).is_file() for name in ("setup.py", *_COMPILERS_FILES))
    names_a_compiler = _NAMES_A_COMPILER.search(_text(folder / "setup.py") + str(_pyproject(folder).get("tool", "")))
    requires_one = _NAMES_A_COMPILER.search(str(_pyproject(folder).get("build-system", "")))
    has_sources = any(map(is_compiled_source, files))
    if requires_one or (has_sources and (may_compile or names_a_compiler)) or "mypyc" in recipe:
        return "it has compiled code"
    if _VERSION_FROM_GIT.search(recipe):
        return "it takes its version from git"
    return None


def mentions(folder: Path, files: Iterable[str], word: str) -> bool:
    """Whether a build file below the folder has this word."""
    return any(word in _text(folder / name) for name in files if is_build_file(name))
