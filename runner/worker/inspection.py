"""What can be learned about a case or a backend without running the case."""

from typing import Any

from backends import Backend, Unavailable
from runner import units
from runner.fields import field_values, instantiate
from runner.storage import Json
from runner.worker.hooks import call_hook, describe_error
from workloads import Conflict


def shortfall(estimate: int | None, available: int) -> str | None:
    if estimate is None or estimate <= available:
        return None
    return (
        f"needs about {units.size(estimate)} of memory, {units.size(estimate - available)} more than "
        f"the {units.size(available)} available. Make it smaller; `fit` finds the largest size."
    )


def build_backend(node: Json) -> Backend:
    backend = instantiate(node)
    if not isinstance(backend, Backend):
        raise ValueError(f"_target_ {node['_target_']} must be a subclass of backends.Backend")
    return backend


def _build_workload(node: Json) -> Any:
    workload = instantiate(node)
    if not callable(getattr(workload, "prepare", None)):
        raise ValueError(f"_target_ {node['_target_']} needs a method prepare(self, backend, rng)")
    return workload


def _inspect(case: Json) -> Json:
    """`error` is a fault in one field, `conflict` one between fields, and `unsupported` one of the pair."""
    found: Json = {"fields": {}}
    group = "backend"
    try:
        backend = build_backend(case["backend"])
        found |= {"fields": {"backend": field_values(backend, case["backend"])}, "on_gpu": backend.on_gpu}
        group = "workload"
        workload = _build_workload(case["workload"])
        found["fields"]["workload"] = field_values(workload, case["workload"])
        estimate = call_hook(workload, "memory_estimate", backend=backend)
        found |= {
            "unsupported": call_hook(workload, "unsupported", backend=backend),
            "estimate_bytes": None if estimate is None else int(estimate),
            "presentation": getattr(workload, "presentation", {}),
            "notes": list(call_hook(workload, "notes") or []),
        }
        backend.check_installed()
    except Unavailable as error:
        found["unavailable"] = str(error)
    except Conflict as error:
        found["conflict"] = f"{error}."
    except ValueError as error:
        starts_with_field = str(error).split(" ")[0] in {*case[group], "_target_"} or " is not a field" in str(error)
        found["error"] = f"{group}{'.' if starts_with_field else ': '}{str(error).rstrip('.')}."
    except Exception as error:
        found["error"] = f"{group} {case[group].get('_target_')} could not be built: {describe_error(error)}"
    return found


def inspect_cases(task: Json) -> Json:
    return {"cases": [_inspect(case) for case in task["cases"]]}


def probe_backend(task: Json) -> Json:
    try:
        backend = build_backend(task["backend"]).open()
        return {"status": "ok", "available_bytes": backend.available_memory(), "device": backend.describe()}
    except Unavailable as error:
        return {"status": "skipped", "reason": str(error)}
    except Exception as error:
        return {"status": "failed", "reason": describe_error(error)}
