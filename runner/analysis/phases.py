"""How a typical call divides into its phases."""

from statistics import fmean

from runner.study.schema import Record, total_of


def parts_of_the_median(record: Record) -> dict[str, float]:
    """Each phase's seconds in the median call, or the mean of the two middle calls if their number is even.

    These parts add up to the median. The phases' own medians do not: on a busy machine most calls are delayed,
    but some in one phase and some in another.
    """
    totals = total_of(record)["samples_s"]
    count = len(totals)
    by_time = sorted(range(count), key=lambda index: totals[index])
    middle = by_time[(count - 1) // 2 : count // 2 + 1]
    parts = {}
    for name, phase in record["phases"].items():
        if len(phase["samples_s"]) == count:
            parts[name] = fmean(phase["samples_s"][index] for index in middle)
        else:  # some process never entered this phase, so its samples do not line up with the calls
            parts[name] = phase["median_s"]
    return parts
