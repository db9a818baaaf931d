"""Asking about a case's device before the case runs."""

from contextlib import nullcontext

from backends import machine
from runner.execution.lock import machine_turn
from runner.execution.parents import WorkerContext
from runner.execution.questions import ask_new_program
from runner.execution.workers import WorkerEnded
from runner.study import axes
from runner.study.messages import Failure, Probe, ProbeTask
from runner.study.schema import Case, Params
from runner.worker.guard import refusal


def probe(backend: Params, context: WorkerContext, self_test: bool = False) -> Probe | Failure:
    task = ProbeTask(do="probe", backend=backend, self_test=self_test)
    try:
        return ask_new_program(context, lambda worker: worker.ask(task))
    except WorkerEnded as ended:
        return ended.failure


class Devices:
    """Each GPU is asked once, with the variables that its workers will have."""

    def __init__(self) -> None:
        self._probes: dict[str, Probe | Failure] = {}

    def _probe(self, case: Case) -> Probe | Failure:
        key = axes.text([case["backend"], WorkerContext.of(case)])
        if key not in self._probes:
            # Opening a GPU keeps a core busy for seconds, so it waits for work on the CPU.
            with machine_turn(gpu="unknown") if case["measure"]["lock"] else nullcontext():
                self._probes[key] = probe(case["backend"], WorkerContext.of(case))
        return self._probes[key]

    def gpu_of(self, case: Case) -> str | None:
        """The identity of the case's GPU. It is None on the CPU, or if the GPU does not give one."""
        answer = self._probe(case) if case["on_gpu"] else None
        return answer["device_id"] if answer and answer["status"] == "ok" else None

    def obstacle(self, case: Case, host_bytes: int) -> str | None:
        """Why the case cannot run here: its GPU is missing, or it needs more memory than there is."""
        answer = self._probe(case) if case["on_gpu"] else None
        if answer and answer["status"] == "skipped":
            return answer["reason"]
        device_bytes = answer["total_bytes"] if answer and answer["status"] == "ok" else None
        return refusal(case, lambda: host_bytes, lambda: device_bytes)


def skip_what_cannot_run_here(cases: list[Case], right_now: bool = False) -> None:
    """Mark the cases that this machine cannot run as skipped.

    With `right_now`, only free memory counts. Otherwise all of it does, and the worker checks what is free once it has
    the lock.
    """
    devices = Devices()
    host_bytes = machine.available_memory() if right_now else machine.memory_limit()
    for case in cases:
        case["skip"] = case["skip"] or devices.obstacle(case, host_bytes)
