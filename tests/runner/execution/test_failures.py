import csv
import itertools
import json
import resource
import signal
import time
from contextlib import ExitStack

import pytest
from helpers import ACTING, QUIET, calls_of, child_runs, mlflow_client, wait_for

from runner.execution.processes import explain_exit


@pytest.mark.slow
def test_each_failure_ends_its_case_alone_and_resume_mends_it(shell, call):
    acts = "workload.act=good,raises,kills,hangs,fine"
    output = call(*ACTING, acts, "measure.timeout=5", "hydra.sweep.dir=study", code=1)
    results = shell.results()
    reasons = [case["reason"] for case in results["cases"]]
    assert [case["status"] for case in results["cases"]] == ["ok", "failed", "failed", "timeout", "ok"]
    assert all(word in reason for word, reason in zip(["mine.py", "SIGKILL", "5 s"], reasons[1:4], strict=True))
    assert output.index("ZeroDivisionError") < output.index("[3/5]")
    assert "_hang" in (shell.folder / "study" / results["cases"][3]["log"]).read_text()
    assert not shell.processes()
    with (shell.folder / "study" / "results.csv").open() as file:
        assert [row["reason"] or None for row in csv.DictReader(file)] == reasons
    assert (shell.folder / "study" / "report.html").read_text().count('class="bad"') == 3
    client = mlflow_client(shell.folder)
    children = child_runs(client, results)
    assert [run.data.tags.get("reason") for run in children] == reasons
    assert [run.info.status for run in children] == ["FINISHED", "FAILED", "FAILED", "FAILED", "FINISHED"]
    assert [item.path for item in client.list_artifacts(children[1].info.run_id)] == ["worker.log"]

    shell.write("mended", "")
    shell.write("calls.log", "")
    call("resume", "study", "measure.timeout=60")
    assert {call.act for call in calls_of(shell)} == {"raises", "kills", "hangs"}
    assert [run.info.status for run in child_runs(client, results)] == ["FINISHED"] * 5
    assert [run.info.run_id for run in child_runs(client, results)] == [
        c["mlflow_run_id"] for c in shell.results()["cases"]
    ]
    assert client.get_run(results["mlflow_run_id"]).info.status == "FINISHED"


def test_more_ways_to_fail(study):
    cases = study(*ACTING, *QUIET, "workload.act=crashes,exits,exhausts,wrong", code=1)["cases"]
    assert [case["status"] for case in cases] == ["failed", "failed", "out_of_memory", "incorrect"]
    assert "SIGSEGV" in cases[0]["reason"]
    assert (cases[3]["verified"], cases[3]["phases"]) == (False, {})
    assert explain_exit(-signal.SIGKILL, oom_killed=True)["status"] == "out_of_memory"


def test_fail_fast(study):
    results = study(*ACTING, *QUIET, "workload.act=raises,good", "fail_fast=true", code=1)
    assert (len(results["cases"]), results["planned"], results["complete"]) == (1, 2, False)


@pytest.mark.parametrize(
    ("number", "moment", "tracked"),
    [
        pytest.param(signal.SIGINT, "hanging", True, marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "hanging", True, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, "hanging", True, marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, ".mlflow.db.new", True, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, "study/records/00000.json", True, marks=pytest.mark.slow),
        (signal.SIGTERM, "study/cases/00000/worker.log", False),
        (signal.SIGKILL, "study/plan.json", False),
    ],
)
def test_a_signal_leaves_no_worker_and_resume_ends_with_each_case_once(shell, number, moment, tracked, call):
    arguments = (*ACTING, "workload.act=good,hangs,fine", f"tracking.enabled={tracked}", "hydra.sweep.dir=study")
    with shell.started(*arguments) as process:
        wait_for((shell.folder / moment).exists)
        if moment == "hanging":
            assert "still running" in call("resume", "study", code=2)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=120)[0]
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    wait_for(lambda: not shell.processes(), 10)
    if moment == "hanging":
        assert len(shell.results()["cases"]) == 1
        status = mlflow_client(shell.folder).get_run(shell.results()["mlflow_run_id"]).info.status
        assert status == ("RUNNING" if number == signal.SIGKILL else "KILLED")
    shell.write("mended", "")
    call("resume", "study")
    results = shell.results()
    assert [(c["params"]["workload.act"], c["status"]) for c in results["cases"]] == [
        (a, "ok") for a in ("good", "hangs", "fine")
    ]
    if tracked:
        client = mlflow_client(shell.folder)
        runs = client.search_runs([client.get_experiment_by_name("lumibench").experiment_id])
        assert [run.info.status for run in runs] == ["FINISHED"] * 4


