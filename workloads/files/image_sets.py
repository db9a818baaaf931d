"""What the readers of many images share: their result, and the choice of images by a label."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from workloads.base import Conflict, Host

Label: TypeAlias = int | str | None  # the workload's field `digit`; None stands for all images

_MOST_LISTED = 30


class ImageSet(NamedTuple):
    images: Host  # (count, channels, height, width), in the file's own units
    darkest: float
    brightest: float
    is_chosen_by_label: bool
    notes: list[str]
    reading_bytes: int


def _folded(text: str) -> str:
    """The text without its case, and with accents in one form, since macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def _same_number(one: str, other: str) -> bool:
    try:
        return float(one) == float(other)
    except ValueError:
        return False


def matching_label(source: str, labels: Sequence[str], wanted: int | str, advice: str = "") -> str:
    """The label that the user means: the same text, or else the only one that differs in case or as 3 does from 03."""
    text = str(wanted)
    if text in labels:
        return text
    similar = [label for label in labels if _folded(label) == _folded(text) or _same_number(label, text)]
    if len(similar) == 1:
        return similar[0]
    listed = ", ".join(labels[:_MOST_LISTED])
    if len(labels) > _MOST_LISTED:
        listed += f" and {len(labels) - _MOST_LISTED:,} more"
    advice = advice or "Set workload.digit to one of them, or to null for all images"
    raise Conflict(f"{source} has no image with the label digit={wanted}. Its labels are {listed}. {advice}")
