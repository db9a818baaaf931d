"""Trainings in real workers: one call each, with curves that reach MLflow while they run."""

import pytest
from helpers import MINE, mlflow_client, wait_for

TRAINING = """
import os, time
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass
class Training:
    ending: str
    presentation = {"headline": {"loss": "minimize"}, "step": "epoch"}

    def prepare(self, backend, rng):
        def trial(phase):
            with open("calls.log", "a") as file:
                print(self.ending, file=file)
            for loss in (3, 2):
                phase.log("loss", np.float32(loss))
            while not Path("go").exists():
                time.sleep(0.05)
            phase.log("loss", np.ones(2**23).mean())
            if self.ending == "crash" and not Path("mended").exists():
                os.kill(os.getpid(), 9)
            time.sleep(600 * (self.ending == "hang" and not Path("mended").exists()))
            return {"answer": np.array(42)}

        return trial

    def check(self, outputs):
        return outputs["answer"] == 42

    def metrics(self):
        return {"warning_floor": "It stays above its floor."}
"""
STUDY = (*MINE, "-m", "workload=training", "measure=once", "hydra.sweep.dir=study")


@pytest.fixture
def shell(shell):
    shell.write("training.py", TRAINING)
    shell.write("my_conf/workload/training.yaml", "_target_: training.Training\nending: well\n")
    return shell


def case_runs(client):
    experiment = client.get_experiment_by_name("lumibench")
    runs = client.search_runs([experiment.experiment_id], "tags.`lumibench.case` != ''") if experiment else []
    return sorted(runs, key=lambda run: run.data.tags["lumibench.case"])


def history(client, run):
    return sorted((point.step, point.value) for point in client.get_metric_history(run, "loss"))


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_curves_show_while_a_case_runs_and_survive_its_crash(shell, call):
    with shell.started(*STUDY, "workload.ending=well,crash", "profile=true", "plots=false") as study:
        assert "epoch 1, loss 2" in study.stdout.readline()
        client = mlflow_client(shell.folder)
        (live,) = wait_for(lambda: [run for run in case_runs(client) if run.data.metrics.get("loss") == 2])
        assert live.info.status == "RUNNING"
        shell.write("go", "")
        output = study.stdout.read()
    assert "Warning for training ending=well: It stays above its floor." in output
    results = shell.results()
    well, crashed = results["cases"]
    assert (well["verified"], well["metrics"]["loss"], len(well["total"]["samples_s"])) == (True, 1, 1)
    assert 2**26 <= well["memory"]["peak_bytes"] < 2**26 + 2**24
    assert "sleep" in (shell.folder / "study/cases/00000/profile.txt").read_text()
    assert (shell.folder / "calls.log").read_text().split() == ["well", "crash"]
    assert (well["mlflow_run_id"], crashed["reason"] is not None) == (live.info.run_id, True)
    for case in (well, crashed):
        assert case["curves"] == {"loss": [3, 2, 1]}
        assert history(client, case["mlflow_run_id"]) == [(0, 3), (1, 2), (2, 1)]
    assert client.get_run(results["mlflow_run_id"]).data.metrics["best/loss"] == 1

    shell.write("mended", "")
    call("resume", "study")
    assert (shell.folder / "calls.log").read_text().split() == ["well", "crash", "crash"]
    assert [run.info.status for run in case_runs(client)] == ["FINISHED"] * 2


def test_the_page_of_a_case_that_timed_out_has_its_curve(shell, call):
    shell.write("go", "")
    call(*STUDY, "workload.ending=hang", "measure.timeout=4", "tracking.enabled=false", code=1)
    (case,) = shell.results()["cases"]
    assert (case["status"], case["curves"]["loss"][:2]) == ("timeout", [3, 2])
    assert 'data-plot="loss_curve"' in (shell.folder / "study/report.html").read_text()
