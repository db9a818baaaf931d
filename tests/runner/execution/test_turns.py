"""Real workers that take turns. `Acting` notes each of its calls, so the tests see who ran when."""

import csv
import itertools
import json
import signal
import sys
import time

import numpy as np
import psutil
import pytest
from helpers import MINE, calls_of, wait_for

from runner.execution import groups, sets
from runner.execution.load import busy_cores_now
from runner.execution.processes import process_group

TURNS = (*MINE, "workload=acting", "tracking.enabled=false", "plots=false", "-m", "hydra.sweep.dir=study")
FEW = ("measure.processes=3", "measure.samples=4", "measure.warmups=2")


def test_cases_take_turns_and_get_their_ratio_to_the_baseline(call, shell):
    output = call(*TURNS, *FEW, "workload.sleep=0.01,0.04,0.02")
    cases = shell.results()["cases"]
    base, slow, middle = cases
    assert base["relative"] == {"to": base["id"], "ratio": 1, "interval": [1, 1], "paired": True}
    assert 1 < middle["relative"]["ratio"] < slow["relative"]["ratio"] < 4.2
    assert all(case["relative"]["paired"] and case["relative"]["to"] == base["id"] for case in cases)
    assert [[len(samples) for samples in case["total"]["by_process_s"]] for case in cases] == [[4] * 3] * 3
    assert len({tuple(process["set"] for process in case["processes"]) for case in cases}) == 1
    assert "baseline" in output and f"{slow['relative']['ratio']:.2f}×" in output
    with (shell.folder / "study/results.csv").open() as file:
        assert [float(row["relative.ratio"]) for row in csv.DictReader(file)] == [c["relative"]["ratio"] for c in cases]

    calls = calls_of(shell)
    assert len({call.pid for call in calls}) == 9
    assert all(earlier.end <= later.start for earlier, later in itertools.pairwise(calls))
    assert len(list(itertools.groupby(call.pid for call in calls))) > 30
    assert not list(shell.folder.glob("study/cases/*/sets"))


def test_a_users_measure_keys_are_obeyed(call, shell):
    call(*TURNS, "workload.size=1,2", "measure.processes=1", "measure.interleave=false", "measure.samples=2")
    second = shell.results()["cases"][1]
    assert (second["relative"]["interval"], second["relative"]["paired"]) == (None, False)
    assert [size for size, _ in itertools.groupby(call.size for call in calls_of(shell))] == [1, 2]


@pytest.mark.slow
def test_the_number_of_sets_follows_the_budget(call, shell):
    call(*TURNS, "measure.study_budget=0", "measure.case_budget=0", "measure.samples=1")
    call(*TURNS, "measure.study_budget=1000", "measure.samples=1", "measure.warmups=1", "hydra.sweep.dir=long")
    assert [len(shell.results(name)["cases"][0]["processes"]) for name in ("study", "long")] == [3, 20]


def test_later_groups_are_tied_to_the_baseline(call, shell, monkeypatch):
    monkeypatch.setattr(groups, "MOST_TOGETHER", 2)
    call(*TURNS, *FEW, "workload.sleep=0.005,0.01,0.03")
    base, _, last = shell.results()["cases"]
    assert not {p["set"] for p in base["processes"]} & {p["set"] for p in last["processes"]}
    assert (len(base["processes"]), len(last["guest"]["by_set"])) == (3, 3)
    assert last["relative"]["paired"] and last["relative"]["ratio"] > 2


@pytest.mark.slow
def test_what_is_too_slow_or_too_large_alternates_by_whole_processes(call, shell, monkeypatch):
    monkeypatch.setattr(sets, "SLOWEST_TURN", 0.1)
    call(*TURNS, *FEW, "measure.samples=1", "workload.sleep=0.001,0.002,0.12")
    _, quick, slow = shell.results()["cases"]
    assert (quick["relative"]["paired"], slow["relative"]["paired"]) == (True, False)
    assert "Alternated by whole processes, not in turns: its calls are too slow." in slow["notes"]

    monkeypatch.setattr("runner.execution.cases.shared_room", lambda: 800 * 2**20)
    sizes = ("workload=hoard", "workload.held=1,900", "workload.spike=1", "measure.samples=1", "measure.processes=2")
    call(*TURNS, *FEW, *sizes, "hydra.sweep.dir=large")
    assert any("too large" in note for note in shell.results("large")["cases"][1]["notes"])


