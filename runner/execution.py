"""Running cases: which worker comes next, and each record to disk as soon as it is whole."""

import resource
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import groupby

import psutil

from backends.machine import usable_cpus
from runner.errors import raise_if_interrupted
from runner.processes import machine_turn, run_worker
from runner.records import make_record
from runner.storage import Json
from runner.study import Study

INTERLEAVED = 16  # cases that take turns at once; more would put off the first finished record for too long
Announce = Callable[[Json, str], None]


def _other_cpu_seconds() -> float:
    """CPU time of everything but this process's finished children, what a hypervisor took included."""
    times, own = psutil.cpu_times(), resource.getrusage(resource.RUSAGE_CHILDREN)
    return times.user + times.nice + times.system + getattr(times, "steal", 0) - own.ru_utime - own.ru_stime


@dataclass
class _CaseRun:
    study: Study
    case: Json
    answers: list[Json] = field(default_factory=list)
    started: float = 0.0

    def __post_init__(self) -> None:
        if self.case["threads"] is None:  # all that this node has, which need not be the planning node's
            threads = usable_cpus()
            self.case = self.case | {"threads": threads, "params": self.case["params"] | {"backend.threads": threads}}

    def step(self, announce: Announce) -> Json | None:
        """Run one more worker. Returns the record once no further one is needed."""
        case, measure = self.case, self.case["measure"]
        self.started = self.started or time.time()
        self.answers.append({"status": "skipped", "reason": case["skip"]} if case["skip"] else self._work(announce))
        if self.answers[-1]["status"] == "ok" and len(self.answers) < measure["processes"]:
            return None
        return make_record(case, self.answers, self.study.folder, self.started)

    def _work(self, announce: Announce) -> Json:
        case, measure, folder = self.case, self.case["measure"], self.study.case_folder(self.case)
        if not self.answers:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        task = case | {"do": "measure", "first": not self.answers, "folder": str(folder)}
        turn = machine_turn(lambda: announce(case, "waiting for another study")) if measure["lock"] else nullcontext()
        with turn, (folder / "worker.log").open("ab") as log:
            announce(case, f"process {len(self.answers) + 1} of {measure['processes']}")
            began, others = time.monotonic(), _other_cpu_seconds()
            answer = run_worker(task, measure["timeout"], log, case["variables"])
            busy = max(_other_cpu_seconds() - others, 0) / (time.monotonic() - began)
        return answer | {"other_cores": round(busy, 2)}


def _batches(cases: list[Json]) -> Iterator[list[Json]]:
    for interleave, group in groupby(cases, key=lambda case: case["measure"]["interleave"]):
        members, size = list(group), INTERLEAVED if interleave else 1
        yield from (members[i : i + size] for i in range(0, len(members), size))


def run_cases(study: Study, cases: list[Json], announce: Announce = lambda *_: None) -> Iterator[Json]:
    """Yields each record after saving it. No worker runs while the caller handles one."""
    for batch in _batches(cases):
        runs = [_CaseRun(study, case) for case in batch]
        while runs:
            for run in list(runs):
                raise_if_interrupted()
                if record := run.step(announce):
                    runs.remove(run)
                    study.save_record(record)
                    yield record
