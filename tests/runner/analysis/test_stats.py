"""Intervals across studies, on simulated samples."""

import numpy as np
import pytest

from runner.analysis import stats
from runner.analysis.verdicts import time_verdict
from runner.support import intervals, units


def test_one_process_has_no_interval():
    assert intervals.of_typical([1.0]) is None
    assert units.interval(None) == "unknown"
    assert time_verdict(stats.ratio([1.0], [9.0, 9.1]), 0.05) == "inconclusive"


@pytest.mark.parametrize("processes", [3, 10])
def test_intervals_cover_95_percent(processes):
    rng = np.random.default_rng(processes)
    singles = [intervals.of_typical(rng.lognormal(0, 0.1, processes)) for _ in range(2000)]
    assert 0.935 <= np.mean([low <= 1 <= high for low, high in singles]) <= 0.965
    ratios = [stats.ratio(rng.lognormal(0, 0.05, processes), 2 * rng.lognormal(0, 0.1, processes)) for _ in range(2000)]
    assert 0.935 <= np.mean([r.low <= 2 <= r.high for r in ratios]) <= 0.98


@pytest.mark.parametrize("processes", [3, 20])
@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_intervals_hold_when_the_machine_changes_pace_between_studies(processes, slope):
    rng, ratios = np.random.default_rng(processes), []
    for _ in range(500):
        paces = rng.lognormal(0, 0.2, (2, 1)) * rng.lognormal(0, 0.1, (2, processes))
        times = [[1], [1.25]] * paces**slope * rng.lognormal(0, 0.03, paces.shape)
        ratios.append(stats.ratio_at_equal_pace(times, paces, 1))
    assert np.mean([r.low <= 1.25 <= r.high for r in ratios]) >= 0.93
    assert processes == 3 or np.mean([time_verdict(r, 0.05) == "slower" for r in ratios]) > 0.97


def test_many_cases_do_not_add_false_alarms():
    rng = np.random.default_rng(0)

    def verdicts(factor):
        pairs = rng.lognormal(0, 0.07, (20, 2, 10))
        return [time_verdict(stats.ratio(a, factor * b, comparisons=20), 0.05) for a, b in pairs]

    assert np.mean([bool({"slower", "faster"} & set(verdicts(1))) for _ in range(200)]) <= 0.07
    assert np.mean([verdict == "slower" for _ in range(20) for verdict in verdicts(1.25)]) > 0.97
