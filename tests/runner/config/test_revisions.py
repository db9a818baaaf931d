"""`revision`, `python` and `gate`, in a real git repository."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from helpers import QUIET, ROOT, column

from runner.analysis.revisions import histories
from runner.config.composer import Composer
from runner.config.planning import make_plan
from runner.report.plots.history import history_chart

SOURCE = """
import time
from dataclasses import dataclass

SECONDS = {seconds}

@dataclass
class Nap:
    naps: int

    def prepare(self, backend, rng):
        return lambda phase: time.sleep(self.naps * SECONDS)

    def check(self):
        return True

    def metrics(self):
        return {{"seconds": SECONDS}}
"""
NAP = ("--config-dir", "conf", "workload=nap", "tracking.enabled=false", "plots=false")


class Repository:
    def __init__(self, shell):
        self.shell = shell
        self.git("init", "--initial-branch=main")
        self.commit("Begin with nothing")
        (shell.folder / "conf/workload").mkdir(parents=True)
        shell.write("conf/workload/nap.yaml", "_target_: nap.Nap\nnaps: 1\n")

    def git(self, *words):
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        return subprocess.check_output(["git", *identity, *words], cwd=self.shell.folder, text=True).strip()

    def write(self, seconds, path="nap.py"):
        self.shell.write(path, SOURCE.format(seconds=seconds))

    def commit(self, subject, seconds=None):
        if seconds:
            self.write(seconds)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "--short", "HEAD")

    def state(self):
        """All its files with their content, git's own included, but for the studies."""
        files = (path for path in self.shell.folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if not {"study", "multirun"} & set(path.parts)}


@pytest.fixture
def repository(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Repository(shell)


def seconds_of(shell, study="study"):
    return [case["metrics"].get("seconds") for case in shell.results(study)["cases"]]


def test_a_revision_supplies_modules_and_config_and_the_repository_stays_as_it_is(call, shell, repository):
    repository.commit("Nap", seconds=0.001)
    repository.git("tag", "1e3")
    shell.write("conf/workload/nap.yaml", "_target_: nap.Nap\nnaps: 2\n")
    repository.commit("Nap twice", seconds=0.002)
    repository.write(0.003)
    before = repository.state()
    call(*NAP, *QUIET, "-m", "revision=1e3,HEAD~0,null", "hydra.sweep.dir=study")
    cases = shell.results()["cases"]
    assert seconds_of(shell) == [0.001, 0.002, 0.003]
    assert [case["params"]["workload.naps"] for case in cases] == [1, 2, 2]
    assert [case["name"] for case in cases] == ["nap revision=1e3", "nap revision=HEAD~0", "nap working tree"]
    assert cases[0]["revision"]["subject"] == "Nap"
    assert repository.state() == before


@pytest.mark.slow
def test_a_range_is_a_history_that_names_its_step(call, shell, repository):
    first = repository.commit("Nap", seconds=0.004)
    repository.git("checkout", "-q", "-b", "side")
    repository.commit("On a branch")
    repository.git("checkout", "-q", "main")
    repository.git("merge", "--no-ff", "side", "-m", "Merge")
    shell.write("nap.py", "def (")
    repository.commit("Break it")
    slow = repository.commit("Nap <longer>", seconds=0.02)
    arguments = (f"revision={first}..main", "measure.processes=6", "measure.samples=8", "plots=true")
    output = call(*NAP, *arguments, "hydra.run.dir=study")
    cases = shell.results()["cases"]
    assert [case["revision"]["subject"] for case in cases] == ["Nap", "Merge", "Break it", "Nap <longer>"]
    assert (cases[2]["status"], "SyntaxError" in cases[2]["reason"]) == ("skipped", True)
    (history,) = histories(shell.results())
    assert [[gap["id"] for gap in step.skipped] for step in history.steps][-1] == [cases[2]["id"]]
    assert [[mark.x for mark in line.marks] for line in history_chart([history]).panels[0].lines] == [[0, 1], [3]]
    candidates = f"{cases[2]['params']['revision']} or {slow} is "
    assert candidates in output and "Nap <longer>" not in output
    assert candidates in (shell.folder / "study/plots/history.svg").read_text()


@pytest.mark.slow
def test_a_package_on_the_path_comes_from_the_revision_too(shell, repository):
    (shell.folder / "src").mkdir()
    repository.write(0.001, "src/nap.py")
    repository.commit("Nap")
    repository.write(0.002, "src/nap.py")
    shell.study(*NAP, *QUIET, "-m", "revision=HEAD,null", env={"PYTHONPATH": str(shell.folder / "src")})
    assert seconds_of(shell) == [0.001, 0.002]


@pytest.mark.slow
def test_an_editable_install_never_lends_a_revision_the_working_trees_code(shell, repository, tmp_path):
    (shell.folder / "lib").mkdir()
    repository.commit("Config alone")
    repository.write(0.001, "lib/nap.py")
    repository.commit("Nap")
    repository.write(0.002, "lib/nap.py")
    (tmp_path / "sitecustomize.py").write_text(f"""
import sys, importlib.machinery as m
class Editable:
    def find_spec(name, *_):
        return m.PathFinder.find_spec(name, [{str(shell.folder / "lib")!r}]) if name == "nap" else None
sys.meta_path.append(Editable)
""")
    shell.study(*NAP, *QUIET, "-m", "revision=HEAD,null", env={"PYTHONPATH": str(tmp_path)})
    assert seconds_of(shell) == [0.001, 0.002]
    assert "has no module nap" in shell.run(*NAP, "revision=HEAD~1", env={"PYTHONPATH": str(tmp_path)}, code=2)


@pytest.mark.slow
def test_a_sweep_file_can_list_revisions_and_resume_keeps_their_commits(call, shell, repository):
    (shell.folder / "conf/sweep").mkdir()
    shell.write("conf/sweep/two.yaml", "cross:\n  revision: [main, null]\n")
    repository.commit("Nap", seconds=0.001)
    call(*NAP, *QUIET, "sweep=two", "hydra.run.dir=study")
    (shell.folder / "study/records/00000.json").unlink()
    repository.commit("Move main", seconds=0.005)
    call("resume", "study")
    assert seconds_of(shell) == [0.001, 0.001]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "verdict", "code"), [(0.012, "slower", 1), (0.002, "faster", 0)])
