"""Faults of a detector's data that any of the imaging workloads may meet: clipped counts, and an inverted mask."""

from collections.abc import Callable

import numpy as np

from workloads.base import Host

LEAST_CLIPPED = 6  # values at the very top; fewer may be equal by chance
PILE_UP = 3  # times as often as any of the next lower values, for the top one to be a detector's limit
COMPARED_VALUES = 3  # so many of the next lower values are compared with it
MOST_MASKED = 0.5  # of the pixels; a mask that hides more is probably inverted


def is_limit(top: float, counts_at_top: Host, good_values: Callable[[int], Host]) -> bool:
    """Whether the largest recorded value is a limit at which the detector clips.

    True values grow rarer towards the top, while a limit collects all that would lie beyond it.

    Args:
        top: The largest value of any good pixel.
        counts_at_top: For each frame, the number of its good pixels that hold that value.
        good_values: Gives the values of a frame's good pixels.
    """
    at_top = int(counts_at_top.sum())
    if at_top < LEAST_CLIPPED:
        return False
    # Only the frames that reach the top are compared, since data without noise may repeat whole frames.
    tally: dict[float, int] = {}
    for frame in np.flatnonzero(counts_at_top).tolist():
        values = good_values(frame)
        distinct, counts = np.unique(values[values < top], return_counts=True)
        for value, count in zip(distinct[-COMPARED_VALUES:].tolist(), counts[-COMPARED_VALUES:].tolist(), strict=True):
            tally[value] = tally.get(value, 0) + count
    next_lower = sorted(tally)[-COMPARED_VALUES:]
    return len(next_lower) == COMPARED_VALUES and at_top > PILE_UP * max(tally[value] for value in next_lower)


def mask_warning(mask: Host, file_name: str) -> str | None:
    """Some programs write 1 for a good pixel. A fit to the few pixels that are then left looks better than it is."""
    share = float(np.mean(mask))
    if share <= MOST_MASKED:
        return None
    return (
        f"The mask in {file_name} hides {share:.1%} of the pixels, so it may be inverted. A mask must be 0 where a "
        "pixel is good. If yours is 1 there, store mask == 0 in its place."
    )
