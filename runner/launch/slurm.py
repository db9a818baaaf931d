"""Jobs on Slurm, submitted by submitit with the settings of Hydra's launcher for it.

Hydra's launcher is not called, since it keeps the jobs' ids to itself, and no other id may ever be cancelled.
Slurm is asked directly, since submitit stops waiting at the first failed job and needs accounting to see one.
"""

import io
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from runner.launch.job import Order, run_job
from runner.study.schema import Launcher
from runner.support.errors import UserError, one_line, signals_deferred

TARGET = "hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher"
_POLL_SECONDS = 5
_DEFAULT_ARRAY_SIZE = 1001
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_CURES = {"TIMEOUT": "; raise hydra.launcher.timeout_min", "OUT_OF_MEMORY": "; raise hydra.launcher.mem_gb"}
# submitit takes these under their own names, and Slurm's other settings with the prefix slurm_.
_GENERIC = {
    "timeout_min",
    "cpus_per_task",
    "gpus_per_node",
    "tasks_per_node",
    "mem_gb",
    "nodes",
    "name",
    "stderr_to_stdout",
}
_EARLY_SIGNAL_SECONDS = 90  # Slurm may send a signal a minute before its time, and a job takes a while to start


def check_usable(settings: Launcher, folder: Path) -> None:
    if not shutil.which("sbatch"):
        raise UserError("This launcher needs Slurm, but sbatch is not on the PATH. Use a login node.")
    if "%" in str(folder):
        raise UserError(f"Slurm reads the % in {folder} as a pattern. Name another folder with hydra.sweep.dir.")
    if settings.get("max_num_timeout") and 60 * settings["timeout_min"] <= settings["signal_delay_s"]:
        raise UserError(
            f"Each job would be requeued at once, {settings['signal_delay_s']} s before its limit. "
            "Raise hydra.launcher.timeout_min, or lower hydra.launcher.signal_delay_s."
        )


class _Stopped(BaseException):
    """Slurm is ending the job, perhaps to requeue it. That is no fault of the case that was running."""


class _Job:
    """What submitit runs on the node."""

    def __init__(self, folder: Path, order: Order, settings: Launcher) -> None:
        self._folder = folder
        self._order = order
        self._may_requeue = bool(settings.get("max_num_timeout"))
        # Slurm warns of the time limit no sooner than this. An earlier warning means that the job is preempted.
        self._warned_after = 60 * settings["timeout_min"] - settings["signal_delay_s"] - _EARLY_SIGNAL_SECONDS

    def checkpoint(self, number: int) -> Any:
        """Tells submitit that the job may simply start again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, number)

    def __call__(self, number: int) -> None:
        began = time.monotonic()
        requeue = signal.getsignal(signal.SIGUSR2)  # submitit's handler

        def stop(*_: object) -> NoReturn:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            raise _Stopped

        def warned(received: int, frame: FrameType | None) -> None:
            """Pass Slurm's warning on only if the job may start again. submitit would end the job in any case."""
            preempted = time.monotonic() - began < self._warned_after
            if callable(requeue) and (self._may_requeue or preempted):
                requeue(received, frame)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGUSR2, warned)
        try:
            run_job(self._folder, self._order, number)
        except _Stopped:
            while True:  # a job that exits by itself could count as complete
                signal.pause()


class SlurmJobs:
    def __init__(self, settings: Launcher) -> None:
        self.ids: list[str] = []  # by job number, as sbatch returned them: 17, or 17_0 in an array
        self._states: dict[str, str] = {}
        self._asked = time.monotonic()
        self._idle_polls = 0  # the polls in a row that found all jobs ended
        extra = settings.get("additional_parameters") or {}
        clusters = extra.get("clusters") or extra.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
        self._where = [f"--clusters={clusters}"] if clusters else []  # each cluster has its own job ids

    def _ask(self, program: str, *arguments: str) -> str | None:
        """The output of a Slurm command, or None if it fails.

        It runs without variables such as SQUEUE_PARTITION, which would hide jobs.
        """
        variables = {name: value for name, value in os.environ.items() if not name.startswith(f"{program.upper()}_")}
        with suppress(OSError, subprocess.SubprocessError):
            command = [program, *self._where, *arguments]
            return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True, env=variables).stdout
        return None

    def largest_array(self) -> int:
        config = self._ask("scontrol", "show", "config") or ""
        limits = re.findall(r"(?:MaxArraySize\s*=|max_array_tasks=)\s*(\d+)", config)
        return max(min(map(int, limits), default=_DEFAULT_ARRAY_SIZE), 1)

    def _poll(self) -> None:
        options = ("--all", "--array", "--noheader", "--states=all", "--format=%i %T", f"--user={os.getuid()}")
        listed = self._ask("squeue", *options)
        if listed is None:
            return
        states = dict(re.findall(r"(?m)^(\d\S*) (\w+)", listed))
        ours = {job: states[job] for job in self.ids if job in states}
        self._states |= ours
        if set(ours.values()) <= _ENDED:
            self._idle_polls += 1
        else:
            self._idle_polls = 0

    def active(self) -> bool:
        """Whether a job may still write a record.

        Two polls in a row must find all jobs ended. One may be about to be requeued, or its last record may still be on
        its way through the shared file system.
        """
        if time.monotonic() > self._asked + _POLL_SECONDS:
            self._asked = time.monotonic()
            self._poll()
        return self._idle_polls < 2

    def ending(self, number: int) -> str:
        state = self._states.get(self.ids[number], "")
        told = f"is {state}{_CURES.get(state, '')}" if state in _ENDED else "has left the queue"
        return f"Slurm's job {self.ids[number]} {told}"

    def let_finish(self) -> None:
        self.ids = []

    def cancel(self) -> None:
        if arrays := {job.partition("_")[0] for job in self.ids}:
            self._ask("scancel", "--quiet", *sorted(arrays))


def _submit(jobs: SlurmJobs, job: _Job, count: int, settings: Launcher, logs: Path) -> None:
    """Submit arrays of a size that the cluster allows. Each waits for the last, so that `array_parallelism` holds."""
    import submitit

    own = {"_target_", "submitit_folder", "max_num_timeout"}
    executor = submitit.AutoExecutor(logs / "%j", "slurm", slurm_max_num_timeout=settings.get("max_num_timeout", 0))
    executor.update_parameters(
        **{key if key in _GENERIC else f"slurm_{key}": value for key, value in settings.items() if key not in own}
    )
    size = jobs.largest_array()
    for first in range(0, count, size):
        numbers = range(first, min(first + size, count))
        # An interruption here would lose the jobs' ids, and they could then not be cancelled.
        with signals_deferred(), redirect_stderr(io.StringIO()):
            jobs.ids += [queued.job_id for queued in executor.map_array(job, numbers)]
        array_id = jobs.ids[-1].partition("_")[0]
        executor.update_parameters(slurm_dependency=f"afterany:{array_id}")


@contextmanager
def submitted(folder: Path, order: Order, settings: Launcher) -> Iterator[SlurmJobs]:
    jobs = SlurmJobs(settings)
    logs = folder / "launcher" / order["token"]
    try:
        try:
            _submit(jobs, _Job(folder, order, settings), len(order["jobs"]), settings, logs)
        except (RuntimeError, ValueError, NameError) as error:  # submitit's, for a refusal or a bad setting
            raise UserError(
                f"Slurm refused the jobs: {one_line(error).rstrip('.')}. "
                "Correct the hydra.launcher keys; `resume` takes them too."
            ) from None
        yield jobs
    finally:
        jobs.cancel()
