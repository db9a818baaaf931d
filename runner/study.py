"""A study's folder. The plan and the records are the truth; `results.json` gathers them."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from runner.errors import UserError
from runner.paths import program
from runner.report.table import write_csv
from runner.storage import Json, write_json

SCHEMA_VERSION = 1
PLAN, RESULTS = "plan.json", "results.json"
_WRITING_SHARE = 0.02  # of a study's time that rewriting its results may take


def read_versioned(path: Path) -> Json:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Give the folder of a study, such as one under multirun/.") from None
    except ValueError:
        raise UserError(
            f"{path} is cut short or is not JSON. `{program()} resume` rebuilds a study's results."
        ) from None
    if not isinstance(content, dict) or not isinstance(content.get("cases"), list) or "schema_version" not in content:
        raise UserError(f"{path} is not a lumibench results file. Give a study's folder or its {RESULTS}.")
    if content["schema_version"] != SCHEMA_VERSION:
        raise UserError(f"{path} has format version {content['schema_version']}. Upgrade lumibench to read it.")
    return content


def new_folder(parent: Path, name: str) -> Path:
    """Made exclusively, so that studies that start in the same second get one each."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / (name if number == 1 else f"{name}_{number}")).mkdir()
            return folder
    raise AssertionError


class Study:
    def __init__(self, folder: Path, plan: Json) -> None:
        self.folder, self.plan = folder.resolve(), plan
        self.records: dict[str, Json] = {}
        self._next_write = 0.0

    @classmethod
    def open(cls, folder: Path, records: bool = True) -> Self:
        study = cls(folder, read_versioned(folder / PLAN))
        for case in study.plan["cases"] if records else ():
            study.load_record(case)
        return study

    @contextmanager
    def claimed(self) -> Iterator[None]:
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

    def case_folder(self, case: Json) -> Path:
        return self.folder / "cases" / case["id"]

    def record_path(self, case: Json) -> Path:
        return self.folder / "records" / f"{case['id']}.json"

    def load_record(self, case: Json) -> Json | None:
        """A record that cannot be read counts as missing."""
        with suppress(FileNotFoundError, ValueError):
            self.records[case["id"]] = json.loads(self.record_path(case).read_bytes())
        return self.records.get(case["id"])

    def save_record(self, record: Json) -> None:
        write_json(self.record_path(record), record)
        self.records[record["id"]] = record

    def results(self) -> Json:
        cases = [self.records[key] for key in sorted(self.records)]
        gpus = sorted({case["environment"]["gpu"] for case in cases if "gpu" in case["environment"]})
        return self.plan["summary"] | {
            "environment": self.plan["summary"]["environment"] | {"gpu": ", ".join(gpus) or None},
            "planned": len(self.plan["cases"]),
            "complete": len(cases) == len(self.plan["cases"]),
            "cases": cases,
        }

    def save_results(self, if_cheap: bool = False) -> None:
        """`if_cheap` spaces the writes out as the file grows, so that a case costs the same in any study."""
        began = time.monotonic()
        if not if_cheap or began >= self._next_write:
            results = self.results()
            write_json(self.folder / RESULTS, results)
            write_csv(self.folder / "results.csv", results)
            self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE * (len(self.records) > 20)


def load_results(path: Path) -> Json:
    """From a study's folder or a results file. A study that was killed may have records beyond its results."""
    if not path.is_dir():
        return read_versioned(path)
    if (path / RESULTS).exists() or not (path / PLAN).exists():
        results = read_versioned(path / RESULTS)
        if results.get("complete", True) or not (path / "records").exists():
            return results
    return Study.open(path).results()
