"""One worker's part of a case. Every worker times it; some also examine it and measure its memory."""

import sys
import traceback
import warnings
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from backends import Backend, Unavailable, machine
from backends.clock import one_off_costs
from runner.study.messages import (
    Examination,
    Failure,
    FinishTask,
    Measurement,
    Progress,
    SampleTask,
    Started,
    StartTask,
)
from runner.study.schema import Case, Memory, Times
from runner.study.settings import is_once
from runner.support.errors import describe_error
from runner.support.garbage import importing
from runner.worker.building import build_backend, build_workload
from runner.worker.cores import current_core, move_to
from runner.worker.examination import Incorrect, Timed, examine
from runner.worker.guard import refusal
from runner.worker.hooks import call_hook
from runner.worker.imports import Preloadable
from runner.worker.inspection import checked
from runner.worker.logbook import Logbook
from runner.worker.memory import HighWater, measure_memory, resident_peak
from runner.worker.once import SingleCall
from runner.worker.profiling import profile_trial
from runner.worker.timing import TIGHT_TURNS, Sampler
from workloads import Trial
from workloads.base import to_host

_MOST_WARNINGS, _MOST_NOTES = 100, 10
_PROFILED = "Its one call ran under the profiler, which slows Python code."


class CaseWorker:
    def __init__(self) -> None:
        self._backend = Backend(threads=1)  # until the case's own is built
        self._warnings: list[warnings.WarningMessage] = warnings.catch_warnings(record=True).__enter__()  # never left

    def _prepare(self, workload: Any) -> Trial:
        trial = workload.prepare(self._backend, np.random.default_rng(self._case["seed"]))
        if not callable(trial):
            raise TypeError(f"prepare() must return the function trial(phase); it returned {type(trial).__name__}")
        self._backend.synchronize()
        return trial

    def _set_up(self, case: Case) -> Sampler | SingleCall:
        high_water = HighWater(self._backend) if is_once(case["measure"]) else None
        began = perf_counter()
        self._trial = self._prepare(self._workload)
        self._setup_s = perf_counter() - began
        if high_water:
            return SingleCall(self._trial, self._backend, self._logbook, high_water, case["profile"])
        return Sampler(self._trial, case["measure"], self._backend.clock(), perf_counter, self._logbook)

    def _start(self, task: StartTask) -> Started:
        case, preloadable = task["case"], Preloadable()
        if not case["checked"]:  # a plan of format 1 holds its values as they were typed
            case["workload"], case["backend"] = checked(case["workload"], {}), checked(case["backend"], {})
        self._case: Case = case
        self._logbook = Logbook(Path(task["journal"]) if task["journal"] else None)
        getattr(one_off_costs, "watchers", []).append(self._logbook.note_cost)  # earlier revisions have none
        self._backend = backend = build_backend(case["backend"])
        with importing():
            backend.open()
        if reason := refusal(case, machine.available_memory, backend.available_memory):
            raise Unavailable(reason)
        self._workload = build_workload(case["workload"])
        preloadable.note_own_modules()
        with importing():
            call_hook(self._workload, "load_kernels", backend=backend)
        preloadable.note_own_modules()
        libraries = preloadable.found()
        self._sampler = self._set_up(case)
        settles_after = self._sampler.warm_up(task["settles_after"])
        return {
            "status": "ok",
            "call_s": self._sampler.call_s,
            "resident_bytes": resident_peak(),
            "settles_after": settles_after,
            "libraries": libraries,
        }

    def _sample(self, task: SampleTask) -> Progress:
        move_to(task["core"])
        if task["do"] == "turn":
            self._sampler.take_sample(after_a_pause=True)
        else:
            self._sampler.sample_alone()
        satisfied, spent = self._sampler.is_satisfied(TIGHT_TURNS), self._sampler.is_spent()
        return {"status": "ok", "satisfied": satisfied, "spent": spent, "core": current_core()}

    def _examine(self, task: FinishTask, times: Times) -> Examination:
        outputs, self._sampler.outputs = to_host(self._sampler.outputs, self._backend), None
        timed = Timed(self._workload, self._backend, self._trial, outputs, times, self._logbook.curves)
        found = examine(task, self._case, timed)
        if self._case["profile"]:
            own = self._sampler.profile if isinstance(self._sampler, SingleCall) else None
            profile = own or profile_trial(self._trial, self._backend, median(times["total"]))
            profile.save(Path(task["folder"]))
            found["metrics"] |= {f"operation_s/{name}": seconds for name, seconds in profile.operations.items()}
            found["notes"] += [_PROFILED] if own else []
        return found

    def _memory(self) -> Memory:
        if isinstance(self._sampler, SingleCall):
            memory = self._sampler.memory
            return {**memory, "worker_peak_bytes": max(memory["worker_peak_bytes"], resident_peak())}
        del self._sampler, self._trial, self._workload
        peak, workload = resident_peak(), build_workload(self._case["workload"])  # the meter resets that mark
        memory = measure_memory(lambda: self._prepare(workload), self._backend)
        return {**memory, "worker_peak_bytes": max(peak, resident_peak())}

    def _finish(self, task: FinishTask) -> Measurement:
        process, times = self._sampler.finish(self._setup_s, dict(one_off_costs.seconds))
        examination = self._examine(task, times) if task["examine"] else None
        if examination and task["timings"] is None:
            examination["memory"] = self._memory()
        return {"status": "ok", "process": process, "times": times, "notes": self._notes(), "examination": examination}

    def _notes(self) -> list[str]:
        """All warnings go to the log, and a user's own are notes too."""
        for caught in self._warnings[:_MOST_WARNINGS]:
            print(f"{caught.filename}:{caught.lineno}: {caught.category.__name__}: {caught.message}", file=sys.stderr)
        return [str(caught.message)[:500] for caught in self._warnings if caught.category is UserWarning][:_MOST_NOTES]

    def _failure(self, error: BaseException) -> Failure:
        self._notes()
        if isinstance(error, Unavailable):
            return {"status": "skipped", "reason": str(error) or "it is unavailable here"}
        if isinstance(error, Incorrect) and error.__cause__:
            traceback.print_exception(error.__cause__)
            return {"status": "incorrect", "reason": describe_error(error.__cause__).removeprefix("AssertionError: ")}
        traceback.print_exception(error)
        exhausted = self._backend.is_out_of_memory(error)
        return {"status": "out_of_memory" if exhausted else "failed", "reason": describe_error(error)}

    def answer(self, task: StartTask | SampleTask | FinishTask) -> Started | Progress | Measurement | Failure:
        try:
            if task["do"] == "start":
                return self._start(task)
            return self._finish(task) if task["do"] == "finish" else self._sample(task)
        except BaseException as error:
            return self._failure(error)
