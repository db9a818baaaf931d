"""A measured scan, from a CXI or an `.npz` file."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from workloads.base import Host, Precision
from workloads.files.cxi import CxiFile, Detector
from workloads.files.hdf5 import is_hdf5_file
from workloads.imaging.measurements import DEFAULT_NOISE, ImagingFile, ZeroFrequency, centred
from workloads.imaging.ptychography.geometry import Placement, ScanOrientation, ScanUnit, read_optics
from workloads.imaging.ptychography.screening import Screening
from workloads.imaging.refining import Scan

Propagation: TypeAlias = Literal["far", "near"]

LEAST_SEEN = 0.1  # of the probe's light that is taken to reach good pixels, however much a beamstop hides


class Reading(NamedTuple):
    """The fields of `Ptychography` that say how to read its file."""

    dtype: Precision
    zero_frequency: ZeroFrequency
    propagation: Propagation
    focus_distance: float | None
    scan_unit: ScanUnit
    scan_orientation: ScanOrientation


class ScanFile(ImagingFile):
    """Of a CXI file only the header is read before `scan` is called. An `.npz` file is screened at once.

    Attributes:
        views: The number of frames, bad ones included.
        modes: Those of its probe, or 0.
        pixel: The object's, if the geometry is known.
        late_notes: What `scan` left out of a CXI file.
    """

    def __init__(self, name: str, reading: Reading) -> None:
        self._cxi = CxiFile(name) if is_hdf5_file(name) else None
        super().__init__(name, reading.dtype, self._cxi.arrays if self._cxi else None)
        self.are_counts = self.are_counts or self._cxi is not None
        self.orientation, self._zero_frequency = reading.scan_orientation, reading.zero_frequency
        self.late_notes: list[str] = []
        self._in_corner = False
        shape = self._cxi.shape if self._cxi else self._stored_patterns(finite=False).shape
        self.views, self.frame = shape[0], shape[1:]
        self.pixel, self.near_field = read_optics(
            self, self.frame, reading.propagation == "near", reading.focus_distance
        )
        self._probe = self.lit("probe", ("modes", *self.frame)) if "probe" in self else None
        self.modes = 0 if self._probe is None else len(self._probe)
        placement = Placement(self, self.frame, self.pixel, "m" if self._cxi else "pixel", self.near_field is not None)
        self.positions, self.shape = placement.place(self.views, reading.scan_unit, reading.scan_orientation)
        self._source = self._cxi or self._screen(self._stored_detector())
        self.notes += self._source.notes
        if self.are_counts and self.modes:
            self.notes.append("Took the data as photon counts, and scaled the probe to a pattern's mean power.")

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self._cxi.nbytes if self._cxi else 0)

    @property
    def bad_planes(self) -> int:
        """Those of the mask, which for a CXI file is not yet known."""
        if isinstance(self._source, CxiFile):
            return 1
        bad = self._source.bad_pixels()
        return 0 if bad is None else 1 if bad.ndim == 2 else len(bad)

    def _stored_detector(self) -> Detector:
        mask = dark = None
        if "mask" in self:
            mask = self.get("mask", ("frames", *self.frame), finite=False) != 0
            if len(mask) not in (1, self.views):
                raise self.fault(
                    f"'mask' has {len(mask)} planes, but needs one, or one for each of {self.views} frames"
                )
            mask = mask if len(mask) > 1 else mask[0]
        if key := next((key for key in ("dark", "data_dark") if key in self and self.are_counts), None):
            dark = self.get(key, ("frames", *self.frame), finite=False).mean(axis=0, dtype=float)
        return Detector(self._stored_patterns(finite=False), mask, dark)

    def _screen(self, detector: Detector) -> Screening:
        noise_variance = None if self.are_counts else self.noise_variance() or DEFAULT_NOISE
        try:
            screening = Screening(detector, self.positions, noise_variance)
        except ValueError as error:
            raise self.fault(str(error)) from None
        self._require_range(self._patterns_key, screening.largest_amplitude)
        place = self._zero_frequency
        if place == "auto" and not (self._cxi or self.near_field):
            place = "corner" if self._guess_corner(screening.power) else "centre"
        self._in_corner = place == "corner"
        screening.mask_dead(self._in_corner)
        return screening

    def _scaled(self, probe: Host, power: Host, bad: Host | None) -> Host:
        """So that it sends as much light to the good pixels as a pattern has on average."""
        seen = 1.0
        if bad is not None:
            waves = probe if self.near_field else np.fft.fftshift(np.fft.fft2(probe), axes=(1, 2))
            light = np.sum(np.abs(waves) ** 2, axis=0)
            share_bad = bad if bad.ndim == 2 else bad.mean(axis=0)
            seen = max(1 - np.sum(light * share_bad) / light.sum(), LEAST_SEEN)
        return probe * np.sqrt(float(power.sum()) / seen / np.sum(np.abs(probe) ** 2))

    def _screened(self) -> Screening:
        if isinstance(self._source, Screening):
            return self._source
        screening = self._screen(self._source.read_detector())
        self.late_notes = screening.notes
        return screening

    def scan(self, modes: int, noise_variance: float) -> Scan:
        """Without its bad frames, and with at most so many of the probe's modes."""
        screening, probe = self._screened(), None if self._probe is None else self._probe[:modes].astype(complex)
        bad = screening.bad_pixels()
        bad = None if bad is None else centred(bad, self._in_corner)
        return Scan(
            amplitudes=centred(screening.amplitudes(self._dtype), self._in_corner),
            positions=self.positions[screening.kept],
            shape=self.shape,
            valid=None if bad is None else ~bad,
            probe=self._scaled(probe, screening.power, bad) if self.are_counts and probe is not None else probe,
            near_field=self.near_field,
            noise_variance=noise_variance,
            start=self.object_array("start", self.shape),
            truth=self.object_array("truth", self.shape),
        )
