"""A study's folder. The plan and the records are the truth; `results.json` gathers them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from runner.study.migrations import read_plan, read_record, read_results
from runner.study.schema import Case, Identity, Plan, Record, Results
from runner.support.errors import UserError
from runner.support.storage import write_json

PLAN = "plan.json"
RESULTS = "results.json"
JOURNALS = "logging"  # journals have a folder of their own, so that those of the running cases are quick to find


def journal_path(study_folder: Path, case: Identity) -> Path:
    """Where a case logs its points until it has a record."""
    return study_folder / JOURNALS / f"{case['id']}.tsv"


def folder_of(path: Path) -> Path:
    """A study may be named by its folder, or by a file in it."""
    return path.parent if path.is_file() else path


def new_folder(parent: Path, name: str) -> Path:
    """Make a folder that did not exist, with a number if need be. Studies that start together then get one each."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        folder = parent / (name if number == 1 else f"{name}_{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise AssertionError


class RecordFolder:
    """Where the records and the files of cases go. It needs no plan."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.records: dict[str, Record] = {}

    def case_folder(self, case: Identity) -> Path:
        return self.folder / "cases" / case["id"]

    def record_path(self, case: Identity) -> Path:
        return self.folder / "records" / f"{case['id']}.json"

    def load_record(self, case: Identity) -> Record | None:
        if record := read_record(self.record_path(case)):
            self.records[case["id"]] = record
        return record

    def save_record(self, record: Record) -> None:
        write_json(self.record_path(record), record)
        self.records[record["id"]] = record

    def set_aside(self, case: Identity) -> None:
        """Let a case run again. Its last record stays beside the others."""
        if self.records.pop(case["id"], None):
            self.record_path(case).rename(self.record_path(case).with_suffix(".previous"))


class StudyFolder(RecordFolder):
    """A study on disk: its plan, and the records that it has so far."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        super().__init__(folder)
        self.plan = plan

    @classmethod
    def open(cls, folder: Path, records: bool = True) -> Self:
        study = cls(folder, read_plan(folder / PLAN))
        if records:
            for case in study.plan["cases"]:
                study.load_record(case)
        return study

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep any other command from running this study meanwhile."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"The study in {self.folder} is still running. Wait for it, or stop it first.") from None
        try:
            yield
        finally:
            lock.release()

    def save_plan(self) -> None:
        write_json(self.folder / PLAN, self.plan)

    def missing(self) -> list[Case]:
        return [case for case in self.plan["cases"] if case["id"] not in self.records]

    def results(self) -> Results:
        summary = self.plan["summary"]
        cases = [self.records[key] for key in sorted(self.records)]
        gpus = sorted({case["environment"]["gpu"] for case in cases if "gpu" in case["environment"]})
        searching = "search" in summary and not summary["search"]["ended"]
        return {
            **summary,
            "environment": {**summary["environment"], "gpu": ", ".join(gpus) or None},
            "planned": len(self.plan["cases"]),
            "complete": len(cases) == len(self.plan["cases"]) and not searching,
            "cases": cases,
        }


def load_results(path: Path) -> Results:
    """Read the results from a study's folder or a results file.

    A study that was killed may have records that its results.json lacks. Its results are then gathered anew.
    """
    if not path.is_dir():
        return read_results(path)
    if (path / RESULTS).exists() or not (path / PLAN).exists():
        results = read_results(path / RESULTS)
        if results.get("complete", True) or not (path / "records").exists():
            return results
    return StudyFolder.open(path).results()
