import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest
from helpers import MINE, QUIET, ROOT, wait_for

import runner


def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    return handlers, dict(os.environ), Path.cwd(), list(sys.path), logging.root.level, list(logging.root.handlers)


def script(shell, text):
    shell.write("script.py", text)
    return {**shell.command([]), "args": [sys.executable, "script.py"], "text": True}


@pytest.mark.slow
def test_two_threads_run_studies_at_once_and_leave_the_process_as_it_was(shell, monkeypatch, capsys):
    monkeypatch.chdir(shell.folder)
    before = state()
    with ThreadPoolExecutor() as pool:
        good = pool.submit(runner.run, *MINE, *QUIET, "-m", "workload=mine", "workload.size=10,20")
        bad = pool.submit(runner.run, *MINE, *QUIET, "workload=acting", "workload.act=raises", quiet=True)
    assert state() == before
    assert list(bad.result().to_frame()["status"]) == ["failed"]
    printed = capsys.readouterr().out
    assert "2 cases: 2 ok" in printed
    assert "failed" not in printed
    study = runner.load(str(good.result().folder / "results.json"))
    assert study.folder == good.result().folder != bad.result().folder
    stored = pandas.read_csv(study.folder / "results.csv", dtype={"id": str, "relative.to": str})
    pandas.testing.assert_frame_equal(study.to_frame(), stored)
    assert "size=20" in study._repr_html_()
    assert "2 cases: 2 ok" in repr(study)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["workload=qgann"], "Did you mean qgan?"),
        (["--fast"], "unrecognized arguments"),
        (["workload=qgan sweep=heads"], "its own argument"),
        ([["workload=qgan"]], "its own argument"),
        (["best", "somewhere"], "in a shell"),
        ([type("Local", (), {})], "top level"),
    ],
)
def test_bad_input_raises(shell, monkeypatch, words, cause):
    monkeypatch.chdir(shell.folder)
    with pytest.raises(runner.UserError, match=cause):
        runner.run(*words)


def test_loading_what_is_no_study(tmp_path):
    with pytest.raises(runner.UserError, match="does not exist"):
        runner.load(tmp_path / "nothing")


def test_importing_the_package_costs_nothing():
    code = "import sys; before = set(sys.modules); import runner; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert {name for name in loaded.split() if not name.startswith(("importlib", "warnings"))} == {"runner"}


def test_a_scripts_own_classes(shell, refused):
    """One is named by a YAML file and uses a module that only `sys.path` finds. The other cannot be pickled."""
    (shell.folder / "far").mkdir()
    shell.write("far/distant.py", "ANSWER = 42\n")
    shell.write("my_conf/workload/own.yaml", "_target_: __main__.Own\n")
    shell.write("my_conf/workload/locked.yaml", "_target_: __main__.Locked\n")
    text = f"""if True:
        import sys, threading, runner
        sys.path.append("far")
        import distant
        LOCK = threading.Lock()
        class Own:
            def prepare(self, backend, rng): return lambda phase: None
            def metrics(self): return {{"answer": distant.ANSWER}}
        class Locked:
            def prepare(self, backend, rng): LOCK.acquire()
        print(runner.run(*{(*MINE, *QUIET)}, "workload=own", "hydra.run.dir=study").to_frame()["metrics.answer"][0])
        try:
            runner.run(*{MINE}, "workload=locked")
        except runner.UserError as error:
            print(error)
        print({{"hydra", "mlflow", "matplotlib", "numba", "optuna"}} & set(sys.modules))
    """
    *_, answer, message, imported = subprocess.check_output(**script(shell, text)).splitlines()
    assert (float(answer), imported) == (42, "set()")
    assert "Locked cannot be sent to a worker (cannot pickle '_thread.lock' object)" in message
    assert not list(shell.folder.glob(".lumibench-*"))
    assert "with runner.run" in refused(*MINE, "workload=own")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_a_caller_that_is_stopped(shell, monkeypatch, number):
    words = (*MINE, *QUIET, "-m", "workload=acting", "workload.act=good,hangs", "hydra.run.dir=study")
    text = f"import runner, signal\nsignal.signal(2, signal.default_int_handler)\nrunner.run(*{words})"
    with subprocess.Popen(**script(shell, text), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        wait_for((shell.folder / "hanging").exists)
        process.send_signal(number)
        output = process.communicate(timeout=120)[0]
    wait_for(lambda: not shell.processes(), 20)
    if number == signal.SIGINT:
        assert output.endswith("KeyboardInterrupt\n")
        shell.write("mended", "")
        monkeypatch.chdir(shell.folder)
        assert list(runner.run("resume", Path("study")).to_frame()["status"]) == ["ok", "ok"]


@pytest.mark.slow
def test_the_notebook_runs_in_a_real_kernel(tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("XDG_CACHE_HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    _, study, *plots = ([output.get("data", {}) for output in cell.outputs] for cell in notebook.cells[1::2])
    assert all(part in study[0]["text/html"] for part in ("rate=0.8", "data:image/png", "6 cases: 6 ok"))
    assert [any("image/png" in data for data in outputs) for outputs in plots] == [True, True]
    frame = runner.load(next((tmp_path / "multirun").iterdir())).to_frame()
    assert frame.groupby("workload.rate")["metrics.loss"].mean().idxmin() == 0.8
