"""The recursion as a list of steps over numbered buffers. It builds no table, so it also serves to estimate memory.

A buffer holds one level for each row. Amplitudes take two reals for an outcome, and probabilities one. With the step's
chance `c`, its column `v`, and the edges of its table from `s` to `t`, each kind adds to its target:

    GROW      target[t] += scale·v[mode]·source[s]     amplitudes, one level up
    SQUARE    target[s] += weight·|source[s]|²
    SPREAD    target[t] += c·|v[mode]|²·source[s]      probabilities, one level up
    ADD       target[s] += c·source[s]
    MAP       target[t] += c·weight·source[s]          loss, or detection
"""

import math
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from workloads.photonics.circuits.description import Circuit, CircuitTooLarge
from workloads.photonics.circuits.detection import Cap, caps_of, count_levels, detected_levels, device_of
from workloads.photonics.circuits.hardware import EMISSIONS
from workloads.photonics.simulate.device.source import FIRST_EMISSION, FIRST_SURVIVAL, ONE, SourceModel

GROW, SQUARE, SPREAD, ADD, MAP = range(5)
VACUUM = 0  # the buffer that holds the amplitude 1 of no photons
RESULT = 1
_MOST_BRANCHES = 2**16

TableName: TypeAlias = tuple[str, int]  # "links", "bunching", "loss" or "detection", and a level
Good: TypeAlias = tuple[int, ...]  # the columns of the good photons, in the order in which they were added


class PlanStep(NamedTuple):
    kind: int
    target: int
    source: int
    table: TableName | None = None
    chance: int = ONE
    column: int = 0
    scale: float = 1.0


class DevicePlan(NamedTuple):
    steps: list[PlanStep]
    sizes: dict[int, int]  # the reals of each buffer, for one row
    caps: list[Cap]
    level_sizes: list[int]


class _Term(NamedTuple):
    """A buffer times a chance, still to be added or spread."""

    kind: int
    chance: int
    buffer: int


class _Planner:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._model = SourceModel(circuit)
        self._emissions = self._model.possible_emissions()
        self._levels = detected_levels(circuit)
        self._top = self._levels[-1] if self._model.loses_in_front else circuit.photons
        self._caps = caps_of(circuit)
        self._level_sizes = count_levels(circuit.modes, self._caps, self._top)
        self._columns = [circuit.lit_modes.index(mode) for mode in circuit.sources]
        self._steps: list[PlanStep] = []
        self._sizes = [2, math.prod(circuit.result_shape)]
        self._amplitude_buffers: dict[Good, int] = {(): VACUUM}
        self._results: dict[tuple[int, Good], dict[int, int]] = {}

    def _new_buffer(self, reals: int) -> int:
        self._sizes.append(reals)
        return len(self._sizes) - 1

    def _amplitudes(self, good: Good) -> int:
        """The `k`th good photon of a column is divided by `√k`, which normalises their state."""
        key = tuple(sorted(good))
        if key not in self._amplitude_buffers:
            source = self._amplitudes(good[:-1])
            target = self._new_buffer(2 * self._level_sizes[len(good)])
            scale = good.count(good[-1]) ** -0.5
            self._steps.append(PlanStep(GROW, target, source, ("links", len(good)), column=good[-1], scale=scale))
            self._amplitude_buffers[key] = target
        return self._amplitude_buffers[key]

    def _squares(self, good: Good) -> dict[int, int]:
        source = self._amplitudes(good)
        target = self._new_buffer(self._level_sizes[len(good)])
        self._steps.append(PlanStep(SQUARE, target, source, ("bunching", len(good))))
        return {len(good): target}

    def _sum(self, terms: list[_Term], level: int, column: int) -> _Term:
        target = self._new_buffer(self._level_sizes[level])
        for kind, chance, source in terms:
            table = ("links", level) if kind == SPREAD else None
            self._steps.append(PlanStep(kind, target, source, table, chance, column))
        return _Term(ADD, ONE, target)

    def _branch(self, photon: int, good: Good) -> dict[int, int]:
        """The sum over one photon's emissions, by Horner's rule in its bad photons."""
        column = self._columns[photon]
        sums: dict[int, _Term] = {}
        for bad in (2, 1, 0):
            terms: defaultdict[int, list[_Term]] = defaultdict(list)
            for a, b in self._emissions:
                if b == bad:
                    chance = FIRST_EMISSION + EMISSIONS.index((a, b))
                    for level, buffer in self._probabilities(photon + 1, good + (column,) * a).items():
                        terms[level].append(_Term(ADD, chance, buffer))
            for level, term in sums.items():
                if level < self._top:
                    terms[level + 1].append(term._replace(kind=SPREAD))
            sums = {}
            for level, addends in terms.items():
                can_wait = bad > 0 and len(addends) == 1 and addends[0].kind == ADD  # the spreading takes its chance
                sums[level] = addends[0] if can_wait else self._sum(addends, level, column)
        return {level: term.buffer for level, term in sums.items()}

    def _probabilities(self, photon: int, good: Good) -> dict[int, int]:
        """`R` from this nominal photon on, as a buffer for each level."""
        if len(good) > self._top:
            return {}
        key = (photon, tuple(sorted(good)))
        if key not in self._results:
            is_last = photon == len(self._columns)
            self._results[key] = self._squares(good) if is_last else self._branch(photon, good)
        return self._results[key]

    def _refuse_many_branches(self) -> None:
        most_good = max(a for a, _ in self._emissions)
        branches = math.prod(most_good * count + 1 for count in Counter(self._columns).values())
        if branches > _MOST_BRANCHES:
            names = " and ".join(device_of(self._circuit).source_noise)
            raise CircuitTooLarge(
                f"with {names}, {self._circuit.photons} photons have {branches:.3g} sets that may interfere, "
                f"but at most {_MOST_BRANCHES:,} are simulated. Use fewer photons"
            )

    def _detect(self, buffer: int, level: int, chance: int) -> None:
        if level in self._levels:
            self._steps.append(PlanStep(MAP, RESULT, buffer, ("detection", level), chance))

    def _lose_and_detect(self, buffer: int) -> None:
        for level in range(self._top, self._levels.start - 1, -1):
            self._detect(buffer, level, FIRST_SURVIVAL + level)
            if level > self._levels.start:
                below = self._new_buffer(self._level_sizes[level - 1])
                self._steps.append(PlanStep(MAP, below, buffer, ("loss", level)))
                buffer = below

    def _at_the_exit(self) -> dict[int, int]:
        if self._emissions == [(1, 0)]:
            return self._squares(tuple(self._columns))
        self._refuse_many_branches()
        return self._probabilities(0, ())

    def plan(self) -> DevicePlan:
        if self._circuit.amplitudes:
            self._detect(self._amplitudes(tuple(self._columns)), self._top, ONE)
        elif self._model.loses_in_front:
            for level, buffer in self._at_the_exit().items():
                self._detect(buffer, level, ONE)
        else:
            self._lose_and_detect(self._at_the_exit()[self._top])

        needed = {RESULT}
        for step in reversed(self._steps):
            if step.target in needed:
                needed.add(step.source)
        steps = [step for step in self._steps if step.target in needed]
        sizes = {buffer: self._sizes[buffer] for buffer in sorted(needed)}
        return DevicePlan(steps, sizes, self._caps, self._level_sizes)


@lru_cache(maxsize=4)
def plan_for(circuit: Circuit) -> DevicePlan:
    """Only steps that lead to the result are kept."""
    return _Planner(circuit).plan()
