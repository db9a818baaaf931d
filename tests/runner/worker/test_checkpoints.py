"""`phase.save` and `phase.restore`, with real workers that are killed."""

import json
import resource

import pytest
from helpers import QUIET, needs_torch
from hypothesis import given
from hypothesis import strategies as st

from runner.worker.logbook import Logbook
from runner.worker.phase_timer import PhaseTimer

LAB = """
import os, random, signal, threading, time
from contextlib import nullcontext
from pathlib import Path
import numpy as np

def trouble():
    '''What the test has asked for, once.'''
    order = Path("trouble")
    text = order.read_text() if order.exists() else ""
    order.unlink(missing_ok=True)
    return text

class Slow:
    def __reduce__(self):
        time.sleep(0.1)
        return Slow, ()

class Fatal:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)

def train(phase, rng, steps: int = 6, named: bool = True, library: str = "numpy"):
    phase.log("total", 0, 0)
    step, total, _ = phase.restore() or (0, 0.0, None)
    first = step
    began = time.perf_counter()
    while step < steps:
        with phase("work") if named else nullcontext():
            time.sleep(0.02)
            step += 1
            total += rng.random() + random.random() + np.random.random()
            total += __import__("torch").rand(1).item() if library == "torch" else 0
            phase.log("total", total, step)
            wanted = trouble() if step == 4 else ""
            extra = {"kill": Fatal(), "lock": threading.Lock(), "large": bytes(2**23)}.get(wanted, Slow())
            phase.save((step, total, extra))
    return {"first": first, "wall": time.perf_counter() - began}

train.presentation = {"measure": "once"}

class Training:
    presentation = {"measure": "once"}

    def prepare(self, backend, rng):
        return lambda phase: train(phase, rng)

    def metrics(self, outputs):
        return outputs
"""
ONCE = ("tracking.enabled=false", "plots=false")


@pytest.fixture(autouse=True)
def lab(shell):
    shell.write("lab.py", LAB)


def resumed(call, shell, index=0):
    call("resume", "study")
    return shell.results()["cases"][index]


@pytest.mark.parametrize(
    "words",
    [
        ("workload=lab.train",),
        ("workload=lab.train", "workload.named=false"),
        ("workload=lab.Training",),
        pytest.param(("workload=lab.train", "workload.library=torch"), marks=[needs_torch, pytest.mark.slow]),
    ],
)
@pytest.mark.slow
def test_a_case_that_is_killed_during_a_save_ends_as_an_unbroken_one(study, call, shell, words):
    (unbroken,) = study(*words, *ONCE, name="unbroken")["cases"]
    shell.write("trouble", "kill")
    study(*words, *ONCE, code=1)
    case = resumed(call, shell)
    assert (unbroken["metrics"]["first"], case["metrics"]["first"]) == (0, 3)
    assert case["curves"] == unbroken["curves"]
    logged = case["logged"]["total"]
    assert logged["steps"] == list(range(7))
    assert all(seconds >= 0.02 * step for step, seconds in enumerate(logged["seconds"]))
    assert 0.12 <= logged["seconds"][-1] <= case["total"]["median_s"]
    assert unbroken["total"]["median_s"] < unbroken["metrics"]["wall"] - 0.5  # its saves took 0.6 s
    assert any("went on from a save" in note for note in case["notes"])
    assert len((shell.folder / "study/cases/00000/curves.tsv").read_text().split("\ntotal\t")) == 1 + 7
    assert not list(shell.folder.glob("study/checkpoints/*"))


def test_a_state_that_cannot_be_pickled_leaves_the_last_good_save(study, call, shell):
    shell.write("trouble", "lock")
    (case,) = study("workload=lab.train", *ONCE, code=1)["cases"]
    assert case["reason"].startswith("phase.save cannot pickle this state: cannot pickle '_thread.lock'")
    assert resumed(call, shell)["metrics"]["first"] == 3


def test_a_full_disk_leaves_the_last_good_save(call, shell):
    shell.write("trouble", "large")
    small_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22))}
    (case,) = shell.study("workload=lab.train", *ONCE, code=1, **small_files)["cases"]
    assert "phase.save could not write" in case["reason"] and "File too large" in case["reason"]
    assert resumed(call, shell)["metrics"]["first"] == 3


@pytest.mark.parametrize("place", ["plan", "code"])
def test_a_case_whose_fields_have_changed_starts_from_its_beginning(study, call, shell, place):
    shell.write("trouble", "kill")
    study("workload=lab.train", *ONCE, code=1)
    if place == "plan":
        plan = json.loads((shell.folder / "study/plan.json").read_text())
        plan["cases"][0]["workload"]["steps"] = 5
        shell.write("study/plan.json", json.dumps(plan))
    else:
        shell.write("lab.py", LAB.replace("steps: int = 6", "steps: int = 5"))
    assert resumed(call, shell)["metrics"]["first"] == 0


@pytest.mark.slow
def test_each_process_has_its_own_call_and_other_measures_save_nothing(study, shell):
    (case,) = study("workload=lab.train", "workload.steps=2", "measure.processes=2", *ONCE)["cases"]
    assert not any("went on from" in note for note in case["notes"])
    shell.write("trouble", "lock")
    (case,) = study("workload=lab.train", *QUIET, name="quick")["cases"]
    assert (case["metrics"]["first"], (shell.folder / "quick/checkpoints").exists()) == (0, False)


class Ticking:
    """A clock and a wall that the test moves."""

    now = 0.0

    def start(self, name):
        return self.now

    def stop(self, mark):
        return self.now - mark


def play(script, stop_after=None, saved=None):
    """Each step of the script waits within its own nest of phases, and then saves. Returns the timer and the save."""
    clock = Ticking()
    timer = PhaseTimer(clock, Logbook(), lambda: clock.now)
    with timer("all"):
        clock.now += 100  # done again by each attempt, and counted once
        if saved:
            timer.go_on_from(saved[1])
        for number, (name, seconds) in enumerate(script):
            if saved is None or number > saved[0]:
                with timer(name):
                    clock.now += seconds
                    if number == stop_after:
                        return timer, (number, timer.time_so_far())
    return timer, None


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), min_size=1, max_size=8), st.data())
def test_times_go_on_from_any_save(script, data):
    _, saved = play(script, stop_after=data.draw(st.integers(0, len(script) - 1)))
    (broken, _), (unbroken, _) = play(script, saved=saved), play(script)
    assert (broken.seconds, broken.total) == (unbroken.seconds, unbroken.total)
