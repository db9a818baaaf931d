"""Applies a circuit's gates to state vectors, with a row of the batch in each lane, and takes the gradient back.

A gate is a 2 × 2 matrix `G`. On the amplitudes with `k` photons in its modes, `p` of them in the lower one, it acts as

    Dₖ[p, q] = Σᵢⱼ √(nᵢ(p)·nⱼ(q)) / k · G[i, j]·Dₖ₋₁[p - i, q - j],    with n₀(p) = k - p, n₁(p) = p and D₀ = 1.

Each step of this recursion is a contraction, so rounding errors do not grow with the number of photons.

An element is `exp(i·t·H)`. With the state `ψ` and its gradient `g` just behind it,

    ∂L/∂t = -Im Σᵢⱼ H[i, j]·Tᵢⱼ,    Tᵢⱼ = ⟨g|aᵢ†·aⱼ|ψ⟩.

So the adjoint measures `T` once behind each gate, and carries only those four numbers back through the gate's elements.
`G†` then takes `ψ` and `g` to where they were in front of the gate, and no tape is needed.

The length of the tuple `width` is the number of lanes.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from backends.jit import inline, routine, share
from backends.simd import Vec, item, lanes, load, sized, store, total
from backends.threads import threaded
from workloads.base import Host
from workloads.photonics.circuits.gates import LOWER_PHASE, UPPER_PHASE
from workloads.photonics.simulate.blocks.pairs import PairTables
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

SHARED = -1  # in `GateSteps.input_slot`: the element's angle is the same for all rows
MATRICES = 4  # a task's small buffers: G, two of the Dₖ, and one set of amplitudes
Moments: TypeAlias = tuple[Vec, Vec, Vec, Vec]  # ∂L/∂t for H = 1, σx, σy and σz


class GateSteps(NamedTuple):
    upper: Host  # these three are as in `Gates`
    starts: Host
    action: Host
    input_slot: Host  # for each element: its place in `row_turns`, or SHARED
    turns: Host  # (elements, 2): the cosine and sine of each angle
    row_turns: Host  # (groups, slots, 2, lanes)


@inline
def _turn(zeros: Vec, steps: GateSteps, group: int, element: int) -> Planar:
    """`exp(i·t)` for an element's angle."""
    slot = item(steps.input_slot, element)
    if slot == SHARED:
        return zeros + item(steps.turns, 2 * element), zeros + item(steps.turns, 2 * element + 1)
    return get(zeros, steps.row_turns, group * steps.row_turns.shape[1] + slot)


@inline
def _mixed(own: Planar, other: Planar, turn: Planar) -> Planar:
    """`own·cos t + i·other·sin t`."""
    cos, sin = turn
    return own[0] * cos - other[1] * sin, own[1] * cos + other[0] * sin


@routine
def _multiply_out(zeros: Vec, steps: GateSteps, group: int, gate: int, inverted: bool, out: Host) -> None:
    """Write the rows of `G`, or of `G†`, to `out`."""
    g00 = g11 = (zeros + 1, zeros)
    g01 = g10 = (zeros, zeros)
    for element in range(item(steps.starts, gate), item(steps.starts, gate + 1)):
        turn = _turn(zeros, steps, group, element)
        action = item(steps.action, element)
        if action == UPPER_PHASE:
            g00 = product(g00, turn)
            g01 = product(g01, turn)
        elif action == LOWER_PHASE:
            g10 = product(g10, turn)
            g11 = product(g11, turn)
        else:
            g00, g10 = _mixed(g00, g10, turn), _mixed(g10, g00, turn)
            g01, g11 = _mixed(g01, g11, turn), _mixed(g11, g01, turn)
    if inverted:
        g00 = conjugate(g00)
        g11 = conjugate(g11)
        g01, g10 = conjugate(g10), conjugate(g01)
    put(out, 0, g00)
    put(out, 1, g01)
    put(out, 2, g10)
    put(out, 3, g11)


@routine
def _lift(zeros: Vec, k: int, matrix: Host, below: Host, out: Host) -> None:
    """`Dₖ`, from `G` and `Dₖ₋₁`."""
    clear(zeros, out, (k + 1) * (k + 1))
    for i in range(2):
        for j in range(2):
            entry = get(zeros, matrix, 2 * i + j)
            for p in range(i, k + i):
                for q in range(j, k + j):
                    factor = math.sqrt((p if i else k - p) * (q if j else k - q)) / k
                    term = product(entry, get(zeros, below, (p - i) * k + q - j))
                    at = p * (k + 1) + q
                    put(out, at, add_scaled(get(zeros, out, at), term, factor))


