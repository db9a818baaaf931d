"""Jobs times sweep points: one resolved config for each case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from runner.config.composer import GROUPS, Composer, check_count, quoted, short_errors
from runner.config.expressions import evaluate
from runner.config.sweeps import Sweep, full_key, read_sweep
from runner.environment import flatten
from runner.errors import UserError, suggest
from runner.storage import Json


@dataclass
class Draft:
    job: int
    config: Json
    choices: dict[str, str]  # the option of each config group
    given: Json  # the values that the command line or the sweep set
    overrides: list[str]  # the same, as they would be typed
    sweep: Sweep


def _has(config: DictConfig, key: str) -> bool:
    node: Any = config
    for part in key.split("."):
        if not isinstance(node, DictConfig):
            return OmegaConf.is_list(node)
        if part not in node.keys():  # noqa: SIM118  (`in` alone denies a key whose value is still ???)
            return False
        node = node._get_node(part)
    return True


class Expander:
    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.multirun_axes: list[str] = []
        self.groups: tuple[str, ...] = ()  # the first job's, with Hydra's own overrides
        self._applied: dict[str, bool] = {}
        self._known: set[str] = set()

    def _fitting(self, config: DictConfig, workload_config: DictConfig) -> Sweep | None:
        """The sweep of the first config, if it suits the workload of the second."""
        with short_errors():
            node = config.get("sweep")
            node = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
        name = config.hydra.runtime.choices.get("sweep") or "none"
        sweep = read_sweep(name, node, workload_config.hydra.runtime.choices.get("workload"))
        if sweep and not sweep.made_for_workload and "workload" not in sweep.keys:
            return sweep if all(_has(workload_config, k) for k in sweep.keys if k.startswith("workload.")) else None
        return sweep

    def _sweep_of_job(self, groups: Sequence[str]) -> Sweep | None:
        return self._fitting(*[self.composer.compose(tuple(groups))] * 2)

    def sweep_for(self, name: str, workload: str) -> Sweep | None:
        return self._fitting(*(self.composer.compose((line,)) for line in (f"sweep={name}", f"workload={workload}")))

    def fitting_workloads(self, sweep: str) -> list[str]:
        return [workload for workload in self.composer.options("workload") if self.sweep_for(sweep, workload)]

    def _refuse_sweep(self, groups: Sequence[str]) -> UserError:
        config = self.composer.compose(tuple(groups))
        name, workload = (config.hydra.runtime.choices[group] for group in ("sweep", "workload"))
        if fitting := self.fitting_workloads(name):
            return UserError(f"sweep={name} does not fit workload={workload}. It fits: {', '.join(fitting)}.")
        sweep = read_sweep(name, OmegaConf.to_container(config.sweep), workload)
        missing = [
            key for key in (sweep.keys if sweep else []) if key.startswith("workload.") and not _has(config, key)
        ]
        fields = [f"workload.{key}" for key in config.workload if key != "_target_"]
        detail = f"{workload} has no key {missing[0]}. {suggest(missing[0], fields)}" if missing else "See its 'for'."
        return UserError(f"sweep={name} fits no workload: {detail}")

    def _applies(self, config: DictConfig, key: str) -> bool:
        found = _has(config, key)
        self._applied[key] = self._applied.get(key, False) or found
        if not found:
            self._known |= flatten(OmegaConf.to_container(config)).keys()  # type: ignore[arg-type]
        return found

    def _unknown_key(self, key: str) -> UserError:
        group = key.split(".")[0]
        if group in ("workload", "backend"):
            files = {
                o: self.composer.loader.repository.load_config(f"{group}/{o}") for o in self.composer.options(group)
            }
            owners = [name for name, file in files.items() if _has(file.config, key.partition(".")[2])]
            if owners:
                return UserError(f"{key} applies to no case of this study. It needs {group}={' or '.join(owners)}.")
        known = {k for k in self._known if not k.startswith("sweep.") and not k.endswith("_target_")}
        near = {k for k in known if k.startswith(f"{group}.") or k.endswith(f".{key}")}
        return UserError(
            f"There is no key {key}. {suggest(key, near or {k.split('.')[0] for k in known} | set(GROUPS))}"
        )

    def _work_out(self, sweep: Sweep, source: str, config: DictConfig, choices: Json) -> Any:
        def look_up(name: str) -> Any:
            if name not in GROUPS and not _has(config, full_key(name)):
                raise ValueError(f"there is no field {full_key(name)}")
            return choices[name] if name in GROUPS else OmegaConf.select(config, full_key(name))

        try:
            return evaluate(source, look_up)
        except ValueError as error:
            raise UserError(f"sweep={sweep.name}: cannot work out '{source}': {error}.") from None

    def _draft(self, job: int, groups: list[str], values: list[Override], sweep: Sweep, point: Json) -> Draft | None:
        lines = (*groups, *(f"{key}={value}" for key, value in point.items() if key in GROUPS))
        config = self.composer.task_config(lines)
        choices = {key: self.composer.compose(lines).hydra.runtime.choices.get(key) for key in GROUPS}
        given: Json = {}

        def assign(key: str, value: Any) -> None:
            if self._applies(config, key):
                OmegaConf.update(config, key, value, merge=False)
                given[key] = value

        for key, value in point.items():
            if key not in GROUPS:
                assign(key, value)
        used = [o for o in values if o.is_add() or o.is_force_add() or self._applies(config, o.key_or_group)]
        self.composer.apply(config, used)
        typed = {override.key_or_group: override.value() for override in used}
        for key, source in sweep.derive.items():
            if key not in typed:
                assign(key, self._work_out(sweep, source, config, choices))
        if sweep.where and not self._work_out(sweep, sweep.where, config, choices):
            return None
        resolved: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        overrides = [f"{group}={choices[group]}" for group in ("workload", "backend")]
        overrides += [f"{key}={quoted(value)}" for key, value in given.items() if value is not None]
        overrides += [
            o.input_line or "" for o in used if o.key_or_group.split(".")[0] in ("workload", "backend", "seed")
        ]
        return Draft(job, resolved, choices, given | typed, overrides, sweep)

    def _job_drafts(self, number: int, job: list[Override]) -> Iterator[Draft | None]:
        structural = [self.composer.is_group(o) or o.key_or_group.startswith(("hydra.", "sweep.")) for o in job]
        groups = [o.input_line or "" for o, flag in zip(job, structural, strict=True) if flag]
        values = [o for o, flag in zip(job, structural, strict=True) if not flag]
        self.groups = self.groups or tuple(groups)
        if (sweep := self._sweep_of_job(groups)) is None:
            raise self._refuse_sweep(groups)
        for point in sweep.points({override.key_or_group: override.value() for override in job}):
            with short_errors():
                yield self._draft(number, groups, values, sweep, point)

    def expand(self, lines: Sequence[str], multirun: bool) -> list[Draft]:
        jobs, drafts = self.composer.jobs(lines, multirun), list[Draft]()
        self.multirun_axes = [o.key_or_group for o in map(self.composer.parse, lines) if o.is_sweep_override()]
        first = self._sweep_of_job([o.input_line or "" for o in jobs[0] if self.composer.is_group(o)])
        check_count(len(jobs) * len(first.points({o.key_or_group: o.value() for o in jobs[0]})) if first else 0)
        for number, job in enumerate(jobs):
            drafts += filter(None, self._job_drafts(number, job))
            check_count(len(drafts))
        for key, applied in self._applied.items():
            if not applied:
                raise self._unknown_key(key)
        if not drafts:
            raise UserError("The sweep's 'where' leaves no case with these overrides. Change them, or drop the sweep.")
        return drafts
