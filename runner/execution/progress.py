"""A case on its way to a record. Each finished set is on disk, so a study that is stopped goes on from there."""

import json
import shutil
import time
from contextlib import suppress
from typing import TypedDict

from backends import machine
from runner.execution.records import failed_record, measured_record
from runner.execution.sets import Participant
from runner.revisions.proof import changed_meanwhile, merged
from runner.study.folder import RecordFolder, journal_path
from runner.study.messages import Examination, Failure, Measurement
from runner.study.schema import Case, Guest, Record
from runner.study.settings import is_once
from runner.support.secrets import conceal
from runner.support.storage import write_json

CHECKPOINTS = "checkpoints"  # a folder of the study's, since a case's own is emptied when the case starts again


class FinishedSet(TypedDict):
    """cases/ID/sets/NUMBER.json, until the case has a record."""

    answer: Measurement
    guest: Guest | None
    apart: str | None
    started: float
    seconds: float  # this case's share of the set's time


def for_this_node(case: Case) -> Case:
    """A case that wants all threads gets this node's, which need not be the planning node's."""
    if case["threads"] is not None:
        return case
    threads = machine.usable_cpus()
    return {**case, "threads": threads, "params": case["params"] | {"backend.threads": threads}}


class Progress:
    def __init__(self, study: RecordFolder, case: Case, apart: str | None) -> None:
        self._study = study
        self.case = for_this_node(case)
        folder = study.case_folder(case)
        self._store = folder / "sets"
        self.sets: list[FinishedSet] = [json.loads(path.read_bytes()) for path in sorted(self._store.glob("*.json"))]
        self._started = self.sets[0]["started"] if self.sets else time.time()
        self._journal = journal_path(study.folder, case)
        if not self.sets:
            shutil.rmtree(folder, ignore_errors=True)
            self._journal.unlink(missing_ok=True)
        apart = self.sets[-1]["apart"] if self.sets else apart
        self.participant = Participant(self.case, folder, examine=not self.sets, apart=apart)
        self.participant.journal = None if self.sets else self._journal
        self._name_checkpoint()

    def _name_checkpoint(self) -> None:
        """Each set has a file of its own, since each makes the call anew."""
        self.participant.checkpoint = self._study.folder / CHECKPOINTS / f"{self.case['id']}-{len(self.sets)}.pickle"

    def _remove_checkpoints(self) -> None:
        folder = self._study.folder / CHECKPOINTS
        for path in folder.glob(f"{self.case['id']}-*.pickle"):
            path.unlink()

    @property
    def answers(self) -> list[Measurement]:
        return [finished["answer"] for finished in self.sets]

    @property
    def examination(self) -> Examination:
        examination = self.answers[0]["examination"]
        assert examination
        return examination

    @property
    def seconds(self) -> float:
        """The time that its sets have taken, without the first, which compiles kernels and checks the answer."""
        return sum(finished["seconds"] for finished in self.sets[1:])

    def unless_changed(self, answer: Measurement | Failure) -> Measurement | Failure:
        """A failure in place of an answer whose code is not that of the earlier sets."""
        earlier = merged(before["loaded"] for before in self.answers if "loaded" in before)
        if answer["status"] == "ok" and "loaded" in answer and (reason := changed_meanwhile(earlier, answer["loaded"])):
            return {"status": "failed", "reason": reason, "unproven": True}
        return answer

    def add(self, answer: Measurement, guest: Guest | None, seconds: float) -> None:
        answer["notes"] = list(map(conceal, answer["notes"]))
        if found := answer["examination"]:
            found["notes"] = list(map(conceal, found["notes"]))
            found["warnings"] = list(map(conceal, found["warnings"]))
        finished = FinishedSet(
            answer=answer, guest=guest, apart=self.participant.apart, started=self._started, seconds=seconds
        )
        if self.case["measure"]["processes"] != 1:
            write_json(self._store / f"{len(self.sets):04}.json", finished)
        self.sets.append(finished)
        self.participant.examine = False
        self.participant.journal = None
        self._name_checkpoint()

    def rescoring(self) -> Participant | None:
        """A further worker, if the metrics derive from times: they are taken again from the medians of all sets."""
        if len(self.sets) == 1 or not self.examination["uses_timings"]:
            return None
        phases = self.record()["phases"]
        measure = self.case["measure"]
        brief = measure if is_once(measure) else measure | {"warmups": 1, "samples": 1, "min_sample": 0}
        one_call: Case = {**self.case, "measure": brief, "profile": False}
        timings = {name: timing["median_s"] for name, timing in phases.items()}
        return Participant(one_call, self.participant.folder, examine=True, timings=timings)

    def rescored(self, answer: Measurement) -> None:
        if again := answer["examination"]:
            self.examination["metrics"] |= again["metrics"]
            self.examination["notes"] = again["notes"]
            self.examination["warnings"] = again["warnings"]
            self.examination["logged"] = again["logged"]
            self.examination["curves"] = again["curves"]
            self.examination["pictures"] = again["pictures"]

    def record(self) -> Record:
        """The record as it stands after the sets so far."""
        record = measured_record(self.case, self.answers, self.examination, self._study.folder, self._started)
        if guests := [finished["guest"] for finished in self.sets if finished["guest"]]:
            latest = guests[-1]["attempt"]
            by_set = {name: times for g in guests if g["attempt"] == latest for name, times in g["by_set"].items()}
            record["guest"] = {"attempt": latest, "by_set": by_set}
        if self.participant.apart:
            record["notes"].append(f"Alternated by whole processes, not in turns: {self.participant.apart}.")
        return record

    def conclude(self, failure: Failure | None = None) -> Record:
        """Save the record, which takes the place of the sets."""
        record = failed_record(self.case, failure, self._study.folder, self._started) if failure else self.record()
        self._study.save_record(record)
        shutil.rmtree(self._store, ignore_errors=True)
        if not failure:
            self._remove_checkpoints()
        with suppress(FileNotFoundError):
            if record.get("logged"):
                self._journal.replace(self.participant.folder / "curves.tsv")
            self._journal.unlink()
        return record
