"""The section `search` of a sweep file. A fault in it is a `ValueError`, which the file's reader passes on."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from runner.study.axes import is_number, text
from runner.study.schema import Params, Span
from runner.study.settings import MAX_CASES
from runner.support.errors import suggest
from workloads.protocol import Direction

Space: TypeAlias = dict[str, Span | list[object]]

_KEYS = ("metric", "direction", "trials", "seed", "parallel", "space")
_DIRECTIONS: dict[str, Direction] = dict.fromkeys(("minimize", "minimise", "min"), "minimize")
_DIRECTIONS |= dict.fromkeys(("maximize", "maximise", "max"), "maximize")
_USUAL_TRIALS = 20
_FORMS = "a list such as [1, 2, 4], or a range such as {low: 0.001, high: 0.1, log: true}"


@dataclass
class SearchSection:
    """The section as the user wrote it. What they left out is settled once the workload is known."""

    metric: str
    direction: Direction | None
    trials: int
    seed: int | None
    parallel: int | None
    space: Space


def _known_keys(node: dict[Any, Any], known: Sequence[str], owner: str) -> dict[str, Any]:
    """The node's values by lower-case key, without those that are null. An unknown key is refused."""
    values = {str(key).strip().lower(): value for key, value in node.items()}
    for key in values:
        if key not in known:
            raise ValueError(f"'{key}' is not a key of {owner}. {suggest(key, known)}")
    if len(values) < len(node):
        raise ValueError(f"a key stands twice in {owner}, in different cases. Keep one.")
    return {key: value for key, value in values.items() if value is not None}


def read_metric(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"search.metric must be the name of one metric, or time; got {text(value)}.")
    return value.strip()


def read_direction(value: object) -> Direction:
    word = str(value).strip().lower()
    if word not in _DIRECTIONS:
        raise ValueError(f"search.direction must be minimize or maximize; got {text(value)}.")
    return _DIRECTIONS[word]


def read_count(name: str, value: object, least: int = 1, most: int = MAX_CASES) -> int:
    if not (is_number(value) and least <= value <= most and value == int(value)):
        raise ValueError(f"search.{name} must be a whole number from {least} to {most:,}; got {value!r}.")
    return int(value)


def _span(key: str, node: dict[Any, Any]) -> Span:
    values = _known_keys(node, tuple(Span.__annotations__), f"the range of {key}")
    numbers = ["low", "high", "step"] if "step" in values else ["low", "high"]
    for name in numbers:
        value = values.get(name)
        if not (is_number(value) and math.isfinite(value)):
            got = "" if value is None else f"; got {value!r}"
            raise ValueError(f"the range of {key} needs a number as '{name}'{got}.")
    span = Span(low=values["low"], high=values["high"], log=values.get("log", False), step=values.get("step"))
    if not isinstance(span["log"], bool):
        raise ValueError(f"the range of {key} needs true or false as 'log'; got {span['log']}.")
    if span["low"] >= span["high"]:
        raise ValueError(f"the range of {key} needs low below high; got {span['low']} and {span['high']}.")
    if span["log"] and span["low"] <= 0:
        raise ValueError(f"the range of {key} is logarithmic, so low must be above 0; got {span['low']}.")
    if span["log"] and span["step"] is not None:
        raise ValueError(f"the range of {key} cannot have both log and step. Drop one, or list the values.")
    if span["step"] is not None and not 0 < span["step"] <= (span["high"] - span["low"]) * (1 + 1e-9):
        raise ValueError(f"the range of {key} needs a step above 0 and at most high − low; got {span['step']}.")
    return span


def _entries(node: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """The space's entries by dotted key. A mapping of only lists and mappings is a level of keys, and not a range."""
    for key, value in node.items():
        if isinstance(value, dict) and value and all(isinstance(item, dict | list) for item in value.values()):
            yield from _entries(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _space(node: object, full_key: Callable[[str], str]) -> Space:
    if not isinstance(node, dict) or not node:
        raise ValueError(f"search.space must give each key to search {_FORMS}.")
    space: Space = {}
    for name, value in _entries(node):
        key = full_key(name)
        if key in space:
            raise ValueError(f"{key} stands twice in search.space. Keep one.")
        if isinstance(value, dict):
            space[key] = _span(key, value)
        elif isinstance(value, list) and value:
            space[key] = list({text(choice): choice for choice in value}.values())
        else:
            raise ValueError(f"{key} in search.space must be {_FORMS}; got {value!r:.60}.")
    return space


def read_search(node: object, full_key: Callable[[str], str]) -> SearchSection:
    if not isinstance(node, dict):
        raise ValueError("'search' needs the keys metric, direction, trials and space, indented below it.")
    values = _known_keys(node, _KEYS, "'search'")
    return SearchSection(
        metric=read_metric(values.get("metric")),
        direction=read_direction(values["direction"]) if "direction" in values else None,
        trials=read_count("trials", values.get("trials", _USUAL_TRIALS)),
        seed=read_count("seed", values["seed"], 0, 2**63) if "seed" in values else None,
        parallel=read_count("parallel", values["parallel"]) if "parallel" in values else None,
        space=_space(values.get("space"), full_key),
    )


def probes(space: Space) -> list[Params]:
    """A few points in which every choice and both ends of every range occur. They are checked, but not run."""

    def values_to_check(values: Span | list[object]) -> list[object]:
        if isinstance(values, list):
            return values
        second = [min(values["low"] + values["step"], values["high"])] if values["step"] else []
        return [values["low"], *second, values["high"]]

    columns = {key: values_to_check(values) for key, values in space.items()}
    length = max(map(len, columns.values()))
    return [{key: column[row % len(column)] for key, column in columns.items()} for row in range(length)]
