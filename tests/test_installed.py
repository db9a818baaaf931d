"""Installed outside the checkout. Only lumibench itself is installed anew; its libraries are borrowed."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(site):
    packages = ("backends", "conf", "runner", "workloads")
    files = (path for name in packages for path in (site / name).rglob("*") if path.is_file())
    return {str(path.relative_to(site)) for path in files if "__pycache__" not in path.parts}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_from_a_wheel_and_from_a_git_url(tmp_path):
    source = tmp_path / "source"
    pip = (sys.executable, "-m", "pip")
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "ml*", "build", "20*")
    )
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "all"],
    ):
        run("git", *words, cwd=source)
    run(
        *pip,
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path / "from_git",
        f"git+{source.as_uri()}",
    )
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == {
        "backends",
        "conf",
        "runner",
        "workloads",
    }

    home = tmp_path / "env"
    venv.create(home)
    run(*pip, "--python", home / "bin/python", "install", "--no-deps", wheel)
    (site,) = home.glob("lib/*/site-packages")
    assert contents(site) == contents(tmp_path / "from_git") == contents(ROOT)
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    folder = tmp_path / "empty"
    folder.mkdir()
    (folder / "conf.py").write_text("raise SystemExit('the wrong conf')")
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    assert run(
        home / "bin/python", "-c", "import runner; print(runner.__file__)", cwd=folder, env=variables
    ).startswith(str(site))
    assert "lumibench workload=qgan" in run(home / "bin/lumibench", "--help", cwd=folder, env=variables)
    run(home / "bin/python", "-m", "runner", "workload=qgan", "sweep=heads", "measure=quick", cwd=folder, env=variables)
    results = json.loads(next(Path(folder).glob("multirun/*/results.json")).read_text())
    assert [case["verified"] for case in results["cases"]] == [True] * 4
    assert results["mlflow_run_id"]
