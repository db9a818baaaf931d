"""Probabilities and gradients in float64, for a few rows at a time.

An outcome's probability is `p = |P|² / (F·Z)`, with `P` its permanent, `F` the product of the factorials of its
occupations and of the input's, and `Z` the sum that makes an unbunched distribution add up to 1 (in Fock space,
`Z = 1`). If a loss has the gradient `g` for `p`, that for `P` is `2·P·(g - Σ g·p) / (F·Z)`, without the sum in
Fock space.

The outcome's amplitude is `ψ = P / √(F·Z)`. If a loss has the gradient `g` for `ψ`, that for `P` is
`(g - ψ·Re Σ conj(g)·ψ) / √(F·Z)`, again without the sum in Fock space.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from workloads.base import Host
from workloads.photonics.check.detectors import listed_space, top_level
from workloads.photonics.check.optics import LightPath
from workloads.photonics.check.window import SomeOutcomes
from workloads.photonics.circuits.description import Circuit, count_outcomes

Result = TypeVar("Result")
_CHUNK_BYTES = 2**22  # small rows are taken together up to this size, to spread NumPy's overhead
_ROWS_FOR_A_THREAD = 8  # so that all threads together hold a small share of what the case itself does


class Expansion(Protocol):
    """The step from the permanents of `k - 1` photons to those of `k`, which takes the `k`th column of `V`."""

    factorials: Host

    def expand(self, k: int, column: Host, smaller: Host) -> Host: ...

    def expand_adjoint(self, k: int, column: Host, smaller: Host, grad: Host) -> tuple[Host, Host]:
        """The gradients for `column` and `smaller`, from that for the result of `expand`."""


def expansion_for(circuit: Circuit, window: range | None = None) -> Expansion:
    if window is not None:
        return SomeOutcomes(circuit, window)
    from workloads.photonics.check.laplace import AllOutcomes  # starts numba

    return AllOutcomes(circuit)


class Solution:
    """The right answers for `angles (rows, *angle_shape)` and `inputs (rows, inputs)`."""

    def __init__(self, circuit: Circuit, expansion: Expansion, angles: Host, inputs: Host) -> None:
        self.circuit = circuit
        self._expansion = expansion
        self._path = LightPath(circuit, angles, inputs)
        self._light = self._path.light
        self._input_factorials = float(math.prod(map(math.factorial, Counter(circuit.sources).values())))
        self._permanents = [np.ones((len(angles), 1), complex)]
        for k in range(1, circuit.photons + 1):
            self._permanents.append(expansion.expand(k, self._light[..., k - 1].copy(), self._permanents[-1]))
        self.probabilities = np.abs(self._permanents[-1])
        self.probabilities **= 2
        self.probabilities /= expansion.factorials
        self.probabilities /= self._input_factorials
        self.totals = np.ones((len(angles), 1))
        if circuit.space == "unbunched":
            self.totals = np.maximum(self.probabilities.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            self.probabilities /= self.totals

    def cells_passed(self) -> float:
        """How many cells all the photons pass together. Each photon is rounded in every cell."""
        return self.circuit.photons * self._path.roundings()

    def _divisors(self) -> Host:
        return np.sqrt(self._expansion.factorials * (self._input_factorials * self.totals))

    def amplitudes(self) -> Host:
        return self._permanents[-1] / self._divisors()

    def gradients(self, g: Host) -> tuple[Host, Host]:
        """Each row's gradients for its angles and inputs, from that for its probabilities.

        It uses up `g` and the solution.
        """
        if self.circuit.space == "unbunched":
            g -= np.einsum("rs,rs->r", g, self.probabilities)[:, None]
        g *= 2 / self._input_factorials / self.totals
        g /= self._expansion.factorials
        self._permanents[-1] *= g
        return self._from_the_top()

    def gradients_from_amplitudes(self, g: Host) -> tuple[Host, Host]:
        """The same, from the gradient for the amplitudes."""
        if self.circuit.space == "unbunched":
            amplitudes = self.amplitudes()
            g -= amplitudes * np.einsum("rs,rs->r", g.conj(), amplitudes).real[:, None]
        np.divide(g, self._divisors(), out=self._permanents[-1])
        return self._from_the_top()

    def _from_the_top(self) -> tuple[Host, Host]:
        """Take the gradient that has replaced the last permanents back through all steps, and then the optics."""
        grad = self._permanents.pop()
        grad_light = np.empty_like(self._light)
        for k in range(self.circuit.photons, 0, -1):
            column = self._light[..., k - 1].copy()
            grad_column, grad = self._expansion.expand_adjoint(k, column, self._permanents.pop(), grad)
            grad_light[..., k - 1] = grad_column
        return self._path.gradients(grad_light)


def solver_for(circuit: Circuit, window: range | None = None) -> Callable[[Host, Host, Host], Any]:
    """What gives the `Solution`, or a device's, for some rows: from their angles, inputs, and heads' numbers."""
    if circuit.device is not None:
        from workloads.photonics.check.device import DeviceOracle  # starts numba

        return DeviceOracle(circuit)
    expansion = expansion_for(circuit, window)
    return lambda angles, inputs, _heads: Solution(circuit, expansion, angles, inputs)


def _device_outcomes(circuit: Circuit) -> list[int]:
    return [count_outcomes(circuit.modes, k, listed_space(circuit)) for k in range(top_level(circuit) + 1)]


@dataclass(frozen=True)
class Chunks:
    """How the oracle goes through `rows` rows with at most `threads` threads, and the memory that this takes."""

    circuit: Circuit
    rows: int
    threads: int

    @cached_property
    def _row_bytes(self) -> int:
        circuit = self.circuit
        if circuit.device is None:
            sizes = circuit.level_sizes
            permanents = 16 * (sum(sizes) + max(sizes[:-1]))  # all levels, and the gradient of one
        else:  # the sum, its gradient, and a term's steps; with g2, each photon's steps hold many levels
            copies = 8 + (2 * circuit.photons if circuit.device.emits_pairs else 0)
            permanents = 16 * (copies * sum(_device_outcomes(circuit)) + 3 * circuit.device.detections)
        probabilities = 2 * 8 * circuit.outputs  # and their gradient
        amplitudes = 3 * 16 * circuit.outputs if circuit.amplitudes else 0  # their gradient, and a temporary array
        values = 4 * 8 * (circuit.weight_count + circuit.inputs)
        light = 6 * 16 * circuit.modes * circuit.photons  # with its gradient and temporary arrays
        return permanents + probabilities + amplitudes + values + light

    @property
    def _length(self) -> int:
        """The rows of one chunk."""
        return min(max(_CHUNK_BYTES // self._row_bytes, 1), self.rows)

    @property
    def _workers(self) -> int:
        return max(min(self.threads, self.rows // (_ROWS_FOR_A_THREAD * self._length)), 1)

    def peak_bytes(self) -> int:
        circuit = self.circuit
        factorials = 8 * circuit.outputs if circuit.space == "fock" else 0
        terms = 0 if circuit.window is None else 16 * sum(k * size for k, size in enumerate(circuit.level_sizes))
        if circuit.device is not None:  # the detections, as Python's objects
            terms = 16 * sum(_device_outcomes(circuit)) + circuit.device.detections * (400 + 24 * circuit.modes)
        return factorials + terms + self._workers * self._length * self._row_bytes

    def map(self, judge: Callable[[slice], Result]) -> Iterator[Result]:
        """The result of `judge` for each run of rows, in order."""
        runs = (slice(first, min(first + self._length, self.rows)) for first in range(0, self.rows, self._length))
        if self._workers == 1:
            yield from map(judge, runs)
        else:
            with ThreadPoolExecutor(self._workers) as pool:
                yield from pool.map(judge, runs)
