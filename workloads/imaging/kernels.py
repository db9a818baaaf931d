"""The solver's passes over the detector on the CPU, and the arithmetic on each view's numbers.

The symbols are those of solver.py. `G p` is read once and overwritten with `e`. That needs no `t'`, which is known
only after the whole pass: the new message is linear in `Gᴴe`, so `t'` enters through factors in object_kernels.py.

Complex arrays arrive as pairs of reals, and the rows of `waves` are padded to a pitch. Structures arrive as plain
tuples and are named inside, as numba's dispatcher is slow on named ones.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from backends.jit import inline, serial, share
from backends.simd import keep, lanes, line, load_some, maximum, minimum, prefetch, store_some, times, total, weave
from backends.threads import threaded
from workloads.base import Host
from workloads.imaging.damping import MISFIT, STEP
from workloads.imaging.state import GAMMA, LEAST_SHARE, LEAST_VARIANCE, POSTERIOR, TAU, TINY
from workloads.imaging.vectors import Factor, as_factor, product, rsqrt, squared_moduli, where_nan

Fields: TypeAlias = tuple[Any, ...]  # the fields of a named tuple, as a plain one
AHEAD = 512  # pixels that a pass asks for in advance, as the CPU's own prefetching stops at the end of each page

# The columns of `Views.factors`, which has a row for each view. With `wave = mask · x + r`, the next message is
# `of_correction · Gᴴe + of_old_wave · wave + of_old_message · s`, and then `p = of_wave · wave − of_message · s`.
FACTORS = range(6)
OF_CORRECTION, OF_OLD_WAVE, OF_OLD_MESSAGE, WEIGHT, OF_WAVE, OF_MESSAGE = FACTORS  # the weight is γ


class Views(NamedTuple):
    """The numbers that each view has."""

    precisions: Host  # t, γ and τ
    factors: Host  # in the working precision
    sums: Host  # (tasks, views + 1): each task's part of a sum over a view, and last its part of the misfit
    pixels: int  # of a view
    gain: float  # of the FFT
    noise_variance: float  # v


@inline
def _sum_of_tasks(views: Views, column: int) -> float:
    result = 0.0
    for task in range(len(views.sums)):
        result += views.sums[task, column]
    return result


@inline
def _variance_and_share(views: Views, view: int) -> tuple[float, float]:
    """`u`, and `1 − g`: the share of the prediction in the posterior."""
    u = max(1 / views.precisions[view, TAU], LEAST_VARIANCE)
    v = views.noise_variance
    return u, 2 * v / (u + 2 * v)


@threaded
def measure(task: int, tasks: int, waves: Host, amplitudes: Host, fields: Fields, cap: float, adapts: bool) -> None:
    """`ρ = y / |G p|`, `e = (ρ − 1) G p` and `q / u = 1 − g + g ρ / 2`. A bad pixel's `y` is NaN.

    It overwrites `G p` with `e`, and leaves each view's `Σ q` in `sums`, and with `adapts` the misfit.
    """
    views = Views(*fields)
    count, height, width = amplitudes.shape
    zeros = line(waves)
    first, end = share(count * height, task, tasks)
    misfit = 0.0
    for view in range(count):
        u, kept = _variance_and_share(views, view)
        sum_q = 0.0
        for row in range(max(first, view * height), min(end, (view + 1) * height)):
            row_q = row_misfit = zeros
            for column in range(0, width, lanes(zeros)):
                at = row * waves.shape[2] + 2 * column
                left = width - column
                prefetch(waves, at + 2 * AHEAD)
                prefetch(waves, at + 2 * AHEAD + lanes(zeros))
                prefetch(amplitudes, row * width + column + AHEAD)
                p = load_some(times(zeros, 2), waves, at, 2 * left) * (1 / views.gain)
                y = load_some(zeros, amplitudes, row * width + column, left)
                square = maximum(squared_moduli(p), TINY * TINY)  # |G p|²
                inverse = rsqrt(square)  # 1 / |G p|
                rho = y * inverse
                change = where_nan(y, zeros, rho - 1.0)
                e = p * weave(change, change)
                store_some(waves, at, e, 2 * left)
                q_over_u = where_nan(y, zeros + 1.0, rho * ((1 - kept) / 2) + kept)
                limited = minimum(maximum(q_over_u, TINY / u), cap)
                row_q += keep(limited, left)
                if adapts:
                    # The misfit is |z| − y, where |z| = |y + gap|. Noise can make y + gap negative.
                    gap = (square * inverse - y) * kept
                    gap = where_nan(y, zeros, maximum(gap, y * -2.0 - gap))
                    row_misfit += gap * gap
            sum_q += total(row_q)
            misfit += total(row_misfit)
        views.sums[task, view] = u * sum_q
    views.sums[task, count] = misfit


@serial
def plan_messages(fields: Fields, schedule: Host) -> None:
    """Update `γ`, and find the factors of the next `s = (1 − d) (t' g Gᴴe + (t' − 1 / u) p) / γ' + d s`."""
    views = Views(*fields)
    step = schedule[STEP]
    precisions = views.precisions
    factors = views.factors
    d = 1 - step
    for view in range(len(precisions)):
        t = views.pixels / _sum_of_tasks(views, view)  # t'
        u, kept = _variance_and_share(views, view)
        fresh = max(t - 1 / u, LEAST_SHARE * t)  # γ'
        old = precisions[view, GAMMA]
        of_prediction = step * (t - 1 / u) / fresh / precisions[view, TAU]
        factors[view, OF_CORRECTION] = step * t * (1 - kept) / fresh / views.gain
        factors[view, OF_OLD_WAVE] = of_prediction * precisions[view, POSTERIOR]
        factors[view, OF_OLD_MESSAGE] = d - of_prediction * old
        deviation = step / np.sqrt(fresh) + (d / np.sqrt(old) if d else 0.0)  # γ^−½
        gamma = 1 / (deviation * deviation)
        precisions[view, GAMMA] = gamma
        factors[view, WEIGHT] = gamma
    schedule[MISFIT] = _sum_of_tasks(views, len(precisions))


@serial
def plan_predictions(fields: Fields) -> None:
    """`t = 1 / ⟨w / P⟩`, `τ = t − γ`, and the factors of the next `p`."""
    views = Views(*fields)
    for view in range(len(views.precisions)):
        t = views.pixels / _sum_of_tasks(views, view)
        gamma = views.precisions[view, GAMMA]
        tau = max(t - gamma, LEAST_SHARE * t)
        views.precisions[view, POSTERIOR] = t
        views.precisions[view, TAU] = tau
        views.factors[view, OF_WAVE] = t / tau
        views.factors[view, OF_MESSAGE] = gamma / tau


@threaded
def modulate(task: int, tasks: int, waves: Host, mask: Host, sign: float) -> None:
    """Multiply the one view of a model with later masks by `mask`, or with `sign = −1` by its conjugate."""
    height, width = mask.shape
    zeros = line(waves)
    first, end = share(height, task, tasks)
    for row in range(first, end):
        for i in range(0, width, lanes(zeros)):
            at = row * waves.shape[2] + i
            left = width - i
            factor = as_factor(load_some(zeros, mask, row * width + i, left))
            wave = product(Factor(factor.re, factor.im * sign), load_some(zeros, waves, at, left))
            store_some(waves, at, wave, left)
