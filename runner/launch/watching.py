"""Handing a study's cases to a launcher, and picking up the records that its jobs write."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Protocol

from runner.execution.cases import run_cases
from runner.execution.records import failed_record
from runner.launch import plugin, slurm
from runner.launch.job import ORDER, Order, process_space
from runner.study.folder import StudyFolder
from runner.study.schema import Case, Launcher, Record
from runner.support.errors import raise_if_interrupted
from runner.support.storage import write_json

_POLL_SECONDS = 0.5


class _Jobs(Protocol):
    def active(self) -> bool:
        """Whether any job may still write a record."""

    def ending(self, number: int) -> str:
        """What is known of how a job ended."""

    def let_finish(self) -> None:
        """All records are in, so nothing is to be cancelled."""


def on_cluster(launcher: Launcher | None) -> bool:
    """Whether the launcher is Slurm's. Its class decides, since a user's own launcher file may have any name."""
    return launcher is not None and launcher["_target_"] == slurm.TARGET


def check_launcher(launcher: Launcher | None, folder: Path) -> None:
    if launcher and on_cluster(launcher):
        slurm.check_usable(launcher, folder)


def _watch(study: StudyFolder, pending: list[Case], order: Order, jobs: _Jobs) -> Iterator[Record]:
    """Yield the records as the jobs write them. A case whose job ends without a record gets a failed one."""
    started = time.time()
    running = True
    while pending and running:
        raise_if_interrupted()
        time.sleep(_POLL_SECONDS)
        running = jobs.active()
        written = {path.name for path in (study.folder / "records").glob("*.json")}
        for case in [case for case in pending if study.record_path(case).name in written]:
            if record := study.load_record(case):
                pending.remove(case)
                yield record
    if not pending:
        jobs.let_finish()
    numbers = {case_id: number for number, job in enumerate(order["jobs"]) for case_id in job}
    for case in pending:
        reason = f"its job ended without a result ({jobs.ending(numbers[case['id']])}). The logs are in launcher/."
        record = failed_record(case, {"status": "failed", "reason": reason}, study.folder, started)
        record["node"] = None
        study.save_record(record)
        yield record


@contextmanager
def launched(study: StudyFolder, cases: list[Case], launcher: Launcher) -> Iterator[Iterator[Record]]:
    """Submit the cases, and give an iterator over their records. Leaving the block ends any jobs that still run."""
    skipped = run_cases(study, [case for case in cases if case["skip"]])
    pending = [case for case in cases if not case["skip"]]
    if not pending:
        yield skipped
        return
    ids = [[case["id"] for case in job] for _, job in groupby(pending, key=lambda case: case["job"])]
    order = Order(token=uuid.uuid4().hex[:8], space=process_space(), pid=os.getpid(), jobs=ids)
    submission: AbstractContextManager[_Jobs] = (
        slurm.submitted(study.folder, order, launcher) if on_cluster(launcher) else plugin.submitted(study.folder)
    )
    with ExitStack() as stack:
        write_json(study.folder / ORDER, order)
        stack.callback((study.folder / ORDER).unlink, missing_ok=True)
        jobs = stack.enter_context(submission)
        yield chain(skipped, _watch(study, pending, order, jobs))
