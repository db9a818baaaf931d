"""The sizes of groups, blocks and buffers, worked out without building anything."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from backends.fft import CACHE_LINE
from workloads.photonics.circuits.description import INPUT, Circuit, count_outcomes
from workloads.photonics.simulate.blocks.edges import BLOCK_FIELDS

_STEP_BYTES = 40
WORTH_COVERING = 2**27  # bytes


def count_blocks(circuit: Circuit, limit: int) -> list[int]:
    """The number of blocks in each level, when a block ends as soon as it has one tail photon or `limit` outcomes.

    Modes are added at the low end, one at a time. A level that has grown too long splits by the photons in the new
    mode, and each part has the blocks that the other photons had without that mode.
    """
    blocks = [1] + [0] * circuit.photons
    for modes in range(1, circuit.modes + 1):
        for k in range(circuit.photons, 0, -1):  # downwards, so that lower levels are still those without this mode
            size = count_outcomes(modes, k, circuit.space)
            fewest_others = 0 if circuit.space == "fock" else k - 1
            blocks[k] = min(size, 1) if k == 1 or size <= limit else sum(blocks[fewest_others : k + 1])
    return blocks


@dataclass(frozen=True)
class Layout:
    """`sets` sets of angles for one circuit, each on `batch` inputs."""

    circuit: Circuit
    sets: int
    batch: int
    dtype: str

    @property
    def rows(self) -> int:
        return self.sets * self.batch

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def line(self) -> int:
        """The number of reals in a cache line."""
        return CACHE_LINE // self.itemsize

    @property
    def lanes(self) -> int:
        """The widest group that wastes at most a quarter of its work on padding."""
        padding = {width: -self.rows % width for width in (self.line // 2, 4, 2, 1)}
        return next(width for width, wasted in padding.items() if 3 * wasted <= self.rows)

    @property
    def groups(self) -> int:
        return (self.rows + self.lanes - 1) // self.lanes

    def block_limit(self, on_gpu: bool) -> int:
        """The most outcomes in a block. Long blocks spend less on their headers, and short ones on index tables."""
        return max(384 // self.lanes, 96 if on_gpu else 220)

    @property
    def outcome_bytes(self) -> int:
        """The size of one outcome's amplitudes, in all groups."""
        return 2 * self.itemsize * self.groups * self.lanes

    @property
    def covered_levels(self) -> int:
        """On the CPU, the top level is written over so many of the lowest, and the adjoint works those out again.

        That costs a few percent of the arithmetic, so it is done only where it saves much memory.
        """
        if self.circuit.window is not None:
            return 0
        *lower, top = self.circuit.level_sizes
        fitting = [total for total in accumulate(lower[:-1]) if total <= top]  # the top's parents must stay
        is_worth_it = len(fitting) > 1 and fitting[-1] * self.outcome_bytes >= WORTH_COVERING
        return len(fitting) if is_worth_it else 0

    @property
    def pitch(self) -> int:
        """The reals for one mode of one set's light: a complex number for each input and photon, in whole lines."""
        reals = 2 * self.batch * self.circuit.photons
        return reals + -reals % self.line

    @property
    def output_bytes(self) -> int:
        """The size of one array of all rows' probabilities, or amplitudes."""
        return self.itemsize * self.rows * math.prod(self.circuit.result_shape)

    @property
    def angle_bytes(self) -> int:
        """The size of one array of all sets' angles."""
        return self.itemsize * self.sets * self.circuit.weight_count

    def table_bytes(self, on_gpu: bool) -> int:
        limit = self.block_limit(on_gpu)
        circuit = self.circuit
        n = circuit.photons
        m = circuit.modes
        blocks = count_blocks(circuit, limit) if circuit.window is None else circuit.level_sizes
        parent_edges = sum(count * k for k, count in enumerate(blocks))
        child_edges = m * sum(blocks[:n])
        heads = BLOCK_FIELDS * sum(blocks) + parent_edges + child_edges
        tails = (m + n * limit) * (m + n)
        return 8 * (heads + tails) + self.itemsize * circuit.outputs

    def program_bytes(self) -> int:
        """An upper bound for the tables of the circuit's steps, and the sines, cosines and slopes of their angles."""
        circuit = self.circuit
        real = self.itemsize
        if circuit.elements is None:
            angles = circuit.weight_count
            input_angles = circuit.inputs
            tables = 0
        else:
            input_angles = sum(element.source == INPUT for element in circuit.elements)
            angles = 2 * (len(circuit.elements) - input_angles)
            tables = sum(_STEP_BYTES + 6 * real * len(element.modes) ** 2 for element in circuit.elements)
        by_angle = 4 + 3 * real + 2 * real * self.sets
        return tables + angles * by_angle + input_angles * self.batch * (8 + 2 * real)

    def held_bytes(self, on_gpu: bool) -> int:
        """The size of all levels' amplitudes, the tables, the light with its gradient, and the program."""
        circuit = self.circuit
        covered = 0 if on_gpu else self.covered_levels
        amplitudes = self.outcome_bytes * sum(circuit.level_sizes[covered:])
        light = 2 * self.itemsize * self.sets * circuit.modes * self.pitch
        sums = 16 * self.rows * circuit.modes * circuit.photons
        return self.table_bytes(on_gpu) + amplitudes + light + sums + self.program_bytes()