def test_gate_stops_once_it_is_sure(call, shell, repository, seconds, verdict, code):
    repository.commit("Nap", seconds=0.005)
    repository.write(seconds)
    arguments = ("gate", "main", *NAP, "--json", "--budget", "500", "measure.samples=8", "hydra.run.dir=study")
    printed = subprocess.run(**shell.command(arguments), capture_output=True, text=True, check=False)
    (finding,) = json.loads(printed.stdout)["cases"]
    assert (finding["verdict"], printed.returncode) == (verdict, code)
    assert len(shell.results()["cases"][1]["processes"]) <= 18
    assert "fastest" in call("best", "study")


@pytest.mark.slow
def test_gate_pairs_equal_parameters_and_fails_on_what_is_broken(call, shell, repository):
    repository.commit("Nap", seconds=0.001)
    table = call("gate", "HEAD", *NAP, "-m", "workload.naps=1,20", "--budget=0", "--threshold=300%", "--markdown")
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("| nap")]
    assert [(row[0], 0.3 < float(row[3]) < 3) for row in rows] == [("| nap naps=1", True), ("| nap naps=20", True)]
    assert "one process" in call("gate", "HEAD", *NAP, "measure=quick", "--strict", code=1)
    repository.write(-1)
    assert "broken" in call("gate", "HEAD", *NAP, "measure=quick", code=1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("revision=nowhere", "There is no revision 'nowhere'"),
        ("revision=--all", "There is no revision '--all'"),
        ("revision=HEAD..HEAD~1", "older revision first"),
        ("revision=HEAD build=always", "build must be auto, true or false"),
        ("build=always", "build must be auto, true or false"),
        ("revision=HEAD build=true", "it has no pyproject.toml or setup.py"),
        ("revision=HEAD~1", "With revision=HEAD~1: workload nap.Nap could not be built: SyntaxError"),
        ("python=nowhere/python", "is not a program"),
        ("python=true", "could not start"),
        ("gate workload=nap", "needs one revision first"),
        ("gate main revision=main", "sets the key revision itself"),
    ],
)
def test_mistakes_get_a_short_message(refused, shell, repository, words, cause):
    shell.write("nap.py", "def (")
    repository.commit("Broken")
    repository.commit("Nap", seconds=0.001)
    assert cause in refused(*words.split(), *NAP)


def test_a_folder_that_is_no_repository(refused):
    assert "needs a git repository" in refused("gate", "main")


@pytest.mark.slow
def test_an_interpreter_needs_only_numpy(call, refused, shell, repository):
    repository.write(0.001)
    venv.create(shell.folder / "bare")
    assert "No module named 'numpy'" in refused(*NAP, "python=bare/bin/python")
    (site,) = shell.folder.glob("bare/lib/*/site-packages")
    for package in Path(np.__file__).parents[1].glob("numpy*"):
        (site / package.name).symlink_to(package)
    call(*NAP, *QUIET, "-m", f"python=bare/bin/python,{sys.executable}", "workload.naps=2.0", "hydra.sweep.dir=study")
    bare, own = shell.results()["cases"]
    assert (bare["verified"], bare["params"]["python"], bare["params"]["workload.naps"]) == (True, "bare/bin/python", 2)
    assert (bare["environment"]["threads"], bool(own["environment"]["threads"])) == ({}, True)
    assert "numba" in call("workload=vector_sum", *QUIET, "python=bare/bin/python", code=1)


def test_a_workloads_own_field_named_revision_stays_a_field(shell, plan):
    shell.write("own.py", "class W:\n    def __init__(self, revision): pass\n    def prepare(self): pass\n")
    shell.write("my_conf/workload/own.yaml", "_target_: own.W\nrevision: 0\n")
    shell.write("my_conf/sweep/own.yaml", "cross:\n  revision: [1, 2]\n")
    assert column(plan("workload=own", "sweep=own"), "workload.revision") == [1, 2]


@pytest.mark.slow
@pytest.mark.skipif(
    subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "2c63983"], capture_output=True, check=False).returncode != 0,
    reason="needs lumibench's own history",
)
def test_in_its_own_checkout_a_revision_supplies_the_workloads_and_their_config(tmp_path, monkeypatch):
    from runner.execution.cases import run_cases
    from runner.study.folder import RecordFolder

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(ROOT)
    small = ("workload=cdp", "workload.image_shape=16", "workload.iterations=2", "workload.kernel=reference")
    cases = make_plan(Composer(), [*small, "measure=quick", "revision=2c63983,null"], multirun=True).cases
    old, new = cases
    assert (old["workload"]["noise_variance"], new["workload"]["noise_variance"]) == (1e-4, None)
    assert old["estimate_bytes"] != new["estimate_bytes"]
    assert [record["verified"] for record in run_cases(RecordFolder(tmp_path / "study"), cases)] == [True, True]
