"""A measured scan, from a CXI or an `.npz` file."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from workloads.base import Host, Precision
from workloads.files.cxi import CxiFile, Detector, require_probe_shape
from workloads.files.hdf5 import is_hdf5_file
from workloads.files.quantities import LENGTHS
from workloads.imaging.measurements import DEFAULT_NOISE, ImagingFile, ZeroFrequency, centred
from workloads.imaging.ptychography.beam_centre import centre_beam, offset_from_middle
from workloads.imaging.ptychography.geometry import Placement, ScanOrientation, ScanUnit, read_optics
from workloads.imaging.ptychography.screening import Screening
from workloads.imaging.refining import Scan

Propagation: TypeAlias = Literal["far", "near"]

LEAST_SEEN = 0.1  # of the probe's light that is taken to reach good pixels, however much a beamstop hides
MOST_SKEW = 0.5  # degrees by which a detector's rows and columns may miss a right angle
DEPTH_OF_FIELD = 4  # times pixel² / wavelength: the probe changes too little to be resolved over such a depth


class FileFields(NamedTuple):
    """The fields of `Ptychography` that say how to read its file."""

    dtype: Precision
    zero_frequency: ZeroFrequency
    propagation: Propagation
    focus_distance: float | None
    scan_unit: ScanUnit
    scan_orientation: ScanOrientation
    scan_rotation: float


class ScanFile(ImagingFile):
    """A measured scan. An `.npz` file is screened at once, and a CXI file's patterns are read only by `scan`.

    Attributes:
        views: The number of frames, bad ones included.
        modes: The number of its probe's modes, or 0.
        pixel: The size of the object's pixel, if the geometry is known.
        scan_unit: The unit in which its positions were taken to be.
        late_notes: What `scan` left out or changed.
    """

    def __init__(self, name: str, fields: FileFields) -> None:
        self._cxi = CxiFile(name) if is_hdf5_file(name) else None
        super().__init__(name, fields.dtype, self._cxi.arrays if self._cxi else None)
        self.are_counts = self.are_counts or self._cxi is not None
        self.orientation = fields.scan_orientation
        self.rotation = fields.scan_rotation
        self.late_notes: list[str] = []
        shape = self._cxi.shape if self._cxi else self._stored_patterns(finite=False).shape
        self.views = shape[0]
        self.frame = shape[1:]
        self.pixel, self.near_field = read_optics(self, self.frame, fields.propagation == "near", fields.focus_distance)
        self._read_beam_centre(fields.zero_frequency)
        self._probe = self._read_probe()
        self.modes = 0 if self._probe is None else len(self._probe)
        placement = Placement(self, self.frame, self.pixel, "m" if self._cxi else "pixel", self.near_field is not None)
        placed = placement.place(self.views, fields.scan_unit, self.orientation, self.rotation)
        self.positions, self.shape, self.scan_unit = placed
        self._source = self._cxi or self._screen(self._stored_detector())
        self.notes += self._source.notes
        if self._cxi:
            self._check_cxi_geometry(self._cxi)
        if self.are_counts and self.modes:
            self.notes.append("Took the data as photon counts, and scaled the probe to a pattern's mean power.")

    def _read_beam_centre(self, asked: ZeroFrequency) -> None:
        """A beam centre means nothing in the near field, and `zero_frequency` overrides it."""
        self.zero_frequency = asked
        self._beam_offset = None
        stated = self.get("beam_centre", (2,)) if "beam_centre" in self else None
        if asked != "auto":
            return
        if stated is not None and not self.near_field:
            self._beam_offset = offset_from_middle(stated, self.frame)
        if self._beam_offset is None and (self._cxi or self.near_field or stated is not None):
            self.zero_frequency = "centre"

    def _read_probe(self) -> Host | None:
        if "probe" not in self:
            return None
        try:
            require_probe_shape("'probe'", self.shape_of("probe"), self.frame)
        except ValueError as error:
            raise self.fault(str(error)) from None
        return self.lit("probe", ("modes", *self.frame))

    def _check_cxi_geometry(self, cxi: CxiFile) -> None:
        """Check what can be judged only once the propagation and the positions' unit are known."""
        if cxi.skew > MOST_SKEW:
            skewed = f"basis_vectors put the detector's rows and columns {cxi.skew:.3g}° off a right angle"
            if self.near_field:
                raise self.fault(f"{skewed}, which the near field does not allow. Resample the frames")
            self.notes.append(f"{skewed}, so the object's picture is sheared by as much.")
        warnings = list(cxi.warnings)
        if self.pixel and self.scan_unit in LENGTHS:
            depth = cxi.depth * LENGTHS[self.scan_unit]
            depth_of_field = DEPTH_OF_FIELD * min(self.pixel) ** 2 / float(cxi.arrays["wavelength"])
            if depth > depth_of_field:
                warnings.append(
                    f"translation moves the sample {depth:.3g} m along the beam, and the depth of field is only "
                    f"{depth_of_field:.3g} m. One probe is fitted to all frames, so keep those of one plane."
                )
        # As notes, they also show in a dry run.
        self.notes += warnings
        self.warnings |= {f"warning_geometry_{number}": text for number, text in enumerate(warnings)}

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self._cxi.nbytes if self._cxi else 0)

    @property
    def bad_planes(self) -> int:
        """The planes of the mask of bad pixels. A CXI file is taken to need one, since it is not yet screened."""
        if isinstance(self._source, CxiFile):
            return 1
        bad = self._source.bad_pixels()
        if bad is None:
            return 0
        return 1 if bad.ndim == 2 else len(bad)

    def _stored_mask(self) -> Host | None:
        if "mask" not in self:
            return None
        planes = math.prod(self.shape_of("mask")[:-2])
        if planes not in (1, self.views):
            raise self.fault(f"'mask' has {planes} planes, but needs one, or one for each of {self.views} frames")
        mask = self.get("mask", ("frames", *self.frame), finite=False) != 0
        return mask if len(mask) > 1 else mask[0]

    def _stored_dark(self) -> Host | None:
        for key in ("dark", "data_dark"):
            if key in self and self.are_counts:
                return self.get(key, ("frames", *self.frame), finite=False).mean(axis=0, dtype=float)
        return None

    def _stored_detector(self) -> Detector:
        return Detector(self._stored_patterns(finite=False), self._stored_mask(), self._stored_dark())

    def _screen(self, detector: Detector) -> Screening:
        noise_variance = None if self.are_counts else self.noise_variance() or DEFAULT_NOISE
        try:
            screening = Screening(detector, self.positions, noise_variance)
        except ValueError as error:
            raise self.fault(str(error)) from None
        if detector.mask is not None:
            self._check_mask(detector.mask)
        self._require_range(self._patterns_key, screening.largest_amplitude)
        if self.zero_frequency == "auto" and self._beam_offset is None:
            self.zero_frequency = self._guess_zero_frequency(screening.power)
        screening.mask_dead(self._in_corner)
        return screening

    def _scaled(self, probe: Host, power: Host, valid: Host | None) -> Host:
        """Scale the probe so that it sends as much light to the good pixels as a pattern has on average."""
        seen = 1.0
        if valid is not None:
            waves = probe if self.near_field else np.fft.fftshift(np.fft.fft2(probe), axes=(1, 2))
            light = np.sum(np.abs(waves) ** 2, axis=0)
            share_bad = ~valid if valid.ndim == 2 else np.mean(~valid, axis=0)
            seen = max(1 - np.sum(light * share_bad) / light.sum(), LEAST_SEEN)
        return probe * np.sqrt(float(power.sum()) / seen / np.sum(np.abs(probe) ** 2))

    def scan(self, modes: int, noise_variance: float) -> Scan:
        """The scan without its bad frames, and with at most so many of the probe's modes."""
        if isinstance(self._source, Screening):
            screening = self._source
            self.late_notes = []
        else:
            screening = self._screen(self._source.read_detector())
            self.late_notes = screening.notes
        bad = screening.bad_pixels()
        scan = Scan(
            amplitudes=centred(screening.amplitudes(self._dtype), self._in_corner),
            positions=self.positions[screening.kept],
            shape=self.shape,
            valid=None if bad is None else ~centred(bad, self._in_corner),
            probe=None if self._probe is None else self._probe[:modes].astype(complex),
            near_field=self.near_field,
            noise_variance=noise_variance,
            start=self.object_array("start", self.shape),
            truth=self.object_array("truth", self.shape),
        )
        if self._beam_offset is not None:
            self.late_notes.append(centre_beam(scan, self._beam_offset))
        if self.are_counts and scan.probe is not None:
            scan.probe = self._scaled(scan.probe, screening.power, scan.valid)
        return scan
