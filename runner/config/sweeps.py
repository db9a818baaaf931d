"""The schema of a sweep file, and the points that it stands for."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import Any

from omegaconf import MISSING, DictConfig, ListConfig, OmegaConf

from runner.config.overrides import GROUPS, SOURCE_KEYS, check_count
from runner.config.spaces import SearchSection, read_search
from runner.study.axes import flatten
from runner.study.schema import Params
from runner.support.errors import UserError, suggest

_VALUE_SECTIONS = ("fixed", "cross", "zip", "cases", "search", "derive")
_SECTIONS = ("description", *_VALUE_SECTIONS, "where", "x", "drop_unsupported", "for")
_TOP_LEVEL = (*GROUPS, "seed", "profile", "save_outputs")


def full_key(key: str, fields: Container[str] = SOURCE_KEYS) -> str:
    """A bare name is a field of the workload. `revision` and `python` are that only if they are among its `fields`."""
    key = key.strip()
    is_top_level = key in _TOP_LEVEL or (key in SOURCE_KEYS and key not in fields)
    return key if "." in key or is_top_level else f"workload.{key}"


def _agreeing(rows: list[Params], pinned: Params) -> list[Params]:
    """Pinning an axis picks the rows that have that value. If none has, it replaces the value in all."""
    for key, value in pinned.items():
        if any(key in row and row[key] == value for row in rows):
            rows = [row for row in rows if row.get(key, value) == value]
        elif key in GROUPS:  # fields that a row sets beside a group were meant for that choice
            rows = [_without_group(row, key) if key in row else row for row in rows]
    return rows


def _without_group(row: Params, group: str) -> Params:
    return {key: value for key, value in row.items() if key.split(".")[0] != group}


@dataclass
class Sweep:
    name: str
    fixed: Params
    factors: list[list[Params]]  # crossed with each other; each is a list of rows
    search: SearchSection | None  # each of its trials is crossed with the factors
    derive: dict[str, str]
    where: str | None
    x: str | None
    names_x: bool  # whether `x` was given, and is not merely the first list
    drop_unsupported: bool
    made_for_workload: bool
    source: Params | None  # the file's content

    @property
    def axes(self) -> list[str]:
        listed = (key for rows in self.factors for row in rows for key in row)
        return list(dict.fromkeys([*(self.search.space if self.search else ()), *listed]))

    @property
    def keys(self) -> list[str]:
        return [*self.fixed, *self.axes, *self.derive]

    def searching_without(self, pinned: Params) -> "Sweep":
        """A pinned key is not searched. With none left, this is an ordinary sweep."""
        if not self.search:
            return self
        space = {key: values for key, values in self.search.space.items() if key not in pinned}
        return replace(self, search=replace(self.search, space=space) if space else None)

    def points(self, pinned: Params) -> list[Params]:
        factors = [_agreeing(rows, pinned) for rows in self.factors]
        factors = [[{}] if all(row.keys() <= pinned.keys() for row in rows) else rows for rows in factors]
        check_count(prod(map(len, factors)))
        points = []
        for rows in product(*factors):
            point = dict(self.fixed)
            for row in rows:
                point |= row
            points.append({key: value for key, value in point.items() if key not in pinned})
        return points


def _unresolved(node: Any) -> Any:
    """The node as plain data. A single value keeps its `${...}`, for each case to resolve with its own values.

    One that stands for a list or a section, that picks a group, or that points within the sweep is resolved now.
    """
    if not isinstance(node, DictConfig | ListConfig):
        return node
    raw: Any = OmegaConf.to_container(node)
    if "${" not in str(raw) and MISSING not in str(raw):
        return raw
    for key, text in list(raw.items() if isinstance(raw, dict) else enumerate(raw)):
        if OmegaConf.is_interpolation(node, key) and "${." not in text and key not in (*GROUPS, "x"):
            alone = OmegaConf.create({"value": text}, parent=node)  # `select` would take a dotted key for a path
            value = OmegaConf.select(alone, "value", throw_on_resolution_failure=False)
            if not isinstance(value, list | DictConfig | ListConfig):
                continue
        raw[key] = _unresolved(node[key])
    return raw


class _SweepReader:
    def __init__(self, name: str, node: Any, fields: Container[str]) -> None:
        self.name = name
        self.full_key = partial(full_key, fields=fields)
        self.sections = self.renamed(self.mapping("its content", node), lambda key: key.strip().lower())
        for key in self.sections:
            if key in ("metric", "direction", "trials", "space"):
                raise self.fault(f"'{key}' is not a section of a sweep. Indent it below 'search'.")
            if key not in _SECTIONS:
                raise self.fault(
                    f"'{key}' is not a section of a sweep; axes go under 'cross'. {suggest(key, _SECTIONS)}"
                )

    def fault(self, text: str) -> UserError:
        return UserError(f"sweep={self.name}: {text}")

    def mapping(self, what: str, node: Any) -> Params:
        if not isinstance(node, dict | None):
            raise self.fault(f"{what} must be lines of the form 'key: value'; got {node!r:.60}.")
        return node or {}

    def renamed(self, values: Params, rename: Callable[[str], str]) -> Params:
        result = {}
        for key, value in values.items():
            name = rename(str(key))
            if name in result:
                raise self.fault(f"{name} stands twice, once as '{key}'. Keep one.")
            result[name] = value
        return result

    def values(self, section: str, node: Any) -> Params:
        return self.renamed(flatten(self.mapping(f"'{section}'", node)), self.full_key)

    def lists(self, section: str) -> dict[str, list[Any]]:
        axes = {}
        for key, values in self.values(section, self.sections[section]).items():
            if not isinstance(values, list) or not values:
                raise self.fault(f"{key} under '{section}' must be a list such as [1, 2, 4]; got {values!r:.60}.")
            axes[key] = values
        return axes

    def factors(self, section: str) -> list[list[Params]]:
        if section == "cross":
            return [[{key: value} for value in values] for key, values in self.lists(section).items()]
        if section == "zip":
            axes = self.lists(section)
            if len({len(values) for values in axes.values()}) > 1:
                lengths = ", ".join(f"{key} has {len(values)}" for key, values in axes.items())
                raise self.fault(f"the lists under 'zip' must be equally long, but {lengths}.")
            return [[dict(zip(axes, row, strict=True)) for row in zip(*axes.values(), strict=True)]] if axes else []
        if section == "cases":
            rows = self.sections[section]
            if not isinstance(rows, list) or not rows:
                raise self.fault("'cases' must be a list, with a line such as '- {heads: 2}' for each case.")
            return [[self.values("a case", row) for row in rows]]
        return []

    def search(self) -> SearchSection | None:
        try:
            return read_search(self.sections["search"], self.full_key) if "search" in self.sections else None
        except ValueError as error:
            raise self.fault(str(error)) from None


def _keys_set_twice(sweep: Sweep) -> list[str]:
    uses = Counter(sweep.derive.keys())
    for rows in sweep.factors:
        uses.update({key for row in rows for key in row})
    if sweep.search:
        uses.update(sweep.search.space.keys())
    return sorted(key for key, count in uses.items() if count > 1)


def read_sweep(name: str, node: Any, workload: str, fields: Container[str]) -> Sweep | None:
    """The sweep as it applies to a workload: its entry under `for`, else the top level, else nothing."""
    node = _unresolved(node)
    top = _SweepReader(name, node, fields)
    if node == {}:
        raise top.fault("the file is empty. List the axes under 'cross'.")
    entries = top.mapping("'for'", top.sections.get("for"))
    reader = top
    for names, entry in entries.items():
        if workload in str(names).replace(",", " ").split():
            reader = _SweepReader(name, entry, fields)
    sections = reader.sections
    top_search = top.sections.get("search")
    own_search = sections.get("search")
    if isinstance(top_search, dict) and "space" not in top_search and isinstance(own_search, dict):
        sections["search"] = own_search | top_search  # sweep.search.trials=N reaches a search under `for` too
    if reader is top and entries and sections.keys() <= {"description", "for"}:
        return None
    if not isinstance(sections.get("drop_unsupported"), bool | None):
        raise reader.fault(f"drop_unsupported must be true or false; got {sections['drop_unsupported']!r}.")
    factors = [rows for section in sections for rows in reader.factors(section)]
    listed_axes = (key for section in sections if section in ("cross", "zip") for key in reader.lists(section))
    x = sections.get("x", next(listed_axes, None))
    sweep = Sweep(
        name=name,
        fixed=reader.values("fixed", sections.get("fixed")),
        factors=factors,
        search=reader.search(),
        derive={key: str(value) for key, value in reader.values("derive", sections.get("derive")).items()},
        where=None if sections.get("where") is None else str(sections["where"]),
        x=None if x is None else reader.full_key(str(x)),
        names_x="x" in sections,
        drop_unsupported=bool(sections.get("drop_unsupported")),
        made_for_workload=reader is not top,
        source=node,
    )
    if twice := _keys_set_twice(sweep):
        raise reader.fault(f"{twice[0]} stands in more than one of cross, zip, cases, search and derive. Keep one.")
    return sweep
