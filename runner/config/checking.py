"""Checking a config's values. The runner's settings have ranges; a workload or a backend is checked by building it."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TypeVar

from runner.config.drafts import PARTS, Draft, foreign_code
from runner.execution.lock import machine_turn
from runner.execution.parents import WorkerContext, kind_of
from runner.execution.questions import ask_fork, ask_new_program
from runner.execution.workers import WorkerEnded
from runner.study.messages import Candidate, Inspection, InspectTask, Spellings
from runner.study.settings import MEASURE, OPTIONS, TRACKING, Measure, Options, Tracking
from runner.support.counting import with_progress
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
    return Candidate(
        workload=to_json(draft.node("workload")),
        backend=to_json(draft.node("backend")),
        spellings=draft.spellings,
        is_import_path=draft.is_import_path,
    )


def _ask_worker(context: WorkerContext, task: InspectTask) -> list[Inspection]:
    """Only candidates of one kind may use their cases' parent. One kind's libraries must not reach another's cases."""
    first, *others = task["candidates"]
    if any(other[part].get(TARGET) != first[part].get(TARGET) for other in others for part in PARTS):
        return ask_new_program(context, lambda worker: worker.ask(task))["found"]
    context = context.with_threads(first["backend"].get("threads"))
    kind = kind_of(context, first["workload"].get(TARGET), first["backend"].get(TARGET))
    return ask_fork(kind, context, lambda worker: worker.ask(task))["found"]


def _ask(context: WorkerContext, candidates: list[Candidate]) -> list[Inspection]:
    """Built-in classes are inspected in this process. The user's code, a revision or another Python needs a worker."""
    task = InspectTask(do="inspect", candidates=candidates)
    targets = {str(candidate[part].get(TARGET)) for candidate in candidates for part in PARTS}
    foreign = sorted({name for one in candidates for name in foreign_code(one["workload"], one["backend"])})
    if not (foreign or context.python or context.side):
        return inspect_candidates(task)["found"]
    try:
        return _ask_worker(context, task)
    except WorkerEnded as ended:
        error = f"Loading {', '.join(foreign or sorted(targets))} failed: {ended.failure['reason']}."
        return [Inspection(error=error) for _ in candidates]


def _convert_here(context: WorkerContext, candidates: list[Candidate]) -> None:
    """Convert the candidates' values in our interpreter, since theirs may lack pydantic. Nothing is built for this."""
    side = context.side and context.side.copy()
    if side:
        side["compiled"] = "own"
    found = _ask(context._replace(python=None, side=side), candidates)
    for candidate, ours in zip(candidates, found, strict=True):
        for part in PARTS:
            candidate[part] = ours.get("arguments", {}).get(part, candidate[part])


def _build(draft: Draft) -> None:
    """Build the draft's side, if it needs that. A build keeps the cores busy, so it takes the timing lock."""
    if draft.side and draft.side["compiled"] == "built":
        takes_lock = measure_settings(draft.config.get("measure"))["lock"]
        with machine_turn() if takes_lock else nullcontext():
            draft.context.sources()


def _inspect_alike(drafts: Sequence[Draft]) -> list[Inspection]:
    """Inspect drafts that share their interpreter and their side."""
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
    """Build each draft's workload and backend, with its own revision and interpreter, and return what that shows."""
    found = {id(draft): Inspection(error=draft.fault) for draft in drafts if draft.fault}
    alike: dict[str, list[Draft]] = {}
    for draft in drafts:
        if not (draft.fault or draft.inspected_as):
            alike.setdefault(repr([draft.python, draft.commit, draft.side]), []).append(draft)
    for group in with_progress(list(alike.values()), "Checking revisions"):
        found.update(zip(map(id, group), _inspect_alike(group), strict=True))
    return [found[id(draft.inspected_as or draft)] for draft in drafts]
