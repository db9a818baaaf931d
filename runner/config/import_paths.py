"""`workload=lab.fit`: a function or a class that is named by its import path, and has no YAML file.

A worker imports it and reads its signature, which then stands in for that file.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.composer import Composer
from runner.config.overrides import SOURCE_KEYS, jobs_of, line_of
from runner.config.revisions import Repository, build_choice, find_interpreter
from runner.config.sweeps import read_sweep
from runner.config.variables import variables_of
from runner.execution.parents import WorkerContext, kind_of
from runner.execution.questions import ask_fork
from runner.execution.workers import WorkerEnded
from runner.study.messages import DescribeTask
from runner.study.schema import Params
from runner.support.errors import NotImportable, UserError
from runner.support.redaction import redact


def _sources_in_sweep(sweep_node: object, workload: str) -> Params:
    """The first interpreter and revision that the sweep names."""
    found: Params = {}
    with suppress(UserError):  # planning reports it, once the workload's fields are known
        sweep = read_sweep("", sweep_node, workload, ())
        for point in reversed(sweep.points({}) if sweep else []):
            found |= {key: point[key] for key in SOURCE_KEYS if point.get(key)}
    return found


def _first_case(
    composer: Composer, repository: Repository, words: Sequence[str], workload: str
) -> tuple[WorkerContext, object]:
    """The context of the first case in the working tree, and its backend's target, as far as they are known yet."""
    jobs = jobs_of(words, True, composer.options)
    others = [override for override in jobs[0] if override.key_or_group.partition(".")[0] != "workload"]
    structure = tuple(map(line_of, filter(composer.is_structure, others)))
    config = composer.task_config(structure)
    values: Params = {key: OmegaConf.select(config, key) for key in (*SOURCE_KEYS, "build")}
    for key in ("backend._target_", "backend.threads"):
        values[key] = OmegaConf.select(config, key, throw_on_resolution_failure=False)
    values |= _sources_in_sweep(config.get("sweep"), workload)
    values |= {override.key_or_group: override.value() for override in others}
    variables: dict[str, str] = {}
    with suppress(OmegaConfBaseException):  # a variable may refer to the workload's fields, which are unknown yet
        variables = variables_of(config, composer.compose(structure).hydra, 0)
    python = find_interpreter(str(values["python"])) if values["python"] else None
    context = WorkerContext(variables, python).with_threads(values["backend.threads"])
    revisions = [override.value() for job in jobs for override in job if override.key_or_group == "revision"]
    if repository.gate_revision or values["revision"] or any(revisions):
        context = context._replace(side=repository.side(context, build_choice(values["build"]), [], []))
    return context, values["backend._target_"]


def _describe(composer: Composer, repository: Repository, words: Sequence[str], target: str) -> Params:
    """Ask a worker for the fields of a function or a class, with their defaults."""
    context, backend = _first_case(composer, repository, words, target)
    task = DescribeTask(do="describe", target=target)
    try:
        return ask_fork(kind_of(context, target, backend), context, lambda worker: worker.ask(task))["defaults"]
    except WorkerEnded as ended:
        kind = NotImportable if ended.failure.get("lacking") else UserError
        raise kind(redact(f"workload={target}: {ended.failure['reason'].rstrip('.')}.")) from None


def allow_import_paths(composer: Composer, repository: Repository, words: Sequence[str]) -> None:
    """Let the composer take an import path for a workload. `words` are the study's overrides."""
    composer.defaults_of = partial(_describe, composer, repository, words)
