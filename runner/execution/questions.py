"""Workers for one question, such as what fields a function has. They time nothing for the record."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Literal, NoReturn, TypeVar

from runner.execution.lock import machine_turn
from runner.execution.parents import Parent, ParentGone, Parents, WorkerContext, shared_parents
from runner.execution.workers import LibraryWanted, Worker, WorkerEnded

_QUESTION_SECONDS = 300

_Answer = TypeVar("_Answer")


@contextmanager
def _worker(parent: Parent, how: Literal["fork", "become"], libraries: list[str]) -> Iterator[Worker]:
    """If it crashes, the reason ends with the last line that it printed."""
    with tempfile.TemporaryFile() as log:
        try:
            with closing(Worker(parent, how, libraries, log, _QUESTION_SECONDS)) as worker:
                yield worker
        except WorkerEnded as ended:
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
            if lines and ended.failure["status"] == "failed" and "lacking" not in ended.failure:
                ended.failure["reason"] += f": {lines[-1][:300]}"
            raise


def ask_new_program(context: WorkerContext, question: Callable[[Worker], _Answer]) -> _Answer:
    """Ask a worker that shares nothing with any other."""
    with closing(Parent(context)) as parent, _worker(parent, "become", []) as worker:
        return question(worker)


def _do_not_wait() -> NoReturn:
    raise BlockingIOError


def _do_a_chore(parents: Parents) -> None:
    """Unless a study holds the timing lock. A chore only saves time, so its fault is left for the real work to meet."""
    if parents.chores:
        with suppress(Exception), machine_turn(on_wait=_do_not_wait):
            parents.chores.pop(0)()


def ask_fork(kind: str, context: WorkerContext, question: Callable[[Worker], _Answer]) -> _Answer:
    """Ask a fork of the parent that cases of this kind use.

    A worker that comes to a heavy library ends there. The parent then imports it, and a new fork is asked.
    If the parent cannot, a new program is asked, which shows the fault or has the user's own way around it.
    """
    with shared_parents() as parents:
        parents.renew([kind])
        parent = parents.of_kind(kind, context)
        libraries = parents.libraries.setdefault(kind, [])
        while True:
            try:
                with _worker(parent, "fork", libraries) as worker:
                    return question(worker)
            except LibraryWanted as wanted:
                library = wanted.library
            try:
                parent.preload(library, meanwhile=partial(_do_a_chore, parents))
            except ParentGone:
                parent.close()
                return ask_new_program(context, question)
            libraries.append(library)
