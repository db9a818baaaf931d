import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.analysis.comparison import still_open
from runner.analysis.stats import Ratio
from runner.analysis.verdicts import METRIC_WORDS, SPEED_STANDINGS, outcome_of, ratio_outcome, time_verdict

# Powers of two are exact, also as reciprocals, so many of these lie right on a boundary.
POWERS = st.integers(-3, 3).map(lambda power: 2.0**power)
RATIOS = st.lists(POWERS, min_size=3, max_size=3).map(sorted).map(lambda three: Ratio(three[1], three[0], three[2]))
THRESHOLDS = st.sampled_from([0, 0.05, 1, 3])


@settings(max_examples=200)
@given(RATIOS, THRESHOLDS)
def test_a_time_verdict_is_as_the_manual_says_and_swapping_the_sides_mirrors_it(ratio, threshold):
    verdict = time_verdict(ratio, threshold)
    assert (verdict == "slower") == (ratio.value > 1 + threshold and ratio.low > 1)
    assert (verdict == "same") == (1 / (1 + threshold) <= ratio.low and ratio.high <= 1 + threshold)
    mirrored = time_verdict(Ratio(1 / ratio.value, 1 / ratio.high, 1 / ratio.low), threshold)
    assert mirrored == {"slower": "faster", "faster": "slower"}.get(verdict, verdict)


@given(RATIOS)
def test_a_rival_is_tied_unless_it_is_surely_slower(ratio):
    assert SPEED_STANDINGS.of(ratio_outcome(ratio)) == ("slower" if ratio.low > 1 else "tied")


def test_a_metrics_words_follow_its_direction():
    sure, unsure, untested = (outcome_of(2, interval) for interval in ([1, 3], [-1, 5], None))
    assert [words.of(sure) for words in METRIC_WORDS.values()] == ["worse", "better", "higher"]
    assert {words.of(outcome) for words in METRIC_WORDS.values() for outcome in (unsure, untested)} == {"inconclusive"}


@pytest.mark.parametrize(
    ("interval", "expected"),
    [([0.8, 1.03], "B is not slower by"), ([0.99, 1.2], "may or may not be slower"), ([0.8, 1.2], "slower or faster")],
)
def test_an_open_verdict_says_whether_a_slowdown_is_possible(interval, expected):
    assert expected in still_open(interval, 0.05)
