"""One case with a field that grows: a whole number, or the side of a square shape such as 512x512."""

import re
import time
from dataclasses import replace
from functools import cache

from omegaconf import MISSING

from runner.config.checking import inspect
from runner.config.composer import Composer
from runner.config.expansion import Draft, Expander
from runner.config.import_paths import allow_import_paths
from runner.config.overrides import OPEN_MAPPING
from runner.config.planning import Proposal, make_plan
from runner.config.revision_drafts import with_sources
from runner.config.revisions import Repository
from runner.study.axes import flatten
from runner.study.schema import Case, Params
from runner.support.errors import UserError

_ONE_CALL = ("measure=quick", "measure.samples=1")
# A gap in the valid values is crossed if it is at most four times as long as all before it, within these bounds.
_SHORTEST_SEARCH, _LONGEST_SEARCH = 2**12, 2**15
_SLOWEST_SCREENING = 8  # seconds for a batch of sizes, after which no longer one is begun


class GrowingCase:
    def __init__(self, composer: Composer, overrides: list[str], key: str) -> None:
        self._composer, self._overrides, self.key = composer, overrides, key
        self._repository = Repository(composer)
        allow_import_paths(composer, self._repository, overrides)
        draft, *others = self._drafts(overrides)
        if others:
            raise UserError("fit works on one case. Drop the sweep, and name the field to grow with --axis.")
        settled = inspect([draft])[0].get("fields", {}).get("workload", {})
        values = flatten(draft.node("workload") | settled, "workload.")
        is_required = (composer.imported(draft.choices["workload"]) or {}).get(key.removeprefix("workload.")) == MISSING
        if is_required or key.startswith(
            f"{OPEN_MAPPING}."
        ):  # it may have no value yet, or only its function's default
            values.setdefault(key, 1)
        usable = [name for name, value in values.items() if re.fullmatch(r"\d+(x\d+)*", str(value))]
        if key not in usable:
            raise UserError(
                f"--axis {key} is not a whole-number field of this workload. Choose from: {', '.join(usable)}."
            )
        *self._leading, _ = sides = str(values[key]).split("x")
        self.default = int(sides[-1])
        self.proposal = cache(self._proposal)
        self._valid: dict[int, bool] = {}

    def _drafts(self, words: list[str]) -> list[Draft]:
        drafts = Expander(self._composer).expand(words, multirun=False)
        return with_sources(drafts, self._repository)

    def _value(self, size: int) -> int | str:
        return "x".join([*self._leading[:-1], str(size), str(size)]) if self._leading else size

    def override(self, size: int) -> str:
        return f"{self.key}={self._value(size)}"

    def _words(self, size: int) -> list[str]:
        return [*self._overrides, *_ONE_CALL, f"++{self.override(size)}"]

    def _proposal(self, size: int) -> Proposal | UserError:
        """The study of that one case, or why the size is not valid."""
        try:
            return make_plan(self._composer, self._words(size))
        except UserError as error:
            return error

    def case(self, size: int) -> Case | None:
        return None if isinstance(found := self.proposal(size), UserError) else found.cases[0]

    def _resized(self, draft: Draft, size: int) -> Draft:
        def with_value(node: Params, path: list[str]) -> Params:
            inner = node.get(path[0])
            return node | {path[0]: with_value(inner, path[1:]) if isinstance(inner, dict) else self._value(size)}

        return replace(draft, config=with_value(draft.config, self.key.split(".")))

    def next_valid(self, size: int) -> int | None:
        """The least valid size from this one on. Many are screened at once, as planning each would take long."""
        if self.case(size):
            return size
        try:
            (draft,) = self._drafts(self._words(size))
        except UserError:  # a sweep's `where` rules it out
            return None
        start, length = size + 1, 16
        end = start + min(max(4 * size, _SHORTEST_SEARCH), _LONGEST_SEARCH)
        while sizes := range(start, min(start + length, end)):
            unknown = [size for size in sizes if size not in self._valid]
            began = time.monotonic()
            found = inspect([self._resized(draft, size) for size in unknown]) if unknown else []
            self._valid |= {s: not {"error", "conflict"} & f.keys() for s, f in zip(unknown, found, strict=True)}
            if candidate := next((size for size in sizes if self._valid[size]), None):
                return candidate if self.case(candidate) else None
            if time.monotonic() - began > _SLOWEST_SCREENING:
                break
            start, length = sizes.stop, 8 * length
        return None
