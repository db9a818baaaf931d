"""A worker's life: it answers tasks until it has finished or failed."""

import faulthandler
import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from runner.study.messages import Answer, Inspections, InspectTask, Task, Wanting
from runner.support.channel import Channel
from runner.support.lifeline import die_with_parent
from runner.support.storage import plain
from runner.worker.building import TARGET
from runner.worker.case import CaseWorker
from runner.worker.inspection import describe_target, inspect_candidates, probe_backend
from runner.worker.preloading import TORCH_COMPILER, Preloadable, before_heavy_imports, names_optimisers


def _give_up_for(channel: Channel, library: str) -> NoReturn:
    """No exception is raised, since the code that imports the library might catch it."""
    channel.send(Wanting(status="wanting", library=library))
    os._exit(0)


def _inspect(task: InspectTask, channel: Channel, preloaded: list[str] | None) -> Inspections:
    if preloaded is None:
        return inspect_candidates(task)
    preloadable = Preloadable()
    before_heavy_imports(partial(_give_up_for, channel), preloaded)
    has_torch = "torch" in sys.modules
    answer = inspect_candidates(task)
    target = str(task["candidates"][0]["workload"].get(TARGET))
    is_next = has_torch and TORCH_COMPILER not in preloaded
    if is_next and names_optimisers(target) and preloadable.may_preload_compiler():
        _give_up_for(channel, TORCH_COMPILER)
    return answer


def _answer_all(channel: Channel, preloaded: list[str] | None) -> None:
    worker = CaseWorker()
    while True:
        task: Task = channel.receive()
        answer: Answer
        if task["do"] == "inspect":
            answer = _inspect(task, channel, preloaded)
        elif task["do"] == "describe":
            if preloaded is not None:
                before_heavy_imports(partial(_give_up_for, channel), preloaded)
            answer = describe_target(task)
        elif task["do"] == "probe":
            answer = probe_backend(task)
        else:
            answer = worker.answer(task)
        sys.stdout.flush()
        channel.send(plain(answer))
        if answer["status"] != "ok" or task["do"] not in ("start", "turn", "sample"):
            return


def serve(channel: int, lifeline: int, log: int, preloaded: list[str] | None) -> NoReturn:
    """The first three are descriptors that the runner sent. Only a fork has a list of `preloaded` libraries."""
    for descriptor, standard in ((lifeline, 0), (log, 1), (log, 2)):
        os.dup2(descriptor, standard)
    os.set_inheritable(channel, False)
    die_with_parent()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    with suppress(OSError):  # if memory runs out, the kernel should pick this process
        Path("/proc/self/oom_score_adj").write_text("1000")
    _answer_all(Channel(socket.socket(fileno=channel)), preloaded)
    if preloaded is None:  # a GPU profiler writes its trace on a normal exit
        sys.exit(0)
    os._exit(0)  # tearing down numba or torch takes longer than a small case
