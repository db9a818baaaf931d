"""Numbers as people read and type them."""

import math
import re

from runner.support.errors import UserError

TIME_UNITS = (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0))
BYTE_UNITS = tuple((name, 1024.0**i) for i, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB", "PiB")))
MIB = 2**20


def unit_for(value: float, units: tuple[tuple[str, float], ...]) -> tuple[str, float]:
    """The name and size of the largest unit that the value reaches, or else of the smallest."""
    return next((unit for unit in reversed(units) if value >= unit[1]), units[0])


def number(value: float) -> str:
    """Three significant digits, and all the whole ones."""
    if value == 0 or not 1e-3 <= abs(value) < 1e12:
        return f"{value:.3g}"
    decimals = 0 if isinstance(value, int) else max(2 - math.floor(math.log10(abs(value))), 0)
    return f"{value:,.{decimals}f}"


def _scaled(value: float | None, units: tuple[tuple[str, float], ...]) -> str:
    if value is None:
        return ""
    name, size = unit_for(value, units)
    return f"{number(value / size)} {name}"


def duration(seconds: float | None) -> str:
    return _scaled(seconds, TIME_UNITS)


def size(count: float | None) -> str:
    return _scaled(count, BYTE_UNITS)


def interval(bounds: list[float] | None) -> str:
    if bounds is None:
        return "unknown"
    name, scale = unit_for(bounds[1], TIME_UNITS)
    return f"{number(bounds[0] / scale)}–{number(bounds[1] / scale)} {name}"


def ratio_interval(bounds: list[float] | None, digits: int = 2) -> str:
    if bounds is None:
        return "unknown"
    return "–".join(f"{bound:.{digits}f}" if 0.5 <= bound < 10 else number(bound) for bound in bounds)


def quantity(value: float, unit: str) -> str:
    """Seconds (`s`) and bytes (`B`) get the multiple that suits them. Any other unit follows the number."""
    if unit == "s" and value >= 0:
        return duration(value)
    if unit == "B" and value >= 0:
        return size(value)
    space = "" if unit in ("", "×", "%") else " "
    return f"{number(value)}{space}{unit}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def parse_size(text: str) -> int:
    """`8GiB` and `8G` count in 1024s, and `8GB` in 1000s."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?b?)|b)?", text.strip().lower())
    if not match or not float(match[1]):
        raise UserError(f"'{text}' is not an amount of memory. Write it like 8GiB or 500MB.")
    amount, prefix, suffix = match.groups()
    base = 1000 if suffix == "b" else 1024
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(amount) * base**power)
