"""The solver's passes over the object on the CPU, row by row, in the symbols of solver.py.

`P` and so `t` and `τ` depend on no wave, and `weigh` finds them first. Then `combine` can finish a row at one visit:
it updates the messages that cover the row, merges them into `x`, and writes the next predictions while all is still in
cache. It computes the old `p` anew from `x` and `s`, which costs less than fetching it would.

The visits hop from view to view, which hides the order of the reads from the CPU. So each half of a visit asks for
some of the next row, and memory stays busy throughout.

Complex numbers stay in pairs of reals, so a flat index into a complex array counts reals.
"""

from typing import NamedTuple

from backends.jit import inline
from backends.simd import even, lanes, line, load, load_some, prefetch, store, store_some, swap, times, total, weave
from backends.threads import threaded
from workloads.base import Host
from workloads.imaging.kernels import (
    OF_CORRECTION,
    OF_MESSAGE,
    OF_OLD_MESSAGE,
    OF_OLD_WAVE,
    OF_WAVE,
    WEIGHT,
    Fields,
    Views,
)
from workloads.imaging.vectors import as_factor, product, squared_moduli


class Scan(NamedTuple):
    """The views that cover each row of the object."""

    positions: Host  # the top-left corner of each view's patch
    covering: Host  # the views of row r are covering[firsts[r] : firsts[r + 1]]
    firsts: Host
    spans: Host  # (rows, 2): the first column that a view covers, and the end of the last
    bounds: Host  # task k combines the rows from bounds[k] to bounds[k + 1]
    # In a run of equal rows only the first is read, and so it stays in cache. These give that row's number.
    mask_rows: Host  # counted through all masks
    reference_rows: Host
    variance_rows: Host
    repeats: Host  # for each row of the object, how many rows take their variance from it


class Planes(NamedTuple):
    """The arrays that `combine` works on, apart from the waves."""

    x: Host
    variance: Host  # 1 / P
    messages: Host  # s
    masks: Host  # one for each view, or one for all
    reference: Host  # r, or no rows
    scratch: Host  # a row of the object for each task, and a vector more


class Starts(NamedTuple):
    """Where a view's part of a row of the object begins in each array."""

    wave: int
    message: int
    mask: int
    reference: int
    in_row: int


@inline
def _in_masks(masks: Host, scan: Scan, view: int, row: int) -> int:
    own = view if len(masks) > 1 else 0
    return scan.mask_rows[own * masks.shape[1] + row - scan.positions[view, 0]] * masks.shape[2]


@threaded
def weigh(task: int, tasks: int, views_: Fields, scan_: Fields, masks: Host, prior: Host, variance: Host) -> None:
    """`P = λ + Σ γ w`. It puts `1 / P` in `variance`, and leaves each view's `Σ w / P` in `sums`."""
    views, scan, zeros = Views(*views_), Scan(*scan_), line(masks)
    width, pairs = masks.shape[2] // 2, times(zeros, 2)
    for view in range(len(scan.positions)):
        views.sums[task, view] = 0
    for row in range(task, len(prior), tasks):
        if not scan.repeats[row]:
            continue
        origin, left, right = row * prior.shape[1], scan.spans[row, 0], scan.spans[row, 1]
        for i in range(left, right, lanes(zeros)):
            store_some(variance, origin + i, load_some(zeros, prior, origin + i, right - i), right - i)
        for entry in range(scan.firsts[row], scan.firsts[row + 1]):
            view = scan.covering[entry]
            mask, at = _in_masks(masks, scan, view, row), origin + scan.positions[view, 1]
            gamma = views.factors[view, WEIGHT]
            for i in range(0, width, lanes(zeros)):
                w = squared_moduli(load_some(pairs, masks, mask + 2 * i, 2 * (width - i)))
                store_some(variance, at + i, load_some(zeros, variance, at + i, width - i) + w * gamma, width - i)
        for i in range(left, right, lanes(zeros)):
            store_some(variance, origin + i, 1.0 / load_some(zeros, variance, origin + i, right - i), right - i)
        for entry in range(scan.firsts[row], scan.firsts[row + 1]):
            view = scan.covering[entry]
            mask, at, spread = _in_masks(masks, scan, view, row), origin + scan.positions[view, 1], zeros
            for i in range(0, width, lanes(zeros)):
                w = squared_moduli(load_some(pairs, masks, mask + 2 * i, 2 * (width - i)))
                spread += w * load_some(zeros, variance, at + i, width - i)
            views.sums[task, view] += total(spread) * scan.repeats[row]


