"""Running cases: group by group and set by set, with each record on disk as soon as it is whole."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from runner.execution.devices import Devices
from runner.execution.groups import family_of, groups_of, reason_to_run_apart, shared_room
from runner.execution.load import busy_cores_now, must_not_spin
from runner.execution.lock import machine_turn
from runner.execution.parents import Parents, shared_parents
from runner.execution.progress import Progress, for_this_node
from runner.execution.sets import SLOWEST_TURN, Participant, SetResult, run_set
from runner.study.folder import RecordFolder
from runner.study.schema import Case, Guest, Record, total_of
from runner.study.settings import Budget
from runner.support import units

# The bounds on the number of sets, where `measure.processes` leaves it open.
LEAST_SETS = 3
MOST_SETS = 20
MOST_SETS_FOR_A_VERDICT = 200  # a gate may go on for longer, until its verdict is sure

Announce = Callable[[str], None]


class VerdictJudge(Protocol):
    def __call__(self, records: list[Record], budget: Budget) -> Collection[str]:
        """Take the interim records of cases that wait for a verdict. Return the ids of those that need no more sets."""


@dataclass
class _CaseRunner:
    study: RecordFolder
    planned: Sequence[Case]
    announce: Announce
    judge: VerdictJudge | None
    parents: Parents
    devices: Devices = field(default_factory=Devices)
    other_cores: float | None = None  # the cores that other programs kept busy during the latest set

    def _run_set(self, participants: list[Participant], activity: str) -> SetResult:
        gpus = {self.devices.gpu_of(participant.case) for participant in participants}
        shared_gpu = gpus.pop() if len(gpus) == 1 else None
        turn = machine_turn(lambda: self.announce("waiting for another study"), shared_gpu)
        with turn if participants[0].case["measure"]["lock"] else nullcontext():
            self.announce(activity)
            if len(participants) > 1:  # a case alone has no ratio to keep sharp, so it runs as it would for the user
                busy = busy_cores_now() if self.other_cores is None else self.other_cores
                for participant in participants:
                    participant.passive = must_not_spin(participant.case, busy)
            outcome = run_set(participants, self.parents, shared_room())
        self.other_cores = outcome.other_cores
        return outcome

    def _guest_for(self, group: list[Progress]) -> Participant | None:
        """The baseline of the group's family, if it has finished and can take turns with this group.

        The baseline is the family's first case that is `ok`. It is timed again as a guest in each later group, so that
        their ratios to it come from the same rounds.
        """
        first = group[0].case
        if not first["measure"]["interleave"] or all(progress.participant.apart for progress in group):
            return None
        for case in self.planned:
            record = self.study.records.get(case["id"])
            if record and record["status"] == "ok" and family_of(case) == family_of(first):
                if reason_to_run_apart(case, shared_room()) or total_of(record)["median_s"] > SLOWEST_TURN:
                    return None
                return Participant(for_this_node(case), self.study.case_folder(case))
        return None

    def _budget(self, group: list[Progress]) -> Budget:
        """Whether the group has time left for further sets. All times here are for one case."""
        measure = group[0].case["measure"]
        allowed = max(measure["study_budget"] / len(self.planned), measure["case_budget"])
        spent = sum(progress.seconds for progress in group) / len(group)
        if spent < allowed:
            return "left"
        latest = sum(progress.sets[-1]["seconds"] for progress in group) / len(group)
        is_first_look = min(len(progress.sets) for progress in group) == LEAST_SETS
        return "just spent" if is_first_look or spent - latest < allowed else "overdrawn"

    def _finished(self, group: list[Progress]) -> list[Progress]:
        """The cases that need no further set: they have the number asked for, or their time is up, or a verdict."""
        measure = group[0].case["measure"]
        if measure["processes"] is not None:
            return [progress for progress in group if len(progress.sets) >= measure["processes"]]
        sets = min(len(progress.sets) for progress in group)
        if sets < LEAST_SETS:
            return []
        if self.judge is None or measure["threshold"] is None:
            is_done = sets >= MOST_SETS or self._budget(group) != "left"
            return list(group) if is_done else []
        if sets >= MOST_SETS_FOR_A_VERDICT:
            return list(group)
        decided = self.judge([progress.record() for progress in group], self._budget(group))
        return [progress for progress in group if progress.case["id"] in decided]

    def _conclude(self, progress: Progress) -> Record:
        """Make the case's record. Metrics that depend on its final times need one more worker first."""
        if participant := progress.rescoring():
            answer = self._run_set([participant], f"{progress.case['name']}: metrics").answers[participant]
            if answer["status"] != "ok":
                return progress.conclude(answer)
            progress.rescored(answer)
        return progress.conclude()

    def _guest_times(self, guest: Participant | None, outcome: SetResult) -> Guest | None:
        """The guest's times in this set, if it took turns and went well."""
        if guest is None:
            return None
        answer = outcome.answers.get(guest)
        if not answer or answer["status"] != "ok" or not answer["process"]["in_turns"]:
            return None
        attempt = self.study.records[guest.case["id"]]["attempt"]
        return {"attempt": attempt, "by_set": {answer["process"]["set"]: answer["times"]}}

    def run_group(self, cases: list[Case]) -> Iterator[Record]:
        """Run sets of these cases until each has finished or failed. A skipped case is a group by itself."""
        if skip := cases[0]["skip"]:
            yield Progress(self.study, cases[0], None).conclude({"status": "skipped", "reason": skip})
            return
        has_company = cases[0]["measure"]["interleave"] and len(self.planned) > 1
        room = shared_room()
        group = [Progress(self.study, case, reason_to_run_apart(case, room) if has_company else None) for case in cases]
        guest = self._guest_for(group)
        while group:
            if finished := self._finished(group):
                group = [progress for progress in group if progress not in finished]
                yield from map(self._conclude, finished)
                continue
            who = group[0].case["name"] if len(group) == 1 else f"{units.count(len(group), 'case')} in turns"
            participants = [progress.participant for progress in group]
            if guest:
                participants.append(guest)
            outcome = self._run_set(participants, f"{who}: set {len(group[0].sets) + 1}")
            guest_times = self._guest_times(guest, outcome)
            if not guest_times:
                guest = None
            failures = {}
            for progress in group:
                answer = outcome.answers.get(progress.participant)
                if not answer:  # the others left it too little memory, so it runs apart in the next set
                    continue
                answer = progress.unless_changed(answer)
                if answer["status"] == "ok":
                    progress.add(answer, guest_times, outcome.seconds / len(group))
                else:
                    failures[progress] = progress.conclude(answer)
            group = [progress for progress in group if progress not in failures]
            yield from failures.values()


def run_cases(
    study: RecordFolder, planned: Sequence[Case], announce: Announce = lambda _: None, judge: VerdictJudge | None = None
) -> Generator[Record, None, None]:
    """Run the cases that have no record, and yield each record once it is saved. No worker is alive at a yield."""
    missing = [case for case in planned if case["id"] not in study.records]
    with shared_parents() as parents:
        run = _CaseRunner(study, planned, announce, judge, parents)
        for group in groups_of(missing, shared_room()):
            yield from run.run_group(group)
