"""MLflow's latest values are those of results.json, however a study came to its end."""

import math
import shutil

import pytest
from helpers import MINE, child_runs, mlflow_client

from runner.commands import ui
from runner.study.curves import LoggedPoint
from runner.tracking.client import Point
from runner.tracking.content import case_points
from runner.tracking.live import LiveRun
from runner.tracking.tracker import Tracker

SCORING = """
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Scoring:
    x: float
    pause: float
    label: str
    presentation = {"measure": "once", "headline": {"loss": "minimize"}, "settings": ["pause"]}

    def prepare(self, backend, rng):
        self.noise = rng.random()

        def trial(phase):
            if Path(f"fails_{self.x}").exists() or Path(f"fails_{self.pause}").exists():
                raise RuntimeError("not yet")
            time.sleep(self.pause)

        return trial

    def check(self):
        return True

    def metrics(self):
        return {"loss": abs(self.x) + self.noise / 100}
"""
STUDY = (*MINE, "workload=scoring", "plots=false", "hydra.run.dir=study")


@pytest.fixture
def shell(shell):
    shell.write("scoring.py", SCORING)
    shell.write("my_conf/workload/scoring.yaml", "_target_: scoring.Scoring\nx: 1\npause: 0\nlabel: plain\n")
    return shell


def study_metrics(shell):
    """The latest values of the study's run, once those of its cases have been held against results.json."""
    client, results = mlflow_client(shell.folder), shell.results()
    for case, run in zip(results["cases"], child_runs(client, results), strict=True):
        assert (run.info.run_id, run.data.tags["status"]) == (case["mlflow_run_id"], case["status"])
        if case["status"] == "ok":
            assert run.data.metrics["loss"] == case["metrics"]["loss"]
            assert run.data.metrics["time_ms/total"] == 1000 * case["total"]["median_s"]
        if case["status"] == "ok" and results["complete"]:
            assert run.data.metrics["relative/ratio"] == case["relative"]["ratio"]
    return client.get_run(results["mlflow_run_id"]).data.metrics


def history_lengths(shell):
    client, run = mlflow_client(shell.folder), shell.results()["mlflow_run_id"]
    return {key: len(client.get_metric_history(run, key)) for key in client.get_run(run).data.metrics}


@pytest.mark.usefixtures("ready_store")
def test_after_a_failed_case_has_run_again(shell, call):
    """It has the best loss, it becomes the baseline, and it adds a second curve."""
    shell.write("my_conf/sweep/mine.yaml", "x: x\ncases: [{x: 0.5, pause: 0.2}, {x: 3}, {x: 2}, {x: 2, pause: 0.2}]")
    shell.write("fails_0.2", "")
    call(*STUDY, "sweep=mine", code=1)
    before = study_metrics(shell)
    (shell.folder / "fails_0.2").unlink()
    call("resume", "study")
    after, cases = study_metrics(shell), shell.results()["cases"]
    assert after["best/loss"] == cases[0]["metrics"]["loss"] < before["best/loss"]
    assert after["relative/ratio by x pause 0.0"] == cases[1]["relative"]["ratio"] < 1
    assert after["loss by x pause 0.0"] == before["loss by x"] == cases[1]["metrics"]["loss"]
    assert math.isnan(after["loss by x"])
    assert math.isnan(after["relative/ratio by x"])

    lengths = history_lengths(shell)
    call("resume", "study")
    assert history_lengths(shell) == lengths


@pytest.mark.usefixtures("ready_store")
def test_after_an_interrupted_study_is_resumed(shell, call, monkeypatch):
    log_case = Tracker.log_case

    def log_and_interrupt(tracker, record):
        log_case(tracker, record)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "log_case", log_and_interrupt)
        call(*STUDY, "-m", "workload.x=3,0.4", "seed=0,1", code=130)
    assert study_metrics(shell)["best/loss"] > 3
    call("resume", "study")
    metrics = study_metrics(shell)
    worst, best = (replicates["metrics"]["loss"] for replicates in shell.results()["replicates"])
    assert (metrics["best/loss"], metrics["loss by x"]) == (best["mean"], worst["mean"])
    assert metrics["interval/loss_low by x"] == worst["interval"][0]


@pytest.mark.usefixtures("ready_store")
@pytest.mark.slow
def test_after_a_search_that_goes_on_and_turns_round(shell, call):
    """A trial's score is a mean over two settings, so it is not the best setting's loss."""
    search = "search: {metric: loss, direction: maximize, trials: 2, space: {pause: [0, 0.001, 0.002]}}"
    shell.write("my_conf/sweep/mine.yaml", f"{search}\ncross: {{label: [a, b]}}\nderive:\n  x: 1 + 1000 * pause\n")
    shell.write("scoring.py", SCORING.replace("abs(self.x)", "abs(self.x) + (self.label == 'b')"))
    for words in [(*STUDY, "sweep=mine"), ("resume", "study", "sweep.search.direction=min", "sweep.search.trials=3")]:
        call(*words)
        metrics, search = study_metrics(shell), shell.results()["search"]
        assert metrics["best/loss"] == metrics["search/best loss"] == search["best"]["score"]
        assert metrics["search/loss"] == search["history"][-1]["score"]
    assert search["best"]["score"] == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize(
    ("values", "steps", "final"),
    [([3, 2], [0, 1], 2), ([3, 2], [5, 1], 2), ([3, 2], [1, 1], 2), ([3, 2], [0, 1], 7), ([3, None], [0, 1], None)],
)
def test_a_curves_highest_step_holds_the_metric(values, steps, final):
    case = {"status": "failed", "metrics": {"loss": final}, "curves": {"loss": values}}
    points = list(case_points(case | {"logged": {"loss": {"steps": steps}}}))
    last_step = max(point.step for point in points)
    (latest,) = [point.value for point in points if point.step == last_step]
    assert math.isnan(latest) if final is None else latest == final


def test_a_live_run_is_kept_only_if_the_record_can_complete_it():
    live = LiveRun(b"")
    live.choose([LoggedPoint("loss", step, 0, 9.0) for step in range(3)])
    assert live.leads_to([Point("loss", 9.0, step) for step in range(3)])
    assert live.leads_to([Point("loss", 1.0, 3)])
    assert not live.leads_to([Point("loss", 1.0, step) for step in range(3)])


@pytest.mark.usefixtures("ready_store")
def test_ui_takes_a_results_file_and_says_that_a_study_was_deleted(shell, call, monkeypatch):
    monkeypatch.setattr(ui, "_serve", lambda uri, port, base, links: print(*links()))
    call(*STUDY, "workload.label='\x1b[31m $a$'", "-m", "workload.x=1,2")
    client, run = mlflow_client(shell.folder), shell.results()["mlflow_run_id"]
    for logged in (client.get_run(run), *child_runs(client, shell.results())):
        assert logged.data.params["workload.label"] == r"\x1b[31m $a$"
        assert "\x1b" not in "".join(logged.data.tags.values())
    shutil.copy(shell.folder / "study/results.json", shell.folder / "copy.json")
    assert all(f"/runs/{run}" in call("ui", name) for name in ("study/results.json", "copy.json"))

    client.delete_run(run)
    assert "study was deleted in MLflow" in call("ui", "study", code=2)
    call("resume", "study")
    assert f"/runs/{shell.results()['mlflow_run_id']}" in call("ui", "study")
    shell.write("copy.json", (shell.folder / "copy.json").read_text().replace(run, "0" * 32))
    assert "it was deleted, or logged elsewhere" in call("ui", "copy.json", code=2)
    assert "does not exist" in call("ui", "gone", code=2)
