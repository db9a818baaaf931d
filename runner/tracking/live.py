"""A case's run while the case is still running."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from runner.report.plots.model import spread
from runner.study.curves import LoggedPoint
from runner.tracking.client import Point, finite_or_nan
from runner.tracking.content import is_reserved

_MOST_AT_ONCE = 200  # points; the store's work must not disturb the timing, so the rest come with the record


@dataclass
class LiveRun:
    attempt: bytes  # of the journal that it follows
    sent: set[Point] = field(default_factory=set)

    def choose(self, news: Sequence[LoggedPoint]) -> list[Point]:
        """The points to send now: evenly spaced ones of each curve, with its latest."""
        curves: dict[str, list[Point]] = {}
        for name, step, _, value in news:
            key = f"metrics.{name}" if is_reserved(name) else name
            curves.setdefault(key, []).append(Point(key, finite_or_nan(value), step))
        share = max(_MOST_AT_ONCE // max(len(curves), 1), 2)
        chosen = [point for points in curves.values() for point in spread(points, share)]
        self.sent.update(chosen)
        return chosen

    def leads_to(self, points: Sequence[Point]) -> bool:
        """Whether the run would end with the right values, if it got the rest of these points of the record.

        The record's curve may be that of a later call or attempt than the one that was followed, and so may differ
        from it. A point that the record lacks does no harm if the record ends later, and has no other at its step.
        """
        last_steps: dict[str, int] = {}
        for key, _, step in points:
            last_steps[key] = max(step, last_steps.get(key, step))
        taken = {(key, step) for key, _, step in points}
        strays = self.sent.difference(points)
        return all(step < last_steps.get(key, step) and (key, step) not in taken for key, _, step in strays)

    def unsent(self, points: Iterable[Point]) -> list[Point]:
        return [point for point in points if point not in self.sent]
