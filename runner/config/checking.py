"""Having values checked: the runner's own settings here, and workloads and backends by building them."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TypeVar

from runner.config.expansion import PARTS, Draft, foreign_code
from runner.execution.lock import machine_turn
from runner.execution.parents import WorkerContext
from runner.execution.workers import WorkerEnded, temporary_worker
from runner.study.messages import Candidate, Inspection, InspectTask, Spellings
from runner.study.settings import MEASURE, OPTIONS, TRACKING, Measure, Options, Tracking
from runner.support.counting import counted
from runner.support.errors import UserError
from runner.worker.building import TARGET, to_json
from runner.worker.inspection import inspect_candidates

_Settings = TypeVar("_Settings", Measure, Options, Tracking)


def _settings(kind: type, defaults: _Settings, values: object, prefix: str, spellings: Spellings) -> _Settings:
    from runner.worker.fields import check_settings  # so that a mistyped key need not wait for pydantic

    if not isinstance(values, Mapping):
        raise UserError(f"{prefix.rstrip('.')} is a group of keys; set one of them, as {prefix}KEY=VALUE.")
    try:
        return check_settings(kind, {**defaults, **values}, spellings)
    except ValueError as error:
        raise UserError(f"{prefix}{error}".rstrip(".") + ".") from None


def measure_settings(values: object) -> Measure:
    return _settings(Measure, MEASURE, values, "measure.", {})


def options_in(config: Mapping[str, object]) -> Options:
    return _settings(Options, OPTIONS, {key: config[key] for key in OPTIONS if key in config}, "", {})


def tracking_settings(values: object, spellings: Spellings) -> Tracking:
    tracking = _settings(Tracking, TRACKING, values, "tracking.", spellings)
    if not tracking["experiment"].strip() or len(tracking["experiment"]) > 200:
        raise UserError("tracking.experiment must be a name of 1 to 200 characters.")
    return tracking


def _candidate(draft: Draft) -> Candidate:
    workload, backend = (to_json(draft.node(part)) for part in PARTS)
    return Candidate(workload=workload, backend=backend, spellings=draft.spellings, is_import_path=draft.is_import_path)


def _ask(context: WorkerContext, candidates: list[Candidate]) -> list[Inspection]:
    """The user's own classes may import anything, so a worker looks at them, as it does at any other source."""
    task = InspectTask(do="inspect", candidates=candidates)
    targets = {str(candidate[part].get(TARGET)) for candidate in candidates for part in PARTS}
    foreign = sorted({name for one in candidates for name in foreign_code(one["workload"], one["backend"])})
    if not (foreign or context.python or context.side):
        return inspect_candidates(task)["found"]
    try:
        with temporary_worker(context) as worker:
            return worker.ask(task)["found"]
    except WorkerEnded as ended:
        error = f"Loading {', '.join(foreign or sorted(targets))} failed: {ended.failure['reason']}."
        return [Inspection(error=error) for _ in candidates]


def _convert_here(context: WorkerContext, candidates: list[Candidate]) -> None:
    """Another interpreter may lack pydantic, so it gets the values as ours can convert them, with no build."""
    side = context.side and context.side.copy()
    if side:
        side["compiled"] = "own"
    found = _ask(context._replace(python=None, side=side), candidates)
    for candidate, ours in zip(candidates, found, strict=True):
        for part in PARTS:
            candidate[part] = ours.get("arguments", {}).get(part, candidate[part])


def _build(draft: Draft) -> None:
    """A build keeps the cores busy, so it waits for other studies as a set does."""
    if draft.side and draft.side["compiled"] == "built":
        with machine_turn() if measure_settings(draft.config.get("measure"))["lock"] else nullcontext():
            draft.context.sources()


def _inspect_alike(drafts: Sequence[Draft]) -> list[Inspection]:
    first = drafts[0]
    candidates = list(map(_candidate, drafts))
    try:
        _build(first)
    except UserError as error:
        return [Inspection(error=str(error)) for _ in candidates]
    if first.python is not None:
        _convert_here(first.context, candidates)
    return _ask(first.context, candidates)


def inspect(drafts: Sequence[Draft]) -> list[Inspection]:
    """Each draft's classes, built on its own side in its own interpreter."""
    found = {id(draft): Inspection(error=draft.fault) for draft in drafts if draft.fault}
    alike: dict[str, list[Draft]] = {}
    for draft in drafts:
        if not (draft.fault or draft.inspected_as):
            alike.setdefault(repr([draft.python, draft.commit, draft.side]), []).append(draft)
    for group in counted(list(alike.values()), "Checking revisions"):
        found.update(zip(map(id, group), _inspect_alike(group), strict=True))
    return [found[id(draft.inspected_as or draft)] for draft in drafts]
