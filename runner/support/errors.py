"""Faults that the user can mend, and interruptions. Even `--help` loads this, so rare needs are imported late."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from runner.support.text import printable


class UserError(Exception):
    """Shown without a traceback. The message names the cause and the cure."""


class NotImportable(UserError):
    """The user's code lacks a module or a file, which a build of the project might bring."""


def warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)


def suggest(word: str, known: Iterable[str]) -> str:
    import difflib

    options = sorted(known)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    choices = f"Choose from: {', '.join(options)}."
    return f"Did you mean {close[0]}? {choices}" if close else choices


def one_line(error: BaseException) -> str:
    """A library's message, short enough to quote inside one of ours."""
    from runner.support.redaction import redact

    return " ".join(redact(str(error)).split())[:200]


def describe_os_error(error: OSError) -> str:
    return f"{error.filename or 'a file'}: {error.strerror or error}."


def describe_error(error: BaseException) -> str:
    """The error on one line, with the innermost place in its traceback that is not in an installed library."""
    import sysconfig
    import traceback

    text = " ".join(str(error).split())[:500]
    libraries = ("<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    description = f"{type(error).__name__}: {text}" if text else type(error).__name__
    if frames:
        description += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    return description


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_code = 128 + number


_received: list[int] = []
_deferring = False


@contextmanager
def signals_deferred() -> Iterator[None]:
    """An interruption takes effect once the block has ended."""
    global _deferring
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
    raise_if_interrupted()


def was_interrupted() -> bool:
    return bool(_received)


def raise_if_interrupted() -> None:
    """Raise a pending interruption. Long loops call this, since Python drops one that arrives inside a finaliser."""
    if _received:
        raise Interrupted(_received[0])


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn SIGINT, SIGTERM and SIGHUP (unless nohup ignores it) into `Interrupted`."""

    def handle(number: int, _: FrameType | None) -> None:
        _received.append(number)
        if not _deferring:
            raise Interrupted(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
