"""The names of runs. MLflow's lists show some twenty characters, so what tells a run from its like comes first."""

import textwrap
from collections.abc import Container, Iterable
from datetime import datetime
from itertools import count

from runner.report.wording import shorten
from runner.study import axes
from runner.study.schema import Identity, Params, Summary
from runner.support.text import single_line

_LONGEST_LABEL = 12
_LONGEST_VALUE = 40
_MARKS = {"fastest": "★ ", "best": "★ ", "tied": "☆ ", "skipped": "⊘ "}


def whole_words(text: str, most: int) -> str:
    """The text on one line, cut at its end. A cut in its middle could join one key to another's value."""
    return textwrap.shorten(single_line(text), most, placeholder=" …", break_on_hyphens=False)


def label_of(params: Params, keys: Iterable[str]) -> str:
    """As `axes.label`, with long values shortened. Each key stays whole, and beside its own value."""
    shown = {key: None if value is None else shorten(axes.text(value), _LONGEST_VALUE) for key, value in params.items()}
    return axes.label(shown, keys)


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


def first_trial(study: Summary, case: Identity) -> int | None:
    """The number of the trial that the case was planned for, if the study is a search."""
    history = study["search"]["history"] if "search" in study else []
    return next((trial["number"] for trial in history if case["id"] in trial["cases"]), None)


def case_name(case: Identity, study: Summary, label: str, standing: str = "", trial: int | None = None) -> str:
    """Such as `★ before · kernel=simd`, or `★ tune · trial 3 · seed=0 rate=0.1`.

    `trial` is for a case that counts for a later trial than its first.
    """
    status = str(case.get("status"))  # a case that is still running has none
    mark = _MARKS.get(standing or status, "")
    keys = study["axes"]
    parts = [label]
    if number := trial or first_trial(study, case):
        parts.append(f"trial {number}")
        keys = sorted(keys, key=lambda key: key in study["search"]["space"])
    parts.append(label_of(case["params"], keys) or case["name"])
    return mark + " · ".join(parts)
