"""Which frames and pixels of a scan cannot be light that passed the sample. Values are in photons."""

from typing import NamedTuple

import numpy as np

from workloads.base import Host

JUMP = 8  # between the totals of a bad frame and the nearest good one
HOT = 10  # times the neighbours, for a steady pixel
FLASH = 50  # times the neighbours' highest values, for one that flickers
BRIGHT = 100  # photons in all, in the pixels on both sides of a dead one; a fifth will do on all four sides
DEEPER = 10  # times the deepest true dip, for a dead pixel
IMPOSSIBLE = 25  # minus the logarithm of a chance that is too small to happen in any scan

_AROUND = np.ones((5, 5), bool)
_AROUND[2, 2] = False
_BESIDE = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)


class PixelStatistics(NamedTuple):
    """Of each pixel over the frames, and zero where it is already known to be bad."""

    frames: int
    mean: Host
    variance: Host
    lowest: Host
    highest: Host


def _is_a_region(frames: Host, positions: Host) -> bool:
    """Whether they lie together on the sample though they were taken at many times, as no fault of the beam would."""
    from scipy.spatial import KDTree

    if np.count_nonzero(np.diff(frames * 1, prepend=0) == 1) < 4:
        return False
    _, nearest = KDTree(positions).query(positions[frames], k=[2, 3, 4])
    return bool(frames[nearest].mean() > (1 + frames.mean()) / 2 - 0.1)


def blank_and_flooded(totals: Host, positions: Host) -> tuple[Host, Host]:
    """Frames whose totals lie beyond a jump from the usual ones.

    Patches overlap, so even an opaque sample mostly dims the frames by degrees, with no jump near the usual total.
    """
    blank, flooded = np.zeros((2, len(totals)), bool)
    ordered = np.sort(totals)
    if len(totals) < 4 or not ordered[-1]:
        return totals == 0, flooded
    usual = np.median(ordered[ordered > 0])
    for step in np.flatnonzero(ordered[1:] > JUMP * ordered[:-1]):
        below, above = ordered[step : step + 2]
        if usual <= below <= 4 * usual and step + 1 >= 0.75 * len(totals):
            flooded |= (totals >= above) & (not _is_a_region(totals >= above, positions))
        elif below < usual / JUMP and above >= usual / 4:
            blank |= (totals <= below) & (not _is_a_region(totals <= below, positions))
    return blank, flooded


def stuck_pixels(pixels: PixelStatistics) -> Host:
    """Those that give one value in every frame, on a detector whose others show photon noise.

    A Poisson count of mean `m` repeats itself with a chance of about `1 / √(2π m)`.
    """
    steady = pixels.lowest == pixels.highest
    others = ~steady & (pixels.mean > 0)
    if not others.any() or np.quantile(pixels.variance[others] / pixels.mean[others], 0.1) < 0.4:
        return np.zeros(steady.shape, bool)
    return steady & ((pixels.frames - 1) * 0.5 * np.log(np.maximum(2 * np.pi * pixels.mean, 1)) > IMPOSSIBLE)


def hot_pixels(pixels: PixelStatistics, bad: Host) -> Host:
    """Those far above the fourth brightest of their 24 neighbours, so that up to four may lie together.

    A probe smaller than the frame makes every true peak wider than a pixel, so it lifts the four pixels beside it.
    Zero frequency is spared, whether it lies in the centre or the corner.
    """
    from scipy import ndimage

    def around(plane: Host, rank: int = -4) -> Host:
        return ndimage.rank_filter(plane, rank, footprint=_AROUND, mode="wrap")

    steady = pixels.variance <= 4 * (pixels.mean + around(pixels.variance))
    hot = steady & (pixels.mean > HOT * (around(pixels.mean) + 1))
    hot |= pixels.highest > FLASH * (around(pixels.highest) + 2)
    if hot.any():
        hot &= ndimage.minimum_filter(pixels.mean, footprint=_BESIDE, mode="wrap") <= 3 * around(pixels.mean, 12) + 1
        hot &= around(~bad * 1, -8) > 0  # enough good neighbours to judge by
        hot[0, 0] = hot[len(hot) // 2, hot.shape[1] // 2] = False
    return hot


def _dimmer_end(total: Host) -> Host:
    """For each pixel, the lesser of the nearest values above and below it that are not zero."""

    def from_above(plane: Host) -> Host:
        moved = np.pad(plane[:-1], ((1, 0), (0, 0)))
        rows = np.maximum.accumulate(np.where(moved > 0, np.arange(len(moved))[:, None], 0), axis=0)
        return np.take_along_axis(moved, rows, axis=0)

    return np.minimum(from_above(total), from_above(total[::-1])[::-1])


def dead_pixels(total: Host) -> Host:
    """Those of a centred pattern that counted nothing between bright ones, and the empty lines that they lie in.

    One bright side is not enough, since a focused beam's pattern has a sharp edge. Fringes and speckle have true
    zeros, so the dip must also be much deeper than any in which light was counted.
    """
    empty, down, across = total == 0, _dimmer_end(total), _dimmer_end(total.T).T
    dead = np.zeros(total.shape, bool)
    for sides, least in ((np.maximum(down, across), BRIGHT), (np.minimum(down, across), BRIGHT / 5)):
        deepest = np.max(sides / (total + 1), where=~empty, initial=0)
        dead |= empty & (sides >= max(least, DEEPER * deepest))
    rows, columns = (empty.all(axis) & (dead & (ends > 0)).any(axis) for axis, ends in ((1, down), (0, across)))
    return dead | rows[:, None] | columns
