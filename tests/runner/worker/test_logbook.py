"""`phase.log` and the single call, inside this process."""

import math
import time

import numpy as np
import pytest
from helpers import needs_torch
from hypothesis import given
from hypothesis import strategies as st

from backends.clock import one_off_costs
from backends.numpy_backend import NumpyBackend
from runner.study.curves import MOST_POINTS, JournalReader, read_journal, stored
from runner.study.settings import MEASURE
from runner.worker.logbook import Logbook
from runner.worker.memory import HighWater
from runner.worker.once import SingleCall
from runner.worker.phase_timer import PhaseTimer
from runner.worker.timing import Sampler

BACKEND = NumpyBackend(threads=1)


def logged(*values, **options):
    logbook = Logbook()
    for value in values:
        PhaseTimer(BACKEND.clock(), logbook).log("loss", value, **options)
    return stored(logbook.curves)[0]["loss"]


def test_numbers_of_any_kind():
    assert logged(1, 0.5, True, np.float32(2), np.array(3), np.array([4.0])) == [1, 0.5, 1, 2, 3, 4]


@needs_torch
@pytest.mark.filterwarnings("error")
def test_a_tensor_that_has_a_gradient():
    import torch

    assert logged(torch.ones(2, requires_grad=True).sum()) == [2]


@pytest.mark.parametrize("value", ["0.5", None, 1j, np.complex64(1), [1, 2], np.ones(3)])
def test_what_is_no_number_is_refused(value):
    with pytest.raises(TypeError, match=r"phase.log\('loss', value\) takes one real number; got"):
        logged(value)


def test_bad_names_and_steps_are_refused():
    with pytest.raises(TypeError, match="a whole number as step"):
        logged(1, step=0.5)
    with pytest.raises(TypeError, match="text as the name"):
        Logbook().add(0.5, "loss", None, 0)


@given(st.lists(st.tuples(st.sampled_from(["a", "b c", "# é"]), st.floats()), min_size=1), st.integers(0, 200))
def test_a_journal_gives_each_whole_point_once(tmp_path_factory, points, cut):
    path = tmp_path_factory.mktemp("journal") / "0.tsv"
    logbook = Logbook(path)
    for name, value in points:
        logbook.add(name, value, None, 0)
    logbook.end_journal()
    whole, reader = path.read_bytes(), JournalReader(path)
    path.write_bytes(whole[:cut])
    seen = reader.news()
    path.write_bytes(whole)
    assert repr([(point.name, point.value) for point in seen + reader.news()]) == repr(points)
    assert reader.has_ended


def test_repeated_calls_give_the_curve_of_one(tmp_path):
    def trial(phase):
        phase.log("loss", 3)
        with phase("work"):
            phase.log("loss", 2, step=10)
        phase.log("loss", 1)

    logbook = Logbook(tmp_path / "0.tsv")
    sampler = Sampler(trial, MEASURE | {"warmups": 3, "samples": 2}, BACKEND.clock(), time.perf_counter, logbook)
    sampler.warm_up()
    sampler.sample_alone()
    for curves in (logbook.curves, read_journal(tmp_path / "0.tsv")):
        values, places = stored(curves)
        assert (values, places["loss"]["steps"]) == ({"loss": [3, 2, 1]}, [0, 10, 11])
    assert logbook.curves["loss"].seconds[0] == 0


def test_a_long_curve_is_thinned_and_keeps_its_end():
    logbook = Logbook()
    for step in range(2 * MOST_POINTS + 5):
        logbook.add("loss", math.sqrt(step), None, 0)
    values, places = stored(logbook.curves)
    assert len(values["loss"]) <= MOST_POINTS
    assert places["loss"]["steps"][-1] == 2 * MOST_POINTS + 4
    assert values["loss"] == list(map(math.sqrt, places["loss"]["steps"]))


def test_a_single_call_leaves_out_compiling_and_what_lies_between_its_phases(monkeypatch):
    now = [0.0]
    for module in ("backends.clock", "runner.worker.once"):
        monkeypatch.setattr(f"{module}.perf_counter", lambda: now[0])
    monkeypatch.setitem(one_off_costs.seconds, "compile_s", 0.0)

    def trial(phase):
        for _ in range(2):
            with phase("train"):
                with one_off_costs("compile_s"):
                    now[0] += 100
                now[0] += 1
                phase.log("loss", 1)
            now[0] += 10

    logbook = Logbook()
    call = SingleCall(trial, BACKEND, logbook, HighWater(BACKEND), profile=False)
    call.warm_up()
    call.sample_alone()
    process, times = call.finish(0, {})
    assert (times["total"], process["first_call_s"], list(logbook.curves["loss"].seconds)) == ([2], 202, [1, 2])