def test_only_cases_that_fit_together_are_alive_together(plan):
    cases = plan("workload=vector_sum", "sweep=size", "workload.dim=500,8000,9000,30000", multirun=True).cases
    room = 4 * 2**30
    packed = list(groups.groups_of(cases, room))
    assert [case["id"] for group in packed for case in group] == [case["id"] for case in cases]
    for group in packed:
        sharing = [case for case in group if not groups.reason_to_run_apart(case, room)]
        assert len(group) <= groups.MOST_TOGETHER and sum(case["admitted_bytes"] for case in sharing) < room
        assert len(group) % 5 == 0, "rivals were parted"


@pytest.mark.slow
def test_a_crash_or_a_hang_in_a_turn_costs_only_its_case(call, shell):
    """The others wait for longer than the time-out, and that does not count."""
    call(*TURNS, *FEW, "workload.act=kills,good,hangs,fine,raises", "workload.after=4", "measure.timeout=4", code=1)
    cases = shell.results()["cases"]
    assert [case["status"] for case in cases] == ["failed", "ok", "timeout", "ok", "failed"]
    assert (cases[3]["relative"]["to"], cases[3]["relative"]["paired"]) == (cases[1]["id"], True)
    assert "_hang" in cases[2]["log_tail"]
    wait_for(lambda: not shell.processes(), 10)


def test_workers_inherit_nothing_from_each_other(call, shell):
    call(*TURNS, "workload=tainting", "measure.processes=6", "measure.samples=1", "measure.warmups=1")
    reports = [line.split() for line in (shell.folder / "taints.log").read_text().splitlines()]
    clean, parents, draws, _ = (set(column) for column in zip(*reports, strict=True))
    assert len(reports) == 6
    assert clean == {"clean"}
    assert len(parents) == 2
    assert draws == {str(np.random.RandomState(0).random_sample())}  # each starts afresh from the case's seed


@pytest.mark.slow
def test_sigkill_leaves_no_stopped_worker_and_loses_no_finished_set(shell, call):
    with shell.started(*TURNS, "workload.size=1,2,3", "measure.processes=8") as process:
        wait_for((shell.folder / "study/cases/00002/sets/0001.json").exists)
        wait_for(lambda: any(worker.status() == psutil.STATUS_STOPPED for worker in shell.processes()))
        process.kill()
    wait_for(lambda: not shell.processes(), 10)
    stored = sorted(shell.folder.glob("study/cases/00002/sets/*.json"))
    finished = [json.loads(path.read_text())["answer"]["times"]["total"] for path in stored]
    call("resume", "study")
    last = shell.results()["cases"][2]
    assert last["total"]["by_process_s"][: len(finished)] == finished
    assert (len(last["processes"]), last["verified"], last["relative"]["paired"]) == (8, True, True)


@pytest.mark.slow
def test_a_study_goes_on_after_a_suspension_longer_than_its_time_out(shell):
    with shell.started(*TURNS, "workload.size=1,2", "workload.sleep=0.02", *FEW, "measure.timeout=5") as process:
        wait_for((shell.folder / "study/cases/00001/sets/0000.json").exists)
        seen = len(calls_of(shell))
        wait_for(lambda: len(calls_of(shell)) > seen)
        process.send_signal(signal.SIGSTOP)
        time.sleep(6)
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 0, process.stdout.read()


@pytest.mark.parametrize("preset", ["quick", "fixed"])
def test_quick_and_fixed_run_one_case_after_another(call, shell, preset):
    call(*TURNS, "workload.size=1,2", f"measure={preset}")
    counts = [len(list(calls)) for _, calls in itertools.groupby(call.pid for call in calls_of(shell))]
    assert counts == [{"quick": 1 + 3, "fixed": 2 + 5}[preset] + 1] * 2  # and one for the memory


@pytest.mark.slow
def test_threads_sleep_on_a_crowded_machine_unless_the_user_chose(call, shell, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setattr("runner.execution.cases.busy_cores_now", lambda: 1000)
    crowded = (*TURNS, "workload=tainting", "backend.threads=1,2", "measure.processes=1", "measure.samples=1")
    assert "idle OpenMP threads slept" in call(*crowded)
    assert [case["processes"][0]["passive"] for case in shell.results()["cases"]] == [False, True]
    assert sorted(line.split()[3] for line in (shell.folder / "taints.log").read_text().splitlines()) == [
        "None",
        "passive",
    ]
    assert "slept" not in call(*crowded, "+hydra.job.env_set.OMP_WAIT_POLICY=active", "hydra.sweep.dir=chosen")


def test_a_busy_process_is_seen():
    with process_group([sys.executable, "-c", "while True: pass"]):
        assert wait_for(lambda: busy_cores_now() > 0.4, 30)
