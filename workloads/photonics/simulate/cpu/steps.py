"""What each kind of step does to the light, and how it is undone.

Let `(ga, gb)` be the loss's gradient for the light `(a, b)` just behind an element, and `x·y = Re(conj(x)·y)`.

    phase       a ← a·cos φ + i·a·sin φ                 ∂L/∂φ = ga·(i·a)
    splitter    a ← a·cos θ + i·b·sin θ, and b alike    ∂L/∂θ = ga·(i·b) + gb·(i·a)

Each element is unitary, so the same element with the opposite angle takes both the light and its gradient back
to where they were in front of it. The adjoint therefore keeps no tape.

A cell is a splitter θ₁, a phase φ₁ on `a`, a splitter θ₂ and a phase φ₂ on `a`. The functions for cells take their
kind as a constant, so the compiler makes a version of the loop for each.

`light[wire]` is a row of complex numbers, as pairs of reals: one for each input and photon. Since
`i·z = swap(z) ⊙ (-1, 1)`, those signs go into each sine once, and into each sum at its end.
"""

from typing import NamedTuple

from backends.jit import inline, routine
from backends.simd import Vec, conj, item, lanes, line, load, sized, store, swap, total
from workloads.base import Host
from workloads.photonics.simulate.cpu.program import BALANCED_CELLS, CELLS, HALF_CELLS

_BALANCED = 0.5**0.5
_COMPLEX = (0, 0)  # the width of one number


class StepSpan(NamedTuple):
    """Where a step acts: on `used` reals from `upper` and `lower` on, with the angles from `first` on."""

    upper: int
    lower: int
    used: int
    first: int
    size: int  # its cells, a matrix's rows, or the photons for a step that has an angle for each input


class _Turn(NamedTuple):
    """An angle, as the two factors that a phase or a splitter needs."""

    cos: float
    i_sin: Vec  # (-sin, sin)


@inline
def _i(zeros: Vec) -> Vec:
    """The signs `(-1, 1)`, with which `i·z = swap(z) ⊙ signs`."""
    return conj(zeros - 1)


@inline
def _turn(i: Vec, cos: float, sin: float) -> _Turn:
    return _Turn(cos, i * sin)


@inline
def _phase(a: Vec, by: _Turn) -> Vec:
    return a * by.cos + swap(a) * by.i_sin


@inline
def _split(a: Vec, b: Vec, by: _Turn) -> tuple[Vec, Vec]:
    return a * by.cos + swap(b) * by.i_sin, b * by.cos + swap(a) * by.i_sin


@inline
def _slope(sums: Vec) -> float:
    """`Σ g·(i·z)`, from the sums of `g ⊙ swap(z)`."""
    return -total(conj(sums))


@inline
def _cell(kind: int, i: Vec, cos: Host, sin: Host, at: int) -> tuple[_Turn, _Turn, _Turn, _Turn]:
    """A cell's θ₁, φ₁, θ₂ and φ₂. With the opposite `i`, they are the opposite angles."""
    first = _turn(i, item(cos, at), item(sin, at))
    second = _turn(i, item(cos, at + 1), item(sin, at + 1))
    if kind == CELLS:
        third = _turn(i, item(cos, at + 2), item(sin, at + 2))
        fourth = _turn(i, item(cos, at + 3), item(sin, at + 3))
        return first, second, third, fourth
    if kind == HALF_CELLS:
        return first, second, first, second  # the last two are not used
    balanced = _turn(i, cos.dtype.type(_BALANCED), cos.dtype.type(_BALANCED))
    return balanced, first, balanced, second


@inline
def apply_cells(kind: int, light: Host, span: StepSpan, cos: Host, sin: Host) -> None:
    full = line(light)
    apart = span.lower - span.upper
    for cell in range(span.size):
        at = span.first + cell * (4 if kind == CELLS else 2)
        theta1, phi1, theta2, phi2 = _cell(kind, _i(full), cos, sin, at)
        start = span.upper + 2 * cell * light.shape[1]
        for i in range(start, start + span.used, lanes(full)):
            a, b = _split(load(full, light, i), load(full, light, i + apart), theta1)
            a = _phase(a, phi1)
            if kind != HALF_CELLS:
                a, b = _split(a, b, theta2)
                a = _phase(a, phi2)
            store(light, i, a)
            store(light, i + apart, b)


@inline
def undo_cells(kind: int, light: Host, grad: Host, span: StepSpan, cos: Host, sin: Host, slopes: Host) -> None:
    full = line(light)
    apart = span.lower - span.upper
    for cell in range(span.size):
        at = span.first + cell * (4 if kind == CELLS else 2)
        start = span.upper + 2 * cell * light.shape[1]
        theta1, phi1, theta2, phi2 = _cell(kind, _i(full) * -1, cos, sin, at)
        by_theta1 = by_phi1 = by_theta2 = by_phi2 = full  # zeros
        for i in range(start, start + span.used, lanes(full)):
            a = load(full, light, i)
            b = load(full, light, i + apart)
            ga = load(full, grad, i)
            gb = load(full, grad, i + apart)
            if kind != HALF_CELLS:
                by_phi2 += ga * swap(a)
                a = _phase(a, phi2)
                ga = _phase(ga, phi2)
                by_theta2 += ga * swap(b) + gb * swap(a)
                a, b = _split(a, b, theta2)
                ga, gb = _split(ga, gb, theta2)

            by_phi1 += ga * swap(a)
            a = _phase(a, phi1)
            ga = _phase(ga, phi1)
            by_theta1 += ga * swap(b) + gb * swap(a)
            a, b = _split(a, b, theta1)
            ga, gb = _split(ga, gb, theta1)

            store(light, i, a)
            store(light, i + apart, b)
            store(grad, i, ga)
            store(grad, i + apart, gb)
        if kind == BALANCED_CELLS:
            slopes[at] = _slope(by_phi1)
            slopes[at + 1] = _slope(by_phi2)
        else:
            slopes[at] = _slope(by_theta1)
            slopes[at + 1] = _slope(by_phi1)
        if kind == CELLS:
            slopes[at + 2] = _slope(by_theta2)
            slopes[at + 3] = _slope(by_phi2)