@inline
def _mix_twos(zeros: Vec, state: Host, order: Host, start: int, sets: int, matrix: Host) -> None:
    """The sets with one photon in the gate are the most, and their matrix fits into registers."""
    g00 = get(zeros, matrix, 0)
    g01 = get(zeros, matrix, 1)
    g10 = get(zeros, matrix, 2)
    g11 = get(zeros, matrix, 3)
    for first in range(start, start + sets):
        upper = item(order, first)
        lower = item(order, first + sets)
        a = get(zeros, state, upper)
        b = get(zeros, state, lower)
        put(state, upper, add_product(product(g00, a), g01, b))
        put(state, lower, add_product(product(g10, a), g11, b))


@inline
def _row_of_three(zeros: Vec, lifted: Host, p: int, a: Planar, b: Planar, c: Planar) -> Planar:
    sums = product(get(zeros, lifted, 3 * p), a)
    sums = add_product(sums, get(zeros, lifted, 3 * p + 1), b)
    return add_product(sums, get(zeros, lifted, 3 * p + 2), c)


@inline
def _mix_threes(zeros: Vec, state: Host, order: Host, start: int, sets: int, lifted: Host) -> None:
    """The sets with two photons in the gate. Their amplitudes stay in registers."""
    for first in range(start, start + sets):
        a = get(zeros, state, item(order, first))
        b = get(zeros, state, item(order, first + sets))
        c = get(zeros, state, item(order, first + 2 * sets))
        for p in range(3):
            put(state, item(order, first + p * sets), _row_of_three(zeros, lifted, p, a, b, c))


@inline
def _mix(zeros: Vec, state: Host, order: Host, start: int, sets: int, k: int, lifted: Host, spare: Host) -> None:
    for first in range(start, start + sets):
        for q in range(k + 1):
            put(spare, q, get(zeros, state, item(order, first + q * sets)))
        for p in range(k + 1):
            sums = (zeros, zeros)
            for q in range(k + 1):
                sums = add_product(sums, get(zeros, lifted, p * (k + 1) + q), get(zeros, spare, q))
            put(state, item(order, first + p * sets), sums)


@routine
def _apply_gate(zeros: Vec, vectors: Host, order: Host, sets: Host, matrices: Host) -> None:
    """Apply the gate in `matrices[0]` to each of the `vectors`."""
    matrix = matrices[0]
    lifted = matrix
    start = sets[0]
    for which in range(len(vectors)):
        _mix_twos(zeros, vectors[which], order, start, sets[1], matrix)
    for k in range(2, len(sets)):
        start += k * sets[k - 1]
        below = lifted
        lifted = matrices[1 + k % 2]
        _lift(zeros, k, matrix, below, lifted)
        for which in range(len(vectors)):
            if k == 2:
                _mix_threes(zeros, vectors[which], order, start, sets[k], lifted)
            else:
                _mix(zeros, vectors[which], order, start, sets[k], k, lifted, matrices[3])


@routine
def _measure(zeros: Vec, state: Host, grad: Host, order: Host, sets: Host) -> Moments:
    t00 = t01 = t10 = t11 = (zeros, zeros)
    start = 0
    for k in range(1, len(sets)):
        start += k * sets[k - 1]
        for p in range(k):  # the members `p` and `p + 1` of each set
            at_p = at_next = up = down = (zeros, zeros)
            for first in range(start + p * sets[k], start + (p + 1) * sets[k]):
                place = item(order, first)
                next_place = item(order, first + sets[k])
                a = get(zeros, state, place)
                b = get(zeros, state, next_place)
                ga = get(zeros, grad, place)
                gb = get(zeros, grad, next_place)
                at_p = add_overlap(at_p, ga, a)
                at_next = add_overlap(at_next, gb, b)
                up = add_overlap(up, ga, b)
                down = add_overlap(down, gb, a)
            hop = math.sqrt((k - p) * (p + 1))
            t00 = add_scaled(t00, at_p, k - p)
            t11 = add_scaled(t11, at_next, p + 1)
            t01 = add_scaled(t01, up, hop)
            t10 = add_scaled(t10, down, hop)
    return zeros - t00[1] - t11[1], zeros - t01[1] - t10[1], t01[0] - t10[0], t11[1] - t00[1]


