"""Jobs times sweep points: one resolved config for each case."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from runner.config.composer import Composer, short_errors
from runner.config.derivation import derive, has_key, work_out
from runner.config.overrides import GROUPS, OPEN_MAPPING, check_count, jobs_of, line_of, parse, spellings_of
from runner.config.spaces import probes
from runner.config.spellings import merged
from runner.config.sweeps import Sweep, read_sweep
from runner.config.variables import variables_of
from runner.execution.parents import WorkerContext
from runner.study.axes import flatten
from runner.study.messages import Spellings
from runner.study.schema import Params, Revision, Side
from runner.support.errors import UserError, suggest
from runner.support.paths import OWN_PACKAGES
from runner.worker.building import TARGET

PARTS: tuple[Literal["workload", "backend"], ...] = ("workload", "backend")

# By workload, the option of a config group that stands in for the group's usual one.
Preferences: TypeAlias = dict[str, dict[str, str]]
_USUAL = {"measure": "default", "backend": "numpy"}


class Job(NamedTuple):
    """One combination of the command line's values."""

    number: int
    structure: tuple[str, ...]  # the words that Hydra composes with: choices of groups, and its own keys
    values: list[Override]
    pinned: Params  # what all its words set, by key


@dataclass
class Draft:
    """A case whose values have not been checked yet."""

    job: Job
    sweep: Sweep
    point: Params  # of the sweep
    config: Params
    choices: dict[str, str]  # the option of each config group
    open_groups: list[str]  # those whose option the user has left to the workload
    from_sweep: Params  # the values that the sweep set
    typed: list[Override]  # and the command line's that apply to it
    variables: dict[str, str]
    spellings: Spellings
    revision: Revision | None = None
    python: str | None = None
    in_history: bool = False  # whether a range of revisions brought it in
    fault: str | None = None  # why its revision cannot run it
    benchmark: list[str] = field(default_factory=list)  # the working tree's files that its revision needs for it
    side: Side | None = None
    inspected_as: "Draft | None" = None  # in a dry run, the draft that is inspected in its place

    @property
    def commit(self) -> str | None:
        return self.revision["commit"] if self.revision else None

    @property
    def context(self) -> WorkerContext:
        return WorkerContext(self.variables, self.python, self.revision, side=self.side)

    @property
    def is_import_path(self) -> bool:
        return self.choices["workload"] == self.node("workload").get(TARGET)

    def node(self, part: str) -> Params:
        """The config of the workload or the backend."""
        if not isinstance(node := self.config.get(part), dict):
            raise UserError(f"The config has no {part}. Choose one with {part}=NAME; `list` shows them.")
        return node

    @property
    def given(self) -> Params:
        return self.from_sweep | {override.key_or_group: override.value() for override in self.typed}


def foreign_code(workload: Params, backend: Params) -> list[str]:
    """The user's own code that these two name: their targets, and a workload's `source`, which may be a function."""
    targets = [str(node.get(TARGET)) for node in (workload, backend)]
    foreign = [target for target in targets if target.split(".")[0] not in OWN_PACKAGES]
    source = workload.get("source")
    return [*foreign, source] if isinstance(source, str) else foreign


def _without_defaults(config: DictConfig, signature: Params, given: Collection[str]) -> Params:
    """A field that nothing has set is left out. It gets its default from the code itself, of whichever revision."""
    values: Any = OmegaConf.to_container(config.workload)
    unset = {name for name in signature if f"workload.{name}" not in given and values.get(name) == signature[name]}
    return {name: _plain(config.workload[name]) for name in values if name == TARGET or name not in unset}


def _plain(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True, throw_on_missing=True) if OmegaConf.is_config(node) else node


def _fitting(sweep_config: DictConfig, name: str, workload_config: DictConfig, workload: str) -> Sweep | None:
    """The sweep of the first config, if it suits the workload of the second."""
    with short_errors():
        sweep = read_sweep(name, sweep_config.get("sweep"), workload, workload_config.get("workload") or ())
    if not sweep or sweep.made_for_workload or "workload" in sweep.keys:
        return sweep
    return sweep if all(has_key(workload_config, key) for key in sweep.keys if key.startswith("workload.")) else None


