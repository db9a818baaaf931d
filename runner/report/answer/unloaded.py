"""The sentence about changed files that no side of a study of revisions loaded."""

from collections.abc import Sequence

_MOST_NAMED = 20
_PROSE = (".md", ".rst", ".txt", ".png", ".svg", ".jpg", ".pdf")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def not_loaded_text(files: Sequence[str]) -> str:
    """Documents and tests come last, since they are the least likely to matter."""
    ordered = sorted(files, key=lambda name: name.lower().endswith(_PROSE) or "test" in name)
    return f"Changed, but loaded by neither side and so not compared: {listed(ordered)}."
