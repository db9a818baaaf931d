"""Generated scans, with the flaws that the refining solver is asked to find."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from workloads.base import Host, Precision, complex_of
from workloads.imaging.problem import energy, polar
from workloads.imaging.refining import NearField, Scan
from workloads.imaging.refining.model import Model
from workloads.imaging.refining.scan import Estimate
from workloads.imaging.shapes import distance_from_middle, smooth_field

GOLDEN_ANGLE = 2.39996  # radians
PROBE_SIDE = 128  # at most
SPIRAL_STEP = 10  # pixels, for a probe of that side
RADIUS = 0.2  # of the probe, over its side
NEAR_FIELD = NearField(wavelength=1e-10, distance=0.2, pixel=(1e-6, 1e-6))

# How the truth differs from what the solver is told.
WRONG_RADIUS = 0.9 * RADIUS
DEFOCUS = 1.0  # radians at the probe's edge
POSITION_ERROR = 1.0  # pixels at most, along each axis
FLUX_ERROR = 0.2  # at most
BACKGROUND = 0.02  # of a pattern's mean intensity
MODE_SHARE = 0.15  # of a mode's power that the next one has


class Flaws(NamedTuple):
    unknown: Collection[str]  # the words of `refine`: each makes the truth differ from what the scan says of it
    modes: int
    near: bool
    noise_variance: float


def smooth_object(rng: np.random.Generator, shape: tuple[int, ...], probe_side: int) -> Host:
    length = probe_side / 32
    amplitude = 0.4 + 0.6 * smooth_field(rng, shape, length)
    return polar(amplitude, np.pi * (smooth_field(rng, shape, length) - 0.5))


def spiral(scans: int, side: int, shape: tuple[int, ...]) -> Host:
    """The corners of patches whose middles lie at the radius `step · √b` and the angle `b · GOLDEN_ANGLE`."""
    number = np.arange(scans)
    points = SPIRAL_STEP * side / PROBE_SIDE * np.sqrt(number) * np.exp(1j * GOLDEN_ANGLE * number)
    positions = np.rint(np.stack([points.imag, points.real], axis=1)).astype(np.int64)
    return positions + [(n - side) // 2 for n in shape]


def soft_disc(frame: tuple[int, ...], radius: float = RADIUS) -> Host:
    """A disc with a Gaussian edge."""
    beyond = np.maximum(distance_from_middle(frame) - radius, 0)
    return np.exp(-0.5 * (beyond / (0.05 * radius)) ** 2)


def _with_modes(probe: Host, count: int) -> Host:
    """Mode `k` is the first times `(r e^{iφ})^k`, which makes it orthogonal to the others for a round probe."""
    rows, columns = (np.arange(n) - n // 2 for n in probe.shape)
    winding = (columns + 1j * rows[:, None]) / max(probe.shape)
    modes = np.stack([probe * winding**k for k in range(count)])
    scales = MODE_SHARE ** (np.arange(count) / 2) * np.linalg.norm(probe) / np.linalg.norm(modes, axis=(1, 2))
    return modes * scales[:, None, None]


def _probes(frame: tuple[int, ...], near: bool, unknown: bool, rng: np.random.Generator) -> tuple[Host, Host]:
    """The true probe, and the one that the solver is given. In the near field, a diffuser's speckle fills the disc."""
    speckle = polar(np.ones(frame), 2 * np.pi * smooth_field(rng, frame, 2)) if near else 1
    scale = 2 if near else 1
    told = soft_disc(frame, scale * RADIUS) * speckle
    if not unknown:
        return told, told
    defocus = DEFOCUS * (distance_from_middle(frame) / (scale * RADIUS)) ** 2
    return polar(soft_disc(frame, scale * WRONG_RADIUS), defocus) * speckle, told


def flawed_scan(
    truth: Host, positions: Host, frame: tuple[int, ...], flaws: Flaws, dtype: Precision, rng: np.random.Generator
) -> Scan:
    """Simulate a scan. Without any flaw, it is the problem that expectation propagation gets from this `rng`."""
    views = len(positions)
    unknown = flaws.unknown
    true_probe, told_probe = _probes(frame, flaws.near, "probe" in unknown, rng)
    modes = _with_modes(true_probe, flaws.modes)
    scan = Scan(np.empty((views, *frame), dtype), positions.astype(float), truth.shape)
    scan.probe = told_probe if "probe" in unknown else modes
    scan.truth = truth.astype(complex_of(dtype))
    scan.near_field = NEAR_FIELD if flaws.near else None
    scan.noise_variance = flaws.noise_variance

    errors = rng.uniform(-POSITION_ERROR, POSITION_ERROR, (views, 2)) if "positions" in unknown else 0
    flux = rng.uniform(1 - FLUX_ERROR, 1 + FLUX_ERROR, views) if "flux" in unknown else np.ones(views)
    background = smooth_field(rng, frame, frame[0] / 8) if "background" in unknown else np.zeros(frame)
    probe_energy = energy(modes.reshape(-1, frame[1]))
    background *= 2 * BACKGROUND * probe_energy * energy(truth) / (truth.size * background.size)
    model = Model(scan, Estimate(truth, modes, scan.positions + errors, background, flux))
    for view, amplitudes in enumerate(scan.amplitudes):
        amplitudes[...] = model.amplitudes(view) + rng.normal(0, flaws.noise_variance**0.5, frame)
    return scan
