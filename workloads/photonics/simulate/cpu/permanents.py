"""Fidelities `|perm(Y†·X)|²` for all pairs of two lists of matrices `(modes, photons)`, with a `Y` in each lane.

By Glynn's formula, with `A = Y†·X` and over all signs `δ` that have `δₙ₋₁ = 1`,

    perm A = 2¹⁻ⁿ·Σ_δ (Πⱼ δⱼ)·Πᵢ rᵢ,    rᵢ = Σⱼ δⱼ·A[i, j].

The signs follow a Gray code, so each step changes one `δⱼ`, and takes `n` additions and `n` products. The adjoint needs

    ∂ perm A / ∂A[i, j] = 2¹⁻ⁿ·Σ_δ (Πⱼ δⱼ)·δⱼ·Πₖ≠ᵢ rₖ.

It keeps a running sum of those terms without their `δⱼ`, and adds it to column `j` only when `δⱼ` changes. So a step
still costs a multiple of `n`, and nothing is divided.
"""

import math

import numpy as np

from backends.fft import CACHE_LINE, aligned_zeros
from backends.jit import inline, routine
from backends.simd import Vec, item, lanes, line, load_some, store_some, total
from backends.threads import threaded, use_threads
from workloads.base import Host
from workloads.photonics.simulate.cpu.planar import (
    Planar,
    add_overlap,
    add_product,
    add_scaled,
    clear,
    conjugate,
    get,
    product,
    put,
    scaled,
)
from workloads.photonics.simulate.cpu.schedule import WORTH_SHARING

# A task's buffers. The two matrices are kept column by column.
_OVERLAPS, _SLOPES, _ROW_SUMS, _PREFIXES, _RUNNING, _GRAD_X = range(6)
_BUFFERS = 6


@inline
def _number(array: Host, entry: int) -> tuple[float, float]:
    return item(array, 2 * entry), item(array, 2 * entry + 1)


@routine
def _begin(zeros: Vec, x: Host, y: Host, overlaps: Host, row_sums: Host) -> None:
    """Work out `A`, and its rows' sums for `δ = 1`."""
    n, modes, _ = x.shape
    for i in range(n):
        row_sum = (zeros, zeros)
        for j in range(n):
            sums = (zeros, zeros)
            for mode in range(modes):
                sums = add_overlap(sums, get(zeros, y, i * modes + mode), _number(x, j * modes + mode))
            put(overlaps, j * n + i, sums)
            row_sum = add_scaled(row_sum, sums, 1)
        put(row_sums, i, row_sum)


@inline
def _sign(step: int, column: int) -> int:
    """`δ` of a column, at that step of the Gray code."""
    return 1 - 2 * ((step ^ (step >> 1)) >> column & 1)


@inline
def _changed_column(step: int) -> int:
    """The column whose sign changes on the way to this step, which is not step 0."""
    column = 0
    while not step >> column & 1:
        column += 1
    return column


@routine
def _permanent(zeros: Vec, n: int, overlaps: Host, row_sums: Host) -> Planar:
    steps = 1 << (n - 1)
    sums = (zeros, zeros)
    for step in range(steps):
        column = _changed_column(step) if step else 0
        change = zeros + (2 * _sign(step, column) if step else 0)
        term = (zeros + (1 - 2 * (step & 1)), zeros)
        for i in range(n):
            row_sum = add_scaled(get(zeros, row_sums, i), get(zeros, overlaps, column * n + i), change)
            put(row_sums, i, row_sum)
            term = product(term, row_sum)
        sums = add_scaled(sums, term, 1)
    return scaled(sums, 1 / steps)


@inline
def _add_to_column(zeros: Vec, n: int, slopes: Host, column: int, running: Host, factor: float) -> None:
    for i in range(n):
        at = column * n + i
        put(slopes, at, add_scaled(get(zeros, slopes, at), get(zeros, running, i), factor))


@routine
def _differentiate(zeros: Vec, n: int, buffers: Host) -> Planar:
    """Fill the slopes with `∂ perm A / ∂A`. It returns the permanent, by Laplace's expansion along the first column."""
    overlaps = buffers[_OVERLAPS]
    slopes = buffers[_SLOPES]
    row_sums = buffers[_ROW_SUMS]
    prefixes = buffers[_PREFIXES]
    running = buffers[_RUNNING]
    clear(zeros, slopes, n * n)
    clear(zeros, running, n)
    steps = 1 << (n - 1)
    for step in range(steps):
        column = _changed_column(step) if step else 0
        change = 2 * _sign(step, column) if step else 0
        _add_to_column(zeros, n, slopes, column, running, -change / steps)
        prefix = (zeros + (1 - 2 * (step & 1)), zeros)
        for i in range(n):
            row_sum = add_scaled(get(zeros, row_sums, i), get(zeros, overlaps, column * n + i), change)
            put(row_sums, i, row_sum)
            put(prefixes, i, prefix)
            prefix = product(prefix, row_sum)
        suffix = (zeros + 1, zeros)
        for i in range(n - 1, -1, -1):
            put(running, i, add_product(get(zeros, running, i), get(zeros, prefixes, i), suffix))
            suffix = product(suffix, get(zeros, row_sums, i))
    for column in range(n):
        _add_to_column(zeros, n, slopes, column, running, _sign(steps - 1, column) / steps)
    permanent = (zeros, zeros)
    for i in range(n):
        permanent = add_product(permanent, get(zeros, overlaps, i), get(zeros, slopes, i))
    return permanent


