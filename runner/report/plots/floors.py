"""A metric's floor: the value that noise alone would give. A workload reports that of `NAME` as `NAME_floor`."""

from collections.abc import Iterable

from runner.analysis.replicates import value_of
from runner.report.plots.model import Plot, scale_of
from runner.study.schema import Record
from runner.support import units

_SAME = 0.02  # the share within which two floors are drawn as one


def add_floors(plot: Plot, metric: str, cases: Iterable[Record]) -> None:
    """Where the cases have different floors, the plot gets the lowest and the highest."""
    name = f"{metric}_floor"
    floors = [value for case in cases if (value := value_of(case, name))]
    if not floors:
        return
    low = min(floors)
    high = max(floors)
    if high - low <= _SAME * abs(high):
        plot.floors = [(low + high) / 2]
        plot.notes.append(f"The dashed line is {name}, {units.number(plot.floors[0])}.")
    else:
        plot.floors = [low, high]
        ends = f"{units.number(low)} and {units.number(high)}"
        plot.notes.append(f"The dashed lines are the lowest and the highest {name}, {ends}.")
    plot.scale = scale_of(plot.marks(), plot.scale.unit, also=plot.floors)
