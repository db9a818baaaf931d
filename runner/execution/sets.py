"""One set: a fresh worker for each case of a group. Those that can share the machine are timed in turns.

A machine's speed drifts over seconds, but hardly within a round of turns, so the ratios within a round are sharp.
"""

import random
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from runner.execution.load import LoadMeter
from runner.execution.parents import Parent, Parents, WorkerContext, kind_of_case
from runner.execution.workers import Worker, WorkerEnded
from runner.study.messages import Failure, Measurement, Started
from runner.study.schema import Case
from runner.support.errors import raise_if_interrupted
from runner.support.secrets import conceal_in_file
from runner.worker.guard import is_lack_of_memory

SLOWEST_TURN = 2.0  # seconds a call; between longer turns the machine drifts as it does between whole processes
_MOST_OVERHEAD = 5  # seconds beyond its workers' own time that a set may charge to the budget

# The reasons for which a case is timed apart from the others.
TOO_SLOW = "its calls are too slow"
TOO_LARGE = "it is too large to share the memory"
ON_GPU = "it runs on a GPU"


@dataclass(eq=False)
class Participant:
    """A case in a set, with what its earlier workers have shown."""

    case: Case
    folder: Path
    examine: bool = False  # whether this worker also checks the outputs, and measures metrics and memory
    journal: Path | None = None  # where the worker logs its points
    checkpoint: Path | None = None  # the file for what a single call saves
    timings: dict[str, float] | None = None  # the case's final times, for metrics that depend on them
    apart: str | None = None  # why it cannot take turns
    settles_after: int | None = None  # the warm-up calls that its first worker needed
    passive: bool = False  # whether its idle threads sleep in this set

    def as_started(self) -> Case:
        """The case, with the variables that its worker gets in this set."""
        variables = dict(self.case["variables"])
        if self.passive:
            variables["OMP_WAIT_POLICY"] = "passive"
        return {**self.case, "variables": variables}


@dataclass
class SetResult:
    # A case has no answer if the others left it too little memory. It then tries again in the next set.
    answers: dict[Participant, Measurement | Failure]
    seconds: float  # the time for which workers ran
    other_cores: float  # the cores that other programs kept busy meanwhile


