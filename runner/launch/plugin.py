"""Running jobs through one of Hydra's launcher plug-ins, such as joblib's.

The plug-in runs in a child process, so that the runner can end it.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from runner.config.composer import Composer
from runner.execution.processes import log_tail, process_group, python_command
from runner.launch.job import read_order, run_job
from runner.study.folder import StudyFolder
from runner.support.lifeline import die_with_parent

_EXIT_SECONDS = 15


class PluginJobs:
    def __init__(self, launcher: subprocess.Popen[bytes], log: Path) -> None:
        self._launcher = launcher
        self._log = log

    def active(self) -> bool:
        return self._launcher.poll() is None

    def ending(self, number: int) -> str:
        lines = log_tail(self._log).strip().splitlines()
        return lines[-1][:300] if lines else "cancelled, or out of time or memory"

    def let_finish(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(_EXIT_SECONDS)


@contextmanager
def submitted(folder: Path) -> Iterator[PluginJobs]:
    path = folder / "launcher" / "launcher.log"
    command = python_command(__name__, str(folder))
    with path.open("ab") as log, process_group(command, stdout=log, stderr=log) as launcher:
        yield PluginJobs(launcher, path)


def main() -> None:
    die_with_parent()
    folder = Path(sys.argv[1])
    order = read_order(folder)
    launch = StudyFolder.open(folder, records=False).plan["launch"]
    Composer(launch["config_dirs"], launch["config_name"]).launch(
        launch["overrides"],
        job=partial(run_job, folder, order),
        count=len(order["jobs"]),
        folder=folder,
        logs=folder / "launcher" / order["token"],
    )
