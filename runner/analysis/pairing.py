"""Ratios between cases of one study, from the sets in which they ran together.

Each set gives one log ratio. If the two cases took turns, it is the median of their rounds' log ratios. Otherwise it is
the log ratio of their medians.
The interval is Student's over the sets, so it rests on pairs of processes and never on single samples.
"""

from collections.abc import Iterable, Sequence
from math import exp
from statistics import fmean, median
from typing import NamedTuple

from runner.analysis.stats import Ratio, welch
from runner.study.schema import Record, Relative, Results, Times, measured, total_of
from runner.support.intervals import ALPHA, from_logs, half_width, logs, squared_error

# A case that waits for a verdict is looked at after so many sets, and once more when its time is up. Each look is
# a further chance to be wrong, so its intervals are wide enough to hold at all of them together (Bonferroni's rule).
LOOKS = (5, 8, 12, 18, 27, 40, 60, 90, 135)
ALPHA_OF_A_LOOK = ALPHA / (len(LOOKS) + 1)
_TRIMMED = 0.2  # the share of the sets that is dropped at each end
_LEAST_TO_TRIM = 8  # sets


class Samples(NamedTuple):
    seconds: list[float]
    in_turns: bool


BySet = dict[str, Samples]


class Paired(NamedTuple):
    ratio: Ratio
    in_turns: bool


def _without(times: Times, phases: Sequence[str]) -> list[float]:
    """Each sample's seconds outside these phases."""
    parts = [times["phases"][name] for name in phases if name in times["phases"]]
    return [total - sum(rest) for total, *rest in zip(times["total"], *parts, strict=True)]


def samples_by_set(record: Record, left_out: Sequence[str] = ()) -> BySet:
    """A process that belongs to no set, as in results of schema_version 1, is a set of its own."""
    found = {}
    phases = {name: record["phases"][name]["by_process_s"] for name in left_out if name in record["phases"]}
    for index, (process, total) in enumerate(zip(record["processes"], total_of(record)["by_process_s"], strict=True)):
        times = Times(total=total, phases={name: by_process[index] for name, by_process in phases.items()})
        name = process.get("set") or f"{id(record)} {index}"
        found[name] = Samples(_without(times, left_out), process.get("in_turns", False))
    return found


def log_ratios(before: BySet, after: BySet) -> dict[str, float]:
    """The logarithm of `after / before`, for each set that the two share."""
    ratios = {}
    shared = [name for name in before if name in after]
    for name in shared:
        a = logs(before[name].seconds)
        b = logs(after[name].seconds)
        if before[name].in_turns and after[name].in_turns:
            ratios[name] = median(later - earlier for earlier, later in zip(a, b, strict=False))
        else:
            ratios[name] = median(b) - median(a)
    return ratios


def mean_ratio(values: Sequence[float], alpha: float) -> Ratio:
    """The ratio from the trimmed mean of log ratios. It is trimmed since now and then a whole process is far off.

    With `h` of `n` values kept, its squared error is `(n − 1) s² / (h (h − 1))`, where `s²` is the variance after
    each dropped value is replaced by the nearest kept one (Tukey and McLaughlin). With none dropped, that is Student's.
    """
    count = len(values)
    if count < 2:
        return Ratio(exp(values[0]), None, None)
    dropped = int(_TRIMMED * count) if count >= _LEAST_TO_TRIM else 0
    kept = sorted(values)[dropped : count - dropped]
    winsorised = [kept[0]] * dropped + kept + [kept[-1]] * dropped
    variance = count * squared_error(winsorised)  # the squared standard error of a mean is s² / n
    error_squared = (count - 1) * variance / (len(kept) * (len(kept) - 1))
    centre = fmean(kept)
    return Ratio(exp(centre), *from_logs(centre, half_width(error_squared, len(kept) - 1, alpha)))


def alpha_for(record: Record, comparisons: int = 1) -> float:
    """The error rate of one interval, if so many are to hold together (Bonferroni's rule)."""
    measure = record["measure"]
    stops_early = measure.get("threshold") is not None and measure["processes"] is None
    return (ALPHA_OF_A_LOOK if stops_early else ALPHA) / max(comparisons, 1)


class Pairing:
    """Gives the ratio between any two of a study's cases. The phases `left_out` do not count.

    A finished case may be run again beside a later one, so that the two can be compared. The later case's record
    keeps those samples under `guest`, if they were taken in turns.
    """

    def __init__(self, records: Iterable[Record], left_out: Sequence[str] = ()) -> None:
        self._by_attempt = {record["attempt"]: record for record in records}  # `attempt` is a record's unique id
        self._left_out = left_out

    def _samples(self, record: Record, partner: Record) -> BySet:
        """The record's own samples, and those that it took as the partner's guest."""
        samples = samples_by_set(record, self._left_out)
        guest = partner.get("guest")
        if guest and guest["attempt"] == record["attempt"]:
            for name, times in guest["by_set"].items():
                samples[name] = Samples(_without(times, self._left_out), in_turns=True)
        return samples

    def _shared_sets(self, before: Record, after: Record) -> tuple[list[float], bool]:
        """The log ratio in each set that the two share, and whether they took turns in all of those."""
        a = self._samples(before, partner=after)
        b = self._samples(after, partner=before)
        ratios = log_ratios(a, b)
        return list(ratios.values()), all(a[name].in_turns and b[name].in_turns for name in ratios)

    def _log_medians(self, record: Record) -> list[float]:
        return logs([median(samples.seconds) for samples in samples_by_set(record, self._left_out).values()])

    def ratio(self, before: Record, after: Record, comparisons: int = 1) -> Paired:
        """`after / before`: directly, else through a case that ran with both, else from their processes alone."""
        alpha = alpha_for(after, comparisons)
        fewest = min(len(before["processes"]), len(after["processes"]))
        needed = min(fewest, 2)
        values, in_turns = self._shared_sets(before, after)
        if len(values) >= max(fewest / 2, needed):  # with fewer than half the sets shared, too much would be left out
            return Paired(mean_ratio(values, alpha), in_turns)
        for guest in filter(None, (before.get("guest"), after.get("guest"))):
            if link := self._by_attempt.get(guest["attempt"]):
                first, first_in_turns = self._shared_sets(link, before)
                second, second_in_turns = self._shared_sets(link, after)
                if min(len(first), len(second)) >= needed:
                    return Paired(welch(first, second, alpha), first_in_turns and second_in_turns)
        return Paired(welch(self._log_medians(before), self._log_medians(after), alpha), in_turns=False)


def _relative(pairing: Pairing, baseline: Record, record: Record) -> Relative:
    if record is baseline:
        processes = record["processes"]
        in_turns = all(process.get("in_turns") for process in processes)
        return {
            "to": record["id"],
            "ratio": 1.0,
            "interval": [1.0, 1.0] if len(processes) > 1 else None,
            "paired": in_turns,
        }
    ratio, in_turns = pairing.ratio(baseline, record)
    return {"to": baseline["id"], "ratio": ratio.value, "interval": ratio.interval, "paired": in_turns}


def with_relative(results: Results) -> Results:
    """Each case that is `ok` gets its time relative to the first such case of its workload."""
    pairing = Pairing(measured(results["cases"]))
    baselines: dict[str, Record] = {}
    cases: list[Record] = []
    for record in results["cases"]:
        if record["status"] == "ok":
            baseline = baselines.setdefault(str(record["params"]["workload"]), record)
            record = {**record, "relative": _relative(pairing, baseline, record)}
        cases.append(record)
    return {**results, "cases": cases}
