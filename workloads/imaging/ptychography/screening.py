"""Leaving out a scan's bad frames and pixels, and saying which they were."""

import numpy as np

from workloads.base import Host, some_of
from workloads.files.cxi import Detector
from workloads.imaging.detector_faults import is_limit
from workloads.imaging.ptychography import outliers

VOID = 0.9  # of a frame's pixels that hold no count, for the whole frame to be left out
MOST_NEGATIVE = 0.02  # of the counts; more are noise about a subtracted background, not marks of bad pixels


def _plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def _numbered(noun: str, chosen: Host) -> str:
    """Name the places at which `chosen` is true, as in `rows 3, 7 to 9`."""
    numbers = np.flatnonzero(chosen)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    words = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{_plural(noun, len(numbers))} {some_of(words)}"


def _places(pixels: Host, known: Host) -> str:
    """Name whole rows and columns, which may include pixels that were `known` to be bad, and then single pixels."""

    def whole_lines(axis: int) -> Host:
        return (pixels | known).all(axis) & (pixels.sum(axis) > known.sum(axis))

    rows = whole_lines(axis=1)
    columns = whole_lines(axis=0)
    words = [_numbered(noun, lines) for noun, lines in (("row", rows), ("column", columns)) if lines.any()]
    single = np.argwhere(pixels & ~rows[:, None] & ~columns).tolist()
    if single:
        words.append(some_of(f"({row}, {column})" for row, column in single))
    return "; ".join(words)


