"""What the benchmark scripts share: running a study as a user does, and printing a table."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.report.table import Grid

QUIET = ("tracking.enabled=false", "plots=false")


def run_study(folder: Path, *overrides: str, **options: Any) -> dict[str, Any]:
    command = [sys.executable, "-m", "runner", *overrides, f"hydra.run.dir={folder}"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if finished.returncode:
        raise SystemExit(finished.stdout + finished.stderr)
    return json.loads((folder / "results.json").read_text())


def cases_of(*overrides: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        return run_study(Path(folder), *QUIET, *overrides)["cases"]


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(Grid(list(headers), [list(row) for row in rows]).markdown(), end="\n\n", flush=True)
