"""Statements, and names and lists that are short enough for one."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from runner.support.text import single_line

_MOST_NAMED, MOST_STATEMENTS = 3, 3
_LONGEST_NAME = 80
ONE_CALL_EACH = "One call each names no winner on time"


class Statement(NamedTuple):
    """`bad` is a failure or a slowdown, `good` a winner or a gain, and `aside` says what was left out."""

    tone: Literal["bad", "warning", "good", "plain", "aside"]
    text: str


def shorten(text: str, most: int = _LONGEST_NAME) -> str:
    """On one line, and without its middle if it is too long: names tend to differ at their ends."""
    text = single_line(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def short_names(names: Sequence[str], most: int) -> list[str]:
    """Those that would be equal get their number in the list."""
    short = [shorten(name, most) for name in names]
    uses = Counter(short)
    return [name if uses[name] == 1 else f"{name} ({number})" for number, name in enumerate(short, 1)]


def some_of(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shorten, names[:most])) + rest


def at_most(statements: list[Statement], noun: str, where: str, most: int = MOST_STATEMENTS) -> list[Statement]:
    """`where` says where the others are. To say that one is missing would be no shorter than it is."""
    if len(statements) <= most + 1:
        return statements
    return [*statements[:most], Statement("aside", f"{len(statements) - most:,} more {noun} are {where}.")]