class Screening:
    """Finds the bad frames and pixels. Dead pixels follow in `mask_dead`, once zero frequency's place is known.

    Args:
        noise_variance: `None` if the patterns are counts. For amplitudes, it is the variance of their noise, which
            says how many photons their squares stand for.

    Attributes:
        kept: For each frame, whether it is used.
        power: The mean intensity of those frames, and zero at a pixel that is bad in all.
        notes: What was left out. Frames, rows and columns count from 0, as they lie in the file.
    """

    def __init__(self, detector: Detector, positions: Host, noise_variance: float | None = None) -> None:
        self._detector = detector
        self.are_counts = noise_variance is None
        self._positions = positions
        self._photons = 1.0 if noise_variance is None else 1 / (4 * noise_variance)  # in a unit of intensity
        self.kept = np.ones(len(detector.patterns), bool)
        self.notes: list[str] = []
        self._always = np.zeros(detector.patterns.shape[1:], bool)  # bad in every frame
        self._sometimes: Host | None = None  # (frames, h, w)
        if detector.mask is not None:
            self._mask("by the file's mask", detector.mask)
        if detector.dark is not None:
            self._mask("whose dark frame is not a number", ~np.isfinite(detector.dark))
            self.notes.append("Subtracted the dark frame.")
        self._mask_marks()
        self._leave_out_frames()
        if self._mask_bright():  # bright pixels may have hidden a bad frame, which in turn hid more such pixels
            self._leave_out_frames()
            self._mask_bright()
        if self.are_counts:
            self._mask_clipped()

    def _bad(self, frame: int) -> Host:
        return self._always if self._sometimes is None else self._always | self._sometimes[frame]

    def _intensity(self, frame: int) -> Host:
        values = self._detector.patterns[frame].astype(float)
        if self._detector.dark is not None:
            values -= self._detector.dark
        values[self._bad(frame)] = 0
        return np.maximum(values, 0) / self._detector.gain if self.are_counts else np.square(values)

    def _mask(self, reason: str, pixels: Host) -> bool:
        """`pixels` is one plane, or has one for each frame. Returns whether any pixel is newly bad in all frames."""
        always = (pixels if pixels.ndim == 2 else pixels[self.kept].all(axis=0)) & ~self._always
        count = int(always.sum())
        if count:
            self.notes.append(f"Masked {count:,} {_plural('pixel', count)} {reason}: {_places(always, self._always)}.")
            self._always = self._always | always
        if pixels.ndim == 3:
            frames = (pixels & ~self._always).any(axis=(1, 2)) & self.kept
            if frames.any():
                places = _places(pixels[frames].any(axis=0) & ~self._always, self._always)
                self.notes.append(f"Masked pixels {reason} in {_numbered('frame', frames)} only: {places}.")
                self._sometimes = pixels if self._sometimes is None else self._sometimes | pixels
        return count > 0

    def _leave_out(self, reason: str, frames: Host) -> None:
        frames = frames & self.kept
        if frames.any():
            self.notes.append(f"Left out {_numbered('frame', frames)} (counting from 0) {reason}.")
            self.kept &= ~frames
        if not self.kept.any():
            raise ValueError(f"every frame was left out {reason}. Check that the right array was saved")

    def _marks(self) -> dict[str, Host]:
        """The values with which detectors mark a gap between modules, or a pixel that failed or overflowed."""
        patterns = self._detector.patterns
        marks = {}
        lowest = patterns.min()
        highest = patterns.max()
        if not np.isfinite([lowest, highest]).all():
            marks["as NaN or infinite"] = ~np.isfinite(patterns)
        if patterns.dtype.kind in "iu" and highest == np.iinfo(patterns.dtype).max:
            marks[f"as gaps or saturated, at {highest}, the largest {patterns.dtype.name}"] = patterns == highest
        if self.are_counts and not lowest >= 0:
            negative = patterns < 0
            partly = negative[negative.mean(axis=(1, 2)) < VOID]
            always = partly.all(axis=0)
            if np.count_nonzero(partly & ~always) > MOST_NEGATIVE * partly.size:
                self.notes.append("Raised negative counts to zero, taking them for noise about a removed background.")
                negative &= always
            marks["as gaps, with a negative count"] = negative
        return marks

    def _mask_marks(self) -> None:
        if self._always.all():
            raise ValueError("its mask leaves no pixel. A mask is 0 where a pixel is good; invert it")
        marks = self._marks()
        for reason, pixels in marks.items():
            others = ~(self._always | pixels.all(axis=0))
            self._leave_out(reason, pixels[:, others].sum(axis=1) >= VOID * others.sum())
        for reason, pixels in marks.items():
            self._mask(reason, pixels)

    def _leave_out_frames(self) -> None:
        frames = np.flatnonzero(self.kept)
        totals = np.array([self._intensity(frame).sum() for frame in frames.tolist()])
        if not totals.any():
            masked = " outside the mask. A mask is 0 where a pixel is good" if self._always.any() else ""
            raise ValueError(f"all its measurements are zero{masked}. Check that the right array was saved")
        blank, flooded = outliers.blank_and_flooded(totals, self._positions[frames])
        for reason, found in (("as blank", blank), ("as flooded", flooded)):
            self._leave_out(reason, np.isin(np.arange(len(self.kept)), frames[found]))

    def _statistics(self) -> outliers.PixelStatistics:
        total, squares, highest = (np.zeros(self._always.shape) for _ in range(3))
        lowest = np.full(total.shape, np.inf)
        frames = np.flatnonzero(self.kept).tolist()
        unit = self._photons
        with np.errstate(over="ignore", invalid="ignore"):  # values so large are refused later
            for plane in map(self._intensity, frames):
                total += plane
                squares += plane * plane
                np.minimum(lowest, plane, out=lowest)
                np.maximum(highest, plane, out=highest)
            self.power = total / len(frames)
            self._highest = highest
            variance = (squares / len(frames) - self.power**2) * unit**2
        return outliers.PixelStatistics(len(frames), self.power * unit, variance, lowest * unit, highest * unit)

    def _mask_bright(self) -> bool:
        pixels = self._statistics()
        stuck = self._mask("as hot or stuck at one value", outliers.stuck_pixels(pixels))
        hot = self._mask("as hot", outliers.hot_pixels(pixels, self._always))
        self.power[self._always] = 0
        return stuck or hot

    def _mask_clipped(self) -> None:
        """Mask the counts that pile up at the largest value, since the true ones were larger."""
        patterns = self._detector.patterns
        dark = self._detector.dark
        # Only the pixels that reach the largest recorded value are looked at in every frame.
        recorded = np.where(self._always, -np.inf, self._highest * self._detector.gain + (0 if dark is None else dark))
        brightest = np.isclose(recorded, recorded.max(), rtol=1e-9, atol=0) & ~self._always
        counts = patterns[:, brightest]
        is_good = np.broadcast_to(self.kept[:, None], counts.shape)
        if self._sometimes is not None:
            is_good = is_good & ~self._sometimes[:, brightest]
        top = counts[is_good].max(initial=0)
        counts_at_top = np.sum((counts == top) & is_good, axis=1)
        if is_limit(top, counts_at_top, lambda frame: patterns[frame][~self._bad(frame)]):
            self._mask(f"as clipped at the detector's limit of {top:g}", patterns == top)
            self._statistics()

    def mask_dead(self, in_corner: bool) -> None:
        total = self.power * self._photons * np.count_nonzero(self.kept)
        dead = outliers.dead_pixels(np.fft.fftshift(total) if in_corner else total)
        self._mask("as dead, with no count in any frame", np.fft.ifftshift(dead) if in_corner else dead)

    @property
    def largest_amplitude(self) -> float:
        return float(np.sqrt(self._highest[~self._always].max(initial=0)))

    def bad_pixels(self) -> Host | None:
        """The mask of bad pixels: one plane, or one for each frame that is kept."""
        if self._sometimes is None:
            return self._always if self._always.any() else None
        return self._sometimes[self.kept] | self._always

    def amplitudes(self, dtype: str) -> Host:
        """The kept frames' amplitudes, with zero at bad pixels. Noise may have left stored ones negative."""
        frames = np.flatnonzero(self.kept)
        amplitudes = np.empty((len(frames), *self._always.shape), dtype)
        for plane, frame in zip(amplitudes, frames.tolist(), strict=True):
            stored = self._detector.patterns[frame]
            plane[...] = np.sqrt(self._intensity(frame)) if self.are_counts else np.where(self._bad(frame), 0, stored)
        return amplitudes
