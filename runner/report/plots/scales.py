"""A plot's axes: where a value lies on one, and its ticks. The page and the image files share them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from runner.report.wording import short_names
from runner.support import units

_LOG_SPAN = 20  # an axis whose values differ by more than this factor is logarithmic
_RATIO_LOG_SPAN = 10
_MOST_TICKS = 6
_MARGIN = 0.05  # of an axis, left free beyond its values
_NARROWEST = 34  # characters that fit along an axis on a phone
_UNITS = {"s": units.TIME_UNITS, "B": units.BYTE_UNITS}


class Tick(NamedTuple):
    place: float
    text: str


@dataclass
class AxisScale:
    low: float
    high: float
    log: bool
    labels: dict[float, str]  # of the ticks, by value
    title: str = ""
    slanted: bool = False  # whether the labels are written at an angle
    unit: str = ""  # of a scale of values

    def place(self, value: float) -> float:
        """Where a value lies, from 0 to 1. What is beyond an end lies at that end."""
        low, high = self.low, self.high
        value = min(max(value, low), high)
        if self.log:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return (value - low) / (high - low) if high > low else 0.5

    def ticks(self, characters: int | None = None) -> list[Tick]:
        """The ticks, thinned out until their labels do not touch on an axis that is `characters` long."""
        every = [Tick(self.place(value), text) for value, text in sorted(self.labels.items())]

        def apart(a: Tick, b: Tick) -> bool:
            needed = 2.4 if self.slanted else (len(a.text) + len(b.text)) / 2 + 1
            return characters is None or (b.place - a.place) * characters >= needed

        for stride in range(1, len(every) + 1):
            ticks = every[::stride]
            if all(apart(a, b) for a, b in pairwise(ticks)):
                return ticks
        return []


def _tick_text(value: float, unit: str, largest: float) -> str:
    """A tick's label, in the multiple of the unit that suits `largest`."""
    if value == 0:
        return "0"
    name, size = units.unit_for(largest * 1.001, _UNITS[unit]) if unit in _UNITS else ("", 1)
    number = f"{value / size:,.6g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    if name:
        return f"{number} {name}"
    return number + unit if unit in ("×", "%") else number


def _even_ticks(low: float, high: float, unit: str, whole: bool = False) -> dict[float, str]:
    """Ticks in steps of 1, 2 or 5 times a power of ten. With `whole`, a step is at least 1."""
    size = units.unit_for(high, _UNITS[unit])[1] if unit in _UNITS else 1
    least = max((high - low) / size / _MOST_TICKS, 1 if whole else 0)
    decade = 10.0 ** math.floor(math.log10(least))
    step = size * next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)
    values = (step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1))
    return {value: _tick_text(value, unit, high) for value in values}


def _log_ticks(low: float, high: float, unit: str) -> dict[float, str]:
    base = 2.0 if unit == "B" else 10.0
    powers = range(math.floor(math.log(low, base)), min(math.ceil(math.log(high, base)), 307) + 1)
    if base == 2 or high > 1000 * low:
        factors = [1]
    elif high > 100 * low:
        factors = [1, 3]
    else:
        factors = [1, 2, 5]
    candidates = (factor * base**power for power in powers for factor in factors)
    values = [value for value in candidates if low <= value <= high]
    stride = math.ceil(len(values) / (_MOST_TICKS + 1))
    return {value: _tick_text(value, unit, value) for value in values[::stride]}


def _log_scale(low: float, high: float, unit: str, title: str = "") -> AxisScale:
    margin = math.exp(_MARGIN * (math.log(high) - math.log(low)))
    low = max(low / margin, 1e-307)
    high = min(high * margin, 1e307)
    return AxisScale(low, high, True, _log_ticks(low, high, unit), title, unit=unit)


def value_scale(values: Sequence[float], unit: str) -> AxisScale:
    """A logarithmic scale if the values span enough. Otherwise a linear one that takes in 0, or 1 for ratios."""
    is_ratio = unit == "×"
    values_and_anchor = [*values, 1.0 if is_ratio else 0.0]
    low, high = min(values_and_anchor), max(values_and_anchor)
    least_positive = min((value for value in values_and_anchor if value > 0), default=math.inf)
    if low >= 0 and high > least_positive * (_RATIO_LOG_SPAN if is_ratio else _LOG_SPAN):
        scale = _log_scale(least_positive, high, unit)
        if 0 in values:  # exact zeros keep a place at the bottom
            scale.low /= (scale.high / scale.low) ** 0.15
            scale.labels[scale.low] = "0"
        return scale
    margin = _MARGIN * (high - low)
    if not margin:
        margin = 0.05 if is_ratio else 1
    low = max(low - margin, 0) if low >= 0 else low - margin
    high += margin
    labels = _even_ticks(low, high, unit)
    if is_ratio and all(abs(value - 1) > 0.08 * (high - low) for value in labels):
        labels[1] = "1×"
    return AxisScale(low, high, False, labels, unit=unit)


def number_axis(values: Sequence[float], title: str) -> AxisScale:
    """An axis for the values of a sweep. If they are few, each has a tick; if they double, they are evenly spaced."""
    values = sorted(set(values))
    low, high = values[0], values[-1]
    could_be_log = len(values) > 2 and low > 0
    doubling = could_be_log and all(b >= 1.9 * a for a, b in pairwise(values))
    # Real numbers that crowd at the low end of a wide range, such as the learning rates of a search.
    crowded_low = could_be_log and _LOG_SPAN * low < high and values[len(values) // 2] < high / 4
    if doubling or (crowded_low and not isinstance(high, int)):
        scale = _log_scale(low, high, "", title)
    else:
        margin = _MARGIN * (high - low) or abs(low) or 1
        whole = all(isinstance(value, int) for value in values)
        labels = _even_ticks(low, max(high, low + margin), "", whole)
        scale = AxisScale(low - margin, high + margin, False, labels, title)
    if len(values) > 12:
        return scale
    at_the_values = replace(scale, labels={value: f"{value:.10g}" for value in values})
    all_fit = len(at_the_values.ticks(2 * _NARROWEST)) == len(values)
    return at_the_values if doubling or all_fit else scale


def log_axis(low: float, high: float, title: str) -> AxisScale:
    return _log_scale(low, high, "", title)


def name_axis(names: Sequence[str], title: str) -> AxisScale:
    """An axis on which each name lies at its index."""
    slanted = len(names) * (max(map(len, names)) + 1) > _NARROWEST
    labels = dict[float, str](enumerate(short_names(names, 14 if slanted else _NARROWEST)))
    return AxisScale(-0.5, len(names) - 0.5, False, labels, title, slanted)
