"""Where a plan's buffers lie, and the memory of a device's simulator, worked out without building any table."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from workloads.photonics.circuits.detection import listing_bytes
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.device.plan import RESULT, DevicePlan, plan_for
from workloads.photonics.simulate.device.tables import count_edges

_MOST_KEPT_BYTES = 2**27  # beyond this, the adjoint runs a group's steps again, so that no more than one is held
_WORTH_SHARING = 20_000  # reals in the buffers of all groups
_STEP_BYTES = 400  # as a tuple, and as a row of the kernels' table


def gradient_places(plan: DevicePlan) -> tuple[dict[int, int], int]:
    """Where each buffer's gradient starts, and the room for all. One that is used up leaves its place to another."""
    first_writers: dict[int, int] = {}
    for number, step in enumerate(plan.steps):
        first_writers.setdefault(step.target, number)
    places = {RESULT: 0}
    room = plan.sizes[RESULT]
    vacant: defaultdict[int, list[int]] = defaultdict(list)  # by size
    for number, step in reversed(list(enumerate(plan.steps))):
        size = plan.sizes[step.source]
        if step.source not in places:
            if not vacant[size]:
                vacant[size].append(room)
                room += size
            places[step.source] = vacant[size].pop()
        if first_writers[step.target] == number:
            vacant[plan.sizes[step.target]].append(places[step.target])
    return places, room


@dataclass(frozen=True)
class DeviceSizes:
    """For a layout whose circuit has a device without phase noise."""

    layout: Layout
    threads: int

    @cached_property
    def plan(self) -> DevicePlan:
        return plan_for(self.layout.circuit)

    @property
    def optics(self) -> Layout:
        """Of the ideal circuit with one photon in each mode that any enters."""
        circuit = self.layout.circuit
        return replace(self.layout, circuit=replace(circuit.ideal(), sources=circuit.lit_modes))

    @property
    def factors(self) -> int:
        circuit = self.layout.circuit
        return circuit.chances + 2 * len(circuit.lit_modes) * circuit.modes

    @property
    def reals(self) -> int:
        return sum(self.plan.sizes.values())

    @property
    def lanes(self) -> int:
        return self.layout.line if self.layout.rows > 2 else 1

    @property
    def groups(self) -> int:
        return math.ceil(self.layout.rows / self.lanes)

    @property
    def tasks(self) -> int:
        return min(self.threads, self.groups) if self.groups * self.reals > _WORTH_SHARING else 1

    @property
    def held_groups(self) -> int:
        all_bytes = self.groups * self.lanes * self.reals * self.layout.itemsize
        return self.groups if all_bytes <= _MOST_KEPT_BYTES else self.tasks

    def building_bytes(self) -> int:
        """The most host memory that the tables take while they are built."""
        circuit = self.layout.circuit
        edges = count_edges(circuit, self.plan)
        top = len(self.plan.level_sizes) - 1
        listing = listing_bytes(max(sum(self.plan.level_sizes), edges[0]), circuit.modes, top)
        return 40 * sum(edges) + max(listing, (40 + 3 * top) * max(edges))

    def held_bytes(self, is_tuned: bool) -> int:
        """`is_tuned` is whether the CPU's kernels run the plan, and not array code."""
        layout = self.layout
        edges = count_edges(layout.circuit, self.plan)
        optics = self.optics.program_bytes() + 6 * 8 * layout.rows * self.factors + 2 * layout.angle_bytes
        if is_tuned:
            tables = (8 + layout.itemsize) * sum(edges)
            reals = self.lanes * (self.held_groups * self.reals + self.tasks * gradient_places(self.plan)[1])
        else:
            tables = 24 * sum(edges)
            reals = layout.rows * (2 * self.reals + 12 * max(edges))  # a step has a dozen arrays over its edges
        working = tables + layout.itemsize * reals + 2 * layout.output_bytes
        return max(working, self.building_bytes()) + optics + _STEP_BYTES * len(self.plan.steps)
