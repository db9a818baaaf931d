"""What surrounds a circuit on a real device: a noisy source, detectors, and the selection of outcomes."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from workloads.photonics.circuits.noise import Noise

Heralds: TypeAlias = tuple[tuple[int, int], ...]  # pairs of a mode and its photons
Response: TypeAlias = tuple[tuple[float, ...], ...]  # `[k][d]` is a detector's chance to count `d` of `k` photons

# What a nominal photon can become, as the numbers of good photons, which interfere, and of bad ones, which go alone.
EMISSIONS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (2, 0))


class Shifter(NamedTuple):
    """One of Perceval's `PS`. Its phase is the sum of the angles of `elements[first:end]`, which may be none."""

    mode: int
    first: int
    end: int
    max_error: float = 0.0  # above 0, it replaces the noise's `phase_error`


@dataclass(frozen=True)
class Device:
    """The defaults change nothing. Pickled modules hold these fields, so a new one needs a default."""

    noise: Noise = field(default_factory=Noise)
    trainable: tuple[str, ...] = ()  # the fields of `noise` that are only starting values
    shifters: tuple[Shifter, ...] = ()  # of a general circuit; in the built-in mesh, every phase is one
    detectors: tuple[Response | None, ...] = ()  # None counts photons exactly; so do all, if this is empty
    heralds: Heralds = ()
    input_heralds: Heralds = ()
    postselection: str = ""  # as Perceval prints it
    least_photons: int = 0  # that are detected outside the heralded modes
    most_photons: int | None = None  # that reach the detectors
    heads: int = 1  # so many sets of weights each get phase errors of their own
    gives_success: bool = False  # whether the only column is the chance of passing the selection
    # `equipping.equip` works these out.
    columns: int = 0
    detections: int = 0  # pairs of an outcome and a column that it adds to
    draws: int = 0  # phase errors for each head and row

    def varies(self, name: str) -> bool:
        """Whether a field of the noise differs from an ideal device's, or may come to in training."""
        return name in self.trainable or name in self.noise.changes()

    @property
    def loses_photons(self) -> bool:
        return self.varies("brightness") or self.varies("transmittance")

    @property
    def emits_pairs(self) -> bool:
        return self.varies("g2")

    @property
    def source_noise(self) -> list[str]:
        """The fields that make the photons' state a mixture."""
        return list(filter(self.varies, ("brightness", "transmittance", "indistinguishability", "g2")))

    @property
    def selects(self) -> bool:
        """Whether it may reject outcomes. A space other than Fock's does so too."""
        return bool(self.heralds or self.postselection or self.least_photons) or self.most_photons is not None

    @property
    def has_phase_noise(self) -> bool:
        has_own_errors = any(shifter.max_error for shifter in self.shifters)
        return has_own_errors or self.varies("phase_error") or self.varies("phase_imprecision")
