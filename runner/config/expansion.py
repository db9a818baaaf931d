"""Expanding the command line into drafts: one for each job at each point of its sweep."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from runner.config.composer import Composer, short_errors
from runner.config.derivation import derive, has_key, work_out
from runner.config.drafts import PARTS, Draft, Job
from runner.config.overrides import GROUPS, check_count, jobs_of, line_of, parse, spellings_of
from runner.config.spaces import probes
from runner.config.spellings import merged
from runner.config.sweeps import Sweep, read_sweep
from runner.config.unused_keys import KeyUsage
from runner.config.variables import variables_of
from runner.study.schema import Params
from runner.support.errors import UserError, suggest
from runner.worker.building import TARGET

# For each workload, the option that it prefers in a config group, such as {"qgan": {"backend": "torch"}}.
Preferences: TypeAlias = dict[str, dict[str, str]]
_DEFAULT_OPTIONS = {"measure": "default", "backend": "numpy"}  # a workload's preference may replace these


def _without_defaults(config: DictConfig, signature: Params, given: Collection[str]) -> Params:
    """The workload's config without the fields that nothing has set, so that each revision uses its own defaults."""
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
    return None if _missing_fields(sweep, workload_config) else sweep


def _missing_fields(sweep: Sweep, config: DictConfig) -> list[str]:
    """The fields that the sweep sets, and that the config's workload lacks."""
    return [key for key in sweep.keys if key.startswith("workload.") and not has_key(config, key)]


