"""What the terminal shows. Text goes in as `Text`, so that a user's brackets are never markup."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from runner.report.tables.grid import Grid
from runner.report.wording import Statement, some_of
from runner.study.schema import GOOD, Record, total_of
from runner.support import units
from runner.support.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_STYLES = {"ok": "green", "yes": "green", "faster": "green", "skipped": "yellow", "inconclusive": "yellow"}
_STYLES |= dict.fromkeys(("failed", "incorrect", "timeout", "out_of_memory", "slower"), "red")
_TONES = {"bad": "bold red", "good": "bold", "plain": "bold", "aside": "", "warning": "bold yellow"}
_WIDTH = 100  # columns, beyond which a table is set more tightly
_FOLDABLE = 16  # letters, beyond which a cell is text that may take several lines
_SECONDS_BETWEEN_LINES = 10  # of a running case's curves, where there is no terminal


def _console(stderr: bool = False) -> Console:
    """In a pipe nothing is wrapped, so that paths and reasons can be searched for."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=None if terminal else 10_000, markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def _say_on_stderr(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _widths(grid: Grid) -> list[int]:
    return [max(map(len, column)) for column in zip(grid.headers, *grid.rows, strict=True)]


def _parts(grid: Grid, width: int) -> list[Grid]:
    """A table with too many columns for the terminal becomes several, since a folded number cannot be read."""
    widths = _widths(grid)
    needs = [min(own, _FOLDABLE) + 2 for own in widths]
    if sum(needs) - 2 <= width:
        return [grid]
    room = width - min(widths[0], width // 2)  # beside the first column, which each part repeats
    parts: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        used = sum(needs[other] for other in parts[-1])
        if used and used + needs[column] > room:
            parts.append([])
        parts[-1].append(column)
    return [_only_columns(grid, [0, *part]) for part in parts]


def _only_columns(grid: Grid, columns: list[int]) -> Grid:
    rows = [[row[column] for column in columns] for row in grid.rows]
    return Grid([grid.headers[column] for column in columns], rows)


def _table(grid: Grid, console: Console) -> Table:
    widths = _widths(grid)
    tight = sum(widths) + 3 * (len(widths) - 1) > min(console.width, _WIDTH)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=tight)
    for header, numeric in zip(grid.headers, grid.numeric_columns(), strict=True):
        table.add_column(Text(printable(header)), justify="right" if numeric else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
    return table


def show(grid: Grid) -> None:
    console = _console()
    for index, part in enumerate(_parts(grid, console.width)):
        say()
        if grid.title and index == 0:
            say(grid.title, "bold")
        console.print(_table(part, console))
    if grid.note:
        say(grid.note)
    say()


def show_remarks(remarks: Iterable[tuple[str, Sequence[str]]]) -> None:
    for text, names in remarks:
        say(f"{some_of(names)}: {text}")


def show_answer(statements: Iterable[Statement]) -> None:
    for statement in statements:
        say(statement.text, _TONES[statement.tone])


class Tally:
    """Shows how far a study is: on a progress bar, or without one as lines on standard error."""

    def __init__(self, total: int, bar: "Progress | None") -> None:
        self._total = total
        self._done = 0
        self._bar = bar
        self._task = bar.add_task("", total=total) if bar else None
        self._waited = False
        self._next_line: dict[str, float] = {}  # by the case's name

    def activity(self, text: str) -> None:
        if self._bar and self._task is not None:
            self._bar.update(self._task, description=printable(text), completed=self._done, refresh=True)
        elif "waiting" in text and not self._waited:
            self._waited = True
            _say_on_stderr(text)

    def curves(self, name: str, latest: str) -> None:
        if self._bar:
            self.activity(f"{name}: {latest}")
        elif time.monotonic() >= self._next_line.get(name, 0):
            self._next_line[name] = time.monotonic() + _SECONDS_BETWEEN_LINES
            _say_on_stderr(f"{name}: {latest}")

    def compiling(self, name: str) -> None:
        text = f"{name}: compiling kernels (first run only)"
        if self._bar:
            self.activity(text)
        else:
            _say_on_stderr(text)

    def finished(self, record: Record) -> None:
        self._done += 1
        detail = record["reason"] or units.duration(total_of(record)["median_s"])
        if self._bar is None or record["status"] not in GOOD:
            _say_on_stderr(f"[{self._done}/{self._total}] {record['name']}: {record['status']}, {detail}")
        self.activity("")


@contextmanager
def progress(total: int) -> Iterator[Tally]:
    """A bar on a terminal, redrawn only between workers and for their curves; elsewhere a line for each case."""
    if not sys.stderr.isatty():
        yield Tally(total, None)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    whole = Column(no_wrap=True)  # only the text gives way, by taking more lines
    text = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    columns = (BarColumn(20, table_column=whole), MofNCompleteColumn("/", whole), TimeElapsedColumn(whole), text)
    with Progress(*columns, console=_console(stderr=True), auto_refresh=False, transient=True) as bar:
        yield Tally(total, bar)
