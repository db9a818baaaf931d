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
    Answer,
    Examination,
    Failure,
    FinishTask,
    FunctionCosts,
    Measurement,
    ProfileTask,
    Sampled,
    SampleTask,
    Started,
    StartTask,
)
from runner.study.schema import Case, Memory, Times
from runner.study.settings import is_once
from runner.support.errors import describe_error
from runner.support.garbage import importing
from runner.worker import side
from runner.worker.absences import absence, explain
from runner.worker.building import KIND, TARGET, build_backend, build_workload
from runner.worker.checkpoints import Checkpoint, CheckpointError, identity_of
from runner.worker.cores import current_core, move_to
from runner.worker.costs import function_costs
from runner.worker.examination import Timed, examine
from runner.worker.functions import FunctionTrial, WasFactory, WrongAnswer
from runner.worker.guard import refusal
from runner.worker.hooks import call_hook
from runner.worker.inspection import checked
from runner.worker.logbook import Logbook
from runner.worker.memory import HighWater, measure_memory, resident_peak
from runner.worker.once import SingleCall
from runner.worker.phase_timer import Untimed
from runner.worker.preloading import Preloadable
from runner.worker.profiling import profile_trial
from runner.worker.seeding import Generators, seed_all
from runner.worker.timing import TIGHT_TURNS, Sampler
from workloads import Trial

_MOST_WARNINGS = 100
_MOST_NOTES = 10
_PROFILED = "Its one call ran under the profiler, which slows Python code."


