"""A plot's axes: where a value lies on one, and its ticks. The page and the image files share them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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
class Scale:
    low: float
    high: float
    log: bool
    labels: dict[float, str]  # of the ticks, by value
    title: str = ""
    slanted: bool = False  # whether the labels are

    def place(self, value: float) -> float:
        """From 0 to 1. What is beyond an end lies at that end."""
        low, high, value = self.low, self.high, min(max(value, self.low), self.high)
        if self.log:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return (value - low) / (high - low) if high > low else 0.5

    def ticks(self, characters: int | None = None) -> list[Tick]:
        """Every so many, such that they do not touch on an axis that is `characters` long."""
        every = [Tick(self.place(value), text) for value, text in sorted(self.labels.items())]

        def apart(a: Tick, b: Tick) -> bool:
            needed = 2.4 if self.slanted else (len(a.text) + len(b.text)) / 2 + 1
            return characters is None or (b.place - a.place) * characters >= needed

        choices = (every[::stride] for stride in range(1, len(every) + 1))
        return next((ticks for ticks in choices if all(apart(*pair) for pair in pairwise(ticks))), [])


def quantity_text(value: float, unit: str) -> str:
    if unit in _UNITS and value >= 0:
        return units.duration(value) if unit == "s" else units.size(value)
    return units.number(value) + (unit if unit in ("", "×", "%") else f" {unit}")


def _tick_text(value: float, unit: str, largest: float) -> str:
    """In the unit that suits `largest`."""
    if value == 0:
        return "0"
    name, size = units.unit_for(largest * 1.001, _UNITS[unit]) if unit in _UNITS else ("", 1)
    number = f"{value / size:,.6g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return f"{number} {name}" if name else number + (unit if unit in ("×", "%") else "")


def _even_ticks(low: float, high: float, unit: str, whole: bool = False) -> dict[float, str]:
    size = units.unit_for(high, _UNITS[unit])[1] if unit in _UNITS else 1
    least = max((high - low) / size / _MOST_TICKS, whole)
    decade = 10.0 ** math.floor(math.log10(least))
    step = size * next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= least)
    values = (step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1))
    return {value: _tick_text(value, unit, high) for value in values}


def _log_ticks(low: float, high: float, unit: str) -> dict[float, str]:
    base = 2.0 if unit == "B" else 10.0
    powers = range(math.floor(math.log(low, base)), min(math.ceil(math.log(high, base)), 307) + 1)
    factors = (1,) if base == 2 or high > 1000 * low else (1, 3) if high > 100 * low else (1, 2, 5)
    values = [value for power in powers for factor in factors if low <= (value := factor * base**power) <= high]
    stride = math.ceil(len(values) / (_MOST_TICKS + 1))
    return {value: _tick_text(value, unit, value) for value in values[::stride]}


def _log_scale(low: float, high: float, unit: str, title: str = "") -> Scale:
    margin = math.exp(_MARGIN * (math.log(high) - math.log(low)))
    low, high = max(low / margin, 1e-307), min(high * margin, 1e307)
    return Scale(low, high, True, _log_ticks(low, high, unit), title)


def value_scale(values: Sequence[float], unit: str) -> Scale:
    """Logarithmic if the values span enough. Else it is linear, and takes in 0, or 1 if they are ratios."""
    anchor = 1.0 if unit == "×" else 0.0
    low, high = min([*values, anchor]), max([*values, anchor])
    least = min((value for value in [*values, anchor] if value > 0), default=math.inf)
    if low >= 0 and high > least * (_RATIO_LOG_SPAN if anchor else _LOG_SPAN):
        if 0 not in values:
            return _log_scale(least, high, unit)
        scale = _log_scale(least, high, unit)
        scale.low /= (scale.high / scale.low) ** 0.15  # exact zeros keep a place at the bottom
        scale.labels[scale.low] = "0"
        return scale
    margin = _MARGIN * (high - low) or (0.05 if anchor else 1)
    low, high = max(low - margin, 0) if low >= 0 else low - margin, high + margin
    labels = _even_ticks(low, high, unit)
    if anchor and all(abs(value - 1) > 0.08 * (high - low) for value in labels):
        labels[1] = "1×"
    return Scale(low, high, False, labels)


def number_axis(values: Sequence[float], title: str) -> Scale:
    """For the values of a sweep. If they are few, each has a tick; if they double, they are evenly spaced."""
    values = sorted(set(values))
    low, high = values[0], values[-1]
    doubling = len(values) > 2 and low > 0 and all(b >= 1.9 * a for a, b in pairwise(values))
    scattered = len(values) > 2 and 0 < _LOG_SPAN * low < high and values[len(values) // 2] < high / 4
    if doubling or (scattered and not isinstance(high, int)):  # such as the learning rates of a search
        scale = _log_scale(low, high, "", title)
    else:
        margin = _MARGIN * (high - low) or abs(low) or 1
        whole = all(isinstance(value, int) for value in values)
        scale = Scale(low - margin, high + margin, False, _even_ticks(low, max(high, low + margin), "", whole), title)
    own = Scale(scale.low, scale.high, scale.log, {value: f"{value:.10g}" for value in values}, title)
    return own if len(values) <= 12 and (doubling or len(own.ticks(2 * _NARROWEST)) == len(values)) else scale


def log_axis(low: float, high: float, title: str) -> Scale:
    return _log_scale(low, high, "", title)


def name_axis(names: Sequence[str], title: str) -> Scale:
    """The value of a name is its index."""
    slanted = len(names) * (max(map(len, names)) + 1) > _NARROWEST
    labels = dict[float, str](enumerate(short_names(names, 14 if slanted else _NARROWEST)))
    return Scale(-0.5, len(names) - 0.5, False, labels, title, slanted)
