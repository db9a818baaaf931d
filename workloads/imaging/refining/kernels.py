"""The solver's steps as fused passes on the CPU, in the symbols of solver.py.

Waves have the shape `(views, modes, h, pitch)`. Complex arrays arrive as pairs of reals, and a flat index counts
pixels. A task owns some rows of the frame, or in `pull_object` of the object, so no two write to the same pixel.
The structures arrive as plain tuples and are named inside, as numba's dispatcher is slow on named ones.
"""

from typing import Any, NamedTuple, TypeAlias

from backends.jit import inline, routine, share
from backends.simd import Vec, lanes, line, load_some, sqrt, total
from backends.threads import threaded
from workloads.base import Host
from workloads.imaging.refining.pixels import Pixels, add_to, conj_times, dot, plus, product, read, scaled, write
from workloads.imaging.refining.state import DARK, FLUX_PULL, MISFIT, POWER, PULL, STIFFNESS

Fields: TypeAlias = tuple[Any, ...]  # the fields of one of the named tuples below, as a plain tuple


class Ramps(NamedTuple):
    """Each view's plane `down ⊗ across`."""

    down: Host
    across: Host


class UnknownArrays(NamedTuple):
    """The memory of an `Unknown`."""

    value: Host
    velocity: Host
    pull: Host
    weight: Host


class DetectorArrays(NamedTuple):
    amplitudes: Host  # y
    valid: Host  # one plane, or one for each view
    per_gain: float  # on the intensity of a wave, which undoes the FFT's gain
    refines_background: bool


