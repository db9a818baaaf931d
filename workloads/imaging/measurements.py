"""Reading an imaging problem's file: amplitudes or photon counts, and the arrays of its model."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from workloads.base import Host, complex_of
from workloads.files.arrays import ArrayFile, largest_part
from workloads.imaging.detector_faults import is_limit, mask_warning

ZeroFrequency: TypeAlias = Literal["auto", "centre", "center", "corner"]
MAX_SIDE = 2**16
DEFAULT_NOISE = 1e-4
COUNTS_NOISE = 0.25  # the variance of the root of a Poisson count, whatever its mean


def _corner_over_centre(power: Host) -> float:
    """The mean power near the corners, over that near the centre."""
    middle = tuple(slice(n // 2 - n // 8, n // 2 + n // 8 + 1) for n in power.shape)
    return float(np.fft.fftshift(power)[middle].mean() / max(power[middle].mean(), 1e-300))


def centred(planes: Host, in_corner: bool) -> Host:
    return np.fft.fftshift(planes, axes=(-2, -1)) if in_corner else planes


class ImagingFile(ArrayFile):
    """What all imaging workloads read alike.

    Attributes:
        notes: What was assumed or changed on the way.
        warnings: What may make the result wrong, by the name of the text metric that reports it.
        zero_frequency: Where zero frequency was taken to lie, or `auto` while that is open.
    """

    def __init__(self, name: str, dtype: str, arrays: dict[str, Host] | None = None) -> None:
        super().__init__(name, arrays)
        self.notes: list[str] = []
        self.warnings: dict[str, str] = {}
        self.zero_frequency: ZeroFrequency = "auto"
        self._dtype = dtype
        self.are_counts = "data" in self and "amplitudes" not in self

    @property
    def _patterns_key(self) -> str:
        return "data" if self.are_counts else "amplitudes"

    def _require_range(self, key: str, largest: float) -> None:
        """The solver squares the array, which must neither overflow nor vanish in its precision."""
        limits = np.finfo(self._dtype)
        if largest and not float(limits.tiny) ** 0.5 < largest < float(limits.max) ** 0.5:
            cure = "Rescale it, or set workload.dtype=float64" if self._dtype == "float32" else "Rescale it"
            raise self.fault(f"'{key}' reaches {largest:.3g}, whose square does not fit {self._dtype}. {cure}")

    def _within_range(self, key: str, shape: Sequence[int | str]) -> Host:
        array = self.get(key, shape, complex_ok=True)
        self._require_range(key, largest_part(array))
        return array

    def _stored_patterns(self, finite: bool) -> Host:
        patterns = self.get(self._patterns_key, ("views", "height", "width"), finite=finite)
        if min(patterns.shape[1:]) < 2:
            raise self.fault(f"its patterns have shape {patterns.shape[1:]}, but must be at least 2x2 pixels")
        return patterns

    def _guess_zero_frequency(self, power: Host) -> ZeroFrequency:
        """Amplitudes are centred unless they plainly are not: with random masks their spectrum is flat."""
        in_corner = _corner_over_centre(power) > (1 if self.are_counts else 4)
        place: ZeroFrequency = "corner" if in_corner else "centre"
        other = "centre" if in_corner else "corner"
        self.notes.append(
            f"Assumed zero frequency in the {place} of the patterns in {self.name}; "
            f"workload.zero_frequency={other} overrides that."
        )
        return place

    @property
    def _in_corner(self) -> bool:
        return self.zero_frequency == "corner"

    def _check_mask(self, mask: Host) -> None:
        warning = mask_warning(mask, self.name)
        if warning:
            self.warnings["warning_mask"] = warning

    def noise_variance(self) -> float | None:
        if "noise_variance" not in self:
            return None
        value = float(self.get("noise_variance", ()))
        if value < 0:
            raise self.fault(f"'noise_variance' is negative: {value:g}")
        return value

    def lit(self, key: str, shape: tuple[int | str, ...]) -> Host:
        """A mask, probe, reference or support, none of whose planes is all zero."""
        array = self._within_range(key, shape)
        if not array.any(axis=(-2, -1)).all():
            raise self.fault(f"'{key}' is zero everywhere, so no light would pass")
        return array

    def usual_noise_variance(self) -> float:
        """The variance to take where neither the user nor the file gives one."""
        return COUNTS_NOISE if self.are_counts else DEFAULT_NOISE

    def object_array(self, key: str, shape: tuple[int, ...]) -> Host | None:
        return np.asarray(self._within_range(key, shape), complex_of(self._dtype)) if key in self else None


class Measurements(ImagingFile):
    """Patterns of the whole object. A `mask` of their shape marks the detector's bad pixels."""

    def __init__(self, name: str, zero_frequency: ZeroFrequency, dtype: str) -> None:
        super().__init__(name, dtype)
        self._patterns = self._stored_patterns(finite=False)
        self.views = len(self._patterns)
        self.shape = self._patterns.shape[1:]
        self._mask = self._read_mask()
        self._check_values()
        power = np.zeros(self.shape)
        for pattern in self._patterns:
            power += pattern if self.are_counts else np.square(pattern, dtype=float)
        if not power.any():
            raise self.fault("all its measurements are zero. Check that the right array was saved")
        self.zero_frequency = self._guess_zero_frequency(power) if zero_frequency == "auto" else zero_frequency
        if self.are_counts:
            self._mask_clipped()

    def _read_mask(self) -> Host | None:
        if "mask" not in self or self.shape_of("mask") not in (self.shape, (1, *self.shape)):
            return None
        mask = self.get("mask", self.shape) != 0
        self._patterns = np.where(mask, 0, self._patterns)
        self.notes.append(f"Masked {np.count_nonzero(mask):,} pixels of each pattern by the file's mask.")
        self._check_mask(mask)
        return mask

    def _mask_clipped(self) -> None:
        top = self._patterns.max()
        at_top = self._patterns == top
        if is_limit(top, at_top.sum(axis=(1, 2)), lambda view: self._patterns[view]):
            self._mask = at_top if self._mask is None else at_top | self._mask
            self.notes.append(
                f"Masked {np.count_nonzero(at_top):,} counts as clipped at the detector's limit of {top:g}."
            )

    def _check_values(self) -> None:
        self.require_finite(f"'{self._patterns_key}'", self._patterns)
        self._require_range(self._patterns_key, largest_part(self._patterns))
        if self.are_counts and self._patterns.min() < 0:
            where = tuple(np.argwhere(self._patterns < 0)[0].tolist())
            raise self.fault(f"'data' has a negative photon count, first at {where}. Clip the counts at zero")

    def amplitudes(self) -> Host:
        """The amplitudes, with zero frequency in the centre."""
        values = self._patterns
        if self.are_counts:
            values = np.sqrt(values, dtype=np.result_type(values, self._dtype))
        return centred(np.asarray(values, self._dtype), self._in_corner)

    def bad_pixels(self) -> Host | None:
        return None if self._mask is None else centred(self._mask, self._in_corner)

    @property
    def bad_planes(self) -> int:
        """The planes of the mask of bad pixels: none, one for all views, or one for each."""
        return 0 if self._mask is None else self._mask.size // math.prod(self.shape)

    def support(self) -> Host:
        values = self.lit("support", self.shape)
        inside = values[values != 0]
        if (inside != inside[0]).any():
            self.notes.append(f"'support' in {self.name} is graded; took every pixel that is not zero as inside.")
        return values != 0

    def require_views(self, count: int) -> None:
        if self.views != count:
            raise self.fault(f"its patterns have shape {self._patterns.shape}, but this workload has {count} view")
