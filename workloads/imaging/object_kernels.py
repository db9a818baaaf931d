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


class Coverage(NamedTuple):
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


class ObjectArrays(NamedTuple):
    """The arrays that `combine` works on, apart from the waves."""

    x: Host
    variance: Host  # 1 / P
    messages: Host  # s
    masks: Host  # one for each view, or one for all
    reference: Host  # r, or no rows
    scratch: Host  # a row of the object for each task, and a vector more


class RowStarts(NamedTuple):
    """Where a view's part of a row of the object begins in each array."""

    wave: int
    message: int
    mask: int
    reference: int
    in_row: int


@inline
def _in_masks(masks: Host, coverage: Coverage, view: int, row: int) -> int:
    """The flat index at which a view's mask begins on a row of the object."""
    own = view if len(masks) > 1 else 0
    in_patch = row - coverage.positions[view, 0]
    return coverage.mask_rows[own * masks.shape[1] + in_patch] * masks.shape[2]


@threaded
def weigh(
    task: int, tasks: int, view_fields: Fields, coverage_fields: Fields, masks: Host, prior: Host, variance: Host
) -> None:
    """`P = λ + Σ γ w`. It puts `1 / P` in `variance`, and leaves each view's `Σ w / P` in `sums`."""
    views = Views(*view_fields)
    coverage = Coverage(*coverage_fields)
    zeros = line(masks)
    width = masks.shape[2] // 2
    pairs = times(zeros, 2)
    for view in range(len(coverage.positions)):
        views.sums[task, view] = 0
    for row in range(task, len(prior), tasks):
        if not coverage.repeats[row]:
            continue
        origin = row * prior.shape[1]
        left = coverage.spans[row, 0]
        right = coverage.spans[row, 1]
        # The row of `variance` holds P at first: λ, and then each view's γ w on top.
        for i in range(left, right, lanes(zeros)):
            precision = load_some(zeros, prior, origin + i, right - i)
            store_some(variance, origin + i, precision, right - i)
        for entry in range(coverage.firsts[row], coverage.firsts[row + 1]):
            view = coverage.covering[entry]
            mask = _in_masks(masks, coverage, view, row)
            at = origin + coverage.positions[view, 1]
            gamma = views.factors[view, WEIGHT]
            for i in range(0, width, lanes(zeros)):
                w = squared_moduli(load_some(pairs, masks, mask + 2 * i, 2 * (width - i)))
                precision = load_some(zeros, variance, at + i, width - i) + w * gamma
                store_some(variance, at + i, precision, width - i)
        for i in range(left, right, lanes(zeros)):
            precision = load_some(zeros, variance, origin + i, right - i)
            store_some(variance, origin + i, 1.0 / precision, right - i)
        for entry in range(coverage.firsts[row], coverage.firsts[row + 1]):
            view = coverage.covering[entry]
            mask = _in_masks(masks, coverage, view, row)
            at = origin + coverage.positions[view, 1]
            spread = zeros
            for i in range(0, width, lanes(zeros)):
                w = squared_moduli(load_some(pairs, masks, mask + 2 * i, 2 * (width - i)))
                spread += w * load_some(zeros, variance, at + i, width - i)
            views.sums[task, view] += total(spread) * coverage.repeats[row]


@inline
def _starts(waves: Host, arrays: ObjectArrays, coverage: Coverage, view: int, row: int) -> RowStarts:
    _, height, width = arrays.messages.shape
    in_patch = row - coverage.positions[view, 0]
    in_views = view * height + in_patch
    mask = _in_masks(arrays.masks, coverage, view, row)
    reference = coverage.reference_rows[in_patch] * width
    return RowStarts(in_views * waves.shape[2], in_views * width, mask, reference, 2 * coverage.positions[view, 1])


