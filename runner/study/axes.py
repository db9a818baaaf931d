"""What varies between cases, and how to name it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeGuard, TypeVar

from runner.study.schema import Identity, Params, Record

WORKING_TREE = "working tree"
_Case = TypeVar("_Case", bound=Identity)


def text(value: Any) -> str:
    """Any value as text. Equal values give equal text, so it also serves as a key."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def short(key: str) -> str:
    return key.removeprefix("workload.").removeprefix("backend.")


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_category(key: str, rows: Iterable[Mapping[str, object]]) -> bool:
    """Whether a key's values have no order. Numbers, shapes such as `64x64`, and revisions have one."""
    values = [params[key] for params in rows if key in params]
    are_sizes = all(is_number(value) or re.fullmatch(r"\d+(x\d+)+", text(value)) for value in values)
    return key != "revision" and not are_sizes


def flatten(tree: Mapping[str, object], prefix: str = "") -> Params:
    """Nested values by dotted key."""
    flat: Params = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def point(params: Mapping[str, object], keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(text(params.get(key)) for key in keys)


def distinct(rows: Sequence[Mapping[str, object]], keys: Sequence[str]) -> int:
    """How many different combinations of these keys' values the rows have."""
    return len({point(params, keys) for params in rows})


def varying(rows: Sequence[Mapping[str, object]], first: Sequence[str] = ()) -> list[str]:
    """The keys that tell the rows apart: those of `first` that vary, then as few others as are needed."""
    every = dict.fromkeys([*first, *(key for params in rows for key in params)])
    keys = [key for key in every if len({text(params[key]) for params in rows if key in params}) > 1]
    wanted = distinct(rows, keys)
    for key in reversed(list(keys)):
        if key not in first and distinct(rows, [other for other in keys if other != key]) == wanted:
            keys.remove(key)
    return sorted(keys, key=lambda key: (key != "study", key != "workload", key != "backend"))


def label(params: Mapping[str, object], keys: Iterable[str]) -> str:
    """A label such as `fftw threads=2`. A key that the case lacks or leaves null is left out."""
    bare = ("study", "workload", "backend")
    words = []
    for key in keys:
        if key == "revision" and key in params and params[key] is None:
            words.append(WORKING_TREE)
        elif params.get(key) is not None:
            words.append(text(params[key]) if key in bare else f"{short(key)}={text(params[key])}")
    return " ".join(words)


def revision_name(value: object) -> str:
    return WORKING_TREE if value is None else text(value)


def case_name(params: Mapping[str, object], keys: Sequence[str]) -> str:
    """Where no key varies, the backend is named. That is not so for `lab.fit` on the default, which it may not use."""
    is_import_path = "." in str(params.get("workload"))
    otherwise = [] if is_import_path and params.get("backend") == "numpy" else ["backend"]
    return label(params, dict.fromkeys(["workload", *(keys or otherwise)]))


def problem_of(record: Identity) -> Params:
    """The parameters that say what is computed, without those that say how. Files count by their content."""
    settings = {f"workload.{name}" for name in record["presentation"].get("settings", [])}
    of_problem = [key for key in record["params"] if key == "seed" or key.split(".")[0] == "workload"]
    kept = [key for key in of_problem if key not in settings]
    return {key: record["inputs"].get(key, record["params"][key]) for key in kept}


def group_by_problem(records: Iterable[_Case]) -> list[list[_Case]]:
    groups: dict[str, list[_Case]] = {}
    for record in records:
        groups.setdefault(text(problem_of(record)), []).append(record)
    return list(groups.values())


def across(records: Sequence[Record], axes: Sequence[str], x: str) -> list[str]:
    """The axes other than `x`. An axis whose value is decided by that of `x` is left out."""
    rows = [record["params"] for record in records]
    return [key for key in axes if key != x and distinct(rows, [x, key]) > distinct(rows, [x])]


def series(records: Sequence[Record], axes: Sequence[str], x: str) -> dict[str, list[Record]]:
    """The records of each line in a plot over `x`, by its label. Each combination of the other axes is a line."""
    others = across(records, axes, x)
    lines: dict[str, list[Record]] = {}
    for record in records:
        lines.setdefault(label(record["params"], others), []).append(record)
    return lines
