"""A search on its study's MLflow run."""

from collections.abc import Iterator

from runner.analysis.trials import best_so_far, in_order
from runner.study import axes
from runner.study.schema import Search
from runner.tracking.client import Point


def points(search: Search) -> Iterator[Point]:
    """Two curves, whose steps are the trials' numbers. The second ends at the best score."""
    for trial, score in in_order(search):
        yield Point(f"search/{search['metric']}", score, trial["number"])
    for trial, score in best_so_far(search):
        yield Point(f"search/best {search['metric']}", score, trial["number"])


def tags(search: Search) -> dict[str, str]:
    """The best trial. It is in tags, since params cannot change, and a search that goes on may find a better one."""
    best = search["best"]
    if best is None:
        return {}
    return {f"best.{key}": axes.text(value) for key, value in {"trial": best["number"], **best["values"]}.items()}
