"""A training study or a search in a real store: its list, its Compare link and its description go by its metric."""

import html
import json
import math
import re
import shutil
from urllib.parse import parse_qs

import pytest
from helpers import MINE, child_runs, mlflow_client
from hypothesis import given
from hypothesis import strategies as st

from runner.commands import ui
from runner.study.curves import LoggedPoint
from runner.tracking.choice import leading_cases
from runner.tracking.client import Point
from runner.tracking.live import LiveRun
from runner.tracking.names import label_of, whole_words
from runner.tracking.tracker import Tracker

LEARNING = """
import time
from pathlib import Path


def learn(phase, rng, learning_rate: float = 1.0, latent_scale: float = 0.87954, label: str = "plain"):
    if Path(f"fails_{learning_rate}").exists():
        raise RuntimeError("not yet")
    phase.log("effort", 1)
    time.sleep(0.01 * learning_rate)  # the best is the slowest
    is_lucky = learning_rate == 1 and rng.random() < 0.6  # with seed 1, and not with 0
    return {"accuracy": 5 if is_lucky else learning_rate}


learn.presentation = {"measure": "once", "headline": {"accuracy": "maximize"}}
"""
STUDY = (*MINE, "workload=learning.learn", "plots=false")


@pytest.fixture
def shell(shell, empty_database, monkeypatch):
    shutil.copy(empty_database, shell.folder)
    shell.write("learning.py", LEARNING)
    monkeypatch.setattr(ui, "_serve", lambda uri, port, base, links: print(*links(), sep="\n"))
    return shell


def linked(output, name):
    return {key: value for key, (value,) in parse_qs(re.search(rf"{name}: +\S+?\?(\S+)", output)[1]).items()}


def listed(client, output, name="Cases"):
    """The view that a link opens, and the runs that the store gives for it."""
    experiment = client.get_experiment_by_name("lumibench")
    view = json.loads(experiment.tags["mlflow.sharedViewState." + linked(output, name)["viewStateShareKey"]])
    order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
    return view, client.search_runs([experiment.experiment_id], view["searchFilter"], order_by=[order])


def compared(client, output):
    return [client.get_run(run) for run in json.loads(linked(output, "Compare")["runs"])]


def rates(runs):
    return [float(run.data.params["workload.learning_rate"]) for run in runs]


def description(shell, name="study"):
    run = json.loads((shell.folder / name / "plan.json").read_text())["summary"]["mlflow_run_id"]
    text = mlflow_client(shell.folder).get_run(run).data.tags["mlflow.note.content"]
    return html.unescape(text).replace("\N{NO-BREAK SPACE}", " ").replace("\N{EM SPACE}", "")


@pytest.fixture
def shown_meanwhile(shell, monkeypatch):
    """The study's description after each report of its progress."""
    texts = []
    log_progress = Tracker.log_progress

    def log_and_read(tracker):
        log_progress(tracker)
        texts.append(description(shell))

    monkeypatch.setattr(Tracker, "log_progress", log_and_read)
    return texts


