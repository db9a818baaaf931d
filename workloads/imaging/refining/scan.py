"""What the refining solver is given, a scan and options, and the estimate that it makes of them."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from workloads.base import Host, Precision

Refinable: TypeAlias = Literal["probe", "positions", "background", "flux"]
Kernel: TypeAlias = Literal["tuned", "reference"]


@dataclass(frozen=True)
class NearField:
    """A parallel beam's way from the sample to the detector. All lengths are in metres."""

    wavelength: float
    distance: float
    pixel: tuple[float, float]  # of the object, down a column and along a row

    @classmethod
    def of_detector(
        cls, wavelength: float, distance: float, pixel: tuple[float, float], focus_distance: float | None = None
    ) -> Self:
        """A cone beam acts as a parallel one in which distance and pixel are smaller by its magnification."""
        magnification = 1 if focus_distance is None else (distance + focus_distance) / focus_distance
        return cls(wavelength, distance / magnification, (pixel[0] / magnification, pixel[1] / magnification))


@dataclass
class Scan:
    """Diffraction patterns of overlapping patches of an object."""

    amplitudes: Host  # y, (views, h, w), centred; anything may stand where a pixel is not valid
    positions: Host  # (views, 2): the row and column of each patch's top-left corner, with fractions
    shape: tuple[int, ...]  # of the object, which holds a whole frame
    valid: Host | None = None  # booleans, (h, w) or (views, h, w); None is all
    probe: Host | None = None  # (h, w) or (modes, h, w); None is guessed from the mean pattern
    near_field: NearField | None = None  # None is the far field
    noise_variance: float = 0.25  # of the amplitudes
    start: Host | None = None  # the first object; None is ones
    truth: Host | None = None

    @property
    def views(self) -> int:
        return len(self.amplitudes)

    @property
    def frame(self) -> tuple[int, ...]:
        return self.amplitudes.shape[1:]

    def valid_pixels(self, view: int) -> Host:
        return np.broadcast_to(True if self.valid is None else self.valid, self.amplitudes.shape)[view]

    def measured(self, view: int) -> Host:
        """The view's amplitudes in float64, with zeros where they are not valid."""
        return np.where(self.valid_pixels(view), self.amplitudes[view], 0).astype(float)

    @property
    def given_modes(self) -> int:
        return 0 if self.probe is None else len(self.probe.reshape(-1, *self.frame))


@dataclass(frozen=True)
class RefiningOptions:
    """How a scan is reconstructed."""

    iterations: int = 100  # passes over all views
    refine: tuple[Refinable, ...] = ()
    probe_modes: int = 1
    kernel: Kernel = "tuned"
    dtype: Precision = "float32"

    def settled(self, scan: Scan) -> Self:
        """All of a scan's own modes are used, and a probe with any guessed mode is refined."""
        if self.probe_modes > scan.given_modes and "probe" not in self.refine:
            return replace(self, refine=("probe", *self.refine))
        return replace(self, probe_modes=max(self.probe_modes, scan.given_modes))


class Estimate(NamedTuple):
    """All the unknowns, on the host."""

    object: Host  # x
    probe: Host  # P, (modes, h, w)
    positions: Host  # r, (views, 2)
    background: Host  # B, (h, w), centred, in the units of y²
    flux: Host  # f, (views,): a factor on each view's intensity


Options = RefiningOptions  # the name that released programs and their pickles use
