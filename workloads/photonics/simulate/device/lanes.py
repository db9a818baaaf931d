"""A plan on the CPU's kernels: its steps and tables as they take them, and their buffers."""

from itertools import accumulate

import numpy as np

from backends.fft import aligned_zeros
from workloads.base import Host
from workloads.photonics.simulate.cpu.optics import ProgramOptics, optics_work
from workloads.photonics.simulate.cpu.program import compile_circuit
from workloads.photonics.simulate.cpu.schedule import WORTH_SHARING
from workloads.photonics.simulate.device import kernels
from workloads.photonics.simulate.device.plan import RESULT, TableName
from workloads.photonics.simulate.device.sizes import DeviceSizes, gradient_places
from workloads.photonics.simulate.device.tables import EdgeTable, build_edge_tables


def _pairs(tables: list[EdgeTable]) -> Host:
    """All the tables' sources and targets, end to end."""
    pairs = [np.column_stack([table.sources, table.targets]).astype(np.int32) for table in tables]
    return np.concatenate([*pairs, np.zeros((kernels.AHEAD, 2), np.int32)])


def _runs(modes: Host, first_link: int) -> Host:
    starts = np.flatnonzero(np.diff(modes, prepend=-1))
    ends = np.append(starts, len(modes))[1:]
    return np.column_stack([modes[starts], first_link + starts, first_link + ends])


def _step_table(sizes: DeviceSizes, spans: dict[TableName, tuple[int, int]]) -> Host:
    plan = sizes.plan
    circuit = sizes.layout.circuit
    lanes = sizes.lanes
    places = dict(zip(plan.sizes, accumulate(plan.sizes.values(), initial=0), strict=False))
    grad_places, _ = gradient_places(plan)
    last_readers = {step.source: number for number, step in enumerate(plan.steps)}
    written = set()
    table = np.zeros((len(plan.steps), kernels.FRESH_GRAD_SOURCE + 1), np.int64)
    for number, (row, step) in enumerate(zip(table, plan.steps, strict=True)):
        row[kernels.TARGET] = places[step.target]
        row[kernels.SOURCE] = places[step.source]
        row[kernels.GRAD_TARGET] = grad_places[step.target]
        row[kernels.GRAD_SOURCE] = grad_places[step.source]
        row[kernels.END] = plan.sizes[step.source]
        row[kernels.CHANCE] = step.chance
        row[kernels.COLUMN] = circuit.chances + 2 * step.column * circuit.modes
        if step.target not in written:
            row[kernels.FRESH_TARGET] = plan.sizes[step.target]
            written.add(step.target)
        if last_readers[step.source] == number:
            row[kernels.FRESH_GRAD_SOURCE] = plan.sizes[step.source]
        row *= lanes
        row[kernels.KIND] = step.kind
        if step.table:
            row[[kernels.FIRST, kernels.END]] = spans[step.table]
    return table


def _program(sizes: DeviceSizes) -> kernels.LaneProgram:
    tables = build_edge_tables(sizes.layout.circuit, sizes.plan)
    links = {name: table for name, table in tables.items() if name[0] == "links"}
    others = {name: table for name, table in tables.items() if name[0] != "links"}
    first_links = accumulate((len(table.labels) for table in links.values()), initial=0)
    runs = {name: _runs(table.labels, first) for (name, table), first in zip(links.items(), first_links, strict=False)}
    weights = {name: table.labels for name, table in others.items()}
    spans = {}
    for pieces in (runs, weights):
        end = 0
        for name, piece in pieces.items():
            spans[name] = (end, end + len(piece))
            end += len(piece)
    return kernels.LaneProgram(
        steps=_step_table(sizes, spans),
        scales=np.array([step.scale for step in sizes.plan.steps]),
        runs=np.concatenate([np.empty((0, 3), np.int64), *runs.values()]),
        links=_pairs(list(links.values())),
        edges=_pairs(list(others.values())),
        weights=np.concatenate(list(weights.values()), dtype=sizes.layout.dtype),
    )


