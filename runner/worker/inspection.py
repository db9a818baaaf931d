"""What can be learned about a case or a backend without running the case."""

import inspect
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from backends import Backend, Unavailable
from runner.study.messages import (
    Candidate,
    DescribeTask,
    Description,
    Failure,
    Inspection,
    Inspections,
    InspectTask,
    Probe,
    ProbeTask,
    Spellings,
)
from runner.study.schema import Params
from runner.support.errors import describe_error
from runner.support.garbage import importing
from runner.support.redaction import redact
from runner.support.storage import plain
from runner.worker import side
from runner.worker.absences import absence, explain, is_lack
from runner.worker.building import (
    FUNCTION,
    FUNCTION_OR_FACTORY,
    KIND,
    TARGET,
    NoSuchTarget,
    build,
    build_backend,
    build_workload,
    find_target,
    import_target,
    settled_fields,
    to_json,
)
from runner.worker.functions import OFFERED, may_be_factory
from runner.worker.hooks import call_hook
from runner.worker.signatures import plain_defaults, shown_defaults
from workloads import Conflict

if TYPE_CHECKING:
    from workloads import Presentation

_MOST_BYTES = 2**200  # an estimate beyond this could not even be written as a float


def _predicted(workload: object, hook: str, backend: Backend) -> int | None:
    predicted = call_hook(workload, hook, backend=backend)
    return None if predicted is None else int(min(predicted, _MOST_BYTES))


def _presentation(workload: object, backend: Backend) -> "Presentation":
    """What the workload and the backend declare. Those of an earlier revision may declare nothing."""
    presentation = cast("Presentation", dict(getattr(workload, "presentation", {})))
    if resolved := call_hook(workload, "resolved", backend=backend):
        presentation["resolved"] = redact(plain(resolved))
    if planner_field := getattr(backend, "planner_field", None):
        presentation["planner_field"] = planner_field
    return presentation


def _ask_workload(workload: object, backend: Backend) -> Inspection:
    estimate = _predicted(workload, "memory_estimate", backend)
    whole = _predicted(workload, "worker_memory", backend)
    found = Inspection(
        estimate_bytes=estimate,
        admitted_bytes=estimate if whole is None and not backend.on_gpu else whole,
        presentation=_presentation(workload, backend),
        notes=list(call_hook(workload, "notes") or []),
    )
    if reason := call_hook(workload, "unsupported", backend=backend):
        found["unsupported"] = reason
    return found


def checked(node: Params, spellings: Spellings) -> Params:
    """The node with its values in their fields' types. An interpreter without pydantic takes them as they are."""
    if find_spec("pydantic") is None:
        return node
    with importing():
        from runner.worker.fields import check_node

    return check_node(node, spellings)


def _with_kind(node: Params, candidate: Candidate) -> Params:
    """Marks a function. One that a YAML file names may instead make the workload, which only a call can tell."""
    target = find_target(node)
    if isinstance(target, type) or KIND in node:
        return node
    parameters = inspect.signature(target).parameters
    wanted = [parameters[name] for name in OFFERED if name in parameters and name not in node]
    if candidate["is_import_path"] or any(parameter.default is parameter.empty for parameter in wanted):
        return node | {KIND: FUNCTION}
    if not may_be_factory(target):
        return node | {KIND: FUNCTION_OR_FACTORY}
    made = build(checked(node, candidate["spellings"]))
    return node if hasattr(made, "prepare") else node | {KIND: FUNCTION}


def _fault(part: str, given: Params, error: Exception) -> str:
    if reason := absence(error):
        return f"{reason}."
    if not isinstance(error, ValueError):
        return f"{part} {given.get(TARGET)} could not be built: {explain(error)}"
    text = str(error).rstrip(".") or describe_error(error)
    starts_with_field = text.split(" ")[0] in {*given, TARGET} or " is not a field" in text or " is missing: " in text
    return f"{part}.{text}." if starts_with_field else f"{part}: {text}."


def _inspect(candidate: Candidate) -> Inspection:
    found = Inspection(arguments={}, fields={}, on_gpu=False)
    part = "backend"
    try:
        node = found["arguments"][part] = checked(candidate["backend"], candidate["spellings"])
        backend = build_backend(node)
        found["fields"][part] = settled_fields(backend, node)
        found["on_gpu"] = backend.on_gpu
        part = "workload"
        node = _with_kind(candidate["workload"], candidate)
        node = checked(node, candidate["spellings"])
        if candidate["is_import_path"]:  # the plan keeps the defaults, so that an edit cannot change a resumed case
            node = to_json(plain_defaults(find_target(node))) | node
        found["arguments"][part] = node
        workload = build_workload(node)
        found["fields"][part] = settled_fields(workload, node)
        found.update(_ask_workload(workload, backend))
        backend.check_installed()
    except Unavailable as error:
        found["unavailable"] = str(error)
    except Conflict as error:
        found["conflict"] = f"{str(error).rstrip('.') or 'Its values clash'}."
    except Exception as error:
        given = candidate["backend"] if part == "backend" else candidate["workload"]
        found["error"] = _fault(part, given, error)
        found["lacking"] = is_lack(error)
    return found


def inspect_candidates(task: InspectTask) -> Inspections:
    found = list(map(_inspect, task["candidates"]))
    try:
        loaded = side.loaded()
    except side.Unproven as error:
        return {"status": "ok", "found": [Inspection(error=f"{error}.", lacking=True) for _ in found]}
    if loaded and found:
        found[0]["loaded"] = loaded
    return {"status": "ok", "found": found}


def describe_target(task: DescribeTask) -> Description | Failure:
    try:
        defaults = shown_defaults(import_target(task["target"]))
    except Exception as error:
        reason = absence(error) or (str(error) if isinstance(error, NoSuchTarget) else explain(error))
        return {"status": "failed", "reason": reason, "lacking": is_lack(error)}
    return {"status": "ok", "defaults": defaults}


def probe_backend(task: ProbeTask) -> Probe | Failure:
    try:
        backend = build_backend(task["backend"]).open()
        if task["self_test"]:
            backend.self_test()
        device = backend.describe()
        # A backend from an earlier revision cannot name its device.
        identity = backend.device_id() if hasattr(backend, "device_id") else None
        return {"status": "ok", "device": device, "device_id": identity, "total_bytes": device.get("gpu_memory_bytes")}
    except Unavailable as error:
        return {"status": "skipped", "reason": str(error)}
    except Exception as error:
        return {"status": "failed", "reason": describe_error(error)}
