"""A search on its study's MLflow run."""

from collections.abc import Iterator

from runner.analysis.trials import best_so_far, in_order
from runner.study import axes
from runner.study.schema import Search
from runner.tracking.client import Point


def points(search: Search) -> Iterator[Point]:
    """Two curves, whose steps are the trials' numbers. The second ends at the best score."""
    for name, entries in ((search["metric"], in_order(search)), (f"best {search['metric']}", best_so_far(search))):
        yield from (Point(f"search/{name}", score, trial["number"]) for trial, score in entries)


def tags(search: Search) -> dict[str, str]:
    """Tags and not params, since a search that goes on may find a better trial."""
    if not (best := search["best"]):
        return {}
    return {f"best.{key}": axes.text(value) for key, value in {"trial": best["number"], **best["values"]}.items()}
