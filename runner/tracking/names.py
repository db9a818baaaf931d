"""The names of runs. MLflow's lists show some twenty characters, so what tells a run from its like comes first."""

from collections.abc import Container
from datetime import datetime
from itertools import count

from runner.report.wording import shorten
from runner.study import axes
from runner.study.schema import Identity, Summary

_LONGEST_LABEL = 12
_MARKS = {"fastest": "★ ", "tied": "☆ ", "skipped": "⊘ "}


def _is_named(study: Summary) -> bool:
    """Whether the user named the folder. Ours start with the time."""
    return not study["name"].startswith(f"{datetime.fromisoformat(study['started']):%Y-%m-%d_%H-%M-%S}_")


def plain_label(study: Summary) -> str:
    """What stands for the study in the names of its cases: the folder's name, or else the time of day."""
    if _is_named(study):
        return shorten(study["name"], _LONGEST_LABEL)
    return f"{datetime.fromisoformat(study['started']):%H:%M:%S}"


def free_label(study: Summary, taken: Container[str]) -> str:
    """A second study of the same name is `NAME #2`."""
    plain = plain_label(study)
    labels = (plain if number == 1 else f"{plain} #{number}" for number in count(1))
    return next(label for label in labels if label not in taken)


def study_name(study: Summary, label: str) -> str:
    """Such as `before · qgan by heads`, or `Mar 04 15:50:35 · qgan by heads`."""
    if not _is_named(study):
        return f"{datetime.fromisoformat(study['started']):%b %d} {label} · {study['title']}"
    in_full = "" if plain_label(study) == study["name"] else f" ({study['name']})"
    return f"{label} · {study['title']}{in_full}"


def case_name(case: Identity, varied: list[str], label: str, standing: str = "") -> str:
    """Such as `★ before · kernel=simd`."""
    status = str(case.get("status"))  # a case that is still running has none
    mark = _MARKS.get(standing or status, "")
    return f"{mark}{label} · {axes.label(case['params'], varied) or case['name']}"
