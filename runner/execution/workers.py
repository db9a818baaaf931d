"""The runner's handle on one worker process. The worker is kept stopped, except while it works on a task."""

import os
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from typing import IO, Literal, overload

from runner.execution.parents import Parent, ParentGone
from runner.execution.processes import explain_exit, oom_kills, signal_group
from runner.study import messages
from runner.study.messages import Answer, Failure, Task
from runner.support.channel import Channel
from runner.support.secrets import reveal

_EXIT_SECONDS = 60  # for a worker that exits normally, so that a profiler can write its trace
# The wait is counted in slices of at most this many seconds, so a suspension by Ctrl-Z or Slurm costs no more.
_SLICE = 0.5
# A batch system that stops a job signals its processes one by one. Ours may follow a worker's by this many seconds.
_SIGNAL_SPREAD = 2
_MAY_STOP = sys.platform == "linux"  # elsewhere a stopped worker could not notice that the runner is gone


class WorkerEnded(Exception):
    """The worker has failed or refused its task, and its process is gone."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class LibraryWanted(Exception):
    """The worker has ended where it would have imported this library, so that its parent can do that instead."""

    def __init__(self, library: str) -> None:
        self.library = library


class Worker:
    def __init__(
        self, parent: Parent, how: Literal["fork", "become"], libraries: list[str], log: IO[bytes], timeout: float
    ) -> None:
        self._parent = parent
        self._timeout = timeout
        self._oom_kills = oom_kills()
        self._is_forked = how == "fork"
        self._code: int | None = None
        self.active_s = 0.0  # spent on tasks; the time for which it is stopped counts towards no time-out
        self._open = ExitStack()
        ours, theirs = socket.socketpair()
        self._channel = Channel(self._open.enter_context(ours))
        lifeline, held = os.pipe()  # the worker dies once our end of this pipe is closed
        self._open.callback(os.close, held)
        try:
            self._pid = parent.spawn(how, libraries, [theirs.fileno(), lifeline, log.fileno()])
        except ParentGone as error:
            self._open.close()
            raise WorkerEnded({"status": "failed", "reason": f"the worker could not start: {error}"}) from None
        finally:
            theirs.close()
            os.close(lifeline)
        # A descriptor that tells when the worker exits. The channel cannot, since a child of the worker keeps it open.
        self._exits: list[int] = []
        with suppress(AttributeError, OSError):
            self._exits = [os.pidfd_open(self._pid)]
            self._open.callback(os.close, self._exits[0])

    def close(self, patience: float = 0) -> int:
        """End the worker with all that it started, and return its exit code."""
        if self._code is None:
            if self._is_forked:
                self._open.close()  # the lifeline ends it even if it has no group of its own yet
                signal_group(self._pid, signal.SIGKILL)
            self._code = self._parent.reap(self._pid, patience)
            self._open.close()
        return self._code

    def _answers_in_time(self) -> bool:
        while (left := self._timeout - self.active_s) > 0:
            began = time.monotonic()
            ready = self._channel.is_ready(min(left, _SLICE), *self._exits)
            self.active_s += min(time.monotonic() - began, _SLICE)
            if ready:
                return True
        return False

    def _receive(self) -> Answer | messages.Wanting:
        if not self._answers_in_time():
            os.kill(self._pid, signal.SIGUSR1)  # the worker then writes its stack to the log
            time.sleep(0.1)
            return {
                "status": "timeout",
                "reason": f"timed out after {self._timeout:g} s; measure.timeout sets the limit",
            }
        with suppress(EOFError):
            if self._channel.is_ready(0):
                return self._channel.receive()
        # The channel closes just before the worker exits. Wait for that, or our SIGKILL would seem to be the cause.
        if self._exits:
            select.select(self._exits, [], [], 1)
        code = self.close(patience=1)
        if code == -signal.SIGTERM:
            time.sleep(_SIGNAL_SPREAD)
        return explain_exit(code, oom_kills() != self._oom_kills)

    @overload
    def ask(self, task: messages.InspectTask) -> messages.Inspections: ...
    @overload
    def ask(self, task: messages.ProbeTask) -> messages.Probe: ...
    @overload
    def ask(self, task: messages.StartTask) -> messages.Started: ...
    @overload
    def ask(self, task: messages.SampleTask) -> messages.Sampled: ...
    @overload
    def ask(self, task: messages.DescribeTask) -> messages.Description: ...
    @overload
    def ask(self, task: messages.ProfileTask) -> messages.FunctionCosts: ...
    @overload
    def ask(self, task: messages.FinishTask) -> messages.Measurement: ...
    def ask(self, task: Task) -> Answer:
        """Have the worker do a task, and return its answer. A failure raises `WorkerEnded`.

        Between tasks the worker is stopped, since its idle threads would otherwise spin.
        """
        signal_group(self._pid, signal.SIGCONT)
        with suppress(ConnectionError):
            self._channel.send(reveal(task))
        answer = self._receive()
        if answer["status"] == "wanting":
            self.close()
            raise LibraryWanted(answer["library"])
        if answer["status"] != "ok":
            self.close()
            raise WorkerEnded(answer)
        if task["do"] == "finish":
            self.close(_EXIT_SECONDS)
        elif _MAY_STOP:
            signal_group(self._pid, signal.SIGSTOP)
        return answer
