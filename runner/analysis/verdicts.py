"""The one rule by which a measured change is judged, and the words for it in each kind of comparison."""

from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from runner.analysis.stats import Ratio
from runner.support import units
from workloads.protocol import Direction

# `unsure` has an interval that decides nothing, and `untested` has no interval.
Outcome: TypeAlias = Literal["lower", "higher", "same", "unsure", "untested"]

TimeVerdict: TypeAlias = Literal["faster", "slower", "same", "inconclusive"]
MetricVerdict: TypeAlias = Literal["better", "worse", "higher", "lower", "same", "inconclusive"]
SpeedStanding: TypeAlias = Literal["fastest", "tied", "slower", "untested"]
MetricStanding: TypeAlias = Literal["best", "tied", "worse", "untested"]
_Word = TypeVar("_Word")


def times_as_fast(time_ratio: float) -> str:
    """Such as `twice as fast`, for half the time. A percentage would be read as the share of time that is saved."""
    speed = 1 / time_ratio
    return "twice as fast" if round(speed, 1) == 2 else f"{units.number(speed)}× as fast"


def outcome_of(change: float, interval: Sequence[float] | None, band: tuple[float, float] = (0, 0)) -> Outcome:
    """A change counts if it is sure, as its interval excludes 0, and large, as it lies outside the band.

    It is `same` only if its whole interval lies within the band.
    """
    if interval is None:
        return "untested"
    low, high = interval
    band_low, band_high = band
    if low > 0 and change > band_high:
        return "higher"
    if high < 0 and change < band_low:
        return "lower"
    return "same" if band_low <= low and high <= band_high else "unsure"


def relative_interval(ratio: Ratio) -> list[float] | None:
    """A ratio's interval as one of the relative change, in which 0 stands for no change."""
    return None if ratio.interval is None else [bound - 1 for bound in ratio.interval]


def ratio_outcome(ratio: Ratio, threshold: float = 0) -> Outcome:
    """The band reaches from `1 / (1 + threshold)` to `1 + threshold`, so that A and B may be swapped."""
    factor = 1 + threshold
    return outcome_of(ratio.value - 1, relative_interval(ratio), band=(1 / factor - 1, factor - 1))


class VerdictWords(NamedTuple, Generic[_Word]):
    """What one kind of comparison calls each outcome."""

    lower: _Word
    higher: _Word
    same: _Word
    unsure: _Word
    untested: _Word

    def of(self, outcome: Outcome) -> _Word:
        return getattr(self, outcome)


# B against A.
TIME_WORDS = VerdictWords[TimeVerdict]("faster", "slower", "same", "inconclusive", "inconclusive")
METRIC_WORDS: dict[Direction | None, VerdictWords[MetricVerdict]] = {
    "minimize": VerdictWords("better", "worse", "same", "inconclusive", "inconclusive"),
    "maximize": VerdictWords("worse", "better", "same", "inconclusive", "inconclusive"),
    None: VerdictWords("lower", "higher", "same", "inconclusive", "inconclusive"),
}
# A rival against the first of a ranking.
SPEED_STANDINGS = VerdictWords[SpeedStanding]("tied", "slower", "tied", "tied", "untested")
METRIC_STANDINGS = VerdictWords[MetricStanding]("worse", "worse", "tied", "tied", "untested")


def time_verdict(ratio: Ratio, threshold: float) -> TimeVerdict:
    return TIME_WORDS.of(ratio_outcome(ratio, threshold))