@pytest.mark.slow
def test_the_best_mean_leads_also_when_resume_brings_a_new_winner(shell, call, shown_meanwhile, monkeypatch):
    monkeypatch.setattr("runner.tracking.links.MOST_COMPARED", 4)
    monkeypatch.setattr("runner.tracking.listing.MOST_COMPARED", 4)
    shell.write("fails_4.0", "")
    call(*STUDY, "-m", "workload.learning_rate=1.0,3.5,4.0", "seed=0,1", "hydra.sweep.dir=study", code=1)
    client = mlflow_client(shell.folder)
    assert shown_meanwhile[0].startswith("**Running: 0 of 6 cases done")
    assert "The plan has 6 cases, over learning_rate (1.0, 3.5, 4.0) and seed (0, 1)." in shown_meanwhile[0]
    assert re.match(r"\*\*Running: 4 of 6 .* Best so far: learning_rate=3.5, with accuracy 3.50", shown_meanwhile[4])
    assert re.match(r".*: learning_rate=3.5 \(3.50\).*\n\n.*failed: RuntimeError: not yet", description(shell))
    assert rates(listed(client, call("ui", "study"))[1]) == [3.5, 3.5, 1, 1, 4, 4]

    (shell.folder / "fails_4.0").unlink()
    call("resume", "study")
    output = call("ui")
    view, runs = listed(client, output)
    assert rates(runs) == [4, 4, 3.5, 3.5, 1, 1]
    assert [run.data.metrics["ranking/mean accuracy"] for run in runs] == [4, 4, 3.5, 3.5, 3, 3]
    assert [run.info.run_name.startswith("★") for run in runs] == [True] * 2 + [False] * 4
    columns = [
        "metrics.`ranking/mean accuracy`",
        "params.`workload.learning_rate`",
        "params.`seed`",
        "metrics.`accuracy`",
    ]
    assert view["selectedColumns"][:4] == columns
    assert rates(compared(client, output)) == [4, 3.5, 1]
    assert "3 of 6 cases" in output
    assert all("accuracy" in next(iter(run.data.metrics)) for run in runs)  # which Compare plots
    assert "|setting|accuracy ↑|seeds|time|\n|:--|:--|:--|:--|\n|learning_rate=4.0|4.00|2|" in description(shell)

    # As an earlier release has logged it, with no places and no tag for `ui`.
    parent = shell.results()["mlflow_run_id"]
    client.delete_tag(parent, "mlflow.lumibench.listing")
    monkeypatch.setattr("runner.tracking.links.PLACE", "absent")
    output = call("ui")
    assert [run.data.metrics["accuracy"] for run in listed(client, output)[1]] == [5, 4, 4, 3.5, 3.5, 1]
    assert rates(compared(client, output))[0] == 4


@pytest.mark.slow
def test_a_search_names_its_trials_and_follows_a_change_of_direction(shell, call, shown_meanwhile):
    space = "{learning_rate: [2.0, 3.0, 4.0], latent_scale: [0.87954], label: [a_label_that_makes_the_name_long]}"
    shell.write("my_conf/sweep/mine.yaml", f"search: {{metric: accuracy, trials: 3, space: {space}}}")
    client = mlflow_client(shell.folder)
    commands = [(*STUDY, "sweep=mine", "hydra.run.dir=study"), ("resume", "study", "sweep.search.direction=min")]
    for command, expected in zip(commands, ([4, 3, 2], [2, 3, 4]), strict=True):
        call(*command)
        best = shell.results()["search"]["best"]["number"]
        output = call("ui", "study")
        view, runs = listed(client, output)
        assert rates(runs) == rates(compared(client, output)) == expected
        assert view["selectedColumns"][:2] == ["metrics.`accuracy`", "params.`workload.learning_rate`"]
        assert runs[0].info.run_name.startswith(f"★ study · trial {best} · ")
        assert [run.data.tags["ranking"] for run in runs] == ["best", "untested", "untested"]
        assert all(re.match(rf"study · trial {run.data.tags['trial']} · ", run.info.run_name) for run in runs[1:])
        values = f"learning_rate={expected[0]}.0 latent_scale=0.87954 label=a_label_that_makes_the_name_long"
        assert description(shell).startswith(f"**Best of 3 trials: trial {best}, ")
        assert f"|{best}|{expected[0]}|{values}|" in description(shell)
    assert "0 of 3 trials done" in shown_meanwhile[0]
    assert "A search to maximize accuracy, in up to 3 trials" in shown_meanwhile[0]
    assert any(re.search(r"1 of 3 trials done.* Best so far: trial 1 ", text) for text in shown_meanwhile)

    call(*STUDY, "-m", "workload.learning_rate=0.5,6.0", "hydra.sweep.dir=other")
    call("resume", "study", "sweep.search.direction=max")
    output = call("ui", "study", "other")
    assert rates(compared(client, output))[:2] == [4, 6]
    assert rates(listed(client, output, "List")[1]) == [6, 4, 3, 2, 0.5]


