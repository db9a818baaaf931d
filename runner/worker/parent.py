"""The process from which workers are forked, which spares each of them the import of its libraries.

It only ever imports libraries. So it has no thread pool, FFT plan or CUDA context, and none of the user's code,
that a worker could inherit.
"""

import gc
import mmap
import os
import random
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Literal, NoReturn, TypedDict

from runner.support.channel import Channel
from runner.support.garbage import importing
from runner.support.lifeline import die_with_parent
from runner.worker import notebook, side


class Spawn(TypedDict):
    """Asks for a worker, and comes with its three descriptors. The answer is its process id."""

    do: Literal["fork", "become"]
    libraries: list[str]


class Preload(TypedDict):
    """Asks the parent to import a library. A fault ends the parent, which would else keep half of that library."""

    do: Literal["preload"]
    library: str


class Reap(TypedDict):
    """Asks for a worker's exit code. Until then its id stays taken, so no signal for it can reach another process."""

    do: Literal["reap"]
    pid: int


class Reaped(TypedDict):
    code: int
    cpu_s: float  # of this parent and all its reaped workers


_padding: list[object] = []


def _scatter_memory() -> None:
    """Forks would put each array at the same address, and so share one layout's luck with the caches."""
    _padding.append(mmap.mmap(-1, mmap.PAGESIZE * random.randrange(1, 1024)))
    _padding.extend(bytearray(random.randrange(1 << power)) for power in range(4, 17) for _ in range(4))


def _be_a_worker(descriptors: list[int], preloaded: list[str] | None) -> NoReturn:
    """`preloaded` are the libraries that its parent was asked to import. It is None if this is no fork."""
    from runner.worker.serving import serve

    if preloaded is not None:
        os.setsid()
        _scatter_memory()
    side.begin_journal()
    channel, lifeline, log = descriptors
    serve(channel, lifeline, log, preloaded)


def _fork(runner: Channel, libraries: list[str], descriptors: list[int]) -> int:
    with importing():
        for name in libraries:
            with suppress(Exception):  # the worker will meet the fault itself, and report it
                import_module(name)
    gc.freeze()  # a collection would write to every shared page
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        return pid
    try:
        runner.close()
        _be_a_worker(descriptors, libraries)
    finally:  # never return into the parent's loop
        traceback.print_exc()
        os._exit(1)


def main() -> None:
    """The arguments are the descriptor of a socket to the runner, and a JSON file with the `Sources`."""
    die_with_parent()
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Slurm warns all processes of a job of its time limit
    runner = Channel(socket.socket(fileno=int(sys.argv[1])))
    side.arrange(Path(sys.argv[2]))
    notebook.attach()
    with importing():
        import_module("runner.worker.serving")
        import_module("numpy.random")
    runner.send("ready")
    while True:
        request: Spawn | Preload | Reap = runner.receive()
        if request["do"] == "reap":
            code = os.waitstatus_to_exitcode(os.waitpid(request["pid"], 0)[1])
            runner.send(Reaped(code=code, cpu_s=sum(os.times()[:4])))
        elif request["do"] == "preload":
            with importing():
                import_module(request["library"])
            runner.send("ready")
        elif request["do"] == "fork":
            runner.send(_fork(runner, request["libraries"], runner.descriptors))
        else:
            runner.send(os.getpid())
            runner.close()
            _be_a_worker(runner.descriptors, None)