class LaneSteps:
    """Goes from `factors (rows, factors)` to the result `(rows, reals)`, and back."""

    def __init__(self, sizes: DeviceSizes) -> None:
        layout = sizes.layout
        lanes = sizes.lanes
        self._tasks = sizes.tasks
        self._rows = layout.rows
        self._result_shape = (layout.rows, sizes.plan.sizes[RESULT])
        program = _program(sizes)

        def allocate(count: int, reals: int) -> Host:
            """Each has room for the whole cache lines of columns that are moved past the result's end."""
            return aligned_zeros((count, (reals + layout.line) * lanes), layout.dtype)

        buffers = kernels.LaneBuffers(
            factors=allocate(sizes.groups, sizes.factors),
            values=allocate(sizes.held_groups, sizes.reals),
            grad_factors=allocate(sizes.groups, sizes.factors),
            grads=allocate(sizes.tasks, gradient_places(sizes.plan)[1]),
            spare=allocate(sizes.tasks, 0),
        )
        buffers.values[:, :lanes] = 1  # the real part of the vacuum's amplitude
        self._arguments = ((0,) * lanes, tuple(program), tuple(buffers))

        def by_row(array: Host) -> Host:
            return array.reshape(sizes.groups, -1, lanes)[:, : sizes.factors].swapaxes(1, 2)

        self._factors = by_row(buffers.factors)
        self._grad_factors = by_row(buffers.grad_factors)
        self._padded = np.zeros((sizes.groups * lanes, sizes.factors), layout.dtype)

    def forward(self, factors: Host) -> Host:
        self._padded[: self._rows] = factors
        self._factors[...] = self._padded.reshape(self._factors.shape)
        result = np.empty(self._result_shape, factors.dtype)
        kernels.forward(self._tasks, *self._arguments, result)
        return result

    def backward(self, grad: Host) -> Host:
        self._grad_factors[...] = 0
        kernels.backward(self._tasks, *self._arguments, np.ascontiguousarray(grad))
        return self._grad_factors.reshape(self._padded.shape)[: self._rows]


class TunedColumns:
    """The tuned optics, which give the light as reals `(sets, batch, columns, modes, 2)`."""

    def __init__(self, sizes: DeviceSizes) -> None:
        layout = sizes.optics
        circuit = layout.circuit
        self._layout = layout
        compiled = compile_circuit(circuit, layout.dtype)
        tasks = min(sizes.threads, layout.sets) if optics_work(layout, compiled) > WORTH_SHARING else 1
        light = aligned_zeros((layout.sets, circuit.modes, layout.pitch), layout.dtype)
        grad_light = np.zeros((1, *light.shape))
        self._optics = ProgramOptics(layout, compiled, tasks, light, grad_light)

        def by_row(array: Host) -> Host:
            used = array[..., : 2 * layout.batch * circuit.photons]
            return used.reshape(layout.sets, circuit.modes, layout.batch, circuit.photons, 2).transpose(0, 2, 3, 1, 4)

        self._light = by_row(light)
        self._grad_light = by_row(grad_light[0])

    def forward(self, angles: Host, inputs: Host) -> Host:
        weights = np.ascontiguousarray(angles).reshape(self._layout.sets, -1)
        self._optics.forward(weights, np.ascontiguousarray(inputs))
        return self._light

    def backward(self, grad: Host) -> tuple[Host, Host]:
        layout = self._layout
        self._grad_light[...] = grad
        grad_weights = np.empty((layout.sets, *layout.circuit.angle_shape), layout.dtype)
        grad_inputs = np.zeros((layout.batch, layout.circuit.inputs), layout.dtype)
        self._optics.backward(grad_weights.reshape(layout.sets, -1), grad_inputs)
        return grad_weights, grad_inputs
