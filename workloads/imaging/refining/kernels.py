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

Fields: TypeAlias = tuple[Any, ...]  # those of one of the structures below


class Ramps(NamedTuple):
    """Each view's plane `down ⊗ across`."""

    down: Host
    across: Host


class Planes(NamedTuple):
    """The memory of an `Unknown`."""

    value: Host
    velocity: Host
    pull: Host
    weight: Host


class Detector(NamedTuple):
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
    re, im = ramps.down[view, 2 * row], ramps.down[view, 2 * row + 1]
    return Pixels(across.re * re - across.im * im, across.re * im + across.im * re)


@threaded
def modulate(task: int, tasks: int, waves: Host, planes: Host, ramps_fields: Fields, overwrite: bool) -> None:
    """Multiply the waves by `plane · ramp`, or overwrite them with it. One plane serves all modes, or each has one."""
    ramps = Ramps(*ramps_fields)
    (_, modes, height, _), width = waves.shape, ramps.across.shape[1] // 2
    first, end = share(height, task, tasks)
    for view in range(len(ramps.down)):
        for mode in range(modes):
            for row in range(first, end):
                at, in_plane = _row_of(waves, view, mode, row), _row_of(planes, 0, mode % planes.shape[1], row)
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
    (height, width), columns = weight.shape, x.shape[2] // 2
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
    """Multiply the waves at the detector by `q`. `sums` has the shape `(tasks, views, SUMS)`."""
    detector = Detector(*detector_fields)
    background = Planes(*background_fields)
    (_, height, width), zeros = detector.amplitudes.shape, line(waves)
    first, end = share(height, task, tasks)
    for view in range(len(views)):
        in_data, in_valid = views[view] * height * width, views[view] % len(detector.valid) * height * width
        for row in range(first, end):
            misfit, flux_pull, power = zeros, zeros, zeros
            for i in range(0, width, lanes(zeros)):
                at, count = row * width + i, width - i
                valid = load_some(zeros, detector.valid, in_valid + at, count)
                intensity = _intensity(waves, view, row, i, count) * detector.per_gain
                a = sqrt(intensity + load_some(zeros, background.value, at, count) + DARK)
                gap, per_a = (load_some(zeros, detector.amplitudes, in_data + at, count) - a) * valid, 1.0 / a
                q = gap * per_a
                misfit, flux_pull, power = misfit + gap * gap, flux_pull + q * intensity, power + valid * intensity
                if detector.refines_background:
                    add_to(background.pull, at, q, count)
                    add_to(background.weight, at, per_a * per_a, count)
                for mode in range(waves.shape[1]):
                    in_waves = _row_of(waves, view, mode, row) + i
                    write(waves, in_waves, scaled(read(waves, in_waves, count), q * detector.per_gain), count)
            sums[task, view, MISFIT] += total(misfit)
            sums[task, view, FLUX_PULL] += total(flux_pull)
            sums[task, view, POWER] += total(power)


@inline
def _twice_slope(x: Host, at: int, step: int, count: int) -> Pixels:
    after, before = read(x, at + step, count), read(x, at - step, count)
    return Pixels(after.re - before.re, after.im - before.im)


@routine
def _pull_row(waves: Host, probes: Host, view: int, row: int, in_x: int, width: int, x: Planes, sums: Host) -> None:
    """`sums` is the view's own, or empty if the positions stay."""
    zeros, columns = line(waves), x.weight.shape[1]
    pull_down, pull_across, stiff_down, stiff_across = zeros, zeros, zeros, zeros
    for i in range(0, width, lanes(zeros)):
        at, count = in_x + i, width - i
        patch, pull, weight = read(x.value, at, count), Pixels(zeros, zeros), zeros
        for mode in range(waves.shape[1]):
            in_waves = _row_of(waves, view, mode, row) + i
            probe, change = read(probes, in_waves, count), read(waves, in_waves, count)
            pull, weight = plus(pull, conj_times(probe, change)), weight + dot(probe, probe)
            write(waves, in_waves, conj_times(patch, change), count)
        write(x.pull, at, plus(read(x.pull, at, count), pull), count)
        add_to(x.weight, at, weight, count)
        if len(sums):
            down, across = _twice_slope(x.value, at, columns, count), _twice_slope(x.value, at, 1, count)
            pull_down, stiff_down = pull_down + dot(down, pull), stiff_down + weight * dot(down, down)
            pull_across, stiff_across = pull_across + dot(across, pull), stiff_across + weight * dot(across, across)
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
    x = Planes(*x_fields)
    # The tasks take the object's rows in turn, which gives each an equal share of any patch.
    columns = x.weight.shape[1]
    for view in range(len(corners)):
        top, left = corners[view, 0], corners[view, 1]
        for row in range((task - top) % tasks, waves.shape[2], tasks):
            _pull_row(waves, probes, view, row, (top + row) * columns + left, width, x, sums[task, view])


@threaded
def pull_probe(task: int, tasks: int, waves: Host, ramps_fields: Fields, pull: Host) -> None:
    """Add `Σ conj(ramp) · wave` over the views to `pull`, which has the shape `(1, modes, h, pitch)`."""
    ramps = Ramps(*ramps_fields)
    (_, modes, height, _), width = waves.shape, ramps.across.shape[1] // 2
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
    """`least` is added to all weights."""
    planes = Planes(*planes_fields)
    zeros, size = line(planes.weight), planes.weight.size
    first, end = share(size, task, tasks)
    for plane in range(len(planes.value)):
        for i in range(first, end, lanes(zeros)):
            at, count = plane * size + i, end - i
            step = scaled(read(planes.pull, at, count), length / (load_some(zeros, planes.weight, i, count) + least))
            velocity = plus(scaled(read(planes.velocity, at, count), momentum), step)
            write(planes.velocity, at, velocity, count)
            write(planes.value, at, plus(read(planes.value, at, count), plus(step, scaled(velocity, momentum))), count)
