"""The forward model in plain float64 NumPy, one view at a time. The solver's loop uses none of it.

View `b` at the position `r` sees the patch of the object `x` at the nearest whole pixel. The rest of `r` shifts the
probe's modes `P_m`, by a ramp on their spectra. `D` carries a wave to the detector:

    ψ_m = √f · shift(P_m) · x[patch]        a = √(Σ_m |D ψ_m|² + B)
"""

from dataclasses import dataclass

import numpy as np

from workloads.base import Host
from workloads.imaging.problem import COVERED
from workloads.imaging.refining.scan import Estimate, NearField, Scan

PLANE = (-2, -1)


def shifted(planes: Host, by: Host) -> Host:
    """The planes, moved down and to the right by so many pixels, and wrapped around the edges."""
    if not np.any(by):
        return planes.astype(complex)
    down, right = (np.exp(-2j * np.pi * np.fft.fftfreq(n) * d) for n, d in zip(planes.shape[-2:], by, strict=True))
    return np.fft.ifft2(np.fft.fft2(planes.astype(complex)) * np.outer(down, right))


def angular_spectrum(way: NearField, frame: tuple[int, ...]) -> Host:
    """`exp(2πi z (√(1/λ² − k²) − 1/λ))`, in the order of an FFT. Waves with `k > 1/λ` never arrive."""
    down, across = (np.fft.fftfreq(n, pixel) * way.wavelength for n, pixel in zip(frame, way.pixel, strict=True))
    sine2 = down[:, None] ** 2 + across**2
    cosine_less_one = -sine2 / (1 + np.sqrt(np.maximum(1 - sine2, 0)))  # which keeps its digits at small angles
    return np.exp(2j * np.pi * way.distance / way.wavelength * cosine_less_one) * (sine2 < 1)


@dataclass
class Model:
    scan: Scan
    estimate: Estimate

    def __post_init__(self) -> None:
        scan = self.scan
        positions = self.estimate.positions
        self.corners = np.clip(np.rint(positions), 0, np.subtract(scan.shape, scan.frame)).astype(int)
        self.fractions = positions - self.corners
        self._transfer = None if scan.near_field is None else angular_spectrum(scan.near_field, scan.frame)

    def patch(self, view: int) -> tuple[slice, slice]:
        top, left = self.corners[view].tolist()
        height, width = self.scan.frame
        return slice(top, top + height), slice(left, left + width)

    def probe(self, view: int) -> Host:
        return self.estimate.flux[view] ** 0.5 * shifted(self.estimate.probe, self.fractions[view])

    def to_detector(self, waves: Host, view: int) -> Host:
        """`D`. The detector stands still with the probe, so a near-field image is shifted back."""
        if self._transfer is None:
            return np.fft.fftshift(np.fft.fft2(waves, norm="ortho"), PLANE)
        return shifted(np.fft.ifft2(np.fft.fft2(waves) * self._transfer), -self.fractions[view])

    def from_detector(self, waves: Host, view: int) -> Host:
        """`Dᴴ`."""
        if self._transfer is None:
            return np.fft.ifft2(np.fft.ifftshift(waves, PLANE), norm="ortho")
        return np.fft.ifft2(np.fft.fft2(shifted(waves, self.fractions[view])) * self._transfer.conj())

    def waves(self, view: int) -> Host:
        """`D ψ`."""
        return self.to_detector(self.probe(view) * self.estimate.object[self.patch(view)], view)

    def amplitudes(self, view: int) -> Host:
        """`a`."""
        return np.sqrt(intensity(self.waves(view)) + self.estimate.background)

    def misfits(self) -> Host:
        """Each view's `Σ (a − y)²` over its valid pixels."""
        scan = self.scan
        squares = ((self.amplitudes(view) - scan.measured(view)) ** 2 for view in range(scan.views))
        return np.array([np.sum(square, where=scan.valid_pixels(view)) for view, square in enumerate(squares)])

    def region(self) -> Host:
        """The pixels that the data determine."""
        light = intensity(self.estimate.probe.astype(complex))
        illumination = np.zeros(self.scan.shape)
        for view in range(self.scan.views):
            illumination[self.patch(view)] += light
        return illumination >= COVERED * illumination.max()


def intensity(modes: Host) -> Host:
    return np.sum(modes.real**2 + modes.imag**2, axis=0)


def energies(scan: Scan) -> Host:
    """Each view's `Σ y²` over its valid pixels."""
    return np.array([np.sum(scan.measured(view) ** 2) for view in range(scan.views)])
