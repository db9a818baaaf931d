"""What can be learned about a case or a backend without running the case."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from backends import Backend, Unavailable
from runner.study.messages import Candidate, Failure, Inspection, Inspections, InspectTask, Probe, ProbeTask, Spellings
from runner.study.schema import Params
from runner.support.errors import describe_error
from runner.support.garbage import importing
from runner.worker.building import TARGET, build_backend, build_workload, settled_fields
from runner.worker.hooks import call_hook
from workloads import Conflict

if TYPE_CHECKING:
    from workloads import Presentation

_MOST_BYTES = 2**200  # an estimate beyond this could not even be written as a float


def _predicted(workload: object, hook: str, backend: Backend) -> int | None:
    predicted = call_hook(workload, hook, backend=backend)
    return None if predicted is None else int(min(predicted, _MOST_BYTES))


def _describe(workload: object, backend: Backend) -> Inspection:
    estimate, whole = (_predicted(workload, hook, backend) for hook in ("memory_estimate", "worker_memory"))
    found = Inspection(
        estimate_bytes=estimate,
        admitted_bytes=estimate if whole is None and not backend.on_gpu else whole,
        presentation=getattr(workload, "presentation", cast("Presentation", {})),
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


def _inspect(candidate: Candidate) -> Inspection:
    found = Inspection(arguments={}, fields={}, on_gpu=False)
    part, given = "backend", candidate["backend"]
    try:
        node = found["arguments"][part] = checked(given, candidate["spellings"])
        backend = build_backend(node)
        found["fields"][part], found["on_gpu"] = settled_fields(backend, node), backend.on_gpu
        part, given = "workload", candidate["workload"]
        node = found["arguments"][part] = checked(given, candidate["spellings"])
        workload = build_workload(node)
        found["fields"][part] = settled_fields(workload, node)
        found.update(_describe(workload, backend))
        backend.check_installed()
    except Unavailable as error:
        found["unavailable"] = str(error)
    except Conflict as error:
        found["conflict"] = f"{str(error).rstrip('.') or 'Its values clash'}."
    except ValueError as error:
        starts_with_field = str(error).split(" ")[0] in {*given, TARGET} or " is not a field" in str(error)
        found["error"] = f"{part}{'.' if starts_with_field else ': '}{str(error).rstrip('.') or describe_error(error)}."
    except Exception as error:
        found["error"] = f"{part} {given.get(TARGET)} could not be built: {describe_error(error)}"
    return found


def inspect_candidates(task: InspectTask) -> Inspections:
    return {"status": "ok", "found": list(map(_inspect, task["candidates"]))}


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
