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
from runner.execution.parents import Parent, Parents, WorkerContext
from runner.execution.workers import Worker, WorkerEnded
from runner.study.messages import Failure, Measurement, Started
from runner.study.schema import Case
from runner.support.errors import raise_if_interrupted
from runner.support.secrets import conceal_in_file
from runner.worker.guard import is_lack_of_memory

SLOWEST_TURN = 2.0  # seconds a call; between longer turns the machine drifts as it does between whole processes
TOO_SLOW, TOO_LARGE, ON_GPU = "its calls are too slow", "it is too large to share the memory", "it runs on a GPU"
_MOST_OVERHEAD = 5  # seconds of a set, beside its workers, that count towards a budget


@dataclass(eq=False)
class Participant:
    """A case in a set, with what its earlier workers have shown."""

    case: Case
    folder: Path
    examine: bool = False
    journal: Path | None = None
    checkpoint: Path | None = None  # the file for what a single call saves
    timings: dict[str, float] | None = None
    apart: str | None = None  # why it cannot take turns
    settles_after: int | None = None
    passive: bool = False  # whether its idle threads sleep in this set

    def as_started(self) -> Case:
        return {
            **self.case,
            "variables": self.case["variables"] | ({"OMP_WAIT_POLICY": "passive"} if self.passive else {}),
        }


@dataclass
class SetResult:
    answers: dict[Participant, Measurement | Failure]  # one that was crowded out of memory has none, and tries again
    seconds: float  # for which workers ran
    other_cores: float  # that other programs kept busy meanwhile


class _Set:
    def __init__(self, parents: Parents, room: int, stack: ExitStack) -> None:
        self._parents, self._room, self._stack = parents, room, stack
        self.answers: dict[Participant, Measurement | Failure] = {}
        self.workers: dict[Participant, Worker] = {}
        self.sharing: list[Participant] = []  # started, and stopped until their turn

    def _start(self, participant: Participant) -> Started:
        case = participant.as_started()
        kind, timeout = self._parents.kind_of(case), case["measure"]["timeout"]
        participant.folder.mkdir(parents=True, exist_ok=True)
        self._stack.callback(conceal_in_file, participant.folder / "worker.log")
        with (participant.folder / "worker.log").open("ab") as log:
            if case["on_gpu"]:  # a new program each time, as profilers and drivers expect
                parent = self._stack.enter_context(closing(Parent(WorkerContext.of(case))))
                worker = Worker(parent, "become", [], log, timeout)
            else:
                worker = Worker(
                    self._parents.for_case(case), "fork", self._parents.libraries.get(kind, []), log, timeout
                )
        self.workers[participant] = self._stack.enter_context(closing(worker))
        journal = str(participant.journal) if participant.journal else None
        started = worker.ask(
            {
                "do": "start",
                "case": case,
                "settles_after": participant.settles_after,
                "journal": journal,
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

    def admit(self, participant: Participant, has_company: bool) -> None:
        """Start its worker. One that cannot share the machine is timed at once, and leaves."""
        try:
            started = self._start(participant)
            if has_company and not participant.apart:
                too_slow = started["call_s"] > SLOWEST_TURN and participant.case["measure"]["warmups"] not in (0, 1)
                participant.apart = (
                    TOO_LARGE if started["resident_bytes"] > self._room else TOO_SLOW if too_slow else None
                )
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
        """Rounds in random order, until all have enough samples. All go on as long as any does, to stay paired."""
        playing, wanting, core = list(self.sharing), True, None
        while playing and wanting:
            raise_if_interrupted()
            wanting = False
            for participant in random.sample(playing, len(playing)):
                try:
                    progress = self.workers[participant].ask(
                        {"do": "turn", "core": None if participant.passive else core}
                    )
                except WorkerEnded as ended:
                    self._failed(participant, ended.failure)
                    playing.remove(participant)
                    continue
                core = progress["core"]
                if progress["spent"]:
                    playing.remove(participant)
                elif not progress["satisfied"]:
                    wanting = True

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
            answer["process"]["in_turns"], answer["process"]["passive"] = in_turns, participant.passive
            self.answers[participant] = answer


def run_set(participants: Sequence[Participant], parents: Parents, room: int) -> SetResult:
    """`room` is the memory that the workers which take turns may hold together."""
    parents.renew(participant.as_started() for participant in participants)
    watch = LoadMeter(parents.cpu_seconds())
    with ExitStack() as stack:
        running = _Set(parents, room, stack)
        has_company = sum(not participant.apart for participant in participants) > 1
        # Those that run apart go first, while no other worker holds memory.
        for participant in sorted(
            random.sample(participants, len(participants)), key=lambda participant: not participant.apart
        ):
            raise_if_interrupted()
            running.admit(participant, has_company)
        running.take_turns()
        for participant in list(running.sharing):
            running.finish(participant, in_turns=True)
    name, other_cores = uuid.uuid4().hex[:8], watch.other_cores(parents.cpu_seconds())
    for answer in running.answers.values():
        if answer["status"] == "ok":
            answer["process"]["set"], answer["process"]["other_cores"] = name, other_cores
    # Starting parents takes time as well, but a suspension must not use up a budget.
    active = sum(worker.active_s for worker in running.workers.values())
    return SetResult(running.answers, min(watch.seconds(), active + _MOST_OVERHEAD), other_cores)
