"""A circuit and its adjoint on jets, which gives derivatives of any order. Each lane holds a row.

A jet of order `k` is `a = Σₛ aₛ·Πᵢ∈ₛ εᵢ` with all `εᵢ² = 0`. It has a part `aₛ` for each subset `s` of `k` directions,
and the bits of a part's number say which. Jets multiply as

    (a·b)ₛ = Σₜ⊆ₛ aₜ·bₛ₋ₜ,

and whatever is worked out on them carries its mixed derivatives along. The circuit is a list of link_list.py. Its
`values` and `grads` are `(nodes, parts, 2, lanes)`, and real jets are `(entries, parts, lanes)`.
"""

import math

import numpy as np

from backends.fft import CACHE_LINE, aligned_zeros
from backends.jit import inline, routine
from backends.simd import Vec, item, lanes, line, load, load_some, store, store_some, total
from backends.threads import threaded, use_threads
from workloads.base import Host
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.simulate.cpu.link_list import link_list
from workloads.photonics.simulate.cpu.planar import Planar, add_overlap, add_product, add_scaled, get, put, scaled
from workloads.photonics.simulate.cpu.schedule import WORTH_SHARING

_Section = tuple[Host, Host, Host]  # turns, angles and links
_SUM, _MEAN = -2, -1  # two more real jets, behind those of the result


@inline
def _smaller(subset: int, whole: int) -> int:
    """The next subset of `whole`, counting down to the empty one."""
    return (subset - 1) & whole


@inline
def _real(zeros: Vec, jets: Host, entry: int) -> Vec:
    return load(zeros, jets, entry * lanes(zeros))


@inline
def _put_real(jets: Host, entry: int, vector: Vec) -> None:
    store(jets, entry * lanes(vector), vector)


@inline
def _overlap(zeros: Vec, sums: Planar, a: Host, at_a: int, b: Host, at_b: int, s: int) -> Planar:
    """`sums + (conj(a)·b)ₛ`, for the jets that begin at those entries."""
    sums = add_overlap(sums, get(zeros, a, at_a), get(zeros, b, at_b + s))
    t = s
    while t:
        sums = add_overlap(sums, get(zeros, a, at_a + t), get(zeros, b, at_b + s - t))
        t = _smaller(t, s)
    return sums


@inline
def _clear(zeros: Vec, jets: Host, first: int, last: int) -> None:
    for entry in range(first * jets.shape[1], last * jets.shape[1]):
        put(jets, entry, (zeros, zeros))


@routine
def _turn(zeros: Vec, values: Host, child: int, variable: int, offset: float, scale: float) -> None:
    """`E = exp(i·a)` has `Eₛ = i·Σ aₜ·Eₛ₋ₜ`, over the `t ⊆ s` that hold the lowest bit of `s`."""
    parts = values.shape[1]
    cos = sin = 0.0
    for lane in range(lanes(zeros)):
        x = values[variable, 0, 0, lane]
        if lane == 0 or x != values[variable, 0, 0, lane - 1]:
            cos = math.cos(offset + scale * x)
            sin = math.sin(offset + scale * x)
        values[child, 0, 0, lane] = cos
        values[child, 0, 1, lane] = sin
    for s in range(1, parts):
        sums = (zeros, zeros)
        t = s
        while t:
            if t & s & -s:
                angle = get(zeros, values, variable * parts + t)[0]
                sums = add_scaled(sums, get(zeros, values, child * parts + s - t), angle)
            t = _smaller(t, s)
        put(values, child * parts + s, (sums[1] * -scale, sums[0] * scale))


@routine
def _forward(zeros: Vec, section: _Section, values: Host) -> None:
    turns, angles, links = section
    parts = values.shape[1]
    for turn in range(len(turns)):
        _turn(zeros, values, turns[turn, 0], turns[turn, 1], angles[turn, 0], angles[turn, 1])
    for link in range(len(links)):
        child = item(links, 3 * link) * parts
        parent = item(links, 3 * link + 1) * parts
        factor = item(links, 3 * link + 2) * parts
        for s in range(parts):
            sums = get(zeros, values, child + s)
            sums = add_product(sums, get(zeros, values, factor), get(zeros, values, parent + s))
            t = s
            while t:
                sums = add_product(sums, get(zeros, values, factor + t), get(zeros, values, parent + s - t))
                t = _smaller(t, s)
            put(values, child + s, sums)


