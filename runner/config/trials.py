"""Planning a search: its settings, once its probes have been checked, and then the cases of each trial."""

import re
from collections.abc import Sequence

from omegaconf import OmegaConf

from runner.config.cases import case_of, duplicate_key
from runner.config.checking import inspect
from runner.config.composer import Composer
from runner.config.drafts import Draft
from runner.config.expansion import Expander
from runner.config.import_paths import allow_import_paths
from runner.config.overrides import quoted
from runner.config.revision_drafts import with_sources
from runner.config.revisions import Repository
from runner.config.spaces import SearchSection, Space
from runner.config.variables import withhold_secrets
from runner.study import axes
from runner.study.schema import Case, Params, Search, SearchSource, Span
from runner.support.errors import UserError
from runner.support.redaction import redact
from workloads.protocol import Direction

_SETS_THE_SEARCH = re.compile(r"[+~]*sweep\.search\b")


def _typed_span(key: str, span: Span, cases: Sequence[Case], usual: object) -> Span:
    """The field's type decides whether the numbers are whole: `{low: 0, high: 1}` is all of [0, 1] for a float.

    `usual` is the key's value in the config, which tells for a field without an annotation.
    """
    converted = [values[key] for values in map(axes.flatten, cases) if key in values] or [span["low"], span["high"]]
    if not all(map(axes.is_number, converted)):
        raise UserError(f"{key} does not take numbers, so it cannot have a range. List its values in search.space.")
    bounds_are_whole = all(float(bound).is_integer() for bound in (span["low"], span["high"], span["step"] or 1))
    is_whole = bounds_are_whole and not any(isinstance(value, float) for value in [*converted, usual])
    kind = int if is_whole else float
    step = None if span["step"] is None else kind(span["step"])
    return Span(low=kind(span["low"]), high=kind(span["high"]), log=span["log"], step=step)


def _direction(section: SearchSection, cases: Sequence[Case]) -> Direction:
    if section.direction:
        return section.direction
    if section.metric == "time":
        return "minimize"
    for case in cases:
        if declared := case["presentation"].get("headline", {}).get(section.metric):
            return declared
    raise UserError(
        f"The search does not know whether more {section.metric} is better. Add 'direction: minimize' or "
        "'direction: maximize' below 'search'."
    )


def settled_search(composer: Composer, drafts: Sequence[Draft], cases: Sequence[Case]) -> Search:
    """The search with its direction, seed and types settled, from the drafts and the cases of its probes."""
    first = drafts[0]
    section = first.sweep.search
    if section is None or any(draft.sweep.search != section for draft in drafts):
        raise UserError("A study can hold only one search, and nothing beside it. Run each sweep by itself.")
    config = composer.task_config(first.job.structure)
    space: Space = {}
    for key, values in section.space.items():
        usual = OmegaConf.select(config, key, throw_on_resolution_failure=False)
        space[key] = redact(values) if isinstance(values, list) else _typed_span(key, values, cases, usual)
    return Search(
        metric=section.metric,
        direction=_direction(section, cases),
        trials=section.trials,
        seed=cases[0]["seed"] if section.seed is None else section.seed,
        parallel=section.parallel,
        space=space,
        history=[],
        best=None,
        ended=None,
    )


class TrialPlanner:
    """Turns a point of the space into cases, as the sweep would if it listed that point."""

    def __init__(self, composer: Composer, source: SearchSource) -> None:
        self.source = source
        self._expander = Expander(composer, source["preferences"])
        self._repository = Repository(composer)
        allow_import_paths(composer, self._repository, source["overrides"])

    def _drafts(self, values: Params, number: int) -> list[Draft]:
        return self._expander.trial(self.source["overrides"], self.source["multirun"], values, number)

    def allows(self, values: Params) -> bool:
        """Whether the sweep's `where` leaves it a case."""
        return bool(self._drafts(values, 1))

    def cases(self, values: Params, number: int, swept: Sequence[str]) -> list[Case]:
        """The cases of the trial with this number. They are skipped if the workload refuses one of the values."""
        drafts = with_sources(self._drafts(values, number), self._repository)
        unique: dict[str, Case] = {}
        for draft, found in zip(drafts, inspect(drafts), strict=True):
            case = case_of(draft, found, swept, lenient=True)
            unique.setdefault(duplicate_key(case), case)
        cases = list(unique.values())
        withhold_secrets(cases)
        return cases


def pinning(source: SearchSource, values: Params, params: Params) -> list[str]:
    """The words that run one trial again. With its whole space pinned, a search is an ordinary sweep.

    `params` are those of one of its cases, in which a number that became text has kept its spelling.
    """
    words = ["--multirun"] if source["multirun"] else []
    words += [word for word in source["overrides"] if not _SETS_THE_SEARCH.match(word)]
    for key, drawn in values.items():
        value = params[key] if isinstance(params.get(key), str) else drawn
        words.append(f"{key}={quoted(value)}")
    return words
