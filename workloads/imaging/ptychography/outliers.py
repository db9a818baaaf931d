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
    """Statistics of each pixel over the frames. They are zero where a pixel is already known to be bad."""

    frames: int
    mean: Host
    variance: Host
    lowest: Host
    highest: Host


def _is_a_region(frames: Host, positions: Host) -> bool:
    """Whether these frames lie together on the sample, though they were taken at many different times.

    Such frames show a feature of the sample. A fault of the beam would strike frames that follow each other.
    """
    from scipy.spatial import KDTree

    runs = np.count_nonzero(np.diff(frames.astype(int), prepend=0) == 1)
    if runs < 4:
        return False
    _, nearest = KDTree(positions).query(positions[frames], k=[2, 3, 4])  # the nearest of all is the frame itself
    share_among_neighbours = frames[nearest].mean()
    share_by_chance = frames.mean()
    return bool(share_among_neighbours > (1 + share_by_chance) / 2 - 0.1)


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
        few_lie_above = step + 1 >= 0.75 * len(totals)
        if usual <= below <= 4 * usual and few_lie_above:
            if not _is_a_region(totals >= above, positions):
                flooded |= totals >= above
        elif below < usual / JUMP and above >= usual / 4 and not _is_a_region(totals <= below, positions):
            blank |= totals <= below
    return blank, flooded


def stuck_pixels(pixels: PixelStatistics) -> Host:
    """The pixels that give one value in every frame, on a detector whose others show photon noise.

    A Poisson count of mean `m` repeats itself with a chance of about `1 / √(2π m)`.
    """
    steady = pixels.lowest == pixels.highest
    others = ~steady & (pixels.mean > 0)
    if not others.any() or np.quantile(pixels.variance[others] / pixels.mean[others], 0.1) < 0.4:
        return np.zeros(steady.shape, bool)
    minus_log_chance = (pixels.frames - 1) * 0.5 * np.log(np.maximum(2 * np.pi * pixels.mean, 1))
    return steady & (minus_log_chance > IMPOSSIBLE)


def hot_pixels(pixels: PixelStatistics, bad: Host) -> Host:
    """The pixels that are far above the fourth brightest of their 24 neighbours, so that up to four may lie together.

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
        dimmest_beside = ndimage.minimum_filter(pixels.mean, footprint=_BESIDE, mode="wrap")
        median_around = around(pixels.mean, rank=12)
        has_eight_good_neighbours = around((~bad).astype(int), rank=-8) > 0
        hot &= (dimmest_beside <= 3 * median_around + 1) & has_eight_good_neighbours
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
    """The pixels of a centred pattern that counted nothing between bright ones, and the empty lines that hold them.

    One bright side is not enough, since a focused beam's pattern has a sharp edge. Fringes and speckle have true
    zeros, so the dip must also be much deeper than any in which light was counted.
    """
    empty = total == 0
    down = _dimmer_end(total)
    across = _dimmer_end(total.T).T
    dead = np.zeros(total.shape, bool)
    for sides, least in ((np.maximum(down, across), BRIGHT), (np.minimum(down, across), BRIGHT / 5)):
        deepest = np.max(sides / (total + 1), where=~empty, initial=0)
        dead |= empty & (sides >= max(least, DEEPER * deepest))
    rows = empty.all(axis=1) & (dead & (down > 0)).any(axis=1)
    columns = empty.all(axis=0) & (dead & (across > 0)).any(axis=0)
    return dead | rows[:, None] | columns
