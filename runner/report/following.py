"""Following the curves of the cases that are running, here or in a launcher's jobs, through their journals."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.report.console import Tally
from runner.study.curves import JournalReader, LoggedPoint
from runner.study.folder import JOURNALS, StudyFolder
from runner.study.schema import Case

_POLL_SECONDS = 1
_WORKING_SHARE = 0.05  # of the time that following may take, since the case is being timed meanwhile
_LONGEST_PAUSE = 10  # seconds
_GRACE_SECONDS = 4  # for the last points to reach a store
_MOST_SHOWN = 4

# It gets a case, the attempt that logged the points, and the new points.
Listener = Callable[[Case, bytes, list[LoggedPoint]], None]


class _Follower:
    def __init__(self, study: StudyFolder, tally: Tally, listener: Listener | None) -> None:
        self._study = study
        self._tally = tally
        self._listener = listener
        self._readers: dict[Path, JournalReader] = {}
        self._latest: dict[str, dict[str, LoggedPoint]] = {}  # by case and curve
        self.stop = threading.Event()

    def _show(self, case: Case, news: list[LoggedPoint]) -> None:
        latest = self._latest.setdefault(case["id"], {})
        latest |= {point.name: point for point in news}
        shown = list(latest.values())[:_MOST_SHOWN]
        step = f"{case['presentation'].get('step', 'step')} {max(point.step for point in shown):,}"
        values = [f"{point.name} {point.value:.4g}" for point in shown]
        self._tally.curves(case["name"], ", ".join([step, *values]))

    def _tell(self, case_id: str, reader: JournalReader, news: list[LoggedPoint]) -> None:
        case = next((case for case in self._study.plan["cases"] if case["id"] == case_id), None)
        if case is None:
            return
        if news:
            self._show(case, news)
            if self._listener:
                self._listener(case, reader.attempt, news)
        if reader.is_compiling:
            self._tally.compiling(case["name"])

    def _poll(self) -> None:
        """Once a call has returned, its last points wait for the record. Logging them now would disturb the samples."""
        paths = (self._study.folder / JOURNALS).glob("*.tsv")
        self._readers = {path: self._readers.get(path) or JournalReader(path) for path in paths}
        for path, reader in self._readers.items():
            news = reader.news()
            if (news or reader.is_compiling) and not reader.has_ended and path.stem not in self._study.records:
                self._tell(path.stem, reader, news)

    def run(self) -> None:
        pause = float(_POLL_SECONDS)
        stopped = False
        while not stopped:
            stopped = self.stop.wait(pause)
            began = time.monotonic()
            self._poll()
            pause = min(max((time.monotonic() - began) / _WORKING_SHARE, _POLL_SECONDS), _LONGEST_PAUSE)


def forget_journals(study: StudyFolder) -> None:
    """Remove the journals that a killed run has left, since they would pass for those of running cases."""
    for path in (study.folder / JOURNALS).glob("*.tsv"):
        path.unlink()


@contextmanager
def following(study: StudyFolder, tally: Tally, listener: Listener | None) -> Iterator[None]:
    follower = _Follower(study, tally, listener)
    thread = threading.Thread(target=follower.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        follower.stop.set()
        thread.join(_GRACE_SECONDS)
        with suppress(OSError):  # it stays if a case was cut short
            (study.folder / JOURNALS).rmdir()