@inline
def _apply_phase(like: Vec, light: Host, start: int, used: int, by: _Turn) -> None:
    for i in range(start, start + used, lanes(like)):
        store(light, i, _phase(load(like, light, i), by))


@inline
def _undo_phase(like: Vec, light: Host, grad: Host, start: int, used: int, back: _Turn) -> float:
    sums = like
    for i in range(start, start + used, lanes(like)):
        a = load(like, light, i)
        ga = load(like, grad, i)
        sums += ga * swap(a)
        store(light, i, _phase(a, back))
        store(grad, i, _phase(ga, back))
    return _slope(sums)


@inline
def apply_phase_step(light: Host, span: StepSpan, cos: Host, sin: Host) -> None:
    full = line(light)
    _apply_phase(full, light, span.upper, span.used, _turn(_i(full), cos[span.first], sin[span.first]))


@inline
def undo_phase_step(light: Host, grad: Host, span: StepSpan, cos: Host, sin: Host, slopes: Host) -> None:
    full = line(light)
    at = span.first
    slopes[at] = _undo_phase(full, light, grad, span.upper, span.used, _turn(_i(full), cos[at], -sin[at]))


@routine
def apply_input(is_phase: bool, light: Host, span: StepSpan, cos: Host, sin: Host) -> None:
    """A phase or a splitter whose angle depends on the input. `cos` and `sin` have an entry for each input."""
    one = sized(light, _COMPLEX)
    row_reals = 2 * span.size
    for row in range(len(cos)):
        by = _turn(_i(one), item(cos, row), item(sin, row))
        if is_phase:
            _apply_phase(one, light, span.upper + row * row_reals, row_reals, by)
            continue
        for i in range(row * row_reals, (row + 1) * row_reals, 2):
            a, b = _split(load(one, light, span.upper + i), load(one, light, span.lower + i), by)
            store(light, span.upper + i, a)
            store(light, span.lower + i, b)


@routine
def undo_input(is_phase: bool, light: Host, grad: Host, span: StepSpan, cos: Host, sin: Host, slopes: Host) -> None:
    """Undo `apply_input`, and add to `slopes`, which has an entry for each input."""
    one = sized(light, _COMPLEX)
    row_reals = 2 * span.size
    for row in range(len(cos)):
        back = _turn(_i(one), item(cos, row), -item(sin, row))
        sums = one
        if is_phase:
            slopes[row] += _undo_phase(one, light, grad, span.upper + row * row_reals, row_reals, back)
            continue
        for i in range(row * row_reals, (row + 1) * row_reals, 2):
            a = load(one, light, span.upper + i)
            b = load(one, light, span.lower + i)
            ga = load(one, grad, span.upper + i)
            gb = load(one, grad, span.lower + i)
            sums += ga * swap(b) + gb * swap(a)
            a, b = _split(a, b, back)
            ga, gb = _split(ga, gb, back)
            store(light, span.upper + i, a)
            store(light, span.lower + i, b)
            store(grad, span.upper + i, ga)
            store(grad, span.lower + i, gb)
        slopes[row] += _slope(sums)


@routine
def apply_matrix(light: Host, used: int, wires: Host, matrix: Host, spare: Host) -> None:
    """`matrix` starts with its rows, as pairs of reals. `spare` holds a cache line for each wire."""
    full = line(light)
    size = len(wires)
    pitch = light.shape[1]
    for i in range(0, used, lanes(full)):
        for column in range(size):
            store(spare, column * lanes(full), load(full, light, item(wires, column) * pitch + i))
        for row in range(size):
            real = imag = full
            for column in range(size):
                z = load(full, spare, column * lanes(full))
                at = 2 * (row * size + column)
                real += z * item(matrix, at)
                imag += z * item(matrix, at + 1)
            store(light, item(wires, row) * pitch + i, real + swap(imag) * _i(full))


@routine
def spread(light: Host, photons: int, batch: int) -> None:
    """Copy the first input's light to all inputs."""
    one = sized(light, _COMPLEX)
    wires, pitch = light.shape
    for wire in range(wires):
        for first in range(wire * pitch, wire * pitch + 2 * photons, 2):
            z = load(one, light, first)
            for row in range(1, batch):
                store(light, first + 2 * photons * row, z)


@routine
def collect(grad: Host, photons: int, batch: int) -> None:
    """The adjoint of `spread`: add all inputs' gradients up in the first one's place, and leave zeros behind."""
    one = sized(grad, _COMPLEX)
    wires, pitch = grad.shape
    for wire in range(wires):
        for first in range(wire * pitch, wire * pitch + 2 * photons, 2):
            sums = load(one, grad, first)
            for row in range(1, batch):
                sums += load(one, grad, first + 2 * photons * row)
                store(grad, first + 2 * photons * row, one)
            store(grad, first, sums)