@pytest.mark.slow
def test_a_full_disk_leaves_earlier_results_readable(call, shell):
    def cap_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16000, 16000))

    arguments = (*ACTING, *QUIET, "workload.size=range(9)", "hydra.sweep.dir=study")
    assert "Finished cases are safe" in shell.run(*arguments, code=2, preexec_fn=cap_file_size)
    assert 1 <= len(shell.results()["cases"]) < 9
    assert not list((shell.folder / "study").glob(".results*"))
    call("resume", "study")
    assert len(shell.results()["cases"]) == 9


def test_a_plot_that_cannot_be_drawn_costs_only_the_plots(call, shell, monkeypatch):
    monkeypatch.setattr("runner.report.plots.gallery.study_charts", lambda results: 1 / 0)
    output = call(*ACTING, *QUIET, "plots=true", "hydra.sweep.dir=study")
    assert "Could not draw the plots (ZeroDivisionError" in output
    assert shell.results()["complete"]
    assert (shell.folder / "study" / "report.html").exists()


@pytest.mark.slow
def test_four_studies_at_once_take_turns_in_one_experiment(shell):
    with ExitStack() as stack:
        processes = [stack.enter_context(shell.started(*ACTING, "workload.sleep=0.05")) for _ in range(4)]
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    client = mlflow_client(shell.folder)
    parents = [json.loads(path.read_text())["mlflow_run_id"] for path in shell.folder.glob("multirun/*/results.json")]
    assert len(set(parents)) == 4
    assert len({client.get_run(run).info.experiment_id for run in parents}) == 1
    assert len(list(itertools.groupby(call.pid for call in calls_of(shell)))) == 4


@pytest.mark.slow
def test_creating_the_store_is_safe_without_the_timing_lock(shell):
    with ExitStack() as stack:
        processes = [stack.enter_context(shell.started(*ACTING, "measure.lock=false")) for _ in range(3)]
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    assert all("runner ui" in output and "without taking turns" in output for output in outputs), outputs


def test_resume_refuses_a_changed_input(call, shell):
    shell.write("data.txt", "one")
    call(*ACTING, *QUIET, "workload.act=raises", "workload.label=data.txt", "hydra.run.dir=study", code=1)
    shell.write("data.txt", "two")
    assert "data.txt (workload.label) has changed" in call("resume", "study", code=2)
    shell.write("data.txt", "one")
    shell.write("mended", "")
    call("resume", "study")


def test_a_folder_is_never_overwritten_and_resume_notices_changes(call, shell):
    call(*ACTING, *QUIET, "hydra.run.dir=study")
    assert "already holds a study" in call(*ACTING, *QUIET, "hydra.run.dir=study", code=2)
    assert "cannot change workload.size" in call("resume", "study", "workload.size=2", code=2)
    plan = json.loads((shell.folder / "study/plan.json").read_text())
    began = time.time()
    plan["summary"]["environment"]["versions"]["numpy"] = "1.0"
    shell.write("study/plan.json", json.dumps(plan))
    shell.write("study/results.json", "{")
    assert "versions.numpy: 1.0 →" in call("resume", "study")
    assert shell.results()["cases"][0]["finished"] < began
