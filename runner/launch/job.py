"""What runs inside a launcher's job. Jobs share nothing but the study's folder, where they write records."""

import json
import os
import platform
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from runner.execution.cases import run_cases
from runner.study.folder import StudyFolder

ORDER = "launcher/order.json"  # exists while the jobs are wanted
_POLL_SECONDS = 1


class Order(TypedDict):
    """What the command has asked a launcher's jobs to run."""

    token: str  # tells this submission from the study's earlier ones
    space: str  # the command's `process_space`
    pid: int  # of the command that waits for the jobs
    jobs: list[list[str]]  # the ids of each job's cases


def process_space() -> str:
    """Name this host and its namespace of process ids. A process id means something only within those."""
    namespace = Path("/proc/self/ns/pid")
    return f"{platform.node()} {namespace.readlink() if namespace.exists() else ''}"


def read_order(folder: Path) -> Order:
    return json.loads((folder / ORDER).read_bytes())


def _exit_when_unwanted(folder: Path, order: Order) -> None:
    """End this job and its workers once the order is withdrawn or replaced, or its command is seen to be gone."""
    import psutil

    local = order["space"] == process_space()
    with suppress(FileNotFoundError):
        while read_order(folder)["token"] == order["token"]:
            if local and not psutil.pid_exists(order["pid"]):
                break
            time.sleep(_POLL_SECONDS)
    os._exit(1)


def run_job(folder: Path, order: Order, number: int) -> None:
    """Runs the job's cases that have no record yet, so a job that starts again goes on where it was stopped."""
    threading.Thread(target=_exit_when_unwanted, args=(folder, order), daemon=True).start()
    wanted = set(order["jobs"][number])
    study = StudyFolder.open(folder, records=False)
    cases = [case for case in study.plan["cases"] if case["id"] in wanted]
    for case in cases:
        study.load_record(case)
    for _ in run_cases(study, cases):
        pass
