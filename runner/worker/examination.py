"""After the timing: the check of the timed call's outputs, the metrics and the pictures."""

import platform
import sys
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from backends import Backend
from runner.study.curves import Curve, stored
from runner.study.messages import Examination, FinishTask
from runner.study.pictures import encode_pictures
from runner.study.schema import Case, Times
from runner.support.storage import replacing
from runner.worker.functions import FunctionTrial, WrongAnswer
from runner.worker.hooks import asks_for, call_hook
from runner.worker.sketches import sketch_of
from workloads import Trial
from workloads.base import Outputs, to_host

_LIBRARIES = ("numpy", "scipy", "numba", "pyfftw", "torch", "cupy")
_NO_CHECK = "A function has no check of whether its answer is right. An assert in it marks a wrong one as incorrect."


class Timed(NamedTuple):
    """A case after its timing, with what its last call returned and logged."""

    workload: object
    backend: Backend
    trial: Trial
    returned: Mapping[str, Any] | None
    times: Times
    curves: Mapping[str, Curve]


def _save(outputs: Outputs, path: Path) -> None:
    """Write an .npz file. `numpy.savez` would take outputs named `file` or `allow_pickle` for its own arguments."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _add_metrics(values: Mapping[str, Any] | None, found: Examination) -> None:
    """Numbers are metrics, sequences are curves whose last value is a metric too, and text is a note."""
    for name, value in (values or {}).items():
        if isinstance(value, str):
            found["notes"].append(value)
            if value and str(name).startswith("warning"):
                found["warnings"].append(value)
        elif np.ndim(value) > 0:
            curve = found["curves"][name] = [float(item) for item in value]
            found["logged"].pop(name, None)
            if curve:
                found["metrics"][name] = curve[-1]
        elif value is not None:
            found["metrics"][name] = int(value) if isinstance(value, int | np.integer) else float(value)


def _threads() -> dict[str, int]:
    """The number of threads that each library itself reports."""
    counts = {}
    with suppress(ImportError), warnings.catch_warnings(action="ignore"):  # another interpreter may lack it
        from threadpoolctl import threadpool_info

        counts = {pool["internal_api"]: pool["num_threads"] for pool in threadpool_info()}
    if "backends.jit" in sys.modules:
        counts["numba"] = sys.modules["numba"].config.NUMBA_NUM_THREADS
    return counts


def _errors_in(verdict: object) -> Mapping[str, Any]:
    if isinstance(verdict, Mapping):
        return verdict
    if verdict is not None and not isinstance(verdict, bool | np.bool_):
        raise TypeError(f"check() must return a bool, a dict of errors or None; it returned {verdict!r:.80}")
    if verdict is not None and not verdict:
        raise AssertionError("check() returned False")
    return {}


def examine(task: FinishTask, case: Case, timed: Timed) -> Examination:
    workload, backend, trial, returned, times, _ = timed
    if isinstance(trial, FunctionTrial):
        returned_metrics, outputs = trial.metrics_and_outputs()
    else:
        returned_metrics = {}
        outputs = to_host(returned, backend)
    curves, logged = stored(timed.curves)
    timings = task["timings"] or {name: median(samples) for name, samples in times["phases"].items()}
    found = Examination(
        verified=callable(getattr(workload, "check", None)),
        device=backend.describe(),
        threads=_threads(),
        python=platform.python_version(),
        versions={
            name: str(getattr(sys.modules[name], "__version__", "")) for name in _LIBRARIES if sys.modules.get(name)
        },
        metrics={name: values[-1] for name, values in curves.items()} | returned_metrics,
        curves=curves,
        logged=logged,
        notes=[_NO_CHECK] if isinstance(trial, FunctionTrial) else [],
        warnings=[],
        pictures=[],
        uses_timings=any(asks_for(workload, hook, "timings") for hook in ("check", "metrics", "images")),
    )

    def hook(name: str) -> Any:
        rng = np.random.default_rng(case["seed"])
        return call_hook(workload, name, outputs=outputs, trial=trial, backend=backend, rng=rng, timings=timings)

    if case["save_outputs"]:
        _save(outputs, Path(task["folder"]) / "outputs.npz")
    try:
        errors = _errors_in(hook("check"))
    except AssertionError as error:
        raise WrongAnswer from error
    _add_metrics(errors, found)
    hook_metrics = hook("metrics") or {}
    _add_metrics(hook_metrics, found)
    if "side" in case:
        # The errors that a check finds are rounding themselves, and what derives from times is no answer.
        no_answer = {*errors, *(hook_metrics if asks_for(workload, "metrics", "timings") else ())}
        found["answer"] = {
            "outputs": {name: sketch_of(array) for name, array in outputs.items()},
            "metrics": {name: value for name, value in found["metrics"].items() if name not in no_answer},
        }
    found["pictures"] = encode_pictures(hook("images"), backend.to_numpy)
    return found
