"""Unbunched probabilities are divided by their total `Z`. Each task takes a share of the outcomes, in every row.

p = q·scale        gq = (g - shift)·scale        scale = 1 / Z,  shift = Σ g·p
"""

from backends.jit import routine, share
from backends.simd import lanes, line, load_some, store_some, total, widen
from backends.threads import threaded
from workloads.base import Host

SHIFT, SCALE = range(2)  # the columns of `norms (rows, 2)`


@routine
def add_to_totals(out: Host, outcomes: tuple[int, int], totals: Host) -> None:
    """Add each row's sum over a range of outcomes to its total, in float64."""
    full = line(out)
    first, end = outcomes
    for row in range(len(out)):
        sums = widen(full)
        for s in range(first, end, lanes(full)):
            sums += widen(load_some(full, out, row * out.shape[1] + s, end - s))
        totals[row] += total(sums)


@threaded
def scale_rows(task: int, tasks: int, out: Host, norms: Host) -> None:
    full = line(out)
    first, end = share(out.shape[1], task, tasks)
    for row in range(len(out)):
        scale = norms[row, SCALE]
        for s in range(first, end, lanes(full)):
            at = row * out.shape[1] + s
            store_some(out, at, load_some(full, out, at, end - s) * scale, end - s)


@threaded
def find_shifts(task: int, tasks: int, grad: Host, probabilities: Host, shifts: Host) -> None:
    """`shifts (tasks, rows)` gets each task's part of `Σ g·p`, summed in float64."""
    full = line(grad)
    first, end = share(grad.shape[1], task, tasks)
    for row in range(len(grad)):
        sums = widen(full)
        for s in range(first, end, lanes(full)):
            at = row * grad.shape[1] + s
            sums += widen(load_some(full, grad, at, end - s) * load_some(full, probabilities, at, end - s))
        shifts[task, row] = total(sums)