class Expander:
    """Makes drafts from overrides, with the config files that one composer sees."""

    def __init__(self, composer: Composer, preferences: Preferences | None = None) -> None:
        self.composer = composer
        self._preferences = preferences or {}
        self._keys = KeyUsage(composer)

    def _choices(self, structure: tuple[str, ...]) -> dict[str, str]:
        choices = self.composer.compose(structure).hydra.runtime.choices
        return {group: choices.get(group) for group in GROUPS}

    def sweep_for(self, name: str, workload: str) -> Sweep | None:
        sweep_config = self.composer.compose((f"sweep={name}",))
        workload_config = self.composer.compose((f"workload={workload}",))
        return _fitting(sweep_config, name, workload_config, workload)

    def fitting_workloads(self, sweep: str) -> list[str]:
        return [workload for workload in self.composer.options("workload") if self.sweep_for(sweep, workload)]

    def _sweep_of(self, job: Job) -> Sweep:
        config = self.composer.task_config(job.structure)
        choices = self._choices(job.structure)
        usable = [override for override in job.values if _adds(override) or has_key(config, override.key_or_group)]
        self.composer.apply(config, usable)
        name = choices["sweep"] or "none"
        workload = choices["workload"]
        if sweep := _fitting(config, name, self.composer.compose(job.structure), workload):
            return sweep.searching_without(job.pinned)
        if fitting := self.fitting_workloads(name):
            raise UserError(f"sweep={name} does not fit workload={workload}. It fits: {', '.join(fitting)}.")
        sweep = read_sweep(name, config.sweep, workload, config.workload)
        missing = _missing_fields(sweep, config) if sweep else []
        if not missing:
            raise UserError(f"sweep={name} fits no workload: See its 'for'.")
        fields = [f"workload.{key}" for key in config.workload if key != TARGET]
        cure = suggest(missing[0], fields)
        raise UserError(f"sweep={name} fits no workload: {workload} has no key {missing[0]}. {cure}")

    def _structure_at(self, job: Job, point: Params) -> tuple[tuple[str, ...], list[str]]:
        """The overrides to compose a case with, and the groups whose option the user has left to the workload."""
        structure = job.structure + tuple(f"{key}={value}" for key, value in point.items() if key in GROUPS)
        choices = self._choices(structure)
        named = job.pinned.keys() | point.keys()
        open_groups = [
            group for group, default in _DEFAULT_OPTIONS.items() if choices[group] == default and group not in named
        ]
        preferred = self._preferences.get(choices["workload"], {})
        structure += tuple(f"{group}={preferred[group]}" for group in open_groups if group in preferred)
        return structure, open_groups

    def _draft(self, job: Job, sweep: Sweep, point: Params) -> Draft | None:
        """Apply the sweep's point, then the command line, then `derive`. Returns None if `where` rules the case out."""
        structure, open_groups = self._structure_at(job, point)
        config = self.composer.task_config(structure)
        choices = self._choices(structure)
        applies = self._keys.applies

        swept = [key for key in point if key not in GROUPS and applies(config, key)]
        for key in swept:
            OmegaConf.update(config, key, point[key], merge=False)
        typed = [override for override in job.values if _adds(override) or applies(config, override.key_or_group)]
        self.composer.apply(config, typed)
        overridden = {override.key_or_group for override in typed}
        derived = [key for key in sweep.derive if key not in overridden and applies(config, key)]
        derive(sweep, derived, config, choices)
        if sweep.where and not work_out(sweep, sweep.where, config, choices, {}):
            return None

        from_sweep = {key: _plain(OmegaConf.select(config, key)) for key in swept + derived}
        replaced: Params = {"sweep": sweep.source}  # these nodes must not be resolved as they stand
        if signature := self.composer.imported(choices["workload"]):
            self._keys.note_import_path(choices["workload"])
            replaced["workload"] = _without_defaults(config, signature, {*from_sweep, *overridden})
        resolved = {str(key): None if key in replaced else _plain(config[key]) for key in config}
        return Draft(
            job=job,
            sweep=sweep,
            point=point,
            config=resolved | replaced,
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
        words += [f"{part}={draft.choices[part]}" for part in PARTS]
        if draft.choices["sweep"] in self.composer.options("sweep"):  # it may be a file that sets global keys too
            words.append(f"sweep={draft.choices['sweep']}")
        values = [value for value in draft.job.values if value.key_or_group.partition(".")[0] != "measure"]
        job = draft.job._replace(structure=tuple(words), values=values)
        point = {key: value for key, value in draft.point.items() if key not in GROUPS}
        with short_errors():
            other = self._draft(job, replace(draft.sweep, where=None), point)
        assert other
        config = draft.config | {part: other.config[part] for part in PARTS}
        return replace(draft, config=config, spellings=other.spellings)

    def _jobs(self, lines: Sequence[str], multirun: bool) -> Iterator[Job]:
        for number, overrides in enumerate(jobs_of(lines, multirun, self.composer.options)):
            structure = []
            values = []
            for override in overrides:
                if self.composer.is_structure(override):
                    structure.append(line_of(override))
                else:
                    values.append(override)
            pinned: Params = {override.key_or_group: override.value() for override in overrides}
            yield Job(number, tuple(structure), values, pinned)

    def _drafts_at(self, job: Job, sweep: Sweep, points: Iterable[Params]) -> list[Draft]:
        drafts = [self._draft(job, sweep, point) for point in points]
        return [draft for draft in drafts if draft]

    def _probe_drafts(self, job: Job, sweep: Sweep, points: list[Params]) -> list[Draft]:
        """If `where` rules out all of a search's probes, it is ignored: it may allow much that lies between them."""
        return self._drafts_at(job, sweep, points) or self._drafts_at(job, replace(sweep, where=None), points)

    def trial(self, lines: Sequence[str], multirun: bool, values: Params, number: int) -> list[Draft]:
        """The drafts of a search's trial, with job numbers of their own. `where` may leave none."""
        jobs = list(self._jobs(lines, multirun))
        drafts: list[Draft] = []
        for job in jobs:
            sweep = self._sweep_of(job)
            renumbered = job._replace(number=(number - 1) * len(jobs) + job.number)
            with short_errors():
                drafts += self._drafts_at(renumbered, sweep, [point | values for point in sweep.points(job.pinned)])
        return drafts

    def expand(self, lines: Sequence[str], multirun: bool) -> list[Draft]:
        """The drafts of a study. For a search they are its probes, which only serve to check its space."""
        jobs = list(self._jobs(lines, multirun))
        drafts: list[Draft] = []
        for job in jobs:
            sweep = self._sweep_of(job)
            points = sweep.points(job.pinned)
            if job.number == 0:  # assume that the other jobs are as large, to refuse a huge study at once
                check_count(len(jobs) * len(points))
            else:
                check_count(len(drafts) + len(points))
            with short_errors():
                if sweep.search:
                    check_count(len(jobs) * len(points) * sweep.search.trials)
                    probed = [point | probe for probe in probes(sweep.search.space) for point in points]
                    drafts += self._probe_drafts(job, sweep, probed)
                else:
                    drafts += self._drafts_at(job, sweep, points)
        self._keys.refuse_unused()
        if not drafts:
            raise UserError("The sweep's 'where' leaves no case with these overrides. Change them, or drop the sweep.")
        return drafts


def _adds(override: Override) -> bool:
    return override.is_add() or override.is_force_add()


def multirun_axes(lines: Sequence[str]) -> list[str]:
    return [override.key_or_group for override in map(parse, lines) if override.is_sweep_override()]
