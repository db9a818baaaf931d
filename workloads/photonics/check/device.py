"""A real device in float64, as a plain sum over all the ways in which its photons can be good.

Each photon is lost, or not, before it enters. If the good ones are `t`, they give `|perm U[s, t]|² / Πⱼ tⱼ!`, which is
a probability times `Πⱼ sⱼ!`. In that form, a bad photon acts as a good one does on permanents, with `|U[:, k]|²` as its
column. So one expansion, the oracle's, serves both. Nothing is shared between the terms, and no outcome is pruned.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import TypeAlias

import numpy as np

from workloads.base import Host
from workloads.photonics.check.detectors import counting, listed_space, top_level
from workloads.photonics.check.laplace import AllOutcomes
from workloads.photonics.check.optics import LightPath
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.noise import Noise
from workloads.photonics.circuits.phases import AngleMap, angle_map

Polynomial: TypeAlias = dict[int, Host]  # `(rows, outcomes)` for some numbers of photons
PullBack: TypeAlias = Callable[[Polynomial], Polynomial]  # from the gradient for a result to that for its source


def _fates(noise: Noise) -> dict[int, dict[int, float]]:
    """`[a][b]` is the chance that a nominal photon arrives as `a` good photons and `b` bad ones."""
    beta = noise.brightness
    two = beta**2 * noise.g2 / (1 - beta * noise.g2 + math.sqrt(1 - 2 * beta * noise.g2))
    first = {"good": math.sqrt(noise.indistinguishability), "bad": 1 - math.sqrt(noise.indistinguishability)}
    second = "bad" if noise.g2_distinguishable else "good"
    emitted: list[tuple[list[str], float]] = [([], 1 - beta)]
    for kind, share in first.items():
        emitted += [([kind], (beta - two) * share), ([kind, second], two * share)]
    fates: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for kinds, chance in emitted:
        for survives in product((True, False), repeat=len(kinds)):
            left = [kind for kind, alive in zip(kinds, survives, strict=True) if alive]
            luck = noise.transmittance ** len(left) * (1 - noise.transmittance) ** (len(kinds) - len(left))
            if chance * luck > 0:
                fates[left.count("good")][left.count("bad")] += chance * luck
    return {good: dict(bad) for good, bad in fates.items()}


def _sum(*terms: tuple[float, Polynomial]) -> Polynomial:
    total: Polynomial = {}
    for factor, polynomial in terms:
        for level, values in polynomial.items() if factor else ():
            total[level] = total.get(level, 0) + factor * values
    return total


class DeviceOracle:
    """What all rows share. Calling it solves some."""

    def __init__(self, circuit: Circuit) -> None:
        assert circuit.device is not None
        self.circuit = circuit
        self.fates = _fates(circuit.device.noise)
        self.angle_map = angle_map(circuit) if circuit.device.has_phase_noise else None
        self.counting = counting(circuit)
        self.top = top_level(circuit)
        levels = [replace(circuit.ideal(), sources=(0,) * k, space=listed_space(circuit)) for k in range(self.top + 1)]
        self.expansion = AllOutcomes(levels[-1])
        self.starts = np.cumsum([0, *(level.states for level in levels)])
        factorials = [np.broadcast_to(AllOutcomes(level).factorials, level.states) for level in levels[1:]]
        self.shares = self.counting.shares / np.concatenate([[1.0], *factorials])[self.counting.outcomes]

    def terms(self) -> Iterator[tuple[float, list[int]]]:
        """How many good photons each nominal one gives, with the number of like terms over `Πⱼ tⱼ!`.

        The photons of one mode are alike, so only one order of theirs is listed.
        """
        sources = self.circuit.sources
        photons = Counter(sources)
        for choice in product(*(combinations_with_replacement(self.fates, count) for count in photons.values())):
            factor = 1.0
            for goods in choice:
                orders = math.factorial(len(goods)) / math.prod(map(math.factorial, Counter(goods).values()))
                factor *= orders / math.factorial(sum(goods))
            by_mode = dict(zip(photons, map(iter, choice), strict=True))
            yield factor, [next(by_mode[mode]) for mode in sources]

    def __call__(self, angles: Host, inputs: Host, heads: Host) -> "DeviceSolution":
        return DeviceSolution(self, angles, inputs, heads)


def _noisy_angles(circuit: Circuit, tables: AngleMap, values: Host, shares: Host) -> Host:
    assert circuit.device is not None
    padded = np.pad(values.astype(float), [(0, 0), (0, 1)])
    angles = tables.offset + np.einsum("rat,at->ra", padded[:, tables.values], tables.scales)
    phases = angles[:, : len(tables.max_errors)]
    step = circuit.device.noise.phase_imprecision
    if step:
        is_outside = (phases < 0) | (phases > math.tau)
        phases[is_outside] %= math.tau
    if shares.size:
        phases += shares * tables.max_errors
    if step:
        phases[...] = step * np.rint(phases / step)
    return angles


class DeviceSolution:
    """As `Solution`. Behind the circuit's own, `inputs` holds the phase errors of all heads; `heads` is each row's."""

    def __init__(self, oracle: DeviceOracle, angles: Host, inputs: Host, heads: Host) -> None:
        circuit = oracle.circuit
        assert circuit.device is not None
        rows = len(angles)
        self.circuit = circuit
        self._oracle = oracle
        own_inputs, errors = np.split(inputs, [circuit.inputs], axis=1)
        if oracle.angle_map is None:
            self._path = LightPath(circuit, angles, own_inputs)
        else:
            shares = errors.reshape(rows, circuit.device.heads, circuit.device.draws)[np.arange(rows), heads]
            values = np.hstack([angles.reshape(rows, circuit.weight_count), own_inputs])
            noisy = _noisy_angles(circuit, oracle.angle_map, values, shares)
            self._path = LightPath(oracle.angle_map.exact, np.zeros((rows, 0)), noisy)
        self._grad_light = np.zeros_like(self._path.light)

        whole: Polynomial = {}
        for factor, goods in oracle.terms():
            whole = _sum((1, whole), (factor, self._term(goods)[0]))
        counted = self._flat(whole).real[:, oracle.counting.outcomes] * oracle.shares
        self.probabilities = np.array([np.bincount(oracle.counting.columns, row) for row in counted], float)
        self.totals = np.maximum(self.probabilities.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        self.probabilities /= self.totals

    def cells_passed(self) -> float:
        """The chances, the loss and the sums over the terms round a photon about as much as ten more cells do."""
        return self.circuit.most_photons * (self._path.roundings() + 10)

    def _flat(self, polynomial: Polynomial) -> Host:
        starts = self._oracle.starts
        flat = np.zeros((len(self._grad_light), starts[-1]), complex)
        for level, values in polynomial.items():
            flat[:, starts[level] : starts[level + 1]] = values
        return flat

    def _by_level(self, grad_counted: Host) -> Polynomial:
        """The gradient for each level, from that for each pair of an outcome and a column."""
        oracle = self._oracle
        flat = np.zeros((len(grad_counted), oracle.starts[-1]), complex)
        np.add.at(flat.T, oracle.counting.outcomes, grad_counted.T)
        return dict(enumerate(map(np.ascontiguousarray, np.split(flat, oracle.starts[1:-1], axis=1))))

    def _with_photon(self, source: Polynomial, photon: int, is_good: bool) -> tuple[Polynomial, PullBack]:
        expansion = self._oracle.expansion
        v = self._path.light[..., photon].copy()
        column = v if is_good else v * v.conj()
        result = {k + 1: expansion.expand(k + 1, column, x) for k, x in source.items() if k < self._oracle.top}

        def pull_back(grad: Polynomial) -> Polynomial:
            below = {}
            for k in result.keys() & grad.keys():
                grad_column, below[k - 1] = expansion.expand_adjoint(k, column, source[k - 1], grad[k])
                self._grad_light[..., photon] += grad_column if is_good else 2 * v * grad_column.real
            return below

        return result, pull_back

    def _with_bad_photons(self, source: Polynomial, photon: int, good: int) -> tuple[Polynomial, PullBack]:
        none, one, two = (self._oracle.fates[good].get(bad, 0.0) for bad in range(3))
        with_one, from_one = self._with_photon(source if one or two else {}, photon, False)
        with_two, from_two = self._with_photon(with_one if two else {}, photon, False)

        def pull_back(grad: Polynomial) -> Polynomial:
            grad_one = _sum((one, grad), (1, from_two(_sum((two, grad)))))
            return _sum((none, grad), (1, from_one(grad_one)))

        return _sum((none, source), (one, with_one), (two, with_two)), pull_back

    def _permanents(self, goods: list[int]) -> tuple[Polynomial, list[PullBack]]:
        polynomial = {0: np.ones((len(self._grad_light), 1), complex)}
        steps = []
        for photon, good in enumerate(goods):
            for _ in range(good):
                polynomial, pull_back = self._with_photon(polynomial, photon, True)
                steps.append(pull_back)
        return polynomial, steps

    def _term(self, goods: list[int]) -> tuple[Polynomial, list[PullBack]]:
        permanents, steps = self._permanents(goods)
        polynomial = {k: values * values.conj() for k, values in permanents.items()}
        steps.append(lambda grad: {k: 2 * permanents[k] * grad[k].real for k in permanents.keys() & grad.keys()})
        for photon, good in enumerate(goods):
            polynomial, pull_back = self._with_bad_photons(polynomial, photon, good)
            steps.append(pull_back)
        return polynomial, steps

    def _amplitude_factors(self) -> Host:
        """Without noise, there is one term."""
        ((factor, _),) = self._oracle.terms()
        return np.sqrt(factor * self._oracle.shares / self.totals)

    def amplitudes(self) -> Host:
        permanents, _ = self._permanents([1] * self.circuit.photons)
        return self._flat(permanents)[:, self._oracle.counting.outcomes] * self._amplitude_factors()

    def gradients(self, g: Host) -> tuple[Host, Host]:
        oracle = self._oracle
        g = (g - np.sum(g * self.probabilities, axis=1, keepdims=True)) / self.totals
        grad_whole = self._by_level(g[:, oracle.counting.columns] * oracle.shares)
        for factor, goods in oracle.terms():
            _pull_back(self._term(goods)[1], _sum((factor, grad_whole)))
        return self._through_the_optics()

    def gradients_from_amplitudes(self, g: Host) -> tuple[Host, Host]:
        amplitudes = self.amplitudes()
        g = g - amplitudes * np.sum(g.conj() * amplitudes, axis=1, keepdims=True).real
        _pull_back(self._permanents([1] * self.circuit.photons)[1], self._by_level(g * self._amplitude_factors()))
        return self._through_the_optics()

    def _through_the_optics(self) -> tuple[Host, Host]:
        circuit = self.circuit
        tables = self._oracle.angle_map
        for_angles, for_inputs = self._path.gradients(self._grad_light)
        if tables is None:
            return for_angles, for_inputs
        count = circuit.weight_count + circuit.inputs + 1
        terms = (for_inputs[..., None] * tables.scales).reshape(len(for_inputs), -1)
        for_values = np.array([np.bincount(tables.values.ravel(), row, count) for row in terms])
        for_weights = for_values[:, : circuit.weight_count].reshape(len(terms), *circuit.angle_shape)
        return for_weights, for_values[:, circuit.weight_count : -1]


def _pull_back(steps: list[PullBack], grad: Polynomial) -> None:
    for step in reversed(steps):
        grad = step(grad)
