"""When a gate stops, and when two sides' outputs differ."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.analysis.reasons import differences
from runner.analysis.revisions import _needs_no_more_sets
from runner.analysis.stats import Ratio
from runner.worker.sketches import sketch_of

OPEN_AND_LARGE = Ratio(5, 0.8, 30)
OPEN_AND_SMALL = Ratio(1.01, 0.9, 1.2)
SURE = Ratio(5, 4, 6)


@pytest.mark.parametrize(
    ("ratio", "sets", "budget", "stops"),
    [
        (OPEN_AND_LARGE, 3, "just spent", False),
        (OPEN_AND_LARGE, 11, "overdrawn", False),
        (OPEN_AND_LARGE, 12, "overdrawn", True),
        (OPEN_AND_LARGE, 12, "left", False),
        (OPEN_AND_SMALL, 3, "just spent", True),
        (SURE, 3, "just spent", True),
        (SURE, 4, "overdrawn", False),  # a further look would be a further chance to be wrong
        (SURE, 5, "overdrawn", True),
    ],
)
def test_no_budget_ends_a_gate_while_a_large_change_is_open(ratio, sets, budget, stops):
    assert _needs_no_more_sets(ratio, 0.05, sets, budget) == stops


def differ(before, after):
    sides = ({"answer": {"outputs": {"x": sketch_of(array)}, "metrics": {}}} for array in (before, after))
    return bool(differences(*sides))


@given(st.integers(1, 20_000), st.sampled_from(["float32", "float64", "complex64"]), st.integers(0, 99))
def test_rounding_is_no_difference_and_one_wrong_entry_is(size, dtype, seed):
    rng = np.random.default_rng(seed)
    exact = rng.uniform(1, 2, size).astype(dtype)
    assert not differ(exact, (exact * (1 + 8 * np.finfo(dtype).eps * rng.uniform(-1, 1, size))).astype(dtype))
    for wrong_value in (-50, np.nan):
        wrong = exact.copy()
        wrong[rng.integers(size)] = wrong_value
        assert differ(exact, wrong)


def test_whole_numbers_shapes_and_order_count():
    assert not differ(np.arange(4, dtype="int32"), np.arange(4, dtype="int64"))
    assert not differ(np.empty(0), np.empty(0))
    assert differ(np.array([2**60]), np.array([2**60 + 1]))
    assert differ(np.zeros((2, 3)), np.zeros((3, 2)))
    assert differ(np.arange(1000.0), np.arange(1000.0)[[1, 0, *range(2, 1000)]])
