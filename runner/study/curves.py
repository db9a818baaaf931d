"""The points that a trial logs, and the journal in which they outlive their worker.

A journal is text. Its first line names the attempt. Each further one has a point's curve, step, seconds and value,
between tabs. One line may say that kernels are being compiled, and an empty one says that the call has returned.
"""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from runner.study.schema import Logged, Record

MOST_POINTS = 10_000  # of a curve in a record; its journal has all
COMPILING = b"# compiling"


class LoggedPoint(NamedTuple):
    name: str
    step: int
    seconds: float
    value: float


class Curve:
    """Its points are held in arrays, so that a long one adds little to the case's memory."""

    def __init__(self) -> None:
        self.steps = array("q")
        self.seconds = array("d")
        self.values = array("d")

    def add(self, step: int, seconds: float, value: float) -> None:
        self.steps.append(step)
        self.seconds.append(seconds)
        self.values.append(value)

    def points(self) -> Iterable[tuple[int, float, float]]:
        return zip(self.steps, self.seconds, self.values, strict=True)


def stored(curves: Mapping[str, Curve]) -> tuple[dict[str, list[float]], dict[str, Logged]]:
    """A record's `curves` and `logged`. A long curve keeps its last point, and evenly spaced ones before it."""
    values = {}
    logged = {}
    for name, curve in curves.items():
        stride = math.ceil(len(curve.values) / MOST_POINTS)
        kept = slice((len(curve.values) - 1) % stride, None, stride)
        values[name] = curve.values[kept].tolist()
        logged[name] = Logged(steps=curve.steps[kept].tolist(), seconds=curve.seconds[kept].tolist())
    return values, logged


def steps_of(record: Record, name: str) -> Sequence[int]:
    logged = record.get("logged", {}).get(name)
    return logged["steps"] if logged else range(len(record.get("curves", {}).get(name, [])))


def journal_line(name: str, step: int, seconds: float, value: float) -> bytes:
    return f"{name}\t{step}\t{seconds:.6f}\t{value!r}\n".encode()


def _points(lines: Iterable[bytes]) -> Iterable[LoggedPoint]:
    for line in lines:
        try:
            name, step, seconds, value = line.split(b"\t")
            yield LoggedPoint(name.decode(), int(step), float(seconds), float(value))
        except ValueError:  # a line that holds no point, or one that a full disk has torn
            continue


class JournalReader:
    """Reads a journal while it grows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self.attempt = b""
        self.has_ended = False
        self.is_compiling = False

    def news(self) -> list[LoggedPoint]:
        """The points since the last reading; all of them if another attempt has replaced the file."""
        try:
            with self._path.open("rb") as file:
                if (attempt := file.readline()) != self.attempt:
                    self.attempt = attempt
                    self._offset = 0
                    self.has_ended = False
                file.seek(self._offset)
                *lines, unfinished = file.read().split(b"\n")
                self._offset = file.tell() - len(unfinished)
        except FileNotFoundError:
            return []
        self.has_ended |= b"" in lines
        self.is_compiling = lines[-1:] == [COMPILING]
        return list(_points(lines))


def read_journal(path: Path) -> dict[str, Curve]:
    curves: dict[str, Curve] = {}
    for name, step, seconds, value in JournalReader(path).news():
        if name not in curves:
            curves[name] = Curve()
        curves[name].add(step, seconds, value)
    return curves