@routine
def _backward(zeros: Vec, section: _Section, values: Host, grads: Host) -> None:
    """A link has `g(parent) += conj(factor)·g(child)` and the converse. A turn has `g(x) += scale·Im(conj(E)·g(E))`."""
    turns, angles, links = section
    parts = values.shape[1]
    for link in range(len(links) - 1, -1, -1):
        child = item(links, 3 * link) * parts
        parent = item(links, 3 * link + 1) * parts
        factor = item(links, 3 * link + 2) * parts
        for s in range(parts):
            put(grads, parent + s, _overlap(zeros, get(zeros, grads, parent + s), values, factor, grads, child, s))
            put(grads, factor + s, _overlap(zeros, get(zeros, grads, factor + s), values, parent, grads, child, s))
    for turn in range(len(turns)):
        child = turns[turn, 0] * parts
        variable = turns[turn, 1] * parts
        for s in range(parts):
            slope = _overlap(zeros, (zeros, zeros), values, child, grads, child, s)[1] * angles[turn, 1]
            put(grads, variable + s, (get(zeros, grads, variable + s)[0] + slope, zeros))


@routine
def _read_out(zeros: Vec, values: Host, factors: Host, gives_amplitudes: bool, outputs: Host) -> None:
    """`factor·c`, or `factor·conj(c)·c`."""
    nodes, parts, _, _ = values.shape
    for outcome in range(len(factors)):
        node = (nodes - len(factors) + outcome) * parts
        for s in range(parts):
            if gives_amplitudes:
                real, imag = scaled(get(zeros, values, node + s), factors[outcome])
                _put_real(outputs, 2 * outcome * parts + s, real)
                _put_real(outputs, (2 * outcome + 1) * parts + s, imag)
            else:
                square = _overlap(zeros, (zeros, zeros), values, node, values, node, s)[0]
                _put_real(outputs, outcome * parts + s, square * factors[outcome])


@routine
def _read_back(zeros: Vec, values: Host, factors: Host, gives_amplitudes: bool, seeds: Host, grads: Host) -> None:
    """`g(c) = factor·g`, or `2·factor·g·c`."""
    nodes, parts, _, _ = values.shape
    for outcome in range(len(factors)):
        node = (nodes - len(factors) + outcome) * parts
        for s in range(parts):
            if gives_amplitudes:
                at = 2 * outcome * parts + s
                sums = (_real(zeros, seeds, at), _real(zeros, seeds, at + parts))
            else:
                sums = scaled(get(zeros, values, node + s), _real(zeros, seeds, outcome * parts))
                t = s
                while t:
                    sums = add_scaled(sums, get(zeros, values, node + s - t), _real(zeros, seeds, outcome * parts + t))
                    t = _smaller(t, s)
                sums = scaled(sums, 2)
            put(grads, node + s, scaled(sums, factors[outcome]))


@routine
def _divide(zeros: Vec, jets: Host, count: int, divisor: Host) -> None:
    """`q = p / S` has `qₛ = (pₛ - Σ Sₜ·qₛ₋ₜ) / S₀`, over the `t ⊆ s` that are not empty."""
    parts = len(divisor)
    reciprocal = (zeros + 1) / _real(zeros, divisor, 0)
    for first in range(0, count * parts, parts):
        for s in range(parts):
            rest = _real(zeros, jets, first + s)
            t = s
            while t:
                rest = rest - _real(zeros, divisor, t) * _real(zeros, jets, first + s - t)
                t = _smaller(t, s)
            _put_real(jets, first + s, rest * reciprocal)


@routine
def _normalise(zeros: Vec, outputs: Host, seeds: Host, tiny: float) -> None:
    """`q = p / S` with `S = max(Σ p, tiny)`, and its adjoint `g ← (g - Σ g·q) / S`."""
    count, parts, _ = seeds.shape
    sums = outputs[_SUM]
    mean = outputs[_MEAN]
    for s in range(parts):
        part = zeros
        for outcome in range(count):
            part = part + _real(zeros, outputs, outcome * parts + s)
        _put_real(sums, s, part)
    for lane in range(lanes(zeros)):
        if sums[0, lane] <= tiny:
            for s in range(parts):
                sums[s, lane] = 0 if s else tiny
    _divide(zeros, outputs, count, sums)
    for s in range(parts):
        part = zeros
        for first in range(0, count * parts, parts):
            part = part + _real(zeros, seeds, first) * _real(zeros, outputs, first + s)
            t = s
            while t:
                part = part + _real(zeros, seeds, first + t) * _real(zeros, outputs, first + s - t)
                t = _smaller(t, s)
        _put_real(mean, s, part)
        for lane in range(lanes(zeros)):
            if sums[0, lane] <= tiny:  # there, `S` is a constant
                mean[s, lane] = 0
    for entry in range(count * parts):
        _put_real(seeds, entry, _real(zeros, seeds, entry) - _real(zeros, mean, entry & (parts - 1)))
    _divide(zeros, seeds, count, sums)


@routine
def _begin_set(zeros: Vec, constants: Host, weights: Host, number: int, values: Host) -> None:
    parts, _, count = weights.shape
    for node in range(len(constants)):
        put(values, node * parts, (zeros + constants[node].real, zeros + constants[node].imag))
    for weight in range(count):
        for s in range(parts):
            put(values, (len(constants) + weight) * parts + s, (zeros + weights[s, number, weight], zeros))