@inline
def _row_of(waves: Host, view: int, mode: int, row: int) -> int:
    _, modes, height, pitch = waves.shape
    return ((view * modes + mode) * height + row) * (pitch // 2)


@inline
def _ramp(ramps: Ramps, view: int, row: int, column: int) -> Pixels:
    width = ramps.across.shape[1] // 2
    across = read(ramps.across, view * width + column, width - column)
    re = ramps.down[view, 2 * row]
    im = ramps.down[view, 2 * row + 1]
    return Pixels(across.re * re - across.im * im, across.re * im + across.im * re)


@threaded
def modulate(task: int, tasks: int, waves: Host, planes: Host, ramps_fields: Fields, overwrite: bool) -> None:
    """Multiply the waves by `plane · ramp`, or overwrite them with it. One plane serves all modes, or each has one."""
    ramps = Ramps(*ramps_fields)
    _, modes, height, _ = waves.shape
    width = ramps.across.shape[1] // 2
    first, end = share(height, task, tasks)
    for view in range(len(ramps.down)):
        for mode in range(modes):
            for row in range(first, end):
                at = _row_of(waves, view, mode, row)
                in_plane = _row_of(planes, 0, mode % planes.shape[1], row)
                for i in range(0, width, lanes(line(waves))):
                    factor = product(read(planes, in_plane + i, width - i), _ramp(ramps, view, row, i))
                    if not overwrite:
                        factor = product(factor, read(waves, at + i, width - i))
                    write(waves, at + i, factor, width - i)


@threaded
def illuminate(
    task: int, tasks: int, waves: Host, probes: Host, x: Host, corners: Host, flux: Host, weight: Host
) -> None:
    """Move the shifted probes from `waves` to `probes`, leave `ψ` there, and add `f |x|²` to the probe's weight."""
    height, width = weight.shape
    columns = x.shape[2] // 2
    first, end = share(height, task, tasks)
    for view in range(len(corners)):
        for row in range(first, end):
            in_x = (corners[view, 0] + row) * columns + corners[view, 1]
            for i in range(0, width, lanes(line(waves))):
                count = width - i
                patch = read(x, in_x + i, count)
                add_to(weight, row * width + i, dot(patch, patch) * flux[view], count)
                for mode in range(waves.shape[1]):
                    at = _row_of(waves, view, mode, row) + i
                    probe = read(waves, at, count)
                    write(probes, at, probe, count)
                    write(waves, at, product(probe, patch), count)


@inline
def _intensity(waves: Host, view: int, row: int, column: int, count: int) -> Vec:
    result = line(waves)
    for mode in range(waves.shape[1]):
        wave = read(waves, _row_of(waves, view, mode, row) + column, count)
        result += dot(wave, wave)
    return result


@threaded
def compare(
    task: int, tasks: int, waves: Host, views: Host, detector_fields: Fields, background_fields: Fields, sums: Host
) -> None:
    """Multiply the waves at the detector by `q = y / a − 1`. `sums` has the shape `(tasks, views, SUMS)`."""
    detector = DetectorArrays(*detector_fields)
    background = UnknownArrays(*background_fields)
    _, height, width = detector.amplitudes.shape
    zeros = line(waves)
    first, end = share(height, task, tasks)
    for view in range(len(views)):
        in_data = views[view] * height * width
        valid_plane = views[view] % len(detector.valid)
        in_valid = valid_plane * height * width
        for row in range(first, end):
            misfit = zeros
            flux_pull = zeros
            power = zeros
            for i in range(0, width, lanes(zeros)):
                at = row * width + i
                count = width - i
                valid = load_some(zeros, detector.valid, in_valid + at, count)
                intensity = _intensity(waves, view, row, i, count) * detector.per_gain
                a = sqrt(intensity + load_some(zeros, background.value, at, count) + DARK)
                y = load_some(zeros, detector.amplitudes, in_data + at, count)
                gap = (y - a) * valid
                per_a = 1.0 / a
                q = gap * per_a
                misfit += gap * gap
                flux_pull += q * intensity
                power += valid * intensity
                if detector.refines_background:
                    add_to(background.pull, at, q, count)
                    add_to(background.weight, at, per_a * per_a, count)
                for mode in range(waves.shape[1]):
                    in_waves = _row_of(waves, view, mode, row) + i
                    wave = read(waves, in_waves, count)
                    write(waves, in_waves, scaled(wave, q * detector.per_gain), count)
            sums[task, view, MISFIT] += total(misfit)
            sums[task, view, FLUX_PULL] += total(flux_pull)
            sums[task, view, POWER] += total(power)


@inline
def _twice_slope(x: Host, at: int, step: int, count: int) -> Pixels:
    after = read(x, at + step, count)
    before = read(x, at - step, count)
    return Pixels(after.re - before.re, after.im - before.im)


@routine
def _pull_row(
    waves: Host, probes: Host, view: int, row: int, in_x: int, width: int, x: UnknownArrays, sums: Host
) -> None:
    """Do `pull_object` for one row of a view. `sums` is the view's own, or empty if the positions stay."""
    zeros = line(waves)
    columns = x.weight.shape[1]
    pull_down = zeros
    pull_across = zeros
    stiff_down = zeros
    stiff_across = zeros
    for i in range(0, width, lanes(zeros)):
        at = in_x + i
        count = width - i
        patch = read(x.value, at, count)
        pull = Pixels(zeros, zeros)
        weight = zeros
        for mode in range(waves.shape[1]):
            in_waves = _row_of(waves, view, mode, row) + i
            probe = read(probes, in_waves, count)
            change = read(waves, in_waves, count)
            pull = plus(pull, conj_times(probe, change))
            weight += dot(probe, probe)
            write(waves, in_waves, conj_times(patch, change), count)
        write(x.pull, at, plus(read(x.pull, at, count), pull), count)
        add_to(x.weight, at, weight, count)
        if len(sums):
            down = _twice_slope(x.value, at, columns, count)
            across = _twice_slope(x.value, at, 1, count)
            pull_down += dot(down, pull)
            stiff_down += weight * dot(down, down)
            pull_across += dot(across, pull)
            stiff_across += weight * dot(across, across)
    if len(sums):
        sums[PULL] += total(pull_down) / 2
        sums[PULL + 1] += total(pull_across) / 2
        sums[STIFFNESS] += total(stiff_down) / 4
        sums[STIFFNESS + 1] += total(stiff_across) / 4


@threaded
def pull_object(
    task: int, tasks: int, waves: Host, probes: Host, corners: Host, width: int, x_fields: Fields, sums: Host
) -> None:
    """From `Δ` in the waves, add to the pulls and weights of the object and the positions. It leaves `conj(x) Δ`."""
    x = UnknownArrays(*x_fields)
    columns = x.weight.shape[1]
    for view in range(len(corners)):
        top = corners[view, 0]
        left = corners[view, 1]
        # The tasks take the object's rows in turn, which gives each an equal share of any patch.
        for row in range((task - top) % tasks, waves.shape[2], tasks):
            _pull_row(waves, probes, view, row, (top + row) * columns + left, width, x, sums[task, view])


@threaded
def pull_probe(task: int, tasks: int, waves: Host, ramps_fields: Fields, pull: Host) -> None:
    """Add `Σ conj(ramp) · wave` over the views to `pull`, which has the shape `(1, modes, h, pitch)`."""
    ramps = Ramps(*ramps_fields)
    _, modes, height, _ = waves.shape
    width = ramps.across.shape[1] // 2
    first, end = share(height, task, tasks)
    for mode in range(modes):
        for row in range(first, end):
            at = _row_of(pull, 0, mode, row)
            for i in range(0, width, lanes(line(waves))):
                so_far = read(pull, at + i, width - i)
                for view in range(len(ramps.down)):
                    wave = read(waves, _row_of(waves, view, mode, row) + i, width - i)
                    so_far = plus(so_far, conj_times(_ramp(ramps, view, row, i), wave))
                write(pull, at + i, so_far, width - i)


@threaded
def descend(task: int, tasks: int, planes_fields: Fields, length: float, momentum: float, least: float) -> None:
    """`step = length · pull / (weight + least)` and `v = μ v + step`. The value then gains `step + μ v`."""
    planes = UnknownArrays(*planes_fields)
    zeros = line(planes.weight)
    size = planes.weight.size
    first, end = share(size, task, tasks)
    for plane in range(len(planes.value)):
        for i in range(first, end, lanes(zeros)):
            at = plane * size + i
            count = end - i
            weight = load_some(zeros, planes.weight, i, count) + least
            step = scaled(read(planes.pull, at, count), length / weight)
            velocity = plus(scaled(read(planes.velocity, at, count), momentum), step)
            write(planes.velocity, at, velocity, count)
            gain = plus(step, scaled(velocity, momentum))
            write(planes.value, at, plus(read(planes.value, at, count), gain), count)
