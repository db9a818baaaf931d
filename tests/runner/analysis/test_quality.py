import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from runner.analysis.quality import difference
from runner.analysis.replicates import mean_of

values = st.lists(st.integers(-1000, 1000).map(lambda n: n / 7), min_size=2, max_size=8, unique=True)


@given(values)
def test_the_interval_over_seeds_is_students(own):
    expected = stats.ttest_1samp(own, 0).confidence_interval()
    assert mean_of(own) == {"mean": pytest.approx(np.mean(own)), "interval": pytest.approx(expected), "count": len(own)}


@given(values, values)
def test_other_seeds_get_welchs_interval(a, b):
    gap = difference(dict(enumerate(a)), dict(enumerate(b, 100)))
    assert gap.interval == pytest.approx(stats.ttest_ind(b, a, equal_var=False).confidence_interval())


def test_equal_seeds_are_paired():
    before, after = {0: -10, 1: 5, 2: 30}, {0: -9.1, 1: 6, 2: 31.1}
    assert difference(before, after).is_sure
    assert not difference(before, dict(enumerate(after.values(), 3))).is_sure


def test_a_positive_metric_is_judged_by_its_ratio():
    gap = difference({0: 0.0496, 1: 0.0532, 2: 0.0449}, {0: 0.466, 1: 1.2, 2: 0.564})
    assert gap.interval[0] < 0 < 1 < gap.ratio.low
    assert gap.is_sure


def test_rounding_and_single_seeds_decide_nothing():
    assert not difference({0: 0.3, 1: 0.4}, {0: 0.3 * (1 + 1e-7), 1: 0.4 * (1 + 1e-7)}).is_sure
    assert not difference({0: 1}, {0: 100}).is_sure


@pytest.mark.parametrize("draw", [lambda rng: rng.normal(size=3), lambda rng: rng.lognormal(0, 1, 3)])
def test_equal_settings_are_seldom_told_apart(draw):
    rng = np.random.default_rng(0)
    alarms = sum(difference(dict(enumerate(draw(rng))), dict(enumerate(draw(rng)))).is_sure for _ in range(1000))
    assert 20 <= alarms <= 70