@routine
def _pull_back(zeros: Vec, x: Host, y: Host, grad_overlaps: Host, grad_x: Host, grad_y: Host) -> None:
    """`gX += Y·gA` and `gY += X·gA†`."""
    n, modes, _ = x.shape
    for own in range(n):
        for mode in range(modes):
            at = own * modes + mode
            for_x = get(zeros, grad_x, at)
            for_y = get(zeros, grad_y, at)
            for other in range(n):
                entry = other * modes + mode
                for_x = add_product(for_x, get(zeros, grad_overlaps, own * n + other), get(zeros, y, entry))
                for_y = add_overlap(for_y, get(zeros, grad_overlaps, other * n + own), _number(x, entry))
            put(grad_x, at, for_x)
            put(grad_y, at, for_y)


@threaded
def _forward(task: int, tasks: int, xs: Host, ys: Host, upper_only: bool, all_buffers: Host, out: Host) -> None:
    """The tasks take turns with the rows, since those of a triangle differ in length."""
    zeros = line(xs)
    overlaps = all_buffers[task, _OVERLAPS]
    row_sums = all_buffers[task, _ROW_SUMS]
    for row in range(task, len(xs), tasks):
        for group in range(row // lanes(zeros) if upper_only else 0, len(ys)):
            _begin(zeros, xs[row], ys[group], overlaps, row_sums)
            real, imag = _permanent(zeros, xs.shape[1], overlaps, row_sums)
            first = group * lanes(zeros)
            store_some(out[row], first, real * real + imag * imag, out.shape[1] - first)


@threaded
def _backward(
    task: int,
    tasks: int,
    xs: Host,
    ys: Host,
    upper_only: bool,
    all_buffers: Host,
    grad: Host,
    grad_xs: Host,
    grad_ys: Host,
) -> None:
    """`gA = 2·g·perm A·conj(∂ perm A / ∂A)`. Each task adds to its own `grad_ys[task]`."""
    zeros = line(xs)
    _, n, modes, _ = xs.shape
    buffers = all_buffers[task]
    slopes = buffers[_SLOPES]
    grad_x = buffers[_GRAD_X]
    for row in range(task, len(xs), tasks):
        clear(zeros, grad_x, n * modes)
        for group in range(row // lanes(zeros) if upper_only else 0, len(ys)):
            _begin(zeros, xs[row], ys[group], buffers[_OVERLAPS], buffers[_ROW_SUMS])
            first = group * lanes(zeros)
            grad_fidelity = load_some(zeros, grad[row], first, grad.shape[1] - first)
            grad_permanent = scaled(_differentiate(zeros, n, buffers), 2 * grad_fidelity)
            for entry in range(n * n):
                put(slopes, entry, product(grad_permanent, conjugate(get(zeros, slopes, entry))))
            _pull_back(zeros, xs[row], ys[group], slopes, grad_x, grad_ys[task, group])
        for photon in range(n):
            for mode in range(modes):
                real, imag = get(zeros, grad_x, photon * modes + mode)
                grad_xs[row, photon, mode, 0] = total(real)
                grad_xs[row, photon, mode, 1] = total(imag)


def _into_lanes(ys: Host) -> Host:
    """From `(rows, ...)` to `(groups, reals, lanes)`, padded with zeros."""
    width = CACHE_LINE // ys.itemsize
    groups = math.ceil(len(ys) / width)
    padded = np.zeros((groups * width, ys[0].size), ys.dtype)
    padded[: len(ys)] = ys.reshape(len(ys), -1)
    packed = aligned_zeros((groups, ys[0].size, width), ys.dtype)
    packed[...] = padded.reshape(groups, width, -1).swapaxes(1, 2)
    return packed


class TunedFidelities:
    """Maps two arrays `(rows, photons, modes, 2)` to `(len(xs), len(ys))`.

    With `upper_only`, entries below the diagonal may be left at zero, and their gradient must be zero.
    """

    def __init__(self, upper_only: bool) -> None:
        self._upper_only = upper_only

    def working_bytes(self, threads: int, xs: Host, ys: Host) -> int:
        """The most that a backward pass allocates, with the copies of the matrix that its caller makes."""
        return 4 * xs.itemsize * len(xs) * len(ys) + xs.nbytes + (threads + 3) * ys.nbytes

    def _arguments(self, threads: int, xs: Host, ys: Host) -> tuple[int, Host, Host, bool, Host]:
        """What both kernels take first."""
        _, n, modes, _ = xs.shape
        packed = _into_lanes(ys)
        work = len(xs) * len(packed) * n * (n * modes + 2**n)
        tasks = min(use_threads(threads), len(xs)) if work > WORTH_SHARING else 1
        buffers = aligned_zeros((tasks, _BUFFERS, 2 * packed.shape[2] * n * max(n, modes)), xs.dtype)
        return tasks, xs, packed, self._upper_only, buffers

    def forward(self, threads: int, xs: Host, ys: Host) -> Host:
        out = np.zeros((len(xs), len(ys)), xs.dtype)
        _forward(*self._arguments(threads, xs, ys), out)
        return out

    def backward(self, threads: int, grad: Host, xs: Host, ys: Host) -> tuple[Host, ...]:
        arguments = self._arguments(threads, xs, ys)
        tasks, _, packed, _, _ = arguments
        grad_xs = np.empty_like(xs)
        by_task = aligned_zeros((tasks, *packed.shape), ys.dtype)
        _backward(*arguments, grad, grad_xs, by_task)
        grad_ys = by_task.sum(axis=0).swapaxes(1, 2).reshape(-1, *ys.shape[1:])[: len(ys)]
        return grad_xs, np.ascontiguousarray(grad_ys)
