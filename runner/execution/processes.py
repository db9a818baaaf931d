"""Child processes that cannot be left behind, and what their ends mean."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from backends.machine import proc_value
from runner.study.messages import Failure
from runner.support.paths import ROOT


def python_command(module: str, *arguments: str) -> list[str]:
    """A command that calls `module.main()` from this copy of lumibench. It imports nothing from the working folder."""
    start = f"import sys; r = {str(ROOT)!r}; r in sys.path or sys.path.insert(0, r); import {module} as m; m.main()"
    return [sys.executable, "-P", "-u", "-c", start, *arguments]


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


@contextmanager
def process_group(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that is ended, with all that it started, when the block is left."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            signal_group(process.pid, signal.SIGKILL)


def oom_kills() -> str | None:
    """The kernel's count of processes that it has killed for lack of memory."""
    return proc_value("/proc/vmstat", "oom_kill ")


def explain_exit(code: int, oom_killed: bool) -> Failure:
    if code == -signal.SIGKILL and oom_killed:
        return {"status": "out_of_memory", "reason": "the system killed the worker because memory ran out"}
    if code < 0:
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return {"status": "failed", "reason": f"the worker was killed by {name} ({signal.strsignal(-code)})"}
    return {"status": "failed", "reason": f"the worker exited with code {code} before it had a result"}


def log_tail(path: Path, size: int = 4000) -> str:
    with suppress(OSError), path.open("rb") as log:
        log.seek(max(path.stat().st_size - size, 0))
        return log.read().decode(errors="replace")
    return ""
