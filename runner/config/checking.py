"""Having values checked: the runner's own settings here, and workloads and backends by building them."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

from runner.config.expansion import Draft
from runner.execution.parents import Setting
from runner.execution.workers import Ended, questioned
from runner.study.messages import Candidate, Inspection, InspectTask, Spellings
from runner.study.schema import Params
from runner.study.settings import MEASURE, OPTIONS, TRACKING, Measure, Options, Tracking
from runner.support.errors import UserError
from runner.support.paths import OWN_PACKAGES
from runner.worker.building import TARGET, to_json
from runner.worker.inspection import inspect_candidates

PARTS: tuple[Literal["workload", "backend"], ...] = ("workload", "backend")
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
    return {"workload": workload, "backend": backend, "spellings": draft.spellings}


def foreign_code(workload: Params, backend: Params) -> list[str]:
    """The user's own code that these two name: classes, and a workload's `source`, which may be a function."""
    targets = [str(node.get(TARGET)) for node in (workload, backend)]
    source = [workload["source"]] if isinstance(workload.get("source"), str) else []
    return [target for target in targets if target.split(".")[0] not in OWN_PACKAGES] + list(map(str, source))


def _ask(setting: Setting, candidates: list[Candidate]) -> list[Inspection]:
    """The user's own classes may import anything, so a worker looks at them, as it does at any other source."""
    task = InspectTask(do="inspect", candidates=candidates)
    targets = {
        str(node.get(TARGET)) for candidate in candidates for node in (candidate["workload"], candidate["backend"])
    }
    foreign = sorted({name for one in candidates for name in foreign_code(one["workload"], one["backend"])})
    if not (foreign or setting.python or setting.revision):
        return inspect_candidates(task)["found"]
    try:
        with questioned(setting) as worker:
            return worker.ask(task)["found"]
    except Ended as ended:
        error = f"Loading {', '.join(foreign or sorted(targets))} failed: {ended.failure['reason']}."
        return [Inspection(error=error) for _ in candidates]


def _inspect_alike(drafts: Sequence[Draft]) -> list[Inspection]:
    first, candidates = drafts[0], list(map(_candidate, drafts))
    setting = Setting(first.variables, None, first.revision)
    found = _ask(setting, candidates)
    if first.python is None:
        return found
    # The other interpreter may lack pydantic, so it gets the values as ours could convert them.
    for candidate, ours in zip(candidates, found, strict=True):
        for part in PARTS:
            candidate[part] = ours.get("arguments", {}).get(part, candidate[part])
    return _ask(setting._replace(python=first.python), candidates)


def inspect(drafts: Sequence[Draft]) -> list[Inspection]:
    """Each draft's classes, built from its own revision in its own interpreter."""
    found = {id(draft): Inspection(error=draft.fault) for draft in drafts if draft.fault}
    alike: dict[tuple[str | None, str | None], list[Draft]] = {}
    for draft in drafts:
        if not draft.fault:
            alike.setdefault((draft.python, draft.revision["commit"] if draft.revision else None), []).append(draft)
    for group in alike.values():
        found.update(zip(map(id, group), _inspect_alike(group), strict=True))
    return [found[id(draft)] for draft in drafts]