class _Set:
    def __init__(self, parents: Parents, room: int, stack: ExitStack) -> None:
        self._parents = parents
        self._room = room  # the bytes that are left for workers which take turns
        self._stack = stack
        self.answers: dict[Participant, Measurement | Failure] = {}
        self.workers: dict[Participant, Worker] = {}
        self.sharing: list[Participant] = []  # started, and stopped until their turn

    def _start(self, participant: Participant) -> Started:
        case = participant.as_started()
        kind = kind_of_case(case)  # cases of one kind share a parent, which imports their libraries
        timeout = case["measure"]["timeout"]
        participant.folder.mkdir(parents=True, exist_ok=True)
        self._stack.callback(conceal_in_file, participant.folder / "worker.log")  # it may have printed a secret
        with (participant.folder / "worker.log").open("ab") as log:
            if case["on_gpu"]:
                # Profilers and drivers expect a new program, so a new parent becomes the worker instead of forking it.
                parent = self._stack.enter_context(closing(Parent(WorkerContext.of(case))))
                worker = Worker(parent, "become", [], log, timeout)
            else:
                libraries = self._parents.libraries.get(kind, [])
                worker = Worker(self._parents.for_case(case), "fork", libraries, log, timeout)
        self.workers[participant] = self._stack.enter_context(closing(worker))
        started = worker.ask(
            {
                "do": "start",
                "case": case,
                "settles_after": participant.settles_after,
                "journal": str(participant.journal) if participant.journal else None,
                "checkpoint": str(participant.checkpoint) if participant.checkpoint else None,
            }
        )
        self._parents.libraries[kind] = started["libraries"]
        participant.settles_after = participant.settles_after or started["settles_after"]
        return started

    def _failed(self, participant: Participant, failure: Failure) -> None:
        if participant in self.sharing:
            self.sharing.remove(participant)
        if is_lack_of_memory(failure) and self.sharing:
            participant.apart = TOO_LARGE
        else:
            self.answers[participant] = failure

    def _reason_to_run_apart(self, case: Case, started: Started) -> str | None:
        """Why a case cannot take turns, now that its worker has shown its size and its speed."""
        if started["resident_bytes"] > self._room:
            return TOO_LARGE
        warmups = case["measure"]["warmups"]
        is_warm = warmups is None or warmups > 1  # the first call says little about the later ones
        if is_warm and started["call_s"] > SLOWEST_TURN:
            return TOO_SLOW
        return None

    def admit(self, participant: Participant, has_company: bool) -> None:
        """Start a participant's worker. One that cannot share the machine is timed at once, and leaves."""
        try:
            started = self._start(participant)
            if has_company and not participant.apart:
                participant.apart = self._reason_to_run_apart(participant.case, started)
            if has_company and not participant.apart:
                self._room -= started["resident_bytes"]
                self.sharing.append(participant)
                return
            self.workers[participant].ask({"do": "sample", "core": None})
        except WorkerEnded as ended:
            self._failed(participant, ended.failure)
        else:
            self.finish(participant, in_turns=False)

    def take_turns(self) -> None:
        """Play rounds, each in random order, until all have enough samples.

        A worker that has enough goes on for as long as any other needs more, so that their samples stay paired.
        """
        playing = list(self.sharing)
        needs_more = True
        core = None  # where the latest turn ran; the next one starts there too
        while playing and needs_more:
            raise_if_interrupted()
            needs_more = False
            for participant in random.sample(playing, len(playing)):
                wanted_core = None if participant.passive else core
                try:
                    progress = self.workers[participant].ask({"do": "turn", "core": wanted_core})
                except WorkerEnded as ended:
                    self._failed(participant, ended.failure)
                    playing.remove(participant)
                    continue
                core = progress["core"]
                if progress["spent"]:  # it has used up its time, or has the fixed number of samples
                    playing.remove(participant)
                elif not progress["satisfied"]:  # its samples are still too few for their precision
                    needs_more = True

    def finish(self, participant: Participant, in_turns: bool) -> None:
        try:
            answer = self.workers[participant].ask(
                {
                    "do": "finish",
                    "folder": str(participant.folder),
                    "examine": participant.examine,
                    "timings": participant.timings,
                }
            )
        except WorkerEnded as ended:
            self._failed(participant, ended.failure)
        else:
            answer["process"]["in_turns"] = in_turns
            answer["process"]["passive"] = participant.passive
            self.answers[participant] = answer


def run_set(participants: Sequence[Participant], parents: Parents, room: int) -> SetResult:
    """Run one set. `room` is the memory that the workers which take turns may hold together."""
    parents.renew({kind_of_case(participant.as_started()) for participant in participants})
    meter = LoadMeter(parents.cpu_seconds())
    with ExitStack() as stack:
        running = _Set(parents, room, stack)
        has_company = sum(not participant.apart for participant in participants) > 1
        # Those that run apart go first, while no other worker holds memory.
        shuffled = random.sample(participants, len(participants))
        for participant in sorted(shuffled, key=lambda one: not one.apart):
            raise_if_interrupted()
            running.admit(participant, has_company)
        running.take_turns()
        for participant in list(running.sharing):
            running.finish(participant, in_turns=True)
    name = uuid.uuid4().hex[:8]
    other_cores = meter.other_cores(parents.cpu_seconds())
    for answer in running.answers.values():
        if answer["status"] == "ok":
            answer["process"]["set"] = name
            answer["process"]["other_cores"] = other_cores
    # The wall time counts, since starting the parents is part of a set. It is capped, so that Ctrl-Z costs no budget.
    active = sum(worker.active_s for worker in running.workers.values())
    seconds = min(meter.seconds(), active + _MOST_OVERHEAD)
    return SetResult(running.answers, seconds, other_cores)
