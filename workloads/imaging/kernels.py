"""The solver's steps as fused passes on the CPU. Complex arrays arrive as pairs of reals.

With `ratio = y / |p|`, the posterior variance is linear in `ratio`, and the new message is `p` times
something linear in it. So neither `p` nor `z` is stored: both passes recompute `p` from the wave and the
old message, which costs less than the memory traffic would.
"""

from typing import Any

import numpy as np

from backends.jit import inline, parallel, prange, routine, share
from backends.simd import (
    Vec,
    even,
    keep,
    lanes,
    line,
    load_some,
    maximum,
    minimum,
    odd,
    sqrt,
    store_some,
    times,
    total,
    weave,
)
from workloads.base import Host
from workloads.imaging.problem import LEAST_SHARE, TINY
from workloads.imaging.state import GAMMA, POSTERIOR, TAU


@inline
def _read(array: Host, at: int, count: int) -> tuple[Vec, Vec]:
    pairs = load_some(times(line(array), 2), array, 2 * at, 2 * count)
    return even(pairs), odd(pairs)


@inline
def _write(array: Host, at: int, re: Vec, im: Vec, count: int) -> None:
    store_some(array, 2 * at, weave(re, im), 2 * count)


@inline
def _predict(arrays: Any, row: int, column: int, of_wave: float, of_message: float) -> tuple[Vec, ...]:
    """`p`, `ratio` and the old message, for a vector of pixels. Rows count through all views."""
    waves, messages, amplitudes = arrays
    width = amplitudes.shape[2]
    wave = _read(waves, row * (waves.shape[2] // 2) + column, width - column)
    old = _read(messages, row * width + column, width - column)
    re, im = wave[0] * of_wave - old[0] * of_message, wave[1] * of_wave - old[1] * of_message
    y = load_some(line(amplitudes), amplitudes, row * width + column, width - column)
    return re, im, y / maximum(sqrt(re * re + im * im), TINY), old[0], old[1]


@routine
def _reduce_task(task: int, arrays: Any, scalars: Host, sums: Host, gain: float, v: float, cap: float) -> None:
    (views, height, width), zeros = arrays[2].shape, line(arrays[2])
    first, end = share(views * height, task, len(sums))
    for row in range(first, end):
        view = row // height
        u = 1 / scalars[view, TAU]
        of_wave, of_message = scalars[view, POSTERIOR] * u / gain, scalars[view, GAMMA] * u
        slope, offset = u * u / (2 * (u + 2 * v)), 2 * u * v / (u + 2 * v)
        variance = zeros
        for column in range(0, width, lanes(zeros)):
            ratio = _predict(arrays, row, column, of_wave, of_message)[2]
            variance += keep(minimum(maximum(ratio * slope + offset, TINY), cap * u), width - column)
        sums[task, view] += total(variance)


@parallel
def reduce(arrays: Any, scalars: Host, sums: Host, gain: float, v: float, cap: float) -> None:
    """Add each task's part of each view's `Σ q` to its row of `sums`."""
    for task in prange(len(sums)):
        _reduce_task(np.intp(task), arrays, scalars, sums, gain, v, cap)


@inline
def _take_mean(sums: Host, view: int, pixels: int) -> float:
    result = 0.0
    for task in range(len(sums)):
        result += sums[task, view]
        sums[task, view] = 0
    return result / pixels


@routine
def _plan_messages(scalars: Host, sums: Host, factors: Host, pixels: int, gain: float, v: float, d: float) -> None:
    for view in range(len(scalars)):
        t, tau, old = 1 / _take_mean(sums, view, pixels), scalars[view, TAU], scalars[view, GAMMA]
        u, gamma = 1 / tau, max(t - tau, LEAST_SHARE * t)
        factors[view, 0], factors[view, 1] = scalars[view, POSTERIOR] * u / gain, old * u
        factors[view, 2] = (1 - d) * t * u / (u + 2 * v) / gamma
        factors[view, 3] = (1 - d) * (t * 2 * v / (u + 2 * v) - tau) / gamma
        scalars[view, GAMMA] = ((1 - d) * gamma**-0.5 + d * old**-0.5) ** -2.0 if d else gamma


@routine
def _measure_task(task: int, tasks: int, arrays: Any, factors: Host, d: float) -> None:
    waves, messages, amplitudes = arrays
    views, height, width = amplitudes.shape
    first, end = share(views * height, task, tasks)
    for row in range(first, end):
        f = factors[row // height]
        of_wave, of_message, slope, offset = f[0], f[1], f[2], f[3]
        for column in range(0, width, lanes(line(waves))):
            re, im, ratio, old_re, old_im = _predict(arrays, row, column, of_wave, of_message)
            scale = ratio * slope + offset
            re, im = re * scale + old_re * d, im * scale + old_im * d
            _write(messages, row * width + column, re, im, width - column)
            _write(waves, row * (waves.shape[2] // 2) + column, re, im, width - column)


@parallel
def measure(arrays: Any, scalars: Host, sums: Host, factors: Host, gain: float, v: float, d: float) -> None:
    _plan_messages(scalars, sums, factors, arrays[2].shape[1] * arrays[2].shape[2], gain, v, d)
    for task in prange(len(sums)):
        _measure_task(np.intp(task), len(sums), arrays, factors, d)


@routine
def _modulate_task(task: int, tasks: int, waves: Host, mask: Host, sign: float) -> None:
    pitch, width = waves.shape[2] // 2, mask.shape[1] // 2
    first, end = share(len(mask), task, tasks)
    for row in range(first, end):
        for column in range(0, width, lanes(line(waves))):
            re, im = _read(waves, row * pitch + column, width - column)
            m_re, m_im = _read(mask, row * width + column, width - column)
            m_im *= sign
            _write(waves, row * pitch + column, re * m_re - im * m_im, re * m_im + im * m_re, width - column)


@parallel
def modulate(tasks: int, waves: Host, mask: Host, sign: float) -> None:
    """For one view, as the models with later masks have."""
    for task in prange(tasks):
        _modulate_task(np.intp(task), tasks, waves, mask, sign)


@routine
def _gather_row(row: int, waves: Host, model: Any, x: Host, precision: Host, scalars: Host, gain: float) -> None:
    """One row of `x`, and the reciprocal of its precision, from the views that cover it."""
    masks, reference, has_reference, prior, positions, spans, firsts, covering = model
    height, width, pitch, zeros = waves.shape[1], masks.shape[2] // 2, waves.shape[2] // 2, line(waves)
    left, right, origin = spans[row, 0], spans[row, 1], row * prior.shape[1]
    for i in range(left, right, lanes(zeros)):
        _write(x, origin + i, zeros, zeros, right - i)
        store_some(precision, i, load_some(zeros, prior, origin + i, right - i), right - i)
    for view in covering[firsts[row] : firsts[row + 1]]:
        r, shift, gamma = row - positions[view, 0], positions[view, 1], scalars[view, GAMMA]
        in_waves, in_masks = (view * height + r) * pitch, (view % len(masks) * height + r) * width
        for i in range(0, width, lanes(zeros)):
            count = width - i
            re, im = _read(waves, in_waves + i, count)
            re, im = re * (gamma / gain), im * (gamma / gain)
            if has_reference:
                known = _read(reference, r * width + i, count)
                re, im = re - known[0] * gamma, im - known[1] * gamma
            m_re, m_im = _read(masks, in_masks + i, count)
            x_re, x_im = _read(x, origin + shift + i, count)
            _write(x, origin + shift + i, x_re + m_re * re + m_im * im, x_im + m_re * im - m_im * re, count)
            weight = (m_re * m_re + m_im * m_im) * gamma
            store_some(precision, shift + i, load_some(zeros, precision, shift + i, count) + weight, count)
    for i in range(left, right, lanes(zeros)):
        variance = 1.0 / load_some(zeros, precision, i, right - i)
        x_re, x_im = _read(x, origin + i, right - i)
        _write(x, origin + i, x_re * variance, x_im * variance, right - i)
        store_some(precision, i, variance, right - i)


@routine
def _scatter_row(row: int, waves: Host, model: Any, x: Host, variance: Host, sums: Host) -> None:
    """Light the views that cover one row of `x`, and add to their `Σ w / P`."""
    masks, reference, has_reference, prior, positions, _, firsts, covering = model
    height, width, pitch, zeros = waves.shape[1], masks.shape[2] // 2, waves.shape[2] // 2, line(waves)
    for view in covering[firsts[row] : firsts[row + 1]]:
        r, shift, spread = row - positions[view, 0], positions[view, 1], zeros
        in_waves, in_masks = (view * height + r) * pitch, (view % len(masks) * height + r) * width
        for i in range(0, width, lanes(zeros)):
            count = width - i
            m_re, m_im = _read(masks, in_masks + i, count)
            x_re, x_im = _read(x, row * prior.shape[1] + shift + i, count)
            re, im = m_re * x_re - m_im * x_im, m_re * x_im + m_im * x_re
            if has_reference:
                known = _read(reference, r * width + i, count)
                re, im = re + known[0], im + known[1]
            _write(waves, in_waves + i, re, im, count)
            spread += (m_re * m_re + m_im * m_im) * load_some(zeros, variance, shift + i, count)
        sums[view] += total(spread)


@routine
def _finish_views(scalars: Host, sums: Host, pixels: int, gather: bool) -> None:
    for view in range(len(scalars)):
        t = 1 / _take_mean(sums, view, pixels)
        if gather:
            scalars[view, POSTERIOR], scalars[view, TAU] = t, max(t - scalars[view, GAMMA], LEAST_SHARE * t)


@parallel
def combine(
    gather: bool, bounds: Host, waves: Host, model: Any, x: Host, scratch: Host, scalars: Host, sums: Host, gain: float
) -> None:
    """Row by row of the object, so that a row's waves are still in cache when they are overwritten."""
    for task in prange(len(sums)):
        for row in range(bounds[task], bounds[task + 1]):
            if gather:
                _gather_row(row, waves, model, x, scratch[task], scalars, gain)
            _scatter_row(row, waves, model, x, scratch[task], sums[task])
    _finish_views(scalars, sums, waves.shape[1] * (model[0].shape[2] // 2), gather)