class Expander:
    def __init__(self, composer: Composer, preferences: Preferences | None = None) -> None:
        self.composer, self._preferences = composer, preferences or {}
        self._applied: dict[str, bool] = {}
        self._known: set[str] = set()
        self._imported: dict[str, None] = {}  # the workloads that were named by their import path

    def _choices(self, structure: tuple[str, ...]) -> dict[str, str]:
        choices = self.composer.compose(structure).hydra.runtime.choices
        return {group: choices.get(group) for group in GROUPS}

    def sweep_for(self, name: str, workload: str) -> Sweep | None:
        sweep_config, workload_config = map(self.composer.compose, [(f"sweep={name}",), (f"workload={workload}",)])
        return _fitting(sweep_config, name, workload_config, workload)

    def fitting_workloads(self, sweep: str) -> list[str]:
        return [workload for workload in self.composer.options("workload") if self.sweep_for(sweep, workload)]

    def _sweep_of(self, job: Job) -> Sweep:
        config, choices = self.composer.task_config(job.structure), self._choices(job.structure)
        self.composer.apply(config, [o for o in job.values if _adds(o) or has_key(config, o.key_or_group)])
        name, workload = choices["sweep"] or "none", choices["workload"]
        if sweep := _fitting(config, name, self.composer.compose(job.structure), workload):
            return sweep.searching_without(job.pinned)
        if fitting := self.fitting_workloads(name):
            raise UserError(f"sweep={name} does not fit workload={workload}. It fits: {', '.join(fitting)}.")
        sweep = read_sweep(name, config.sweep, workload, config.workload)
        keys = (key for key in (sweep.keys if sweep else []) if key.startswith("workload."))
        missing = next((key for key in keys if not has_key(config, key)), None)
        fields = [f"workload.{key}" for key in config.workload if key != "_target_"]
        detail = f"{workload} has no key {missing}. {suggest(missing, fields)}" if missing else "See its 'for'."
        raise UserError(f"sweep={name} fits no workload: {detail}")

    def _applies(self, config: DictConfig, key: str) -> bool:
        found = has_key(config, key)
        self._applied[key] = self._applied.get(key, False) or found
        if not found:
            self._known |= flatten(OmegaConf.to_container(config)).keys()  # type: ignore[arg-type]
        return found

    def _unknown_key(self, key: str) -> UserError:
        group, _, name = key.partition(".")
        if group == "search":
            return UserError(f"There is no key {key}. A search belongs to its sweep file; did you mean sweep.{key}?")
        if group == "workload" and self._imported:
            fields = {field for target in self._imported for field in self.composer.imported(target) or ()} - {TARGET}
            cure = suggest(name, fields) if fields else "It has none; add one as an argument with a default."
            return UserError(f"{key} is not a field of {' or '.join(self._imported)}. {cure}")
        if group in PARTS:
            files = {option: self.composer.file(group, option) for option in self.composer.options(group)}
            name = name.partition(".")[0] if key.startswith(f"{OPEN_MAPPING}.") else name
            if owners := [option for option, file in files.items() if file and has_key(file.config, name)]:
                return UserError(f"{key} applies to no case of this study. It needs {group}={' or '.join(owners)}.")
        known = {k for k in self._known if not k.startswith("sweep.") and not k.endswith("_target_")}
        near = {k for k in known if k.startswith(f"{group}.") or k.endswith(f".{key}")}
        return UserError(
            f"There is no key {key}. {suggest(key, near or {k.split('.')[0] for k in known} | set(GROUPS))}"
        )

    def _draft(self, job: Job, sweep: Sweep, point: Params) -> Draft | None:
        """The sweep's point, then the command line, then what is derived. Nothing if `where` rules it out."""
        structure = (*job.structure, *(f"{key}={value}" for key, value in point.items() if key in GROUPS))
        choices, named = self._choices(structure), job.pinned.keys() | point.keys()
        open_groups = [group for group, usual in _USUAL.items() if choices[group] == usual and group not in named]
        preferred = self._preferences.get(choices["workload"], {})
        structure += tuple(f"{group}={preferred[group]}" for group in open_groups if group in preferred)
        config, choices = self.composer.task_config(structure), self._choices(structure)
        swept = [key for key in point if key not in GROUPS and self._applies(config, key)]
        for key in swept:
            OmegaConf.update(config, key, point[key], merge=False)
        typed = [override for override in job.values if _adds(override) or self._applies(config, override.key_or_group)]
        self.composer.apply(config, typed)
        overridden = {override.key_or_group for override in typed}
        derived = [key for key in sweep.derive if key not in overridden and self._applies(config, key)]
        derive(sweep, derived, config, choices)
        if sweep.where and not work_out(sweep, sweep.where, config, choices, {}):
            return None
        from_sweep = {key: _plain(OmegaConf.select(config, key)) for key in swept + derived}
        resolved: Params = {"sweep": sweep.source}
        if signature := self.composer.imported(choices["workload"]):
            self._imported[choices["workload"]] = None
            resolved["workload"] = _without_defaults(config, signature, {*from_sweep, *overridden})
        return Draft(
            job=job,
            sweep=sweep,
            point=point,
            config={str(key): None if key in resolved else _plain(config[key]) for key in config} | resolved,
            choices=choices,
            open_groups=open_groups,
            from_sweep=from_sweep,
            typed=typed,
            variables=variables_of(config, self.composer.compose(structure).hydra, job.number),
            spellings=merged(*self.composer.spellings(), spellings_of(typed)),
        )

    def redraft(self, draft: Draft) -> Draft:
        """The same case with the workload and backend of this expander's config. All else stays as it is."""
        words = [word for word in draft.job.structure if not re.match(r"\+*(sweep|measure|hydra)\b", word)]
        words += [f"{part}={draft.choices[part]}" for part in ("workload", "backend")]
        if draft.choices["sweep"] in self.composer.options("sweep"):  # it may be a file that sets global keys too
            words.append(f"sweep={draft.choices['sweep']}")
        values = [value for value in draft.job.values if value.key_or_group.partition(".")[0] != "measure"]
        job = draft.job._replace(structure=tuple(words), values=values)
        point = {key: value for key, value in draft.point.items() if key not in GROUPS}
        with short_errors():
            other = self._draft(job, replace(draft.sweep, where=None), point)
        assert other
        config = draft.config | {part: other.config[part] for part in ("workload", "backend")}
        return replace(draft, config=config, spellings=other.spellings)

    def _jobs(self, lines: Sequence[str], multirun: bool) -> Iterator[Job]:
        for number, overrides in enumerate(jobs_of(lines, multirun, self.composer.options)):
            structure, values = [], []
            for override in overrides:
                if self.composer.is_structure(override):
                    structure.append(line_of(override))
                else:
                    values.append(override)
            yield Job(number, tuple(structure), values, {o.key_or_group: o.value() for o in overrides})

    def _probing(self, job: Job, sweep: Sweep, points: list[Params]) -> list[Draft]:
        """`where` may rule out all of a search's probes, and still allow much that lies between them."""
        drafts = list(filter(None, (self._draft(job, sweep, point) for point in points)))
        return drafts or list(filter(None, (self._draft(job, replace(sweep, where=None), point) for point in points)))

    def trial(self, lines: Sequence[str], multirun: bool, values: Params, number: int) -> list[Draft]:
        """The cases of a search's trial, in jobs of its own. There are none if `where` rules them out."""
        jobs, drafts = list(self._jobs(lines, multirun)), list[Draft]()
        for job in jobs:
            sweep, own = self._sweep_of(job), job._replace(number=(number - 1) * len(jobs) + job.number)
            with short_errors():
                drafts += filter(None, (self._draft(own, sweep, point | values) for point in sweep.points(job.pinned)))
        return drafts

    def expand(self, lines: Sequence[str], multirun: bool) -> list[Draft]:
        """A search gives the drafts of its probes."""
        jobs, drafts = list(self._jobs(lines, multirun)), list[Draft]()
        for job in jobs:
            sweep = self._sweep_of(job)
            points = sweep.points(job.pinned)
            check_count(len(jobs) * len(points) if job.number == 0 else len(drafts) + len(points))
            with short_errors():
                if sweep.search:
                    check_count(len(jobs) * len(points) * sweep.search.trials)
                    drafts += self._probing(job, sweep, [p | q for q in probes(sweep.search.space) for p in points])
                else:
                    drafts += filter(None, (self._draft(job, sweep, point) for point in points))
        for key, applied in self._applied.items():
            if not applied:
                raise self._unknown_key(key)
        if not drafts:
            raise UserError("The sweep's 'where' leaves no case with these overrides. Change them, or drop the sweep.")
        return drafts


def _adds(override: Override) -> bool:
    return override.is_add() or override.is_force_add()


def multirun_axes(lines: Sequence[str]) -> list[str]:
    return [override.key_or_group for override in map(parse, lines) if override.is_sweep_override()]
