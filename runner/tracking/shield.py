"""Calling a store so that Ctrl-C cannot break off a query, and a hanging query cannot hold up Ctrl-C.

An exception raised in the middle of a query leaves its transaction open, and SQLite locked against our next one.
Python raises it in the main thread alone, so each call runs in another, which can also be left behind if it hangs.
"""

from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread
from typing import Any

from runner.support.errors import was_interrupted

_GRACE_SECONDS = 4  # what a call may take once the user wants to stop


class Shielded:
    """Stands for `target`. Its methods raise TimeoutError after `patience` seconds, and while an earlier one hangs."""

    def __init__(self, target: object, patience: float | None) -> None:
        self._target = target
        self._patience = patience
        self._latest: Future[Any] | None = None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._target, name)
        return lambda *arguments, **options: self._call(partial(method, *arguments, **options))

    def _call(self, function: Callable[[], Any]) -> Any:
        if self._latest and self._latest.running():
            raise TimeoutError("it does not answer")
        future: Future[Any] = Future()
        self._latest = future

        def work() -> None:
            future.set_running_or_notify_cancel()
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        try:
            Thread(target=work, daemon=True).start()  # an executor's thread would be waited for at exit
            wait([future], _GRACE_SECONDS if was_interrupted() else self._patience)
        except KeyboardInterrupt:
            wait([future], _GRACE_SECONDS)
            raise
        if not future.done():
            raise TimeoutError("it does not answer")
        return future.result()
