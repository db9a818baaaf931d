"""One case with a field that grows: a whole number, or the side of a square shape such as 512x512."""

import re
import time
from dataclasses import replace
from functools import cache

from omegaconf import MISSING

from runner.config.checking import inspect
from runner.config.composer import Composer
from runner.config.drafts import Draft
from runner.config.expansion import Expander
from runner.config.import_paths import allow_import_paths
from runner.config.overrides import OPEN_MAPPING
from runner.config.planning import Proposal, make_plan
from runner.config.revision_drafts import with_sources
from runner.config.revisions import Repository
from runner.study.axes import flatten
from runner.study.schema import Case, Params
from runner.support.errors import UserError

_ONE_CALL = ("measure=quick", "measure.samples=1")
# Some fields allow only certain values. The search for the next valid one looks four times as far as the present
# size, but at least and at most this far.
_SHORTEST_SEARCH = 2**12
_LONGEST_SEARCH = 2**15
_SLOWEST_SCREENING = 8  # seconds; after a batch of sizes that takes longer, the search gives up


class GrowingCase:
    def __init__(self, composer: Composer, overrides: list[str], key: str) -> None:
        self._composer = composer
        self._overrides = overrides
        self.key = key
        self._repository = Repository(composer)
        allow_import_paths(composer, self._repository, overrides)
        draft, *others = self._drafts(overrides)
        if others:
            raise UserError("fit works on one case. Drop the sweep, and name the field to grow with --axis.")
        settled = inspect([draft])[0].get("fields", {}).get("workload", {})
        values = flatten(draft.node("workload") | settled, "workload.")
        is_required = (composer.imported(draft.choices["workload"]) or {}).get(key.removeprefix("workload.")) == MISSING
        is_open = key.startswith(f"{OPEN_MAPPING}.")
        if is_required or is_open:  # such a field may have no value yet, or only its function's default
            values.setdefault(key, 1)
        usable = [name for name, value in values.items() if re.fullmatch(r"\d+(x\d+)*", str(value))]
        if key not in usable:
            raise UserError(
                f"--axis {key} is not a whole-number field of this workload. Choose from: {', '.join(usable)}."
            )
        sides = str(values[key]).split("x")
        self._leading = sides[:-1]  # all sides of a shape but the last; a number has none
        self.default = int(sides[-1])
        self.proposal = cache(self._proposal)
        self._valid: dict[int, bool] = {}

    def _drafts(self, words: list[str]) -> list[Draft]:
        drafts = Expander(self._composer).expand(words, multirun=False)
        return with_sources(drafts, self._repository)

    def _value(self, size: int) -> int | str:
        """A number is the size itself. A shape gets the size as its last two sides."""
        if not self._leading:
            return size
        return "x".join([*self._leading[:-1], str(size), str(size)])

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
        proposal = self.proposal(size)
        return None if isinstance(proposal, UserError) else proposal.cases[0]

    def _resized(self, draft: Draft, size: int) -> Draft:
        def with_value(node: Params, path: list[str]) -> Params:
            inner = node.get(path[0])
            if isinstance(inner, dict):
                return node | {path[0]: with_value(inner, path[1:])}
            return node | {path[0]: self._value(size)}

        return replace(draft, config=with_value(draft.config, self.key.split(".")))

    def _screen(self, draft: Draft, sizes: range) -> None:
        """Find out which of these sizes are valid, with one inspection for all that are not known yet."""
        unknown = [size for size in sizes if size not in self._valid]
        if not unknown:
            return
        inspections = inspect([self._resized(draft, size) for size in unknown])
        for size, found in zip(unknown, inspections, strict=True):
            self._valid[size] = "error" not in found and "conflict" not in found

    def next_valid(self, size: int) -> int | None:
        """The least valid size from this one on. Many are screened at once, as planning each would take long."""
        if self.case(size):
            return size
        try:
            (draft,) = self._drafts(self._words(size))
        except UserError:  # a sweep's `where` rules it out
            return None
        start = size + 1
        length = 16
        end = start + min(max(4 * size, _SHORTEST_SEARCH), _LONGEST_SEARCH)
        while start < end:
            sizes = range(start, min(start + length, end))
            began = time.monotonic()
            self._screen(draft, sizes)
            for candidate in sizes:
                if self._valid[candidate]:
                    return candidate if self.case(candidate) else None
            if time.monotonic() - began > _SLOWEST_SCREENING:
                break
            start = sizes.stop
            length *= 8
        return None
