"""What was written against a release, or stored by one, still works."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module

import pytest
from helpers import DATA, ROOT, TESTS, child_runs, mlflow_client

from runner.study.schema import SCHEMA_VERSION

VERSIONS = pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))


@pytest.mark.slow
def test_a_program_written_against_the_first_release(tmp_path):
    program = [sys.executable, str(TESTS / "released" / "program.py")]
    done = subprocess.run(
        program, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_console_script_resolves():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"] == {
        "lumibench": "runner.cli:main"
    }
    assert import_module("runner.cli").main(["--help"]) == 0


def holds(new, old):
    """Whether all of `old` is in `new`, the format's version aside."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items() if key != "schema_version")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.fixture
def sample(shell, version):
    shutil.copytree(DATA / f"format-{version}", shell.folder, dirs_exist_ok=True)
    shell.write("mlflow.db", gzip.decompress((shell.folder / "mlflow.db.gz").read_bytes()))
    return shell.results()


@VERSIONS
def test_a_stored_study_opens_whole(call, shell, sample):
    assert "0 cases of 3 to run" in call("resume", "study", "plots=false")
    assert holds(shell.results(), sample)
    runs = child_runs(mlflow_client(shell.folder), sample)
    assert [run.info.run_id for run in runs] == [case["mlflow_run_id"] for case in sample["cases"]]
    assert "0 regressions" in call("compare", "study", sample["mlflow_run_id"])
    assert "workload=qgan" in call("best", "study", "--calls", 5)


@VERSIONS
def test_a_stored_study_is_resumed(call, shell, sample):
    (shell.folder / "study/records/00001.json").unlink()
    assert "1 case of 3 to run" in call("resume", "study", "plots=false", "tracking.enabled=false")
    kept, again, _ = shell.results()["cases"]
    assert holds(kept, sample["cases"][0])
    assert (again["verified"], again["metrics"]["loss"]) == (True, pytest.approx(sample["cases"][1]["metrics"]["loss"]))


@pytest.mark.parametrize("version", [1])
def test_format_1_held_values_as_they_were_typed(call, shell, sample):
    plan = json.loads((shell.folder / "study/plan.json").read_text())
    plan["cases"][1]["workload"] |= {"space": "Fock", "heads": 2.0}
    shell.write("study/plan.json", json.dumps(plan))
    (shell.folder / "study/records/00001.json").unlink()
    call("resume", "study", "plots=false", "tracking.enabled=false")
    assert shell.results()["cases"][1]["metrics"]["loss"] == pytest.approx(sample["cases"][1]["metrics"]["loss"])
