"""Starting and keeping parents: the processes from which workers are forked. They run worker/parent.py."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal, NamedTuple

from backends import machine
from backends.base import MAX_THREADS
from runner.execution.processes import process_group
from runner.revisions.sides import sources_of
from runner.study import axes
from runner.study.schema import Case, Revision, Side
from runner.support.channel import Channel
from runner.support.paths import ROOT
from runner.support.secrets import reveal
from runner.worker.imports.sources import Sources, of_working_tree
from runner.worker.parent import Preload, Reap, Reaped, Spawn

FORKS_OF_A_CASE = 4  # from one parent; its forks share its memory layout, which may favour some code by chance
_MOST_IDLE = 4
_ANSWER_SECONDS = 300
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")


class WorkerContext(NamedTuple):
    """All that a worker inherits from its parent. Only workers with the same context can share a parent."""

    variables: Mapping[str, str]
    python: str | None = None
    revision: Revision | None = None
    threads: int | None = None
    side: Side | None = None

    @classmethod
    def of(cls, case: Case) -> "WorkerContext":
        return cls(case["variables"], case["python"], case.get("revision"), case["threads"], case.get("side"))

    def with_threads(self, threads: object) -> "WorkerContext":
        """The context that a case will have, from its `backend.threads`. That value has not been checked yet."""
        if isinstance(threads, int) and 1 <= threads <= MAX_THREADS:
            return self._replace(threads=int(threads))
        return self._replace(threads=machine.usable_cpus())

    def environment(self) -> dict[str, str]:
        """The workers' variables. PYTHONOPTIMIZE is left out, as it would remove the asserts of a user's check."""
        environment = {**os.environ, **reveal(dict(self.variables))}
        if self.threads:
            environment |= {f"{library}_NUM_THREADS": str(self.threads) for library in _THREAD_VARIABLES}
        environment.pop("PYTHONOPTIMIZE", None)
        return environment

    def sources(self) -> Sources:
        """The folders to import from. This exports the revision and builds the project, if the cache lacks them."""
        if self.side:
            return sources_of(self.side, self.revision, self.python, self.environment())
        here = Path.cwd()
        top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
        return of_working_tree(str(top))


class ParentGone(Exception):
    """A parent has ended or does not answer. The message is the last line that it printed."""


class Parent:
    """A process that has imported the libraries once, so that each worker starts quickly."""

    def __init__(self, context: WorkerContext) -> None:
        self.forks: Counter[str] = Counter()  # how many workers it has forked, by the id of their case
        self.cpu_s = 0.0  # its own CPU time, and that of the workers which it has reaped
        self._ready = False
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile())
            sources = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lumibench-")), "sources.json")
            sources.write_text(json.dumps(context.sources()))
            ours, theirs = socket.socketpair()
            self._channel = Channel(stack.enter_context(ours))
            with theirs:
                boot = [context.python or sys.executable, "-u", str(ROOT / "runner" / "worker" / "boot.py")]
                command = [*boot, str(theirs.fileno()), str(sources)]
                options = {"stdout": self._log, "stderr": self._log, "pass_fds": [theirs.fileno()]}
                self._process = stack.enter_context(process_group(command, env=context.environment(), **options))
            self.close = stack.pop_all().close

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def _receive(self) -> object:
        with suppress(EOFError):
            if self._channel.is_ready(_ANSWER_SECONDS):
                return self._channel.receive()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        raise ParentGone(lines[-1][:300] if lines else "it printed nothing")

    def _send(self, request: Spawn | Preload | Reap, descriptors: Sequence[int] = ()) -> None:
        if not self._ready:
            self._ready = self._receive() == "ready"
        with suppress(ConnectionError):
            self._channel.send(request, descriptors)

    def _ask(self, request: Spawn | Reap, descriptors: Sequence[int] = ()) -> object:
        self._send(request, descriptors)
        return self._receive()

    def preload(self, library: str, meanwhile: Callable[[], None]) -> None:
        """Have the parent import a library. If that fails, the parent ends, and this raises `ParentGone`."""
        self._send({"do": "preload", "library": library})
        meanwhile()
        self._receive()

    def spawn(self, how: Literal["fork", "become"], libraries: list[str], descriptors: Sequence[int]) -> int:
        """Start a worker and return its process id. With "become", the parent itself turns into that one worker."""
        return int(str(self._ask({"do": how, "libraries": libraries}, descriptors)))

    def reap(self, pid: int, patience: float) -> int:
        """The exit code of a worker that has ended. If the parent became that worker, it gets `patience` seconds."""
        if pid == self._process.pid:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
            self.close()
            return self._process.returncode
        try:
            reaped: Reaped = self._ask({"do": "reap", "pid": pid})  # type: ignore[assignment]
        except ParentGone:
            return -signal.SIGKILL
        self.cpu_s = reaped["cpu_s"]
        return reaped["code"]


def kind_of(context: WorkerContext, workload: object, backend: object) -> str:
    """Workers of one kind share a parent. They inherit the same, and have the same two `_target_`s."""
    inherited = [context.python, context.threads, reveal(dict(context.variables)), context.sources(), os.getcwd()]
    return axes.text([*inherited, workload, backend])


def kind_of_case(case: Case) -> str:
    return kind_of(WorkerContext.of(case), case["workload"].get("_target_"), case["backend"].get("_target_"))


class Parents:
    """Keeps a parent for each kind of worker, and replaces it after a few sets."""

    def __init__(self) -> None:
        self._alive: dict[str, Parent] = {}  # the one that was used last comes last
        self.libraries: dict[str, list[str]] = {}  # by kind, those that its workers have imported so far
        self.chores: list[Callable[[], object]] = []  # for the runner to do, one each time that a parent imports

    def of_kind(self, kind: str, context: WorkerContext) -> Parent:
        parent = self._alive.pop(kind, None) or Parent(context)
        self._alive[kind] = parent
        return parent

    def for_case(self, case: Case) -> Parent:
        parent = self.of_kind(kind_of_case(case), WorkerContext.of(case))
        parent.forks[case["id"]] += 1
        return parent

    def renew(self, wanted: Collection[str]) -> None:
        """End the parents that are used up or long idle. Call it with the next workers' kinds, when no worker lives."""
        idle = [kind for kind in self._alive if kind not in wanted][:-_MOST_IDLE]
        for kind, parent in list(self._alive.items()):
            if kind in idle or max(parent.forks.values(), default=0) >= FORKS_OF_A_CASE or not parent.is_alive():
                self._alive.pop(kind).close()

    def cpu_seconds(self) -> float:
        """The CPU time of this process, and of all that it started and that has been reaped."""
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        own_s = sum(usage.ru_utime + usage.ru_stime for usage in usages)
        return own_s + sum(parent.cpu_s for parent in self._alive.values())

    def close(self) -> None:
        while self._alive:
            _, parent = self._alive.popitem()
            parent.close()


_shared: ContextVar[Parents | None] = ContextVar("parents", default=None)


@contextmanager
def shared_parents() -> Iterator[Parents]:
    """The parents of the outermost such block, which ends them.

    A command opens one around all its work, so that planning, every trial and every case share their imports.
    """
    if parents := _shared.get():
        yield parents
        return
    with closing(Parents()) as parents:
        token = _shared.set(parents)
        try:
            yield parents
        finally:
            _shared.reset(token)
