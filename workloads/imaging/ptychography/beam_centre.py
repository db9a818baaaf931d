"""Moving far-field patterns so that the direct beam lies in their middle, at `shape // 2`.

A beam that arrives off the middle is the same as a phase ramp on the probe. If it were ignored, that ramp would end up
in the object.
"""

import numpy as np

from workloads.base import Host
from workloads.imaging.refining import Scan
from workloads.imaging.refining.model import intensity
from workloads.imaging.refining.start import mean_pattern

ROUNDING = 1e-3  # pixels, as in a geometry that was stored in float32


def offset_from_middle(beam_centre: Host, frame: tuple[int, ...]) -> Host | None:
    """Rows and columns. None within half a pixel, since writers differ by that much on where the middle is."""
    offset = beam_centre - np.array(frame) // 2
    halves = np.round(2 * offset) / 2
    offset = np.where(np.abs(offset - halves) < ROUNDING, halves, offset)
    return offset if np.abs(offset).max() > 0.5 else None


def _centre_of_light(pattern: Host) -> Host:
    """From the middle. The mean is taken around a circle, so that a flat background does not pull it."""
    centre = []
    for profile in (pattern.sum(axis=1), pattern.sum(axis=0)):
        side = len(profile)
        angles = 2 * np.pi * (np.arange(side) - side // 2) / side
        centre.append(np.angle(np.sum(profile * np.exp(1j * angles))) * side / (2 * np.pi))
    return np.array(centre)


def _seen_offset(scan: Scan) -> Host:
    """How far the light lies from where the probe alone would send it, or without a probe from the middle."""
    seen = _centre_of_light(mean_pattern(scan))
    if scan.probe is None:
        return seen
    return seen - _centre_of_light(np.fft.fftshift(intensity(np.fft.fft2(scan.probe))))


def _likeliest_offset(scan: Scan, stated: Host) -> Host:
    """Frames are often cropped or centred after their geometry was written, so the light has the last word."""
    candidates = [stated, np.zeros(2)]
    if (stated % 1 == 0.5).all():  # the writer may have meant the first pixel's middle by its corner
        candidates.append(stated + 0.5)
    seen = _seen_offset(scan)
    frame = np.array(scan.frame)

    def distance_from_seen(offset: Host) -> float:
        return float(np.hypot(*((offset - seen + frame / 2) % frame - frame / 2)))

    return min(candidates, key=distance_from_seen)


def centre_beam(scan: Scan, stated: Host) -> str:
    """Change the scan in place, for a beam that is stated to lie so far off the middle. Returns a note on it.

    Whole pixels are rolled around the edges, where the FFT has them too. The rest becomes a ramp on the probe.
    """
    offset = _likeliest_offset(scan, stated)
    statement = f"The file's beam centre (corner_position) lies {stated[0]:+.4g} rows and {stated[1]:+.4g} columns off"
    if not offset.any():
        return f"{statement} the middle, but the light does not. Took the patterns as centred."
    whole = np.rint(offset).astype(int)
    for pattern in scan.amplitudes:
        pattern[...] = np.roll(pattern, -whole, axis=(0, 1))
    if scan.valid is not None:
        scan.valid = np.roll(scan.valid, -whole, axis=(-2, -1))
    if scan.probe is not None:
        down, across = (
            np.exp(2j * np.pi * fraction * (np.arange(side) - side // 2) / side)
            for fraction, side in zip(offset - whole, scan.frame, strict=True)
        )
        scan.probe = scan.probe * np.outer(down, across)
    return f"{statement} the middle. Centred the patterns on it; workload.zero_frequency=centre overrides that."
