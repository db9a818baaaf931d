"""Running cases: group by group and set by set, with each record on disk as soon as it is whole."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from runner.execution.devices import Devices
from runner.execution.groups import family_of, groups_of, reason_to_run_apart, shared_room
from runner.execution.load import busy_cores_now, must_not_spin
from runner.execution.lock import machine_turn
from runner.execution.parents import Parents
from runner.execution.progress import Progress, for_this_node
from runner.execution.sets import SLOWEST_TURN, Participant, SetResult, run_set
from runner.study.folder import RecordFolder
from runner.study.schema import Case, Guest, Record, total_of
from runner.study.settings import Budget
from runner.support import units

# For cases that leave the number of sets open. Those that wait for a verdict may go on for longer.
LEAST_SETS, MOST_SETS, MOST_SETS_FOR_A_VERDICT = 3, 20, 200

Announce = Callable[[str], None]


class VerdictJudge(Protocol):
    def __call__(self, records: list[Record], budget: Budget) -> Collection[str]:
        """Given the records so far of cases that wait for a verdict, the ids of those that need no more sets."""


@dataclass
class _CaseRunner:
    study: RecordFolder
    planned: Sequence[Case]
    announce: Announce
    judge: VerdictJudge | None
    parents: Parents
    devices: Devices = field(default_factory=Devices)
    other_cores: float | None = None  # during the latest set

    def _run_set(self, participants: list[Participant], activity: str) -> SetResult:
        gpus = {self.devices.gpu_of(participant.case) for participant in participants}
        turn = machine_turn(lambda: self.announce("waiting for another study"), gpus.pop() if len(gpus) == 1 else None)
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
        """The family's first case that is `ok`, if it has finished and can take turns with one of these."""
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
        measure = group[0].case["measure"]
        allowed = max(measure["study_budget"] / len(self.planned), measure["case_budget"])
        spent = sum(progress.seconds for progress in group) / len(group)
        if spent < allowed:
            return "left"
        latest = sum(progress.sets[-1]["seconds"] for progress in group) / len(group)
        is_first_look = min(len(progress.sets) for progress in group) == LEAST_SETS
        return "just spent" if is_first_look or spent - latest < allowed else "overdrawn"

    def _finished(self, group: list[Progress]) -> list[Progress]:
        """Those that need no further set. An open number of sets ends with the group's time, or with a verdict."""
        measure = group[0].case["measure"]
        if measure["processes"] is not None:
            return [progress for progress in group if len(progress.sets) >= measure["processes"]]
        sets = min(len(progress.sets) for progress in group)
        if sets < LEAST_SETS:
            return []
        if self.judge is None or measure["threshold"] is None:
            return list(group) if sets >= MOST_SETS or self._budget(group) != "left" else []
        if sets >= MOST_SETS_FOR_A_VERDICT:
            return list(group)
        decided = self.judge([progress.record() for progress in group], self._budget(group))
        return [progress for progress in group if progress.case["id"] in decided]

    def _conclude(self, progress: Progress) -> Record:
        if participant := progress.rescoring():
            answer = self._run_set([participant], f"{progress.case['name']}: metrics").answers[participant]
            if answer["status"] != "ok":
                return progress.conclude(answer)
            progress.rescored(answer)
        return progress.conclude()

    def _visit(self, guest: Participant | None, outcome: SetResult) -> Guest | None:
        answer = outcome.answers.get(guest) if guest else None
        if not (guest and answer and answer["status"] == "ok" and answer["process"]["in_turns"]):
            return None
        attempt = self.study.records[guest.case["id"]]["attempt"]
        return {"attempt": attempt, "by_set": {answer["process"]["set"]: answer["times"]}}

    def run_group(self, cases: list[Case]) -> Iterator[Record]:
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
            participants = [progress.participant for progress in group] + ([guest] if guest else [])
            outcome = self._run_set(participants, f"{who}: set {len(group[0].sets) + 1}")
            visit, failures = self._visit(guest, outcome), {}
            guest = guest if visit else None
            for progress in group:
                answer = outcome.answers.get(progress.participant)
                answer = answer and progress.unless_changed(answer)
                if answer and answer["status"] == "ok":
                    progress.add(answer, visit, outcome.seconds / len(group))
                elif answer:
                    failures[progress] = progress.conclude(answer)
            group = [progress for progress in group if progress not in failures]
            yield from failures.values()


def run_cases(
    study: RecordFolder, planned: Sequence[Case], announce: Announce = lambda _: None, judge: VerdictJudge | None = None
) -> Generator[Record, None, None]:
    """Runs those that have no record, and yields each record after saving it. No worker lives meanwhile."""
    missing = [case for case in planned if case["id"] not in study.records]
    with closing(Parents()) as parents:
        run = _CaseRunner(study, planned, announce, judge, parents)
        for group in groups_of(missing, shared_room()):
            yield from run.run_group(group)
