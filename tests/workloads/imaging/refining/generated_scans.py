"""Scans with a known object, from a forward model that shares no code with the solver or its check."""

from typing import NamedTuple

import numpy as np

from workloads.base import untimed
from workloads.imaging.refining import NearField, Options, RefiningTrial, Scan
from workloads.imaging.shapes import smooth_field

EVERYTHING = ("probe", "positions", "background", "flux")
NEAR = NearField(wavelength=1e-10, distance=1e-3, pixel=(1e-7, 1.3e-7))


class Truth(NamedTuple):
    probe: np.ndarray
    positions: np.ndarray
    flux: np.ndarray


def true_probe(frame, modes, near, defocus, rng):
    """Behind a lens, or in the near field behind a diffuser. It has a million photons."""
    down, across = np.meshgrid(*(np.arange(n) - n // 2 for n in frame), indexing="ij")
    if near:
        probe = np.exp(-((np.hypot(down, across) / (0.3 * min(frame))) ** 4) + 6j * smooth_field(rng, frame, 2))
    else:
        k2 = (down / frame[0]) ** 2 + (across / frame[1]) ** 2
        probe = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift((k2 < 0.05) * np.exp(3j * defocus * min(frame) * k2))))
    probe = np.stack([probe, probe * 3 * across / min(frame), probe * 2 * down / min(frame)][:modes])
    return probe * 1e3 / np.linalg.norm(probe)


def pattern(probe, x, position, near):
    (top, left), (_, height, width) = np.rint(position).astype(int), probe.shape
    down, across = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    ramp = np.exp(-2j * np.pi * (down * (position[0] - top) + across * (position[1] - left)))
    waves = np.fft.ifft2(np.fft.fft2(probe) * ramp) * x[top : top + height, left : left + width]
    waves = np.fft.fft2(waves, norm="ortho")
    if near:  # by Fresnel's approximation
        k2 = (down / NEAR.pixel[0]) ** 2 + (across / NEAR.pixel[1]) ** 2
        waves = np.fft.ifft2(waves * np.exp(-1j * np.pi * NEAR.wavelength * NEAR.distance * k2) / ramp, norm="ortho")
    return np.sum(np.abs(waves if near else np.fft.fftshift(waves, (1, 2))) ** 2, axis=0)


def generated(
    frame=(24, 36), grid=(7, 8), modes=1, near=False, defocus=1, error=0, flux=0, background=0, known=False, seed=0
):
    """Photon counts on a jittered grid. A row and two columns of the detector are gaps, and hold NaN."""
    rng = np.random.default_rng(seed)
    positions = 4 * np.argwhere(np.ones(grid)) + rng.uniform(3, 6, (np.prod(grid), 2))
    shape = tuple(int(n) for n in np.rint(positions.max(axis=0)) + frame + 3)
    x = (0.5 + 0.5 * smooth_field(rng, shape, 1.5)) * np.exp(2j * (smooth_field(rng, shape, 1.5) - 0.5))
    truth = Truth(true_probe(frame, modes, near, defocus, rng), positions, 1 + rng.uniform(-flux, flux, len(positions)))
    clean = [f * pattern(truth.probe, x, at, near) + background for at, f in zip(positions, truth.flux, strict=True)]
    valid = np.ones(frame, bool)
    valid[frame[0] // 2 + 2] = valid[:, frame[1] // 4 : frame[1] // 4 + 2] = False
    amplitudes = np.where(valid, np.sqrt(rng.poisson(clean)), np.nan)
    told = positions + rng.normal(0, error, positions.shape)
    return Scan(amplitudes, told, shape, valid, truth.probe if known else None, NEAR if near else None, truth=x), truth


def solved(scan, backend, iterations=3, **options):
    """The trial and its outputs."""
    trial = RefiningTrial(scan, Options(iterations, **options), backend, np.random.default_rng(0))
    return trial, trial(untimed)