@routine
def _take_slopes(
    zeros: Vec, steps: GateSteps, group: int, gate: int, moments: Moments, slopes: Host, row_slopes: Host
) -> None:
    """A phase `t` turns the moments `(x, y)` by `t`, and a splitter turns `(y, z)` by `2·t`."""
    both, x, y, z = moments
    for element in range(item(steps.starts, gate + 1) - 1, item(steps.starts, gate) - 1, -1):
        turn = _turn(zeros, steps, group, element)
        action = item(steps.action, element)
        if action == UPPER_PHASE:
            slope = (both + z) * 0.5
            x, y = product((x, y), turn)
        elif action == LOWER_PHASE:
            slope = (both - z) * 0.5
            x, y = product((x, y), conjugate(turn))
        else:
            slope = x
            y, z = product((y, z), product(turn, turn))
        slot = item(steps.input_slot, element)
        if slot == SHARED:
            slopes[element] += total(slope)
        else:
            store(row_slopes, (group * row_slopes.shape[1] + slot) * lanes(zeros), slope)


@routine
def _scatter(rows: Host, places: Host, vector: Host) -> None:
    """From `rows (rows, places, parts)` to the lanes of `vector (Fock states, 2, lanes)`."""
    for entry in range(len(places)):
        for lane in range(len(rows)):
            for part in range(rows.shape[2]):
                vector[places[entry], part, lane] = item(rows, (lane * len(places) + entry) * rows.shape[2] + part)


@routine
def _gather(vector: Host, places: Host, rows: Host) -> None:
    """The opposite of `_scatter`."""
    for entry in range(len(places)):
        for lane in range(len(rows)):
            for part in range(rows.shape[2]):
                rows[lane, entry, part] = item(vector, (2 * item(places, entry) + part) * vector.shape[2] + lane)


@routine
def _evolve(
    zeros: Vec, steps: GateSteps, tables: PairTables, group: int, states: Host, vectors: Host, matrices: Host
) -> None:
    """Leave the final states of a group's rows in `vectors[0]`. Lanes beyond the last row hold zeros."""
    clear(zeros, vectors[0], vectors.shape[1])
    _scatter(states, tables.entrances, vectors[0])
    for gate in range(len(steps.upper)):
        _multiply_out(zeros, steps, group, gate, np.bool_(False), matrices[0])
        _apply_gate(zeros, vectors[:1], tables.order[steps.upper[gate]], tables.sets, matrices)


@threaded
def forward(
    task: int,
    tasks: int,
    width: tuple,
    step_fields: tuple,
    table_fields: tuple,
    states: Host,
    vectors: Host,
    matrices: Host,
    out: Host,
) -> None:
    """From `states (rows, given, 2)` to amplitudes `out (rows, outcomes, 2)` or probabilities `(rows, outcomes, 1)`."""
    steps = GateSteps(*step_fields)
    tables = PairTables(*table_fields)
    zeros = sized(states, width)
    state = vectors[task, 0]
    first, end = share(len(steps.row_turns), task, tasks)
    for group in range(first, end):
        rows = slice(group * len(width), (group + 1) * len(width))
        _evolve(zeros, steps, tables, group, states[rows], vectors[task], matrices[task])
        if out.shape[2] == 1:
            for place in tables.exits:
                real, imag = get(zeros, state, place)
                put(state, place, (real * real + imag * imag, zeros))
        _gather(state, tables.exits, out[rows])


@threaded
def backward(
    task: int,
    tasks: int,
    width: tuple,
    step_fields: tuple,
    table_fields: tuple,
    states: Host,
    vectors: Host,
    matrices: Host,
    grad_out: Host,
    grad_states: Host,
    slopes: Host,
    row_slopes: Host,
) -> None:
    """Run forwards again, and then back. It adds to `slopes (tasks, elements)`, and fills the other two gradients."""
    steps = GateSteps(*step_fields)
    tables = PairTables(*table_fields)
    zeros = sized(states, width)
    state = vectors[task, 0]
    grad = vectors[task, 1]
    first, end = share(len(steps.row_turns), task, tasks)
    for group in range(first, end):
        rows = slice(group * len(width), (group + 1) * len(width))
        _evolve(zeros, steps, tables, group, states[rows], vectors[task], matrices[task])
        clear(zeros, grad, len(grad))
        _scatter(grad_out[rows], tables.exits, grad)
        if grad_out.shape[2] == 1:  # p = |ψ|², so gψ = 2·gp·ψ
            for place in tables.exits:
                grad_probability = load(zeros, grad, 2 * place * len(width))
                put(grad, place, scaled(get(zeros, state, place), 2 * grad_probability))
        for gate in range(len(steps.upper) - 1, -1, -1):
            order = tables.order[steps.upper[gate]]
            moments = _measure(zeros, state, grad, order, tables.sets)
            _take_slopes(zeros, steps, group, gate, moments, slopes[task], row_slopes)
            _multiply_out(zeros, steps, group, gate, np.bool_(True), matrices[task, 0])
            _apply_gate(zeros, vectors[task], order, tables.sets, matrices[task])
        _gather(grad, tables.entrances, grad_states[rows])
