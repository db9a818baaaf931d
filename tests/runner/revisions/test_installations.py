"""However a project is laid out, built and installed, each side of a gate runs its own code. With real git and pip."""

import json
import shutil
from dataclasses import replace

import pytest
from projects import BENCH, Project, c_sleeper, sleeper

pytestmark = pytest.mark.slow

IGNORED = {".gitignore": "build/\n*.egg-info\n*.so\n_version.py\n__pycache__\n"}
FROM_C = "from mylib.calls import work\n"
CALLS = "from mylib._core import work as compiled\n\ndef work():\n    return compiled() + {}\n"


def pyproject(requires, backend, more='version = "1"'):
    return f'[build-system]\nrequires = {requires}\nbuild-backend = "{backend}"\n[project]\nname = "mylib"\n{more}\n'


SETUPTOOLS = {"pyproject.toml": pyproject(["setuptools"], "setuptools.build_meta")}
SETUPTOOLS_WITH_C = SETUPTOOLS | {
    "setup.py": """
        from setuptools import Extension, setup
        setup(packages=["mylib"], ext_modules=[Extension("mylib._core", ["core.c"])])
    """
}
HATCHLING = {
    "pyproject.toml": pyproject(
        ["hatchling", "hatch-vcs"],
        "hatchling.build",
        'dynamic = ["version"]\n[tool.hatch.version]\nsource = "vcs"\n'
        '[tool.hatch.build.hooks.vcs]\nversion-file = "src/mylib/_version.py"',
    )
}
SCIKIT_BUILD = {
    "pyproject.toml": pyproject(["scikit-build-core"], "scikit_build_core.build"),
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(mylib C)
        find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
        python_add_library(_core MODULE core.c WITH_SOABI)
        install(TARGETS _core DESTINATION mylib)
    """,
}
MESON = {
    "pyproject.toml": pyproject(["meson-python"], "mesonpy"),
    "meson.build": """
        project('mylib', 'c')
        python = import('python').find_installation(pure: false)
        python.extension_module('_core', 'core.c', install: true, subdir: 'mylib')
        python.install_sources('src/mylib/__init__.py', 'src/mylib/calls.py', subdir: 'mylib')
    """,
}


def python_package(folder, ms, head=""):
    return {f"{folder}/__init__.py": f"{head}from mylib.calls import work\n", f"{folder}/calls.py": sleeper(ms)}


def c_package(folder, ms):
    """Both its C and a submodule in Python change, and the number that it returns shows both."""
    calls = CALLS.format(100 * ms)
    return {f"{folder}/__init__.py": FROM_C, f"{folder}/calls.py": calls, "core.c": c_sleeper(ms)}


def versioned_package(folder, ms):
    return python_package(folder, ms, "from mylib._version import version\nassert version.startswith('2.')\n")


def state_of(project, site_packages):
    """The repository with git's own files, and the environment, but for the studies."""
    folders = [project.folder, site_packages, project.folder / project.git("rev-parse", "--git-common-dir")]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    kept = [path for path in files if not any(map(path.is_relative_to, project.studies)) and path.suffix != ".pyc"]
    return {path: path.read_bytes() for path in kept}


@pytest.mark.parametrize(
    ("build_files", "package", "folder", "installation", "is_worktree", "is_built"),
    [
        pytest.param(SETUPTOOLS, python_package, "src/mylib", None, False, False, id="setuptools, not installed"),
        pytest.param(SETUPTOOLS, python_package, "src/mylib", ["."], True, False, id="setuptools, copy, worktree"),
        pytest.param(SETUPTOOLS_WITH_C, c_package, "mylib", ["-e", "."], False, True, id="setuptools, C, editable"),
        pytest.param(HATCHLING, versioned_package, "src/mylib", ["-e", "."], True, True, id="hatchling, worktree"),
        pytest.param(SCIKIT_BUILD, c_package, "src/mylib", ["-e", "."], False, True, id="scikit-build-core, editable"),
        pytest.param(MESON, c_package, "src/mylib", ["."], False, True, id="meson-python, copy"),
    ],
)
def test_a_slowdown_is_slower_and_an_unchanged_tree_is_not(
    tmp_path, build_files, package, folder, installation, is_worktree, is_built
):
    if build_files is SCIKIT_BUILD and not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    origin = Project(tmp_path / "origin")
    origin.commit(IGNORED | build_files | package(folder, 2) | {"bench.py": BENCH})
    origin.git("tag", "v2.0")
    origin.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    project = Project(tmp_path / "clone", variables={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    site_packages = project.use_new_environment(tmp_path / "environment")
    if installation:
        project.call(project.python, "-m", "pip", "install", "--no-deps", "--no-index", *installation)
    if is_worktree:
        project.git("worktree", "add", "-b", "feature", str(tmp_path / "feature"))
        project = replace(project, folder=tmp_path / "feature")
    fast, slow = (202, 2020) if package is c_package else (2, 20)

    unchanged = project.gate("--json", sets=3)
    assert json.loads(unchanged.stdout)["cases"][0]["verdict"] in ("same", "inconclusive")
    assert project.ran() == [fast, fast]
    assert unchanged.stderr.count("Building") == is_built  # equal files are built once

    project.write(package(folder, 20))
    before = state_of(project, site_packages)
    verdict = json.loads(project.gate("--json", sets=4, code=1).stdout)
    assert (verdict["cases"][0]["verdict"], verdict["not_loaded"]) == ("slower", [])
    assert project.ran() == [fast, slow]
    assert state_of(project, site_packages) == before

    assert "Building" not in project.gate("dry_run=true").stderr


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", variables={"XDG_CACHE_HOME": str(tmp_path / "cache")})
    project.commit(IGNORED | {"bench.py": BENCH})
    project.use_new_environment(tmp_path / "environment")
    return project


def test_a_project_that_does_not_run_from_its_files_is_built_after_all(project):
    reads_its_version = "from importlib.metadata import version\nversion('mylib')\n"
    project.commit(SETUPTOOLS | python_package("src/mylib", 2, reads_its_version))
    project.write(python_package("src/mylib", 3, reads_its_version))
    assert "its files do not run as they are" in project.gate().stderr
    assert project.ran() == [2, 3]


def test_a_build_that_fails_or_drops_an_extension_gives_no_verdict(project):
    optional = SETUPTOOLS_WITH_C["setup.py"].replace('["core.c"]', '["core.c"], optional=OPTIONAL')
    fallback = "try:\n    from mylib._core import work\nexcept ImportError:\n    work = lambda: 0\n"
    files = {"mylib/__init__.py": fallback, "core.c": "#error lost its way"}
    project.commit(SETUPTOOLS | files | {"setup.py": optional.replace("OPTIONAL", "True")})
    project.write({"core.c": c_sleeper(2)})
    message = project.refusal()
    assert "mylib/_core." in message and "left it out" in message
    project.write(files | {"setup.py": optional.replace("OPTIONAL", "False")})
    message = project.refusal()
    assert "could not build the working tree: core.c:1:2: error: #error lost its way" in message
