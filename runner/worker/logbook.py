"""What `phase.log` does with a point."""

import operator
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.study.curves import COMPILING, Curve, journal_line

_LONGEST_NAME = 200


def _number(name: str, value: Any) -> float:
    """It uses `item` where there is one, since `float` warns of a tensor that has a gradient."""
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            return float(value.item() if hasattr(value, "item") else value)
    shape = tuple(getattr(value, "shape", ()))
    got = f"an array of shape {shape}. Log its mean, or each entry by its own name" if shape else f"{value!r:.60}"
    raise TypeError(f"phase.log({name!r}, value) takes one real number; got {got}")


def _whole(name: str, step: Any) -> int:
    try:
        return operator.index(step)
    except TypeError:
        raise TypeError(f"phase.log({name!r}, value, step) takes a whole number as step; got {step!r:.60}") from None


class Logbook:
    """The curves of the latest call. Those of the first call also go to the journal, point by point.

    A point goes straight to the operating system, so no crash loses it. Later calls, which are samples, write nothing.
    """

    def __init__(self, journal: Path | None = None) -> None:
        self.curves: dict[str, Curve] = {}
        self._journal = journal
        self._descriptor: int | None = None
        self._has_compiled = False

    def add(self, name: str, value: Any, step: int | None, seconds: float) -> None:
        if not isinstance(name, str) or name not in self.curves:
            self._check_name(name)
        number = value if type(value) is float else _number(name, value)
        curve = self.curves.get(name)
        following = curve.steps[-1] + 1 if curve else 0
        step = following if step is None else _whole(name, step)
        if curve is None:
            curve = self.curves[name] = Curve()
        curve.add(step, seconds, number)
        if self._journal:
            self._write(self._journal, journal_line(name, step, seconds, number))

    def go_on_from(self, curves: dict[str, Curve]) -> None:
        """Put a save's curves in place of what has been logged so far. The journal begins anew with them."""
        self.curves = curves
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        if self._journal:
            lines = [journal_line(name, *point) for name, curve in curves.items() for point in curve.points()]
            self._write(self._journal, b"".join(lines))

    def note_cost(self, name: str) -> None:
        """`one_off_costs` calls this, so that the runner can say when kernels are being compiled."""
        if name == "compile_s" and self._journal and not self._has_compiled:
            self._has_compiled = True
            self._write(self._journal, COMPILING + b"\n")

    @staticmethod
    def _check_name(name: object) -> None:
        if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise TypeError(f"phase.log(name, value) takes a short line of text as the name; got {name!r:.60}")

    def _write(self, journal: Path, line: bytes) -> None:
        try:
            if self._descriptor is None:
                journal.parent.mkdir(exist_ok=True)
                self._descriptor = os.open(journal, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
                os.write(self._descriptor, f"# {os.urandom(8).hex()}\n".encode())
            os.write(self._descriptor, line)
        except OSError:  # a full disk must not end a training
            self._journal = None

    def zero_times(self) -> None:
        """What was logged before a call's first phase has taken none of its time."""
        for curve in self.curves.values():
            for index in range(len(curve.seconds)):
                curve.seconds[index] = 0

    def end_journal(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.write(self._descriptor, b"\n")
                os.close(self._descriptor)
        self._journal = self._descriptor = None
