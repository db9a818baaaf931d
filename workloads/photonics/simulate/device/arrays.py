"""A plan as plain array code on any backend, with a whole step in each operation. kernels.py has the adjoints' rules.

A buffer is `(reals, rows)`. Amplitudes have their real parts in its even rows, and the imaginary parts in the odd ones.
"""

from copy import copy
from typing import Self

import numpy as np

from backends import Array, Backend
from workloads.base import complex_of
from workloads.photonics.simulate.device.plan import ADD, GROW, RESULT, SPREAD, SQUARE, VACUUM, PlanStep
from workloads.photonics.simulate.device.sizes import DeviceSizes
from workloads.photonics.simulate.device.tables import EdgeTable, build_edge_tables
from workloads.photonics.simulate.reference.optics import LayerOptics


def add_at(target: Array, index: Array, values: Array, backend: Backend) -> None:
    """Add row `i` of `values` to row `index[i]` of `target`. An index may be there many times."""
    if backend.library == "torch":
        target.index_add_(0, index, values)
    else:
        backend.xp.add.at(target, index, values)


class ArraySteps:
    """Goes from `factors (rows, factors)` to the result `(rows, reals)`, and back."""

    def __init__(self, sizes: DeviceSizes, backend: Backend) -> None:
        self._layout = sizes.layout
        self._plan = sizes.plan
        self._backend = backend
        self._tables = {}
        for name, table in build_edge_tables(sizes.layout.circuit, sizes.plan).items():
            if name[0] == "links":
                labels = backend.asarray(table.labels)
            else:
                labels = backend.asarray(table.labels[:, None], sizes.layout.dtype)
            self._tables[name] = EdgeTable(backend.asarray(table.sources), backend.asarray(table.targets), labels)

    def _zeros(self, reals: int) -> Array:
        return self._backend.zeros((reals, self._layout.rows), self._layout.dtype)

    def _column(self, factors: Array, step: PlanStep) -> tuple[Array, Array]:
        """Views of the real and the imaginary parts, `(modes, rows)` each."""
        circuit = self._layout.circuit
        first = circuit.chances + 2 * step.column * circuit.modes
        column = factors[first : first + 2 * circuit.modes]
        return column[::2], column[1::2]

    def _by_mode(self, modes: Array, terms: Array) -> Array:
        """The sum of the terms of each mode's links. It is taken in float64, since they are many."""
        backend = self._backend
        wide = backend.empty(tuple(terms.shape), "float64")
        wide[...] = terms
        sums = backend.zeros((self._layout.circuit.modes, self._layout.rows), "float64")
        add_at(sums, modes, wide, backend)
        narrow = self._zeros(len(sums))
        narrow[...] = sums
        return narrow

    def _run(self, step: PlanStep, x: Array, target: Array) -> None:
        backend = self._backend
        chance = self._factors[step.chance]
        if step.kind == ADD:
            target += chance * x
            return
        assert step.table is not None
        s, t, labels = self._tables[step.table]
        v_re, v_im = self._column(self._factors, step)
        if step.kind == GROW:
            v_re = step.scale * v_re[labels]
            v_im = step.scale * v_im[labels]
            x_re = x[::2][s]
            x_im = x[1::2][s]
            add_at(target[::2], t, v_re * x_re - v_im * x_im, backend)
            add_at(target[1::2], t, v_re * x_im + v_im * x_re, backend)
        elif step.kind == SPREAD:
            add_at(target, t, (chance * (v_re**2 + v_im**2))[labels] * x[s], backend)
        elif step.kind == SQUARE:
            target += labels * (x[::2] ** 2 + x[1::2] ** 2)
        else:
            add_at(target, t, chance * labels * x[s], backend)

    def _undo_grow(self, step: PlanStep, x: Array, g: Array, grad_x: Array, grad_factors: Array) -> None:
        assert step.table is not None
        s, t, modes = self._tables[step.table]
        v_re, v_im = (part[modes] for part in self._column(self._factors, step))
        grad_re, grad_im = self._column(grad_factors, step)
        g_re = step.scale * g[::2][t]
        g_im = step.scale * g[1::2][t]
        x_re = x[::2][s]
        x_im = x[1::2][s]
        add_at(grad_x[::2], s, v_re * g_re + v_im * g_im, self._backend)
        add_at(grad_x[1::2], s, v_re * g_im - v_im * g_re, self._backend)
        grad_re += self._by_mode(modes, x_re * g_re + x_im * g_im)
        grad_im += self._by_mode(modes, x_re * g_im - x_im * g_re)

    def _undo(self, step: PlanStep, x: Array, g: Array, grad_x: Array, grad_factors: Array) -> None:
        chance = self._factors[step.chance]
        if step.kind == ADD:
            grad_x += chance * g
            grad_factors[step.chance] += (x * g).sum(0)
            return
        assert step.table is not None
        s, t, labels = self._tables[step.table]
        if step.kind == GROW:
            self._undo_grow(step, x, g, grad_x, grad_factors)
        elif step.kind == SPREAD:
            v_re, v_im = self._column(self._factors, step)
            grad_re, grad_im = self._column(grad_factors, step)
            intensity = v_re**2 + v_im**2
            add_at(grad_x, s, (chance * intensity)[labels] * g[t], self._backend)
            grad_factor = self._by_mode(labels, x[s] * g[t])
            grad_factors[step.chance] += (grad_factor * intensity).sum(0)
            grad_re += 2 * chance * grad_factor * v_re
            grad_im += 2 * chance * grad_factor * v_im
        elif step.kind == SQUARE:
            grad_x[::2] += 2 * labels * g * x[::2]
            grad_x[1::2] += 2 * labels * g * x[1::2]
        else:
            weighted = labels * g[t]
            add_at(grad_x, s, chance * weighted, self._backend)
            grad_factors[step.chance] += (x[s] * weighted).sum(0)

    def forward(self, factors: Array) -> Array:
        self._factors = factors.T
        self._values = {buffer: self._zeros(reals) for buffer, reals in self._plan.sizes.items()}
        self._values[VACUUM][0] = 1
        for step in self._plan.steps:
            self._run(step, self._values[step.source], self._values[step.target])
        result = self._backend.empty((self._layout.rows, self._plan.sizes[RESULT]), self._layout.dtype)
        result[...] = self._values.pop(RESULT).T
        return result

    def backward(self, grad: Array) -> Array:
        values = self._values
        self._values = {}
        grad_factors = self._zeros(len(self._factors))
        grads = {buffer: self._zeros(len(array)) for buffer, array in values.items()}
        grads[RESULT] = grad.T
        for step in reversed(self._plan.steps):
            self._undo(step, values[step.source], grads[step.target], grads[step.source], grad_factors)
        return grad_factors.T


