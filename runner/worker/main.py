"""The worker's entry point."""

import faulthandler
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from runner.lifeline import die_with_parent
from runner.storage import plain


def main() -> None:
    """The argument is a descriptor of a file that holds the task, and is to hold the answer."""
    die_with_parent()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    with suppress(OSError):  # if memory runs out, the kernel should pick this process
        Path("/proc/self/oom_score_adj").write_text("1000")
    sys.path.append(os.getcwd())  # last, so that the user's modules are found but hide nothing

    from runner.worker.case import measure_case
    from runner.worker.inspection import inspect_cases, probe_backend

    with os.fdopen(int(sys.argv[1]), "r+") as channel:
        task = json.load(channel)
        channel.seek(0)
        channel.truncate()
        handlers = {"measure": measure_case, "inspect": inspect_cases, "probe": probe_backend}
        json.dump(plain(handlers[task["do"]](task)), channel)
    if not task.get("on_gpu"):  # a GPU profiler writes its trace on a normal exit
        sys.stdout.flush()
        os._exit(0)  # tearing down numba or torch takes longer than a small case