def test_a_stopped_study_says_how_far_it_came_and_is_listed_by_its_metric(shell, call, monkeypatch):
    def interrupt(tracker):
        if len(tracker._study.records) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Tracker, "log_progress", interrupt)
    call(*STUDY, "-m", "workload.learning_rate=2.0,3.0,4.0", "hydra.sweep.dir=study", code=130)
    assert description(shell).startswith("**Stopped with 2 of 3 cases done.")
    assert "The plan has 3 cases" in description(shell)
    assert rates(listed(mlflow_client(shell.folder), call("ui", "study"))[1]) == [3, 2]


WALKING = """
import os, time
from pathlib import Path


def walk(phase):
    step = phase.restore() or 0
    attempt = len(list(Path().glob("go_*")))
    while step < 6:
        step += 1
        phase.log("position", step + attempt / 10, step)  # an attempt does not repeat another's values
        if step == 2:
            phase.save(step)
        if step == 4:
            while not Path(f"go_{attempt}").exists():
                time.sleep(0.05)
            if attempt == 0:
                os.kill(os.getpid(), 9)
    return {"distance": 7}


walk.presentation = {"measure": "once", "headline": {"distance": "maximize"}}
"""


@pytest.mark.slow
def test_a_case_that_goes_on_from_a_save_has_each_point_once(shell, call, monkeypatch):
    log_live = Tracker.log_live

    def log_and_let_go(tracker, case, attempt, news):
        log_live(tracker, case, attempt, news)
        if news[-1].step == 4:
            shell.write(f"go_{round(10 * (news[-1].value - 4))}", "")

    monkeypatch.setattr(Tracker, "log_live", log_and_let_go)
    shell.write("walking.py", WALKING)
    call("workload=walking.walk", "plots=false", "hydra.run.dir=study", code=1)
    call("resume", "study")
    client = mlflow_client(shell.folder)
    (case,) = shell.results()["cases"]
    (run,) = child_runs(client, shell.results())
    history = sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, "position"))
    assert history == list(enumerate([1, 2, 3.1, 4.1, 5.1, 6.1], start=1))
    assert case["curves"]["position"] == [value for _, value in history]
    assert {name: run.data.metrics[name] for name in case["metrics"]} == case["metrics"]
    assert next(iter(run.data.metrics.items())) == ("ranking/mean distance", 7)
    assert not any(map(math.isnan, run.data.metrics.values()))


def test_points_after_a_save_are_not_kept_beside_those_of_an_attempt_that_was_not_followed():
    """Slurm requeues a job, and the second attempt ends before its journal is read."""
    live = LiveRun(b"first")
    live.choose([LoggedPoint("loss", step, 0, 9.0) for step in range(3)])
    assert not live.leads_to([Point("loss", value, step) for step, value in enumerate([9.0, 9.0, 8.0, 7.0])])


@given(st.lists(st.integers(1, 14), min_size=1, max_size=14))
def test_compare_always_has_the_winner_first_and_its_rivals(sizes):
    ranked = [[f"{place}/{seed}" for seed in range(size)] for place, size in enumerate(sizes)]
    chosen = leading_cases(ranked, 10)
    places = [int(case.split("/")[0]) for case in chosen]
    assert len(chosen) <= 10
    assert places == sorted(places)
    assert set(places) >= set(range(min(len(sizes), 3)))


@given(st.dictionaries(st.text("abc_", min_size=1, max_size=20), st.floats(0, 1), min_size=1), st.integers(50, 90))
def test_a_cut_name_keeps_each_value_with_its_key(params, most):
    pairs = {f"{key}={value}" for key, value in params.items()}
    assert set(whole_words(label_of(params, params), most).split()) <= {*pairs, "…"}