@inline
def _gather(task: int, row: int, view: int, waves: Host, factors: Host, arrays: ObjectArrays, at: RowStarts) -> None:
    """Update a view's `s` on a row, and add `γ conj(mask) (s − r)` to the task's scratch."""
    zeros = line(waves)
    width = arrays.messages.shape[2]
    has_reference = len(arrays.reference) > 0
    in_x = row * arrays.x.shape[1] + at.in_row
    in_scratch = task * arrays.scratch.shape[1] + at.in_row
    of_correction = factors[view, OF_CORRECTION]
    of_wave = factors[view, OF_OLD_WAVE]
    of_message = factors[view, OF_OLD_MESSAGE]
    gamma = factors[view, WEIGHT]
    for i in range(0, width, lanes(zeros)):
        left = width - i
        prefetch(waves, at.wave + waves.shape[2] + i)
        mask = as_factor(load_some(zeros, arrays.masks, at.mask + i, left))
        reference = load_some(zeros, arrays.reference, at.reference + i, left) if has_reference else zeros
        wave = product(mask, load_some(zeros, arrays.x, in_x + i, left)) + reference
        old_s = load_some(zeros, arrays.messages, at.message + i, left)
        correction = load_some(zeros, waves, at.wave + i, left)  # Gᴴe
        s = old_s * of_message + wave * of_wave + correction * of_correction
        store_some(arrays.messages, at.message + i, s, left)
        weighted = (s - reference) * gamma
        so_far = load(zeros, arrays.scratch, in_scratch + i)
        so_far = so_far + mask.re * weighted + mask.im * swap(weighted)  # adds conj(mask) · weighted
        store(arrays.scratch, in_scratch + i, so_far)


@inline
def _divide(task: int, row: int, arrays: ObjectArrays, coverage: Coverage) -> None:
    """Set a row of `x` to the task's scratch divided by `P`, and clear the scratch."""
    zeros = line(arrays.x)
    right = coverage.spans[row, 1]
    half = even(zeros)
    origin = coverage.variance_rows[row] * arrays.variance.shape[1]
    for i in range(coverage.spans[row, 0], right, lanes(half)):
        in_scratch = task * arrays.scratch.shape[1] + 2 * i
        prefetch(arrays.x, (row + 1) * arrays.x.shape[1] + 2 * i)
        variance = load_some(half, arrays.variance, origin + i, right - i)
        x = load(zeros, arrays.scratch, in_scratch) * weave(variance, variance)
        store_some(arrays.x, row * arrays.x.shape[1] + 2 * i, x, 2 * (right - i))
        store(arrays.scratch, in_scratch, zeros)


@inline
def _scatter(row: int, view: int, waves: Host, factors: Host, arrays: ObjectArrays, at: RowStarts) -> None:
    """Write a view's `p = (t (mask · x + r) − γ s) / τ` on a row."""
    zeros = line(waves)
    width = arrays.messages.shape[2]
    has_reference = len(arrays.reference) > 0
    in_x = row * arrays.x.shape[1] + at.in_row
    of_wave = factors[view, OF_WAVE]
    of_message = factors[view, OF_MESSAGE]
    for i in range(0, width, lanes(zeros)):
        left = width - i
        prefetch(arrays.messages, at.message + width + i)
        prefetch(arrays.masks, at.mask + width + i)
        mask = as_factor(load_some(zeros, arrays.masks, at.mask + i, left))
        wave = product(mask, load_some(zeros, arrays.x, in_x + i, left))
        if has_reference:
            wave += load_some(zeros, arrays.reference, at.reference + i, left)
        s = load_some(zeros, arrays.messages, at.message + i, left)
        p = wave * of_wave - s * of_message
        store_some(waves, at.wave + i, p, left)


@threaded
def combine(
    task: int, _tasks: int, waves: Host, factors: Host, array_fields: Fields, coverage_fields: Fields, gather: bool
) -> None:
    """With `gather`, update the messages from `Gᴴe` in `waves`, and then `x`. In any case put `p` in `waves`."""
    arrays = ObjectArrays(*array_fields)
    coverage = Coverage(*coverage_fields)
    for row in range(coverage.bounds[task], coverage.bounds[task + 1]):
        entries = range(coverage.firsts[row], coverage.firsts[row + 1])
        if gather:
            for entry in entries:
                view = coverage.covering[entry]
                _gather(task, row, view, waves, factors, arrays, _starts(waves, arrays, coverage, view, row))
            _divide(task, row, arrays, coverage)
        for entry in entries:
            view = coverage.covering[entry]
            _scatter(row, view, waves, factors, arrays, _starts(waves, arrays, coverage, view, row))
