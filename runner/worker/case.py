"""One worker's part of a case. Every worker times it; the first also checks it and makes the other passes."""

import sys
import traceback
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from backends import Backend, Unavailable
from backends.clock import one_off_costs
from runner.fields import instantiate
from runner.pictures import encode_pictures
from runner.settings import Measure
from runner.storage import Json, replacing
from runner.worker.hooks import call_hook, describe_error
from runner.worker.inspection import build_backend, shortfall
from runner.worker.memory import measure_memory
from runner.worker.timing import Sampler
from workloads import Trial
from workloads.base import Outputs, to_host


def _prepare(workload: Any, backend: Backend, seed: int) -> Trial:
    trial = workload.prepare(backend, np.random.default_rng(seed))
    if not callable(trial):
        raise TypeError(f"prepare() must return the function trial(phase); it returned {type(trial).__name__}")
    backend.synchronize()
    return trial


def _save(outputs: Outputs, path: Path) -> None:
    """As `numpy.savez` does, which would take outputs named `file` or `allow_pickle` for its own arguments."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _sort_metrics(values: Mapping[str, Any] | None, answer: Json) -> None:
    """Numbers are metrics, sequences are curves whose last value is a metric too, and text is a note."""
    for name, value in (values or {}).items():
        if isinstance(value, str):
            answer["notes"].append(value)
        elif np.ndim(value) > 0:
            curve = answer["curves"][name] = [float(item) for item in value]
            answer["metrics"] |= {name: curve[-1]} if curve else {}
        elif value is not None:
            answer["metrics"][name] = int(value) if isinstance(value, int | np.integer) else float(value)


def _threads() -> Json:
    """As the libraries themselves report them."""
    from threadpoolctl import threadpool_info

    with warnings.catch_warnings(action="ignore"):
        counts: Json = {pool["internal_api"]: pool["num_threads"] for pool in threadpool_info()}
    if "backends.jit" in sys.modules:
        counts["numba"] = sys.modules["numba"].get_num_threads()
    return counts


def _examine(task: Json, workload: Any, sampler: Sampler, backend: Backend, answer: Json) -> None:
    folder, outputs = Path(task["folder"]), to_host(sampler.outputs, backend)
    sampler.outputs = None
    if task["save_outputs"]:
        _save(outputs, folder / "outputs.npz")
    timings = {name: median(samples) for name, samples in answer["phases"].items()}

    def hook(name: str) -> Any:
        rng = np.random.default_rng(task["seed"])
        return call_hook(
            workload, name, outputs=outputs, trial=sampler.trial, backend=backend, rng=rng, timings=timings
        )

    try:
        verdict = hook("check")
        if isinstance(verdict, Mapping):
            _sort_metrics(verdict, answer)
        elif verdict is not None and not isinstance(verdict, bool | np.bool_):
            raise TypeError(f"check() must return a bool, a dict of errors or None; it returned {verdict!r:.80}")
        elif verdict is not None and not verdict:
            raise AssertionError("check() returned False")
    except AssertionError as error:
        traceback.print_exc()
        answer |= {"status": "incorrect", "reason": describe_error(error).removeprefix("AssertionError: ")}
        return
    answer["verified"] = callable(getattr(workload, "check", None))
    _sort_metrics(hook("metrics"), answer)
    answer["pictures"] = encode_pictures(to_host(hook("images"), backend))
    if task["profile"]:
        from runner.worker.profiling import profile_trial

        answer["operations"] = profile_trial(sampler.trial, backend, median(sampler.totals), folder)


def _time_and_examine(task: Json, backend: Backend, answer: Json) -> None:
    workload = instantiate(task["workload"])
    call_hook(workload, "load_kernels", backend=backend)
    began = perf_counter()
    trial = _prepare(workload, backend, task["seed"])
    answer["setup_s"] = perf_counter() - began
    sampler = Sampler(trial, Measure(**task["measure"]), backend.clock(), perf_counter)
    answer |= sampler.sample() | {"one_off": dict(one_off_costs.seconds)}
    if task["first"]:
        answer["device"] = backend.describe() | {"threads": _threads()}
        _examine(task, workload, sampler, backend, answer)


def measure_case(task: Json) -> Json:
    answer: Json = {"status": "ok", "notes": [], "metrics": {}, "curves": {}}
    backend = Backend(threads=1)
    with warnings.catch_warnings(record=True) as caught:
        try:
            backend = build_backend(task["backend"])
            backend.open()
            if task["first"] and (reason := shortfall(task["estimate_bytes"], backend.available_memory())):
                raise Unavailable(reason)
            _time_and_examine(task, backend, answer)
            if task["first"] and answer["status"] == "ok":
                workload = instantiate(task["workload"])
                answer["memory"] = measure_memory(lambda: _prepare(workload, backend, task["seed"]), backend)
        except Unavailable as error:
            return {"status": "skipped", "reason": str(error)}
        except BaseException as error:
            traceback.print_exc()
            status = "out_of_memory" if backend.is_out_of_memory(error) else "failed"
            return {"status": status, "reason": describe_error(error)}
    for warning in caught[:100]:
        print(f"{warning.filename}:{warning.lineno}: {warning.category.__name__}: {warning.message}", file=sys.stderr)
    answer["notes"] += [str(warning.message)[:500] for warning in caught if warning.category is UserWarning][:10]
    return answer