@routine
def _begin_rows(zeros: Vec, inputs: Host, row: int, first_own: int, values: Host) -> None:
    """Spare lanes repeat the last row, so that they are finite if it is."""
    parts, rows, count = inputs.shape
    for s in range(parts):
        for lane in range(lanes(zeros)):
            for column in range(count):
                values[first_own + column, s, 0, lane] = inputs[s, min(row + lane, rows - 1), column]


@threaded
def _run(
    task: int,
    tasks: int,
    circuit: tuple[Host, _Section, int, _Section, Host, float],
    buffers: tuple[Host, Host, Host],
    given: tuple[Host, Host, Host],
    found: tuple[Host, Host, Host],
) -> None:
    """The shared nodes' gradients add up lane by lane over a task's rows, and are taken back to the weights once."""
    constants, shared, first_own, own, factors, tiny = circuit
    values = buffers[0][task, 0]
    grads = buffers[0][task, 1]
    outputs = buffers[1][task]
    seeds = buffers[2][task]
    weights, inputs, grad = given
    for_weights, for_inputs, for_grad = found
    zeros = line(values)
    parts, sets, reals, rows = grad.shape
    gives_amplitudes = reals > len(factors)
    for number in range(sets):
        _clear(zeros, values, 0, first_own)
        _clear(zeros, grads, 0, first_own)
        _begin_set(zeros, constants, weights, number, values)
        _forward(zeros, shared, values)
        for row in range(task * lanes(zeros), rows, tasks * lanes(zeros)):
            _clear(zeros, values, first_own, len(values))
            _clear(zeros, grads, first_own, len(values) - len(factors))
            _begin_rows(zeros, inputs, row, first_own, values)
            _forward(zeros, own, values)
            _read_out(zeros, values, factors, gives_amplitudes, outputs)
            for s in range(parts):
                for entry in range(reals):
                    at = ((s * sets + number) * reals + entry) * rows + row
                    _put_real(seeds, entry * parts + s, load_some(zeros, grad, at, rows - row))
            if tiny:
                _normalise(zeros, outputs, seeds, tiny)
            _read_back(zeros, values, factors, gives_amplitudes, seeds, grads)
            _backward(zeros, own, values, grads)
            for s in range(parts):
                for entry in range(reals):
                    at = (((parts - 1 - s) * sets + number) * reals + entry) * rows + row
                    store_some(for_grad, at, _real(zeros, outputs, entry * parts + s), rows - row)
                for lane in range(min(lanes(zeros), rows - row)):
                    for column in range(inputs.shape[2]):
                        for_inputs[parts - 1 - s, row + lane, column] += grads[first_own + column, s, 0, lane]
        _backward(zeros, shared, values, grads)
        for weight in range(weights.shape[2]):
            for s in range(parts):
                by_lane = get(zeros, grads, (len(constants) + weight) * parts + s)[0]
                for_weights[task, parts - 1 - s, number, weight] = total(by_lane)


class JetCircuit:
    """`f(weights, inputs)` is what `Simulator.forward` gives. No call leaves any state."""

    def __init__(self, circuit: Circuit, folds: bool) -> None:
        self._list = link_list(circuit, folds)
        self._is_normalised = circuit.space != "fock" and not circuit.amplitudes

    def gradients(self, threads: int, weights: Host, inputs: Host, grad: Host) -> tuple[Host, Host, Host]:
        """The gradient of the last part of `Σ grad·f(weights, inputs)`, by all parts of all three.

        They are `(parts, sets, weights)`, `(parts, batch, inputs)` and `(parts, sets, reals of a result, batch)`.
        """
        nodes, constants, shared, own, factors = self._list
        parts, sets, reals, batch = grad.shape
        dtype = grad.dtype
        width = CACHE_LINE // dtype.itemsize
        groups = math.ceil(batch / width)
        tasks = min(use_threads(threads), groups) if sets * groups * parts * len(own.links) > WORTH_SHARING else 1
        tiny = float(np.finfo(dtype).tiny) if self._is_normalised else 0.0
        circuit = (constants, shared[1:], own.first_variable, own[1:], factors, tiny)
        buffers = (
            aligned_zeros((tasks, 2, nodes, parts, 2, width), dtype),
            aligned_zeros((tasks, reals + 2, parts, width), dtype),
            aligned_zeros((tasks, reals, parts, width), dtype),
        )
        found = (np.empty((tasks, *weights.shape), dtype), np.zeros_like(inputs), np.empty_like(grad))
        _run(tasks, circuit, buffers, (weights, inputs, grad), found)
        return found[0].sum(axis=0), found[1], found[2]