@inline
def _starts(waves: Host, planes: Planes, scan: Scan, view: int, row: int) -> Starts:
    (_, height, width), in_patch = planes.messages.shape, row - scan.positions[view, 0]
    in_views = view * height + in_patch
    mask, reference = _in_masks(planes.masks, scan, view, row), scan.reference_rows[in_patch] * width
    return Starts(in_views * waves.shape[2], in_views * width, mask, reference, 2 * scan.positions[view, 1])


@inline
def _gather(task: int, row: int, view: int, waves: Host, factors: Host, planes: Planes, at: Starts) -> None:
    """Update a view's `s` on a row, and add `γ conj(mask) (s − r)` to the task's scratch."""
    zeros, width, has_reference = line(waves), planes.messages.shape[2], len(planes.reference) > 0
    in_x, in_scratch = row * planes.x.shape[1] + at.in_row, task * planes.scratch.shape[1] + at.in_row
    of_correction, of_wave = factors[view, OF_CORRECTION], factors[view, OF_OLD_WAVE]
    of_message, gamma = factors[view, OF_OLD_MESSAGE], factors[view, WEIGHT]
    for i in range(0, width, lanes(zeros)):
        left = width - i
        prefetch(waves, at.wave + waves.shape[2] + i)
        mask = as_factor(load_some(zeros, planes.masks, at.mask + i, left))
        reference = load_some(zeros, planes.reference, at.reference + i, left) if has_reference else zeros
        wave = product(mask, load_some(zeros, planes.x, in_x + i, left)) + reference
        s = load_some(zeros, planes.messages, at.message + i, left) * of_message + wave * of_wave
        s += load_some(zeros, waves, at.wave + i, left) * of_correction
        store_some(planes.messages, at.message + i, s, left)
        weighted = (s - reference) * gamma
        so_far = load(zeros, planes.scratch, in_scratch + i)
        store(planes.scratch, in_scratch + i, so_far + mask.re * weighted + mask.im * swap(weighted))


@inline
def _divide(task: int, row: int, planes: Planes, scan: Scan) -> None:
    """`x` is the task's scratch over `P`. That leaves the scratch clear."""
    zeros, right = line(planes.x), scan.spans[row, 1]
    half, origin = even(zeros), scan.variance_rows[row] * planes.variance.shape[1]
    for i in range(scan.spans[row, 0], right, lanes(half)):
        in_scratch = task * planes.scratch.shape[1] + 2 * i
        prefetch(planes.x, (row + 1) * planes.x.shape[1] + 2 * i)
        variance = load_some(half, planes.variance, origin + i, right - i)
        x = load(zeros, planes.scratch, in_scratch) * weave(variance, variance)
        store_some(planes.x, row * planes.x.shape[1] + 2 * i, x, 2 * (right - i))
        store(planes.scratch, in_scratch, zeros)


@inline
def _scatter(row: int, view: int, waves: Host, factors: Host, planes: Planes, at: Starts) -> None:
    """A view's `p` on a row."""
    zeros, width, has_reference = line(waves), planes.messages.shape[2], len(planes.reference) > 0
    in_x, of_wave, of_message = row * planes.x.shape[1] + at.in_row, factors[view, OF_WAVE], factors[view, OF_MESSAGE]
    for i in range(0, width, lanes(zeros)):
        left = width - i
        prefetch(planes.messages, at.message + width + i)
        prefetch(planes.masks, at.mask + width + i)
        mask = as_factor(load_some(zeros, planes.masks, at.mask + i, left))
        wave = product(mask, load_some(zeros, planes.x, in_x + i, left))
        if has_reference:
            wave += load_some(zeros, planes.reference, at.reference + i, left)
        s = load_some(zeros, planes.messages, at.message + i, left)
        store_some(waves, at.wave + i, wave * of_wave - s * of_message, left)


@threaded
def combine(task: int, _tasks: int, waves: Host, factors: Host, planes_: Fields, scan_: Fields, gather: bool) -> None:
    """With `gather`, update the messages from `Gᴴe` in `waves`, and then `x`. In any case put `p` in `waves`."""
    planes, scan = Planes(*planes_), Scan(*scan_)
    for row in range(scan.bounds[task], scan.bounds[task + 1]):
        entries = range(scan.firsts[row], scan.firsts[row + 1])
        if gather:
            for entry in entries:
                view = scan.covering[entry]
                _gather(task, row, view, waves, factors, planes, _starts(waves, planes, scan, view, row))
            _divide(task, row, planes, scan)
        for entry in entries:
            view = scan.covering[entry]
            _scatter(row, view, waves, factors, planes, _starts(waves, planes, scan, view, row))
