"""Running a study's jobs through one of Hydra's launchers.

The launcher runs in a child process, so that it can be ended. Jobs share nothing but the study's folder:
they write records there, and the study's own process picks them up.
"""

import getpass
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import psutil

from runner.errors import UserError, raise_if_interrupted
from runner.execution import run_cases
from runner.lifeline import die_with_parent
from runner.processes import log_tail, process_group, python_command
from runner.records import make_record
from runner.storage import Json, write_json
from runner.study import Study

_ORDER = "launcher/order.json"  # exists while the jobs are wanted
_POLL, _SLURM_POLL = 0.5, 10.0  # seconds


def _process_space() -> str:
    """Names the set of processes within which a process id means something."""
    namespace = Path("/proc/self/ns/pid")
    return f"{platform.node()} {namespace.readlink() if namespace.exists() else ''}"


def _exit_when_unwanted(folder: Path, order: Json) -> None:
    """The job's worker dies with it."""
    local = order["space"] == _process_space()
    with suppress(FileNotFoundError):
        while json.loads((folder / _ORDER).read_bytes())["token"] == order["token"]:
            if local and not psutil.pid_exists(order["pid"]):
                break
            time.sleep(2 * _POLL)
    os._exit(1)


def _run_job(folder: Path, order: Json, _: Any) -> None:
    from hydra.core.hydra_config import HydraConfig

    threading.Thread(target=_exit_when_unwanted, args=(folder, order), daemon=True).start()
    wanted, study = set(order["jobs"][HydraConfig.get().job.num]), Study.open(folder, records=False)
    cases = [case for case in study.plan["cases"] if case["id"] in wanted and not study.record_path(case).exists()]
    for _ in run_cases(study, cases):
        pass


def main() -> None:
    die_with_parent()
    from hydra._internal.callbacks import Callbacks
    from hydra.core.plugins import Plugins
    from hydra.types import HydraContext
    from omegaconf import flag_override

    from runner.config.composer import Composer, quoted

    folder = Path(sys.argv[1])
    order, launch = (json.loads((folder / _ORDER).read_bytes()), Study.open(folder, records=False).plan["launch"])
    composer = Composer(launch["config_dirs"], launch["config_name"])
    config = composer.compose((*launch["overrides"], f"hydra.sweep.dir={quoted(str(folder))}"))
    if "submitit_folder" in config.hydra.launcher:
        with flag_override(config, "readonly", False):
            config.hydra.launcher.submitit_folder = str(folder / "launcher" / order["token"] / "%j")
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(composer.loader, Callbacks(config)),
        task_function=partial(_run_job, folder, order),
        config=config,
    )
    for result in launcher.launch([[] for _ in order["jobs"]], initial_job_idx=0):
        result.return_value  # noqa: B018  (raises what the job raised)


class _Slurm:
    """Asked directly, since submitit stops waiting at the first failed job, and needs accounting to see one."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._asked, self._active = folder, time.monotonic(), True

    def jobs(self) -> set[str]:
        return {match[0] for path in self._folder.glob("*") if (match := re.match(r"\d+", path.name))}

    def active(self) -> bool:
        if time.monotonic() > self._asked + _SLURM_POLL:
            self._asked = time.monotonic()
            with suppress(OSError, subprocess.SubprocessError):
                command = ["squeue", "--noheader", "--format=%F", f"--user={getpass.getuser()}"]
                listed = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
                self._active = bool(self.jobs() & set(listed.stdout.split()))
        return self._active

    def cancel(self) -> None:
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["scancel", "--quiet", *self.jobs()], capture_output=True, timeout=30, check=False)


def check_launcher(name: str) -> None:
    if name == "submitit_slurm" and not shutil.which("sbatch"):
        raise UserError("hydra/launcher=submitit_slurm needs Slurm, but sbatch is not on the PATH. Use a login node.")


def launch_cases(study: Study, cases: list[Json]) -> Iterator[Json]:
    """Yields records as the jobs write them. A case whose job ends without one has failed."""
    yield from run_cases(study, [case for case in cases if case["skip"]])
    pending = [case for case in cases if not case["skip"]]
    if not pending:
        return
    jobs = [[case["id"] for case in job] for _, job in groupby(pending, key=lambda case: case["job"])]
    order: Json = {"token": uuid.uuid4().hex[:8], "space": _process_space(), "pid": os.getpid(), "jobs": jobs}
    write_json(study.folder / _ORDER, order)
    log_path, started = study.folder / "launcher" / "launcher.log", time.time()
    on_slurm = study.plan["launch"]["launcher"] == "submitit_slurm"
    slurm = _Slurm(study.folder / "launcher" / order["token"])
    command = python_command("runner.launcher", str(study.folder))
    try:
        with log_path.open("ab") as log, process_group(command, stdout=log, stderr=log) as launcher:
            running = True
            while pending and running:
                raise_if_interrupted()
                time.sleep(_POLL)
                running = slurm.active() if on_slurm and slurm.jobs() else launcher.poll() is None
                written = {path.name for path in (study.folder / "records").glob("*.json")}
                for case in [case for case in pending if study.record_path(case).name in written]:
                    if record := study.load_record(case):
                        pending.remove(case)
                        yield record
            with suppress(subprocess.TimeoutExpired):
                launcher.wait(0 if pending else 15)
    finally:
        (study.folder / _ORDER).unlink(missing_ok=True)
        if on_slurm and pending and slurm.jobs():
            slurm.cancel()
    last_line = "".join(log_tail(log_path).strip().splitlines()[-1:])[:300] or "cancelled, or out of time or memory"
    for case in pending:
        reason = f"its job ended without a result ({last_line}). The logs are in launcher/."
        record = make_record(case, [{"status": "failed", "reason": reason}], study.folder, started)
        study.save_record(record | {"node": None})
        yield study.records[case["id"]]
