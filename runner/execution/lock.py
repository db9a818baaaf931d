"""The timing lock, under which the workers of all studies on a machine take turns.

Work on the CPU has the machine to itself. Work on a GPU has that GPU to itself, and shares the machine only with
work on other GPUs. Waiters sleep in the kernel, which also frees a dead holder's turn.
"""

import errno
import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runner.support.errors import UserError, warn

# Not under TMPDIR, which batch systems set for each job: all workers of a machine must see the same file.
DEFAULT_LOCK = "/tmp/lumibench-timing.lock"
_SECONDS_BETWEEN_LOOKS = 2


def _open(path: str) -> int:
    """For writing if that is allowed, since NFS grants an exclusive lock on no other descriptor."""
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o666)  # every user may lock it
        return descriptor
    return os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)


def _holders(path: str) -> list[int]:
    """The processes that hold the lock, as Linux lists them: `1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF`.

    Only the inode is compared, since some file systems list another device than the one that `stat` gives.
    """
    with suppress(OSError):
        inode = os.stat(path).st_ino
        rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        return [int(row[4]) for row in rows if row[1] == "FLOCK" and row[5].endswith(f":{inode}")]
    return []


def _warning_if_stopped(pid: int, path: str) -> str | None:
    """The holder's command line is not shown, since it may hold a secret."""
    import psutil

    with suppress(psutil.Error, ValueError):
        holder = psutil.Process(pid)
        if holder.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            return (
                f"Process {pid} of the user {holder.username()} holds the timing lock {path}, and is stopped, as by "
                f"Ctrl-Z. This command waits until that one goes on (`fg`, or `kill -CONT {pid}`) or is ended."
            )
    return None


@contextmanager
def _watching_holders(path: str) -> Iterator[None]:
    """While the block waits for the lock, warn once of each holder that is stopped, since that wait has no end."""
    acquired = threading.Event()

    def watch() -> None:
        warned: set[int] = set()
        while not acquired.wait(_SECONDS_BETWEEN_LOOKS):
            for pid in set(_holders(path)) - warned:
                if warning := _warning_if_stopped(pid, path):
                    warned.add(pid)
                    warn(warning)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        acquired.set()
        watcher.join()


@contextmanager
def _locked(path: str, kind: int, on_wait: Callable[[], None]) -> Iterator[None]:
    descriptor = _open(path)
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            with _watching_holders(path):
                fcntl.flock(descriptor, kind)
        except OSError as error:
            cure = "Make it writable, or set" if error.errno == errno.EBADF else "Set"
            raise UserError(
                f"{path} cannot be locked ({error.strerror}). {cure} LUMIBENCH_LOCK to a file on a local disk."
            ) from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def machine_turn(on_wait: Callable[[], None] = lambda: None, gpu: str | None = None) -> Iterator[None]:
    """`gpu` is the identity of the device that the work runs on."""
    path = os.environ.get("LUMIBENCH_LOCK", DEFAULT_LOCK)
    with ExitStack() as stack:
        if gpu:
            stack.enter_context(_locked(f"{path}.{gpu}", fcntl.LOCK_EX, on_wait))
        stack.enter_context(_locked(path, fcntl.LOCK_SH if gpu else fcntl.LOCK_EX, on_wait))
        yield
