"""Reading an imaging problem's file: amplitudes or photon counts, and the arrays of its model."""

from typing import Literal, TypeAlias

import numpy as np

from workloads.base import Host
from workloads.files.arrays import ArrayFile

ZeroFrequency: TypeAlias = Literal["auto", "centre", "center", "corner"]
COUNTS_VARIANCE = 0.25  # of the root of a Poisson count, whatever its mean
MAX_SIDE = 2**16


def _brighter_corner(power: Host) -> float:
    """The mean power near the corners, over that near the centre."""
    middle = tuple(slice(n // 2 - n // 8, n // 2 + n // 8 + 1) for n in power.shape)
    return float(np.fft.fftshift(power)[middle].mean() / max(power[middle].mean(), 1e-300))


class Measurements(ArrayFile):
    def __init__(self, name: str, zero_frequency: ZeroFrequency) -> None:
        super().__init__(name)
        self.are_counts = "data" in self and "amplitudes" not in self
        self._values = self.get("data" if self.are_counts else "amplitudes", ("views", "height", "width"))
        self.views, self.shape = len(self._values), self._values.shape[1:]
        if min(self.shape) < 2:
            raise self.fault(f"its patterns have shape {self.shape}, but must be at least 2x2 pixels")
        if self.are_counts and self._values.min() < 0:
            where = tuple(np.argwhere(self._values < 0)[0].tolist())
            raise self.fault(f"'data' has a negative photon count, first at {where}. Clip the counts at zero")
        values = self._values
        power = values.mean(axis=0, dtype=float) if self.are_counts else np.square(values, dtype=float).mean(axis=0)
        self.mean_power = float(power.sum())
        if self.mean_power == 0:
            raise self.fault("all its measurements are zero. Check that the right array was saved")
        # Amplitudes are centred unless they plainly are not: with random masks their spectrum is flat.
        found = _brighter_corner(power) > (1 if self.are_counts else 4)
        self._in_corner = found if zero_frequency == "auto" else zero_frequency == "corner"
        place, other = ("corner", "centre") if self._in_corner else ("centre", "corner")
        self.notes = []
        if zero_frequency == "auto":
            self.notes.append(
                f"Assumed zero frequency in the {place} of the patterns in {name}; "
                f"workload.zero_frequency={other} overrides that."
            )

    def amplitudes(self) -> Host:
        values = np.sqrt(self._values, dtype=np.result_type(self._values, "f4")) if self.are_counts else self._values
        return np.fft.fftshift(values, axes=(1, 2)) if self._in_corner else values

    def noise_variance(self) -> float | None:
        if "noise_variance" not in self:
            return None
        value = float(self.get("noise_variance", ()))
        if value < 0:
            raise self.fault(f"'noise_variance' is negative: {value:g}")
        return value

    def require_views(self, count: int) -> None:
        if self.views != count:
            raise self.fault(f"its patterns have shape {self._values.shape}, but this workload has {count} view")

    def lit(self, key: str, shape: tuple[int | str, ...]) -> Host:
        """A mask, probe or support, none of whose planes is all zero."""
        array = self.get(key, shape, complex_ok=True)
        if not array.any(axis=(-2, -1)).all():
            raise self.fault(f"'{key}' is zero everywhere, so no light would pass")
        return array

    def object_array(self, key: str, shape: tuple[int, ...]) -> Host | None:
        return self.get(key, shape, complex_ok=True) if key in self else None

    def scan(self) -> tuple[Host, tuple[int, ...]]:
        """The patches' top-left corners, and the object's shape."""
        key = "scan" if "scan" in self and "positions" not in self else "positions"
        given = self.get(key, (self.views, 2)).astype(float)
        positions = np.rint(given - given.min(axis=0) if key == "scan" else given)
        ends = positions + self.shape
        known = [self.get(k, ("rows", "columns"), complex_ok=True).shape for k in ("truth", "start") if k in self]
        shape = known[0] if known else tuple(int(n) for n in np.clip(ends.max(axis=0), self.shape, MAX_SIDE))
        if len(outside := np.flatnonzero(((positions < 0) | (ends > shape)).any(axis=1))):
            raise self.fault(
                f"scan {outside[0]} at {tuple(given[outside[0]].tolist())} puts the probe outside the object of "
                f"shape {shape}. '{key}' gives the top-left row and column of each patch, in pixels"
            )
        return positions.astype(np.int64), shape
