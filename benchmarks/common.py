"""What the benchmark scripts share: running lumibench as a user does, and printing a table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from runner.report.tables.grid import Grid
from runner.revisions.checkouts import checkout_of
from runner.revisions.working_tree import working_tree
from runner.study.folder import load_results
from runner.study.schema import Record, Results
from runner.support.git import git
from runner.support.paths import ROOT

QUIET = ("tracking.enabled=false", "plots=false")
RELEASE = "4d263f4"  # the latest


class Run(NamedTuple):
    seconds: float
    output: str


def run(
    *arguments: str,
    cwd: Path | None = None,
    source: Path = ROOT,
    variables: Mapping[str, str] | None = None,
    codes: Sequence[int] = (0,),
) -> Run:
    """`python -m runner`, from the copy of lumibench in `source`."""
    environment = {**os.environ, "PYTHONPATH": str(source), **(variables or {})}
    command, began = [sys.executable, "-m", "runner", *arguments], time.perf_counter()
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if finished.returncode not in codes:
        raise SystemExit(finished.stdout + finished.stderr)
    return Run(time.perf_counter() - began, finished.stdout)


def released_source() -> Path:
    return checkout_of(working_tree(str(ROOT)), git(ROOT, "rev-parse", RELEASE))


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run_study(
    folder: Path, *overrides: str, cwd: Path | None = None, variables: Mapping[str, str] | None = None
) -> Results:
    run(*overrides, f"hydra.run.dir={folder}", cwd=cwd, variables=variables)
    return load_results(folder)


def cases_of(*overrides: str) -> list[Record]:
    with scratch() as folder:
        return run_study(folder, *QUIET, *overrides)["cases"]


def commit_all(repository: Path) -> None:
    git(repository, "init")
    git(repository, "add", "--all")
    git(repository, "-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost", "commit", "-m", "Begin")


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(Grid(list(headers), [list(row) for row in rows]).markdown(), end="\n\n", flush=True)
