"""Showing how far a long loop has come."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

_SECONDS_BETWEEN_LINES = 2
_Item = TypeVar("_Item")


def with_progress(items: Sequence[_Item], activity: str) -> Iterator[_Item]:
    """A quick loop prints nothing."""
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
    for number, item in enumerate(items, 1):
        if len(items) > 2 and time.monotonic() >= next_line:
            print(f"{activity}: {number:,} of {len(items):,}", file=sys.stderr)
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        yield item
