"""Which setting solves a problem fastest, and from how many calls on."""

import math
from dataclasses import dataclass
from statistics import median

from runner.analysis import stats
from runner.analysis.pairing import Pairing, alpha_for, log_ratios, mean_ratio, samples_by_set
from runner.analysis.replicates import has_one_call
from runner.analysis.same_work import do_the_same_work
from runner.analysis.verdicts import SPEED_STANDINGS, SpeedStanding, ratio_outcome
from runner.study import axes
from runner.study.schema import Record, is_rankable, measured, total_of
from runner.support.intervals import logs

_LEAST_SECONDS = 1e-12
_EQUAL = stats.Ratio(1, None, None)


@dataclass
class Entry:
    """A case in a ranking by speed. A call's time here leaves out the phases that a program pays for only once."""

    record: Record
    median_s: float  # of a call, as measured
    call_s: float  # the same, but as the fastest case's median times this one's ratio to it
    call_by_process: list[float]
    one_off_by_process: list[float]  # the set-up, the first call's excess, and the one-off phases
    calls: int | None  # how many the ranking is for; None ranks by a call alone
    to_best: stats.Ratio = _EQUAL  # its cost over that of the first entry
    standing: SpeedStanding = "fastest"

    @property
    def tied(self) -> bool:
        return self.standing == "tied"

    @property
    def one_off_s(self) -> float:
        return median(self.one_off_by_process)

    @property
    def cost(self) -> float:
        return self.call_s if self.calls is None else self.one_off_s + self.calls * self.call_s


def _one_off_phases(record: Record) -> list[str]:
    return record["presentation"].get("one_off_phases", [])


def _entry(record: Record, calls: int | None) -> Entry:
    one_off_phases = _one_off_phases(record)
    call_by_process = [median(samples.seconds) for samples in samples_by_set(record, one_off_phases).values()]
    total_by_process = stats.process_medians(total_of(record))
    one_off_by_process = []
    for process, total, call in zip(record["processes"], total_by_process, call_by_process, strict=True):
        # The first call pays for the one-off phases too, and no less than the later calls did.
        one_off_by_process.append(process["setup_s"] + max(process["first_call_s"], total) - call)
    paid_once = sum(record["phases"][name]["median_s"] for name in one_off_phases if name in record["phases"])
    median_s = max(total_of(record)["median_s"] - paid_once, _LEAST_SECONDS)
    return Entry(record, median_s, median_s, call_by_process, one_off_by_process, calls)


def _log_costs(entry: Entry, calls: int) -> list[float]:
    by_process = zip(entry.one_off_by_process, entry.call_by_process, strict=True)
    return logs([one_off + calls * call for one_off, call in by_process])


def _ratio_of_costs(best: Entry, other: Entry, calls: int, comparisons: int) -> stats.Ratio:
    """The ratio of `one-off + calls · call`: set by set where the two ran together, and else from their processes."""
    alpha = alpha_for(other.record, comparisons)
    best_sets = samples_by_set(best.record, _one_off_phases(best.record))
    other_sets = samples_by_set(other.record, _one_off_phases(best.record))
    shared = log_ratios(best_sets, other_sets)
    if len(shared) < 2:
        return stats.welch(_log_costs(best, calls), _log_costs(other, calls), alpha)
    best_call = dict(zip(best_sets, best.call_by_process, strict=True))
    best_one_off = dict(zip(best_sets, best.one_off_by_process, strict=True))
    other_one_off = dict(zip(other_sets, other.one_off_by_process, strict=True))
    ratios = []
    for name, log_ratio in shared.items():
        best_calls_s = calls * best_call[name]
        ratios.append((other_one_off[name] + best_calls_s * math.exp(log_ratio)) / (best_one_off[name] + best_calls_s))
    return mean_ratio(logs(ratios), alpha)


def _set_standings(best: Entry, rivals: list[Entry]) -> None:
    for rival in rivals:
        outcome = "same" if do_the_same_work(best.record, rival.record) else ratio_outcome(rival.to_best)
        rival.standing = SPEED_STANDINGS.of(outcome)
    if rivals and all(has_one_call([entry.record]) for entry in [best, *rivals]):
        best.standing = "untested"


def _ranked(records: list[Record], pairing: Pairing, calls: int | None) -> list[Entry]:
    entries = [_entry(record, calls) for record in records]
    best = min(entries, key=lambda entry: pairing.ratio(records[0], entry.record).ratio.value)
    rivals = [entry for entry in entries if entry is not best]
    for rival in rivals:
        rival.to_best = pairing.ratio(best.record, rival.record, len(rivals)).ratio
        rival.call_s = best.median_s * rival.to_best.value
    if calls is None:
        rivals.sort(key=lambda entry: entry.cost)
    else:  # what is paid once may make another the best
        best, *rivals = sorted(entries, key=lambda entry: entry.cost)
        best.to_best = _EQUAL
        for rival in rivals:
            rival.to_best = _ratio_of_costs(best, rival, calls, len(rivals))._replace(value=rival.cost / best.cost)
    _set_standings(best, rivals)
    return [best, *rivals]


def rank(records: list[Record], calls: int | None = None) -> list[list[Entry]]:
    """For each problem, the cases that may win, from the fastest on."""
    timed = measured(records)
    pairings: dict[tuple[str, ...], Pairing] = {}  # by the phases that they leave out
    rankings = []
    for rivals in axes.group_by_problem(filter(is_rankable, timed)):
        left_out = tuple(_one_off_phases(rivals[0]))
        if left_out not in pairings:
            pairings[left_out] = Pairing(timed, left_out)
        rankings.append(_ranked(rivals, pairings[left_out], calls))
    return rankings


def break_even(current: Entry, other: Entry) -> float | None:
    """The calls after which `other` has won back its larger one-off cost, or None if it never does."""
    gain = current.call_s - other.call_s
    return max(other.one_off_s - current.one_off_s, 0) / gain if gain > 0 else None


def leaders(entries: list[Entry]) -> list[tuple[int, Entry]]:
    """The entries that are the cheapest as the calls grow, each with the number of calls from which it is."""
    leader = min(entries, key=lambda entry: entry.one_off_s + entry.call_s)
    since = 1
    found = [(since, leader)]
    while True:
        break_evens = [(break_even(leader, entry), entry) for entry in entries]
        overtaking = [(calls, entry) for calls, entry in break_evens if calls is not None]
        if not overtaking:
            return found
        calls, leader = min(overtaking, key=lambda pair: pair[0])
        since = max(math.ceil(calls), since)
        found.append((since, leader))
