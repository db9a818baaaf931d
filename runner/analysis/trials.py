"""How the trials of a search stand."""

from typing import NamedTuple

from runner.study.schema import Search, SearchTrial


class Scored(NamedTuple):
    trial: SearchTrial
    score: float


def in_order(search: Search) -> list[Scored]:
    """The trials that have a score, as they were run."""
    return [Scored(trial, trial["score"]) for trial in search["history"] if trial["score"] is not None]


def ranked(search: Search) -> list[Scored]:
    """The trials that have a score, from the best on. Among equals, the earlier comes first."""
    return sorted(in_order(search), key=lambda entry: entry.score, reverse=search["direction"] == "maximize")


def best_so_far(search: Search) -> list[Scored]:
    """Each trial that has a score, with the best score up to it."""
    better = max if search["direction"] == "maximize" else min
    found: list[Scored] = []
    for trial, score in in_order(search):
        found.append(Scored(trial, better(score, found[-1].score) if found else score))
    return found