class CaseWorker:
    def __init__(self) -> None:
        self._backend = Backend(threads=1)  # until the case's own is built
        self._warnings: list[warnings.WarningMessage] = warnings.catch_warnings(record=True).__enter__()  # never left

    def _prepare(self, workload: Any) -> Trial:
        self._rng = np.random.default_rng(self._case["seed"])
        trial = workload.prepare(self._backend, self._rng)
        if not callable(trial):
            raise TypeError(f"prepare() must return the function trial(phase); it returned {type(trial).__name__}")
        self._backend.synchronize()
        return trial

    def _load(self, case: Case) -> list[str]:
        """Open the backend and build the workload. Returns the libraries that a parent could have imported."""
        preloadable = Preloadable()
        if not case["checked"]:  # a plan of format 1 holds its values as they were typed
            case["workload"] = checked(case["workload"], {})
            case["backend"] = checked(case["backend"], {})
        self._case: Case = case
        self._backend = backend = build_backend(case["backend"])
        with importing():
            backend.open()
        if reason := refusal(case, machine.available_memory, backend.available_memory):
            raise Unavailable(reason)
        seed_all(case["seed"])  # before the workload's module is imported, so that a seed of its own wins
        self._workload = build_workload(case["workload"], case["seed"])
        preloadable.note_own_modules()
        with importing():
            preloadable.import_for_optimisers(str(case["workload"][TARGET]))
            call_hook(self._workload, "load_kernels", backend=backend)
        preloadable.note_own_modules()
        return preloadable.found()

    def _checkpoint(self, file: str) -> Checkpoint:
        rng = self._trial.rng if isinstance(self._trial, FunctionTrial) else self._rng
        return Checkpoint(Path(file), identity_of(self._case, self._workload), Generators(rng, self._case["seed"]))

    def _set_up(self, checkpoint_file: str | None) -> None:
        measure = self._case["measure"]
        high_water = HighWater(self._backend) if is_once(measure) else None
        began = perf_counter()
        self._trial = self._prepare(self._workload)
        self._setup_s = perf_counter() - began
        self._sampler: Sampler | SingleCall
        if high_water:
            checkpoint = self._checkpoint(checkpoint_file) if checkpoint_file else None
            profiles = self._case["profile"]
            self._sampler = SingleCall(self._trial, self._backend, self._logbook, high_water, profiles, checkpoint)
        else:
            self._sampler = Sampler(self._trial, measure, self._backend.clock(), perf_counter, self._logbook)

    def _start(self, task: StartTask) -> Started:
        self._logbook = Logbook(Path(task["journal"]) if task["journal"] else None)
        getattr(one_off_costs, "watchers", []).append(self._logbook.note_cost)  # earlier revisions have none
        self._start_task = task
        libraries = self._load(task["case"])
        self._set_up(task["checkpoint"])
        settles_after = self._sampler.warm_up(task["settles_after"])
        return {
            "status": "ok",
            "call_s": self._sampler.call_s,
            "resident_bytes": resident_peak(),
            "settles_after": settles_after,
            "libraries": libraries,
        }

    def _sample(self, task: SampleTask) -> Sampled:
        move_to(task["core"])
        if task["do"] == "turn":
            self._sampler.take_sample(after_a_pause=True)
        else:
            self._sampler.sample_alone()
        return {
            "status": "ok",
            "satisfied": self._sampler.is_satisfied(TIGHT_TURNS),
            "spent": self._sampler.is_spent(),
            "core": current_core(),
        }

    def _examine(self, task: FinishTask, times: Times) -> Examination:
        returned = self._sampler.outputs
        self._sampler.outputs = None
        timed = Timed(self._workload, self._backend, self._trial, returned, times, self._logbook.curves)
        found = examine(task, self._case, timed)
        del returned, timed
        if self._case["profile"]:
            of_one_call = self._sampler.profile if isinstance(self._sampler, SingleCall) else None
            profile = of_one_call or profile_trial(self._trial, self._backend, median(times["total"]))
            profile.save(Path(task["folder"]))
            found["metrics"] |= {f"operation_s/{name}": seconds for name, seconds in profile.operations.items()}
            if of_one_call:
                found["notes"].append(_PROFILED)
        return found

    def _memory(self) -> Memory:
        if isinstance(self._sampler, SingleCall):
            memory = self._sampler.memory
            return {**memory, "worker_peak_bytes": max(memory["worker_peak_bytes"], resident_peak())}
        del self._sampler, self._trial, self._workload
        peak = resident_peak()  # the meter resets that mark
        workload = build_workload(self._case["workload"], self._case["seed"])
        memory = measure_memory(lambda: self._prepare(workload), self._backend)
        return {**memory, "worker_peak_bytes": max(peak, resident_peak())}

    def _finish(self, task: FinishTask) -> Measurement:
        process, times = self._sampler.finish(self._setup_s, dict(one_off_costs.seconds))
        remarks = self._sampler.timer.notes if isinstance(self._sampler, SingleCall) else []
        examination = self._examine(task, times) if task["examine"] else None
        if examination and task["timings"] is None:
            examination["memory"] = self._memory()
        notes = remarks + self._notes()
        answer = Measurement(status="ok", process=process, times=times, notes=notes, examination=examination)
        if loaded := side.loaded():
            answer["loaded"] = loaded
        return answer

    def _profile(self, task: ProfileTask) -> FunctionCosts:
        self._load(task["case"])
        trial = self._prepare(self._workload)
        if not is_once(self._case["measure"]):
            trial(Untimed())  # the first call loads and compiles
        places = side.places()
        assert places
        costs = function_costs(trial, self._backend, places, task["call_s"], task["has_phases"])
        return {"status": "ok", "functions": costs}

    def _notes(self) -> list[str]:
        """All warnings go to the log, and a user's own are notes too."""
        for caught in self._warnings[:_MOST_WARNINGS]:
            print(f"{caught.filename}:{caught.lineno}: {caught.category.__name__}: {caught.message}", file=sys.stderr)
        notes = [str(caught.message)[:500] for caught in self._warnings if caught.category is UserWarning]
        return notes[:_MOST_NOTES]

    def _failure(self, error: BaseException) -> Failure:
        self._notes()
        if isinstance(error, Unavailable):
            return {"status": "skipped", "reason": str(error) or "it is unavailable here"}
        if isinstance(error, WrongAnswer) and error.__cause__:
            traceback.print_exception(error.__cause__)
            return {"status": "incorrect", "reason": describe_error(error.__cause__).removeprefix("AssertionError: ")}
        traceback.print_exception(error)
        if isinstance(error, CheckpointError):
            return {"status": "failed", "reason": str(error)}
        if reason := absence(error):
            return {"status": "failed", "reason": reason, "unproven": True}
        exhausted = self._backend.is_out_of_memory(error)
        return {"status": "out_of_memory" if exhausted else "failed", "reason": explain(error)}

    def _do(self, task: StartTask | SampleTask | FinishTask | ProfileTask) -> Answer:
        if task["do"] == "start":
            return self._start(task)
        if task["do"] == "finish":
            return self._finish(task)
        if task["do"] == "profile":
            return self._profile(task)
        return self._sample(task)

    def answer(self, task: StartTask | SampleTask | FinishTask | ProfileTask) -> Answer:
        try:
            try:
                return self._do(task)
            except WasFactory:  # begin again, with the workload that the function makes
                del self._case["workload"][KIND]
                if task["do"] in ("turn", "sample"):
                    self._start(self._start_task)
                return self._do(task)
        except BaseException as error:
            return self._failure(error)
