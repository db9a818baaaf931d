"""The chances that a plan's steps multiply by. The arithmetic works on floats, and on tensors that are trained."""

import math
from typing import Any, NamedTuple

from workloads.photonics.circuits.description import Circuit
from workloads.photonics.circuits.detection import caps_of, detected_levels, device_of
from workloads.photonics.circuits.hardware import EMISSIONS
from workloads.photonics.circuits.noise import Noise

# The chances are 1, then one for each of `EMISSIONS`, and then one for each number of photons that may survive.
ONE = 0
FIRST_EMISSION = 1
FIRST_SURVIVAL = FIRST_EMISSION + len(EMISSIONS)


class SourceValues(NamedTuple):
    brightness: Any
    transmittance: Any
    good: Any  # the chance that a first photon is good: the root of the indistinguishability
    g2: Any

    @classmethod
    def of(cls, noise: Noise) -> "SourceValues":
        return cls(noise.brightness, noise.transmittance, math.sqrt(noise.indistinguishability), noise.g2)


class SourceModel:
    def __init__(self, circuit: Circuit) -> None:
        self._device = device_of(circuit)
        self._photons = circuit.photons
        # Behind the circuit, loss would need the outcomes that a cap leaves out: they may pass once photons are lost.
        needs_capped_outcomes = bool(caps_of(circuit)) and detected_levels(circuit).start < circuit.photons
        self.loses_in_front = self._device.emits_pairs or needs_capped_outcomes

    def _emissions(self, values: SourceValues) -> dict[tuple[int, int], Any]:
        """`c[a, b]`. A nominal photon is two with the chance `p₂`, and one with `β - p₂`."""
        brightness, survives, good, g2 = values
        if not self.loses_in_front:
            brightness = survives = 1.0
        root = (abs(1 - 2 * brightness * g2) + 1e-30) ** 0.5  # its slope stays finite at the end of the range
        two = brightness**2 * g2 / (1 - brightness * g2 + root)
        first = {(0, 0): 1 - survives, (1, 0): survives * good, (0, 1): survives * (1 - good)}
        second_good, second_bad = (0, 1) if self._device.noise.g2_distinguishable else (1, 0)
        chances = dict.fromkeys(EMISSIONS, 0 * two)
        chances[0, 0] = 1 - brightness
        for (a, b), chance in first.items():
            chances[a, b] = chances[a, b] + (brightness - two * survives) * chance  # no second photon arrives
            both = (a + second_good, b + second_bad)
            chances[both] = chances[both] + two * survives * chance
        return chances

    def chances(self, values: SourceValues) -> list[Any]:
        n = self._photons
        arrives = values.brightness * values.transmittance
        survivals = [math.comb(n, k) * arrives**k * (1 - arrives) ** (n - k) for k in range(n + 1)]
        return [1.0, *self._emissions(values).values(), *survivals]

    def possible_emissions(self) -> list[tuple[int, int]]:
        """Those whose chance is not 0 for all the values that training can reach."""
        varies = self._device.varies
        typical = SourceValues(
            brightness=0.5 if varies("brightness") else 1.0,
            transmittance=0.5 if varies("transmittance") else 1.0,
            good=0.5 if varies("indistinguishability") else 1.0,
            g2=0.25 if varies("g2") else 0.0,
        )
        return [emission for emission, chance in self._emissions(typical).items() if chance > 0]
