import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.search.sampling import next_point


def span(low, high, log=False, step=None):
    return {"low": low, "high": high, "log": log, "step": step}


def searched(space, score, trials, direction="minimize", seed=0, allowed=lambda values: True):
    search = {"space": space, "direction": direction, "trials": trials, "seed": seed, "history": []}
    while len(search["history"]) < trials and (values := next_point(search, allowed)):
        search["history"].append({"values": values, "score": score(values)})
    return search["history"]


def test_it_finds_a_known_optimum_that_chance_would_miss():
    """A random point comes this close once in 250 times."""

    def gain(values):
        return -((values["x"] - 2) ** 2 + (math.log10(values["rate"]) + 2) ** 2 + (values["depth"] - 2) ** 2)

    space = {"x": span(-5.0, 5.0), "rate": span(1e-4, 1.0, log=True), "depth": [1, 2, 3]}
    for seed in range(3):
        assert max(trial["score"] for trial in searched(space, gain, 50, "maximize", seed)) > -0.15


def test_it_learns_to_avoid_what_fails():
    history = searched({"x": span(0.0, 1.0)}, lambda v: None if v["x"] < 0.6 else (v["x"] - 0.8) ** 2, 30)
    assert sum(trial["score"] is None for trial in history[10:]) <= 4  # by chance it would be 12


def test_the_seed_decides_the_trials():
    first, again, other = (searched({"x": span(0.0, 1.0)}, lambda v: v["x"], 7, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_small_space_is_tried_once_over_and_where_is_obeyed():
    space = {"n": span(1, 8, step=3), "share": span(0.1, 0.35, step=0.1), "shape": [[4, 4], None]}
    history = searched(space, lambda v: v["n"], 40, allowed=lambda values: values["n"] != 4)
    points = [str(list(trial["values"].values())) for trial in history]
    assert sorted(points) == sorted(str([n, s, t]) for n in (1, 7) for s in (0.1, 0.2, 0.3) for t in space["shape"])


@pytest.mark.parametrize(("high", "step", "count"), [(2 * math.pi, math.pi / 2, 5), (1.0, 1 / 3, 4), (2.0, 2 / 3, 4)])
def test_steps_that_no_decimal_holds_reach_both_ends(high, step, count):
    space = {"angle": span(0.0, high, step=step), "gain": span(0.5, 1.5)}
    history = searched(space, lambda values: values["angle"] * values["gain"], 15, "maximize")
    angles = sorted({trial["values"]["angle"] for trial in history})
    assert angles == pytest.approx([index * step for index in range(count)], rel=1e-15)
    assert angles[-1] == high


@settings(max_examples=12)
@given(st.floats(1e-9, 1e9), st.floats(1e-6, 1e6), st.booleans(), st.booleans(), st.integers(0, 2**40))
def test_points_are_distinct_and_lie_in_their_range(low, widening, log, whole, seed):
    high = low * (1 + widening)
    low, high = (math.ceil(low), math.ceil(high) + 9) if whole else (low, high)
    values = [trial["values"]["x"] for trial in searched({"x": span(low, high, log)}, lambda v: v["x"], 7, seed=seed)]
    assert len(set(values)) == 7
    assert all(low <= value <= high and isinstance(value, int) == whole for value in values)
