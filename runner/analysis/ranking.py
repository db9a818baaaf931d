"""Which setting solves a problem fastest, and from how many calls on."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Literal

from runner.analysis import stats
from runner.analysis.pairing import Pairing, alpha_for, log_ratios, mean_ratio, samples_by_set
from runner.study import axes
from runner.study.schema import Record, is_rankable, measured, total_of
from runner.support.intervals import logs

_LEAST_SECONDS = 1e-12

# Beside the fastest. With one process a case there is no interval, so a rival is neither tied nor surely slower.
Standing = Literal["fastest", "tied", "slower", "untested"]


@dataclass
class Entry:
    record: Record
    median_s: float  # of a call, without the phases that happen once
    call: float  # the same, but as the fastest call's median times this one's ratio to it
    per_call: list[float]  # by process
    one_off: list[float]  # by process: set-up, the first call's excess, and those phases
    calls: int | None
    to_best: stats.Ratio = stats.Ratio(1, None, None)  # noqa: RUF009  (of its cost)
    standing: Standing = "fastest"

    @property
    def tied(self) -> bool:
        return self.standing == "tied"

    @property
    def once(self) -> float:
        return median(self.one_off)

    @property
    def cost(self) -> float:
        return self.call if self.calls is None else self.once + self.calls * self.call


def _one_off_phases(record: Record) -> list[str]:
    return record["presentation"].get("one_off_phases", [])


def _entry(record: Record, calls: int | None) -> Entry:
    per_call = [median(samples.seconds) for samples in samples_by_set(record, _one_off_phases(record)).values()]
    # The first call pays for the one-off phases too, and no less than the later calls did.
    one_off = [
        process["setup_s"] + max(process["first_call_s"], total) - call
        for process, total, call in zip(
            record["processes"], stats.process_medians(total_of(record)), per_call, strict=True
        )
    ]
    phases = (record["phases"][name] for name in _one_off_phases(record) if name in record["phases"])
    call = max(total_of(record)["median_s"] - sum(phase["median_s"] for phase in phases), _LEAST_SECONDS)
    return Entry(record, call, call, per_call, one_off, calls)


def _ratio_of_costs(best: Entry, other: Entry, calls: int, comparisons: int) -> stats.Ratio:
    """With what is paid once: set by set where they ran together, and else from their processes alone."""
    alpha, left_out = alpha_for(other.record, comparisons), _one_off_phases(best.record)
    a, b = (samples_by_set(entry.record, left_out) for entry in (best, other))
    shared = log_ratios(a, b)
    if len(shared) < 2:
        costs = ([once + calls * call for once, call in zip(e.one_off, e.per_call, strict=True)] for e in (best, other))
        return stats.welch(list(map(logs, costs)), alpha)
    call, once_a, once_b = (
        dict(zip(*pair, strict=True)) for pair in ((a, best.per_call), (a, best.one_off), (b, other.one_off))
    )
    ratios = [
        (once_b[name] + calls * call[name] * math.exp(log_ratio)) / (once_a[name] + calls * call[name])
        for name, log_ratio in shared.items()
    ]
    return mean_ratio(logs(ratios), alpha)


def _ranked(rivals: list[Record], pairing: Pairing, calls: int | None) -> list[Entry]:
    entries = [_entry(record, calls) for record in rivals]
    fastest = min(entries, key=lambda entry: pairing.ratio(rivals[0], entry.record).ratio.value)
    for entry in entries:
        if entry is not fastest:
            entry.to_best = pairing.ratio(fastest.record, entry.record, len(entries) - 1).ratio
            entry.call = fastest.median_s * entry.to_best.value
    best, *others = sorted(entries, key=lambda entry: (calls is None and entry is not fastest, entry.cost))
    best.to_best = stats.Ratio(1, None, None)
    for entry in others:
        if calls is not None:
            entry.to_best = _ratio_of_costs(best, entry, calls, len(others))._replace(value=entry.cost / best.cost)
        low = entry.to_best.low
        entry.standing = "untested" if low is None else "tied" if low <= 1 else "slower"
    return [best, *others]


def rank(records: list[Record], calls: int | None = None) -> list[list[Entry]]:
    """For each problem, the cases that may win, from the fastest on."""
    timed, pairings, rankings = measured(records), dict[tuple[str, ...], Pairing](), []
    for rivals in axes.group_by_problem(filter(is_rankable, timed)):
        if (left_out := tuple(_one_off_phases(rivals[0]))) not in pairings:
            pairings[left_out] = Pairing(timed, left_out)
        rankings.append(_ranked(rivals, pairings[left_out], calls))
    return rankings


def break_even(eager: Entry, patient: Entry) -> float | None:
    """The calls after which `patient` has won back its larger one-off cost, or nothing if it never does."""
    gain = eager.call - patient.call
    return max(patient.once - eager.once, 0) / gain if gain > 0 else None


def leaders(entries: list[Entry]) -> list[tuple[int, Entry]]:
    """Who is cheapest as the calls grow, and from which number of calls."""
    lead = [(1, min(entries, key=lambda e: e.once + e.call))]
    while rivals := [(at, e) for e in entries if (at := break_even(lead[-1][1], e)) is not None]:
        at, successor = min(rivals, key=lambda rival: rival[0])
        lead.append((max(math.ceil(at), lead[-1][0]), successor))
    return lead
