"""The record of the machine and the software that a study ran on."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from backends import machine
from runner.study.axes import flatten
from runner.study.schema import Environment, Node
from runner.support.errors import UserError
from runner.support.git import GitError, git
from runner.support.paths import ROOT

_PACKAGES = (
    "lumibench",
    "numpy",
    "scipy",
    "numba",
    "llvmlite",
    "pyfftw",
    "torch",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "hydra-core",
    "mlflow",
)
_MOMENTARY = {"load"}


def _git_commit(folder: Path) -> str | None:
    """The commit of the repository around the folder. It ends in `-dirty` if tracked files have changed."""
    with suppress(GitError, UserError):  # no repository, or no git
        changes = git(folder, "status", "--porcelain", "--untracked-files=no")
        commit = git(folder, "rev-parse", "HEAD")
        return f"{commit}-dirty" if changes else commit
    return None


def describe_node() -> Node:
    return {
        "hostname": platform.node(),
        "cpu": machine.cpu_model(),
        "usable_cores": machine.usable_cpus(),
        "load": round(os.getloadavg()[0], 2),
    }


def describe() -> Environment:
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        **describe_node(),
        "memory_bytes": machine.memory_limit(),
        "gpu": None,
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "versions": versions,
        "git_commit": _git_commit(Path.cwd()),
        "lumibench_commit": _git_commit(ROOT) if (ROOT / ".git").exists() else None,
    }


def differences(before: Environment, after: Environment) -> list[str]:
    old = flatten(before)
    new = flatten(after)
    keys = [key for key in old | new if key not in _MOMENTARY and old.get(key) != new.get(key)]
    return [f"{key}: {old.get(key) or 'none'} → {new.get(key) or 'none'}" for key in keys]