class ArrayColumns:
    """The reference optics, which give the light as reals `(sets, batch, columns, modes, 2)`."""

    def __init__(self, sizes: DeviceSizes, backend: Backend) -> None:
        layout = sizes.optics
        circuit = layout.circuit
        self._layout = layout
        self._backend = backend
        self._entrance = backend.asarray(
            np.equal.outer(range(circuit.modes), circuit.sources), complex_of(layout.dtype)
        )
        self._optics = LayerOptics(circuit, layout.dtype, backend)

    def twin(self) -> Self:
        twin = copy(self)
        twin._optics = copy(self._optics)
        return twin

    def forward(self, angles: Array, inputs: Array) -> Array:
        layout = self._layout
        xp = self._backend.xp
        self._light = self._backend.zeros((layout.sets, layout.batch, *self._entrance.shape), complex_of(layout.dtype))
        self._light += self._entrance
        self._optics.apply(self._light, angles, inputs)
        return xp.stack([xp.real(self._light), xp.imag(self._light)], axis=-1).swapaxes(2, 3)

    def backward(self, grad: Array) -> tuple[Array, Array]:
        grad_light = (grad[..., 0] + 1j * grad[..., 1]).swapaxes(2, 3)
        return self._optics.undo(self._backend.xp.stack([self._light, grad_light]))
