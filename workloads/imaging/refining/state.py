"""The solver's arrays on the device, in the symbols of solver.py.

Far-field patterns are stored in the order of an FFT, so the loop needs no centring shifts. Amplitudes and the probe
are stored in units of the data's root mean square, so that nothing overflows whatever the file's units.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backends import Array, Backend
from workloads.base import Host, complex_of
from workloads.imaging.refining.model import angular_spectrum, energies
from workloads.imaging.refining.scan import Estimate, RefiningOptions, Scan
from workloads.imaging.state import NEGLIGIBLE

DARK = 1e-12  # this is added to a², so that nothing is divided by zero
DIM = 0.05  # this share of the highest weight is added to all, so a pixel with less light takes shorter steps
BORDER = 1  # pixels around the object, which give the slopes at its edges
CACHED_PIXELS = 2**16  # of the waves that a thread works on at a time
GPU_PIXELS = 2**23  # of the waves that a GPU works on at a time

# The columns of the sums over a view. PULL and STIFFNESS have two each: down, and across. SUMS counts them.
MISFIT = 0
FLUX_PULL = 1
POWER = 2
PULL = 3
STIFFNESS = 5
SUMS = 7


@dataclass
class Unknown:
    """UnknownArrays that descend, and the batch's sums for their next step."""

    value: Array
    velocity: Array
    pull: Array  # minus the gradient
    weight: Array  # one real plane: a bound on the curvature


class PlacedViews(NamedTuple):
    """Some views at their present positions. The arrays are on the host."""

    views: Host
    corners: Host  # of their patches, in the object with its border
    down: Host  # (views, h): the ramp that shifts a spectrum is down ⊗ across
    across: Host  # (views, w)
    brightness: Host  # √f


def chunk_size(batch: int, wave_pixels: int, backend: Backend) -> int:
    """How many views are transformed together: equal parts of a batch, each of which fits the caches."""
    pixels = GPU_PIXELS if backend.on_gpu else CACHED_PIXELS * backend.thread_count
    most_views = max(pixels // wave_pixels, 1)
    chunks = math.ceil(batch / most_views)
    return math.ceil(batch / chunks)


class RefiningState:
    def __init__(self, scan: Scan, options: RefiningOptions, backend: Backend, batch: int) -> None:
        self.backend = backend
        self.refine = options.refine
        self.frame = scan.frame
        self.dtype = options.dtype
        self.complex_type = complex_of(options.dtype)
        self._last_corner = np.subtract(scan.shape, scan.frame)
        self._is_near = scan.near_field is not None
        self.shifts = "positions" in self.refine or bool(np.any(scan.positions != self._corners(scan.positions)))
        energy = energies(scan).sum()
        self.unit = math.sqrt(energy / scan.amplitudes.size)
        self.energy = energy / self.unit**2  # Σ y²
        self._set_data(scan)

        modes = (options.probe_modes, *scan.frame)
        self.chunk = chunk_size(batch, math.prod(modes), backend)
        self.plan = backend.fft_plan((self.chunk, *modes), self.complex_type)
        self.probe_plan = backend.fft_plan(modes, self.complex_type)
        self.object = self._unknown((1, *(n + 2 * BORDER for n in scan.shape)), self.complex_type)
        self.probe = self._unknown(modes, self.complex_type)
        self.background = self._unknown((1, *scan.frame), np.dtype(self.dtype))
        self.positions, self.drift = np.zeros((2, scan.views, 2))  # r, and its velocity
        self.flux = np.ones(scan.views)

    def _corners(self, positions: Host) -> Host:
        """A patch stays inside the object, even if its probe is then shifted by more than half a pixel."""
        return np.clip(np.rint(positions), 0, self._last_corner)

    def _set_data(self, scan: Scan) -> None:
        backend = self.backend
        self.amplitudes = backend.zeros(scan.amplitudes.shape, self.dtype)  # y
        for view in range(scan.views):
            pattern = self._in_stored_order(scan.measured(view) / self.unit)
            backend.upload(np.ascontiguousarray(pattern, self.dtype), self.amplitudes[view])
        valid = np.ones(scan.frame, bool) if scan.valid is None else scan.valid
        self.valid = backend.asarray(
            self._in_stored_order(valid.reshape(-1, *scan.frame)), self.dtype
        )  # one, or one a view
        self.transfer = None
        if scan.near_field is not None:
            self.transfer = backend.asarray(angular_spectrum(scan.near_field, scan.frame), self.complex_type)

    def _in_stored_order(self, patterns: Host) -> Host:
        return patterns if self._is_near else np.fft.ifftshift(patterns, axes=(-2, -1))

    def _unknown(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Unknown:
        value, velocity, pull = (self.backend.zeros(shape, dtype) for _ in range(3))
        return Unknown(value, velocity, pull, self.backend.zeros(shape[1:], self.dtype))

    def place(self, views: Host) -> PlacedViews:
        positions = self.positions[views]
        corners = self._corners(positions)
        down, across = (
            np.exp(-2j * np.pi * np.outer(fractions, np.fft.fftfreq(n))).astype(self.complex_type)
            for fractions, n in zip((positions - corners).T, self.frame, strict=True)
        )
        brightness = np.sqrt(self.flux[views]).astype(self.dtype)
        return PlacedViews(views, corners.astype(np.int64) + BORDER, down, across, brightness)

    def halt(self) -> None:
        """Forget the momentum."""
        for unknown in (self.object, self.probe, self.background):
            unknown.velocity[...] = 0
        self.drift[...] = 0

    def clear_sums(self) -> None:
        for unknown in (self.object, self.probe, self.background):
            unknown.pull[...] = 0
            unknown.weight[...] = 0

    def load(self, estimate: Estimate) -> None:
        probe = estimate.probe / self.unit
        probe[np.abs(probe) <= NEGLIGIBLE * np.abs(probe).max()] = 0
        bordered = np.pad(estimate.object.astype(self.complex_type, copy=False), BORDER, mode="edge")
        background = self._in_stored_order(estimate.background / self.unit**2)
        self.backend.upload(bordered[None], self.object.value)
        self.backend.upload(np.ascontiguousarray(probe, self.complex_type), self.probe.value)
        self.backend.upload(np.ascontiguousarray(background[None], self.dtype), self.background.value)
        self.positions[...] = estimate.positions
        self.flux[...] = estimate.flux
        self.halt()

    def estimate(self) -> Estimate:
        """A copy of the unknowns on the host, in the scan's units."""
        x, probe, background = (self.backend.to_numpy(u.value) for u in (self.object, self.probe, self.background))
        return Estimate(
            object=x[0, BORDER:-BORDER, BORDER:-BORDER].copy(),
            probe=probe * self.unit,
            positions=self.positions.copy(),
            background=(background[0] if self._is_near else np.fft.fftshift(background[0])) * self.unit**2,
            flux=self.flux.copy(),
        )
