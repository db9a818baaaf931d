"""Statements, and the names, lists and numbers that go into them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from runner.analysis.replicates import TIME
from runner.study import axes
from runner.study.schema import Mean, Record, Search, SearchTrial
from runner.support import units
from runner.support.text import single_line

MOST_STATEMENTS = 3  # of one kind
ONE_CALL_EACH = "Each case was timed only once, which cannot show the fastest"
ROUGH_MEMORY = "With measure=once, memory is rough: it includes the libraries that load during the call."
NO_CHECK = "No check has verified these answers."
_MOST_NAMED = 3
_LONGEST_NAME = 80
_MOST_WORDS = 8  # around one `key=value` of a name; text with more is a sentence that mentions a key


class Statement(NamedTuple):
    """`bad` is a failure or a slowdown, `good` a winner or a gain, and `aside` says what was left out."""

    tone: Literal["bad", "warning", "good", "plain", "aside"]
    text: str


def _without_middle(text: str, most: int) -> str:
    head = most // 2
    tail = most - head - 1
    return f"{text[:head]}…{text[len(text) - tail :]}"


def _without_middle_pairs(pairs: list[str], most: int) -> str:
    """Pairs are kept from both ends in turn, while they fit. If not even one does, the last loses its middle."""
    for kept in range(len(pairs) - 1, 0, -1):
        tail = (kept + 1) // 2
        text = " ".join([*pairs[: kept - tail], "…", *pairs[-tail:]])
        if len(text) <= most:
            return text
    return f"… {_without_middle(pairs[-1], most - 2)}"


def shorten(text: str, most: int = _LONGEST_NAME) -> str:
    """The text on one line. If it is too long it loses its middle, since names tend to differ at their ends.

    Of several `key=value` pairs it loses whole ones, so that no key stands beside another key's value.
    """
    text = single_line(text)
    if len(text) <= most:
        return text
    pairs = re.split(r" (?=[\w.]+=)", text)
    is_a_name = len(pairs) > 1 and all(len(pair.split()) <= _MOST_WORDS for pair in pairs)
    return _without_middle_pairs(pairs, most) if is_a_name else _without_middle(text, most)


def short_names(names: Sequence[str], most: int) -> list[str]:
    """The names, shortened. Any that have become equal get their number in the list."""
    short = [shorten(name, most) for name in names]
    uses = Counter(short)
    return [name if uses[name] == 1 else f"{name} ({number})" for number, name in enumerate(short, 1)]


def some_of(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """Such as `a, b, c and 4 more`."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shorten, names[:most])) + rest


def joined(names: Sequence[str], last_word: str) -> str:
    """Such as `a, b or c`."""
    *others, last = names
    return f"{', '.join(others)} {last_word} {last}" if others else last


def revision_of(record: Record) -> str:
    return axes.revision_name(record["params"]["revision"])


def at_most(statements: list[Statement], noun: str, where: str, most: int = MOST_STATEMENTS) -> list[Statement]:
    """The first statements, and one that says `where` the others are. A single other one is kept in its place."""
    if len(statements) <= most + 1:
        return statements
    return [*statements[:most], Statement("aside", f"{len(statements) - most:,} more {noun} are {where}.")]


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def _plus_minus(value: float, width: float) -> str:
    """Both numbers get the value's decimals, and up to two more where the width needs them."""
    text = units.number(value)
    if not width:
        return text
    usual = len(text.partition(".")[2])
    needed = -math.floor(math.log10(width)) if math.isfinite(width) else 0
    if "e" in text or not value or needed > usual + 2 or width >= 1e12:
        return f"{text} ± {width:.2g}"
    decimals = max(usual, needed)
    if width > 10 * abs(value):  # the digits of a mean so near to zero say nothing
        decimals = max(needed + 2, 0)
    return f"{value:,.{decimals}f} ± {width:,.{decimals}f}"


def mean_text(mean: Mean | None, metric: str = "") -> str:
    """Such as `0.781 ± 0.012`, or for the time `4.20 ± 0.31 s`."""
    if mean is None:
        return ""
    value = mean["mean"]
    width = mean["interval"][1] - value if mean["interval"] else 0
    if metric != TIME:
        return _plus_minus(value, width)
    unit, size = units.unit_for(abs(value), units.TIME_UNITS)
    return f"{_plus_minus(value / size, width / size)} {unit}"


def score_text(search: Search, score: float) -> str:
    return units.duration(score) if search["metric"] == TIME else f"{score:.4g}"


def trial_label(trial: SearchTrial) -> str:
    """Such as `learning_rate=0.01 depth=2`."""
    return " ".join(f"{axes.short(key)}={axes.text(value)}" for key, value in trial["values"].items())
